"""Run folders with results of the test's own choosing, made from the record of one real run."""

import copy
import json

import pytest
from support import SMALL, record

from mlplab import cli


@pytest.fixture(scope="session")
def real_record(tmp_path_factory):
    folder = tmp_path_factory.mktemp("real") / "run"
    assert (
        cli.run(["train", "trainer=cpu", "workers=1", *SMALL.split(), f"hydra.run.dir={folder}"])
        == 0
    )
    return record(folder)


@pytest.fixture
def stored(real_record, tmp_path):
    """A sweep. Each trial is its swept settings, and `acc`: a value, one per epoch, or None."""

    def write_trial(folder, acc, status="finished", data=None, fixed=None, record=None, **swept):
        swept = {key.replace("__", "."): value for key, value in swept.items()}
        found = copy.deepcopy(real_record)
        for key, value in (swept | (fixed or {})).items():
            group, _, name = key.rpartition(".")
            value = [value] if name == "hidden_sizes" and isinstance(value, int) else value
            (found["config"][group] if group else found["config"])[name] = value
        found["data"]["rows"]["val"] = 1000
        overrides = [f"{key}={value}" for key, value in (swept | (fixed or {})).items()]
        found |= {"swept": swept, "overrides": overrides, "data": found["data"] | (data or {})}
        found |= record or {}
        found["parameters"] = 5 * found["config"]["model"]["hidden_sizes"][0] + 2
        folder.mkdir(parents=True)
        (folder / "record.json").write_text(json.dumps(found))
        if acc is None:
            return
        history = [
            {"train/loss": 1 - a, "train/acc": a, "val/loss": 1 - a, "val/acc": a}
            for a in (acc if isinstance(acc, list) else [acc] * 3)
        ]
        best = max(history, key=lambda metrics: metrics["val/acc"])
        # The worse on validation, the better on test: choosing by it would show.
        test = {"test/acc": round(1.0011 - best["val/acc"], 4)} if status == "finished" else {}
        result = {
            "status": status,
            "overrides": overrides,
            "engine": "stacked",
            "history": history,
            "best_epoch": history.index(best) + 1,
            "metrics": best | test,
        }
        (folder / "result.json").write_text(json.dumps(result))

    def write(*trials, name="sweep"):
        for number, trial in enumerate(trials):
            write_trial(tmp_path / name / str(number), **trial)
        manifest = {"trials": list(map(str, range(len(trials)))), "search": {"name": "grid"}}
        (tmp_path / name / "sweep.json").write_text(json.dumps(manifest))
        return tmp_path / name

    return write


@pytest.fixture
def portfolio(stored):
    """A sweep over a config group whose options each set many keys. Each has three seeds."""
    trials = []
    for i, (name, activation) in enumerate({"a": "relu", "b": "tanh", "c": "gelu"}.items(), 1):
        keys = {"model.hidden_sizes": 8 * i, "model.activation": activation}
        keys |= {"model.dropout": i / 10, "optimizer.lr": i / 100}
        keys |= {"optimizer.weight_decay": i / 1000, "trainer.max_epochs": 2 + i}
        for seed in range(3):
            typed = {"overrides": [f"+candidate={name}", f"seed={seed}"]}
            typed |= {"swept": {"candidate": name, "seed": seed}}
            trials.append({"seed": seed, "acc": 0.5 + i / 10, "fixed": keys, "record": typed})
    return stored(*trials)
