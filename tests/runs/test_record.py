"""What a run remembers, `mlplab reproduce`, and run folders from strangers."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest
import torch
from support import SMALL, points, read_json, record, result, trial_folders

import mlplab as package

pytestmark = pytest.mark.usefixtures("no_workers")
FORMAT_1 = Path(__file__).parent / "format1"
STORED_BY_0_2 = Path(__file__).parent / "stored_by_0.2.0"


def git(*arguments):
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.com"]
    return subprocess.run(
        ["git", *identity, *arguments], check=True, capture_output=True, text=True
    ).stdout


def edit(path, change):
    content = read_json(path)
    change(content)
    Path(path).write_text(json.dumps(content))


@pytest.fixture
def checkout(tmp_path):
    git("init")
    Path("model.py").write_text("width = 1\n")
    git("add", "model.py")
    git("commit", "-m", "Start")
    git("remote", "add", "origin", "https://someone:hunter2@example.com/project.git")


def test_the_record(train, checkout, monkeypatch):
    Path("model.py").write_text("password = 'hunter2'\n")
    Path("untracked.txt").write_text("hunter2")
    monkeypatch.setenv("API_KEY", "hunter2")
    sweep = train(f"-m {SMALL} seed=0,1 hydra.job.env_copy=[API_KEY]")
    found = record(sweep / "1")
    assert (found["format"], found["threads"], found["config"]["seed"]) == (1, 1, 1)
    assert found["provenance"]["code"]["commit"] == git("rev-parse", "HEAD").strip()
    assert found["provenance"]["versions"]["torch"] in torch.__version__
    assert found["provenance"]["hardware"]["cpu"]
    assert len(found["data"]["hash"]) == 64
    assert not any(b"hunter2" in path.read_bytes() for path in sweep.rglob("*") if path.is_file())


@pytest.mark.parametrize("engine", ["stacked", "autograd"])
def test_reproduce_trains_one_trial_again_in_a_new_folder(mlplab, train, tmp_path, engine):
    train(f"-m {SMALL} engine={engine} optimizer.lr=0.1,1e30 model.dropout=0.1,0.2")
    for trial in ("run/1", "run/3"):
        assert "Identical" in mlplab(f"reproduce {trial}").out
    statuses = [result(folder)["status"] for folder in sorted((tmp_path / "outputs").iterdir())]
    assert statuses == ["finished", "diverged"]
    assert "Name one of its trials" in mlplab("reproduce run", status=2).err


def test_reproduce_uses_the_recorded_threads(mlplab, train):
    train(f"{SMALL} workers=3 model.hidden_sizes=512x512 data.batch_size=128")
    assert "3 threads" in mlplab("reproduce run -o again").out


def test_a_difference_exits_1_and_lists_what_changed(mlplab, train, checkout):
    run = train(SMALL)
    edit(run / "record.json", lambda r: r["provenance"]["versions"].update(torch="1.0"))
    edit(run / "record.json", lambda r: r["provenance"]["hardware"].update(cpu="abacus"))
    git("commit", "--allow-empty", "-m", "Go on")
    same = mlplab("reproduce run").out
    assert "Identical" in same
    assert "cpu was abacus" in same
    edit(run / "record.json", lambda r: r["config"].update(seed=1))
    out = mlplab("reproduce run", status=1).out
    for words in ("history: from epoch 1", "weights: best.ckpt", "versions: torch was 1.0"):
        assert words in out
    for words in ("hardware: cpu was abacus", "code: commit was"):
        assert words in out


def test_reproduce_refuses_changed_data_before_it_trains(mlplab, train, monkeypatch):
    train("data=xor data._target_=own_code.Blobs trainer.max_epochs=2")
    monkeypatch.setenv("BLOBS_SEED", "1")
    assert "The data has changed" in mlplab("reproduce run -o again --trust", status=2).err
    assert not Path("again").exists()


@pytest.mark.parametrize(("available", "device"), [(True, "mps"), (False, "cpu")])
def test_reproduce_keeps_an_mps_trial_on_mps(mlplab, train, monkeypatch, available, device):
    edit(train(SMALL) / "record.json", lambda r: r.update(device="mps", stepper="batched"))
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: available)
    monkeypatch.setattr("mlplab.sweeps.reproduce.free_memory", lambda _: 2**40)
    monkeypatch.setattr("mlplab.sweeps.sweep.Sweep.train", lambda *_: None)
    mlplab("reproduce run -o again", status=1)
    assert record("again")["device"] == device


def test_no_terminal_escape_in_a_record_is_printed(mlplab, train):
    run, escape = train(SMALL), "\x1b]0;owned\x07"
    edit(run / "record.json", lambda r: r["provenance"]["versions"].update({escape: escape}))
    edit(run / "result.json", lambda r: r["metrics"].update({escape: 1.0}))
    printed = [mlplab("reproduce run", status=1)]
    edit(run / "record.json", lambda r: r["data"].update(details={"summary": [escape]}))
    edit(run / "result.json", lambda r: r.update(status="interrupted", metrics={}))
    printed.append(mlplab("resume run"))
    edit(run / "result.json", lambda r: r.update(metrics={escape: "text"}))
    printed.append(mlplab("leaderboard run", status=2))
    edit(run / "result.json", lambda r: r.update(format=escape))
    printed.append(mlplab("resume run", status=2))
    for done in printed:
        assert "owned" in done.out + done.err
        assert "\x1b" not in done.out + done.err


def test_reproduce_notices_one_changed_bit(mlplab, train):
    path = train(SMALL) / "checkpoints/last.ckpt"
    checkpoint = torch.load(path, weights_only=True)
    checkpoint["state_dict"]["network.linear1.bias"].view(torch.int32)[0] ^= 1
    torch.save(checkpoint, path)
    assert "weights: last.ckpt" in mlplab("reproduce run", status=1).out


class Bomb:
    def __reduce__(self):
        return os.mkdir, ("exploded",)


@pytest.fixture
def strangers_run(train):
    run = train(f"{SMALL} watch=false")
    yield run
    assert not Path("exploded").exists()


def rebuilding_commands(run):
    """Run each command that rebuilds the model. The run is made resumable for the last."""
    yield "reproduce run"
    edit(run / "result.json", lambda found: found.update(status="interrupted"))
    yield "resume run"


def test_a_pickle_in_a_checkpoint_is_not_run(mlplab, strangers_run):
    for name in ("best", "last"):
        torch.save({"state_dict": Bomb()}, strangers_run / f"checkpoints/{name}.ckpt")
    with pytest.raises(package.InputError, match="more than tensors"):
        package.load(strangers_run)
    for command in rebuilding_commands(strangers_run):
        assert "more than tensors and plain values" in mlplab(command, status=2).err


@pytest.mark.parametrize(
    "change",
    [
        lambda config, call: config.update(model=call),
        lambda config, call: config.update(data=call),
        lambda config, call: config["trainer"].update(callbacks=[call]),
        lambda config, call: config["trainer"].update(profiler={"deep": {"er": call}}),
    ],
)
def test_a_foreign_target_is_named_and_not_imported(mlplab, strangers_run, change):
    call = {"_target_": "os.mkdir", "path": "exploded"}
    edit(strangers_run / "record.json", lambda found: change(found["config"], call))
    mlplab("leaderboard run")
    for command in rebuilding_commands(strangers_run):
        error = mlplab(command, status=2).err
        assert "os.mkdir" in error
        assert "--trust" in error


def test_resolvers_in_a_stored_run_are_not_called(mlplab, train, monkeypatch):
    from omegaconf import OmegaConf

    sweep = train(f"search=random search.trials=2 {SMALL} optimizer.lr=interval(0.1,0.2)")
    calls = []
    OmegaConf.register_new_resolver("spy", lambda: calls.append(1) or 0, replace=True)
    (sweep / "0/.hydra/config.yaml").write_text("seed: ${spy:}")
    mlplab("reproduce run/0")
    edit(sweep / "sweep.json", lambda found: found["space"]["templates"][""].update(seed="${spy:}"))
    edit(sweep / "sweep.json", lambda found: found["search"].update(trials=3))
    assert "${spy:}" in mlplab("resume run", status=2).err
    assert not calls
    mlplab("resume run --trust")
    assert calls


def test_a_sweep_cannot_point_outside_its_folder(mlplab, train):
    edit(train(f"-m {SMALL}") / "sweep.json", lambda found: found.update(trials=["../elsewhere"]))
    assert "directly in its sweep's" in mlplab("resume run", status=2).err


@pytest.mark.parametrize("name", ["sweep.json", "0/record.json", "0/result.json"])
def test_a_file_of_a_later_format_is_never_repaired(mlplab, train, name):
    path = train(f"-m {SMALL}") / name
    path.write_text('{"format": 2}')
    assert f"{name} has format 2: upgrade mlplab" in mlplab("resume run", status=2).err
    assert path.read_text() == '{"format": 2}'


@pytest.mark.parametrize("key", ["data", "model", "trainer", "seed", "monitor"])
def test_a_record_that_lacks_part_of_its_config_is_named(mlplab, tmp_path, key):
    trial = shutil.copytree(FORMAT_1 / "0", tmp_path / "old")
    stored = record(trial)
    del stored["config"][key]
    (trial / "record.json").write_text(json.dumps(stored))
    for command in ("leaderboard", "report"):
        assert "record.json is damaged" in mlplab(f"{command} old", status=2).err
    assert "record.json is damaged" in mlplab("resume old").err
    assert record(trial)["config"] == record(FORMAT_1 / "0")["config"]


def test_a_run_of_format_1_opens_whole(mlplab, tmp_path):
    """Never regenerate this fixture: every later release must open it as it is."""
    sweep = shutil.copytree(FORMAT_1, tmp_path / "old")
    assert [result(f)["status"] for f in trial_folders(sweep)] == ["finished"] * 2 + [
        "interrupted"
    ] * 2
    assert "val/acc" in mlplab("leaderboard old").out
    for folder in trial_folders(sweep):
        module = package.AutogradModule.load_from_checkpoint(folder / "checkpoints/best.ckpt")
        assert module.info.classes == ["0", "1"]
    x = torch.tensor([[0.0, 0.0], [0.0, 1.0], [1.0, 0.0], [1.0, 1.0]])
    probabilities = package.load(sweep / "0")(x)
    loss = -probabilities[range(4), [0, 1, 1, 0]].log().mean().item()
    assert loss == pytest.approx(result(sweep / "0")["metrics"]["test/loss"], rel=1e-4)

    mlplab("resume old")
    # What the release that wrote it went on to reach.
    losses = [result(folder)["history"][-1]["val/loss"] for folder in trial_folders(sweep)[2:]]
    assert losses == pytest.approx([0.3360175, 0.3360175], rel=1e-4)
    assert [step for tag, step, _ in points(sweep / "3") if tag == "val/loss"] == [1, 2, 3, 4, 5, 6]


@pytest.fixture
def stored(tmp_path):
    """A run that 0.2.0 stored and was interrupted in. Never regenerate these."""

    def copy(name):
        run = shutil.copytree(STORED_BY_0_2 / name, tmp_path / name)
        for path in run.glob("*/record.json") if name == "table" else []:
            table = str(STORED_BY_0_2 / "birds.csv")
            edit(path, lambda found, table=table: found["config"]["data"].update(path=table))
        return run

    return copy


@pytest.mark.parametrize(
    ("name", "trials", "epochs"),
    [("table", 2, 6), ("adamw", 2, 6), ("tpe", 4, 3), ("autograd", 1, 6)],
)
def test_a_run_of_0_2_opens_and_resumes(mlplab, stored, name, trials, epochs):
    if name != "table" and torch.backends.cpu.get_cpu_capability() not in ("AVX2", "AVX512"):
        pytest.skip("0.2.0 drew these points with torch, whose last bits depend on the processor")
    run = stored(name)
    before = [result(folder)["history"] for folder in trial_folders(run)]
    assert 0 < min(map(len, before)) <= max(map(len, before)) < epochs
    assert "interrupted" in mlplab(f"leaderboard {name} --all").out
    assert "mlplab was 0.2.0" in mlplab(f"resume {name}").out
    after = [result(folder) for folder in trial_folders(run)]
    assert [(r["status"], len(r["history"])) for r in after] == [("finished", epochs)] * trials
    for old, new in zip(before, after, strict=False):
        assert new["history"][: len(old)] == old
        assert new["history"][-1]["train/loss"] < old[0]["train/loss"]
    rows = STORED_BY_0_2 / "birds.csv" if name == "table" else [[0.0, 0.0]]
    assert package.load(run).predict(rows)
    assert "exact bits, use 0.2.0" in mlplab(f"reproduce {name}/0", status=1).out


def test_adamw_goes_on_from_the_averages_that_0_2_stored(mlplab, stored):
    """An epoch here is one batch, so the new order of its rows changes only last bits."""
    if torch.backends.cpu.get_cpu_capability() not in ("AVX2", "AVX512"):
        pytest.skip("0.2.0 drew these points with torch, whose last bits depend on the processor")
    run = stored("adamw")
    mlplab("resume adamw")
    losses = [result(folder)["history"][-1]["val/loss"] for folder in trial_folders(run)]
    assert losses == pytest.approx([0.848236, 0.832549], rel=1e-5)  # as 0.2.0 went on to reach


@pytest.mark.parametrize(
    "name", ["leaderboard.csv", "0/result.json", "0/checkpoints/best.ckpt", ".backup/sweep.bak"]
)
def test_no_output_replaces_a_runs_own_file(mlplab, train, name):
    before = (train(f"-m {SMALL}") / name).read_bytes()
    assert "own files" in mlplab(f"leaderboard run --format csv -o run/{name}", status=2).err
    assert Path("run", name).read_bytes() == before


def test_the_record_holds_the_decision_that_suits_the_monitor(mlplab, train):
    sweep = train(f"-m {SMALL} monitor=val/acc,val/balanced_acc decision=auto,likeliest")
    decisions = [record(folder)["config"]["decision"] for folder in trial_folders(sweep)]
    assert decisions == ["likeliest", "likeliest", "balanced", "likeliest"]
    numbers = "data=xor data._target_=own_code.Blobs +data.classes=0 monitor=auto"
    assert "regression" in mlplab(f"train {numbers} decision=balanced", status=2).err
