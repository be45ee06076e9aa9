"""Monitors over whole predictions, and which epoch counts."""

from pathlib import Path

import pytest
import torch
from support import SMALL, finish, leaderboard, record, result, spawn, trial_folders, weights

from mlplab.data.info import DataInfo
from mlplab.runs.trial import Trial
from mlplab.runs.validation import read_validation

NUMBERS = "data._target_=own_code.Blobs +data.classes=0 optimizer.lr=0.01"


def from_stored_outputs(folder):
    objective, stored = (
        DataInfo(**record(folder)["data"]).objective,
        read_validation(Trial.open(folder)),
    )
    decoded = objective.decode(torch.tensor(stored.outputs).double())
    return objective.evaluate(decoded.numpy(), objective.truth(torch.tensor(stored.y)).numpy())


@pytest.mark.parametrize(
    ("data", "monitors"),
    [
        ("", "val/auc,val/ap,val/f1,val/acc"),
        ("data._target_=own_code.Blobs +data.classes=4", "val/auc,val/f1"),
        (NUMBERS, "val/mae,val/rmse"),
        (f"{NUMBERS} +data.targets=2", "val/mae"),
    ],
)
def test_a_monitor_picks_the_epoch_and_is_computed_only_if_asked_for(train, data, monitors):
    sweep = train(f"-m {SMALL} {data} monitor={monitors} engine=stacked,autograd workers=1")
    for trial in trial_folders(sweep):
        found, monitor = result(trial), record(trial)["config"]["monitor"]
        name, curve = monitor.removeprefix("val/"), [epoch[monitor] for epoch in found["history"]]
        assert found["metrics"][monitor] == (min if name in ("mae", "rmse") else max)(curve)
        assert found["metrics"][monitor] == pytest.approx(from_stored_outputs(trial)[name])
        others = {"auc", "ap", "f1", "mae"} - {name}
        assert f"test/{name}" in found["metrics"]
        assert not others & {key.partition("/")[2] for key in found["metrics"]}


def test_the_lowest_mae_wins(train):
    sweep = train(f"-m {SMALL} {NUMBERS} monitor=val/mae optimizer.lr=1e-6,0.01,100 workers=1")
    assert [float(row["optimizer.lr"]) for row in leaderboard(sweep)] == [0.01, 1e-6, 100]


def test_a_monitor_for_the_other_task_is_refused(mlplab):
    assert "val/auc" in mlplab(f"train {SMALL} monitor=val/mae", status=2).err


@pytest.mark.parametrize("engine", ["stacked", "autograd"])
def test_the_last_epoch_can_count_and_patience_still_waits_for_a_better_one(train, engine):
    recipe = f"data=spirals optimizer.lr=1 patience=2 engine={engine} watch=false"
    best, run = result(train(recipe, "best")), train(f"{recipe} checkpoint=last")
    last = result(run)
    assert last["history"] == best["history"]
    assert last["best_epoch"] == len(last["history"]) == best["best_epoch"] + 2
    assert last["history"][-1].items() < last["metrics"].items()
    assert last["metrics"]["test/loss"] != best["metrics"]["test/loss"]
    assert all(weights(run, "best")[name].equal(tensor) for name, tensor in weights(run).items())


def test_two_processes_score_all_the_rows_with_the_textbooks_settings():
    # The last batch has one row, which leaves the second process with none.
    recipe = (
        "data=spirals data.rows=121 trainer.max_epochs=2 monitor=val/auc model.norm=batch "
        "model.activation=prelu model.dropout=[0.1,0] loss.class_weight=balanced schedule=step"
    )
    ddp = "trainer=cpu trainer.strategy=ddp trainer.devices=2 watch=false hydra.run.dir=run"
    done = finish(spawn(f"train {recipe} {ddp}"))
    assert (done.status, done.err) == (0, "")
    assert result("run")["metrics"]["val/auc"] == pytest.approx(
        from_stored_outputs(Path("run"))["auc"]
    )
