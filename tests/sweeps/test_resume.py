"""However a sweep is stopped, `mlplab resume` ends where an unbroken one does."""

import os
import random
import resource
import shutil
import signal
import time
from pathlib import Path

import psutil
import pytest
from support import (
    SMALL,
    epochs_logged,
    finish,
    fork,
    outcome,
    read_json,
    result,
    sweep_outcome,
    train_in_this_process,
    wait_until,
)

from mlplab.errors import Interrupted
from mlplab.runs.trial import Trial
from mlplab.training.state import TrialState

GRID = "-m data=spirals model.hidden_sizes=8,16x16 optimizer=sgd,adamw model.dropout=0.1 workers=2"
GRID += " data.rows=200"
LONG = f"{GRID} schedule=cosine trainer.max_epochs=150"


def launch(arguments, name="run", **options):
    return fork(
        f"train trainer=cpu {arguments} hydra.sweep.dir={name} hydra.run.dir={name}", **options
    )


def survivors(process):
    """Live processes of the group that `process` led."""
    found = []
    for other in psutil.process_iter(["status"]):
        try:
            if os.getpgid(other.pid) == process.pid and other.info["status"] != "zombie":
                found.append(other)
        except ProcessLookupError:
            pass
    return found


@pytest.fixture(scope="module")
def unbroken(tmp_path_factory):
    folder = tmp_path_factory.mktemp("unbroken")
    assert finish(launch(LONG, folder / "run")).status == 0
    return sweep_outcome(folder / "run")


@pytest.mark.parametrize(
    ("signum", "send"),
    [(signal.SIGINT, os.killpg), (signal.SIGTERM, os.kill), (signal.SIGTERM, os.killpg)],
)
def test_an_interrupt_saves_says_how_to_resume_and_leaves_no_process(
    mlplab, unbroken, signum, send
):
    process = launch(LONG)
    wait_until(lambda: epochs_logged("run/0") > 10)
    send(process.pid, signum)
    done = finish(process)
    assert done.status == 128 + signum
    assert done.err == "Interrupted.\nTo go on from the last saved epoch: mlplab resume run\n"
    assert not survivors(process)
    assert result("run/0")["status"] == "interrupted"
    assert 5 < len(result("run/0")["history"]) < 150

    shutil.move("run", "moved")
    mlplab("resume moved")
    assert sweep_outcome("moved") == unbroken


def test_workers_do_not_outlive_a_killed_parent(mlplab, unbroken):
    process = launch(f"{GRID} trainer.max_epochs=1000000")
    wait_until(lambda: len(survivors(process)) >= 3 and epochs_logged("run/0") > 3)
    assert "Another mlplab process is training" in mlplab("resume run", status=2).err
    process.kill()
    wait_until(lambda: not survivors(process), seconds=10)
    finish(process)


def test_a_killed_worker_is_replaced(unbroken):
    process = launch(f"{LONG} save_seconds=0.1")
    wait_until(lambda: epochs_logged("run/0") > 10)
    psutil.Process(process.pid).children()[-1].kill()
    assert finish(process).status == 0
    assert sweep_outcome("run") == unbroken


def test_a_full_disk_loses_nothing(mlplab, unbroken):
    def tiny_disk():
        resource.setrlimit(resource.RLIMIT_FSIZE, (15_000, 15_000))

    done = finish(launch(f"{LONG} save_seconds=0.05", preexec_fn=tiny_disk))
    assert done.status == 1
    assert "File too large" in done.err
    assert done.err.endswith("mlplab resume run\n")
    mlplab("resume run")
    assert sweep_outcome("run") == unbroken
    assert not list(Path("run").rglob("*.partial"))


def test_killed_at_20_random_moments(mlplab, train, monkeypatch):
    arguments = f"{GRID} trainer.max_epochs=6 save_seconds=0"
    started = time.monotonic()
    process = launch(arguments, "unbroken")
    wait_until(Path("unbroken").exists)
    start_up = time.monotonic() - started
    wait_until(Path("unbroken/leaderboard.csv").exists)
    work = time.monotonic() - started - start_up
    assert finish(process).status == 0
    expected = sweep_outcome("unbroken")

    chance, caught_midway = random.Random(0), 0
    for attempt in range(20):
        run = Path(f"run{attempt}")
        process = launch(arguments, run.name)
        if attempt < 2:
            time.sleep(chance.uniform(0, start_up))
        else:
            # Timed from the folder's creation, with a bias to the first writes, which are brief.
            wait_until(run.exists)
            time.sleep(work * chance.uniform(0, 1.02) ** (4 if attempt < 6 else 1))
        os.killpg(process.pid, signal.SIGKILL)
        finish(process)
        caught_midway += any(
            read_json(p)["status"] == "interrupted" for p in run.glob("*/result.json")
        )
        with monkeypatch.context() as patch:
            train_in_this_process(patch)
            if (run / "sweep.json").exists():
                mlplab(f"resume {run}")
            else:
                assert "run its command again" in mlplab(f"resume {run}", status=2).err
                train(arguments, run.name)
        assert sweep_outcome(run) == expected, f"attempt {attempt}"
    assert caught_midway


@pytest.mark.parametrize("written", [1, 4])
def test_the_trials_of_a_sweep_that_never_began_are_no_runs(mlplab, train, monkeypatch, written):
    arguments, create = f"{GRID} trainer.max_epochs=2", Trial.create

    def create_then_stop(trial, files):
        create(trial, files)
        if trial.name == str(written - 1):
            raise Interrupted(signal.SIGTERM)

    with monkeypatch.context() as patch:
        patch.setattr(Trial, "create", create_then_stop)
        train(arguments, "study/cut", status=143)
    assert len(list(Path("study/cut").glob("*/record.json"))) == written
    for folder in ("study", "study/cut", "study/cut/0"):
        assert "run its command again" in mlplab(f"resume {folder}", status=2).err

    train(arguments, "study/whole")
    assert "cut" not in mlplab("ls study").out + mlplab("leaderboard study").out
    assert mlplab("resume study").out == "Every run in study is finished.\n"
    train(arguments, "study/cut")
    assert sweep_outcome("study/cut") == sweep_outcome("study/whole")


@pytest.fixture
def interrupted(train, monkeypatch):
    """A single run that got SIGTERM just after its second epoch."""

    def run(arguments):
        add_epoch = TrialState.add_epoch

        def add_then_stop(self, *epoch):
            add_epoch(self, *epoch)
            if self.epoch == 2:
                raise Interrupted(signal.SIGTERM)

        with monkeypatch.context() as patch:
            patch.setattr(TrialState, "add_epoch", add_then_stop)
            return train(arguments, status=143)

    return run


EARLY_STOPPING = "{_target_:pytorch_lightning.callbacks.EarlyStopping,monitor:val/loss,min_delta:9}"


@pytest.mark.parametrize(
    "recipe",
    [
        "optimizer.momentum=0.9 model.dropout=0.2 schedule=one_cycle workers=2",
        "optimizer=adamw model.dropout=0.2 schedule=cosine engine=autograd",
        "engine=autograd trainer.precision=64-true optimizer.momentum=0.9",
        "trainer.precision=bf16-mixed optimizer=adamw",
        "model._target_=own_code.Net optimizer.momentum=0.9",
        f"trainer.callbacks=[{EARLY_STOPPING}]",
        "trainer.max_steps=17 trainer.accumulate_grad_batches=1",
    ],
)
def test_a_single_run_resumes_to_the_bit(mlplab, train, interrupted, recipe):
    arguments = f"{SMALL} trainer.max_epochs=6 {recipe}"
    run = interrupted(arguments)
    assert len(result(run)["history"]) == 2
    mlplab("resume run --trust")
    assert outcome(run) == outcome(train(arguments, "unbroken"))


def test_resume_uses_the_stored_config_whatever_conf_says_now(
    mlplab, train, interrupted, monkeypatch
):
    expected = outcome(train(SMALL, "unbroken"))
    run = interrupted(SMALL)
    monkeypatch.setattr("mlplab.app.application.CONF", Path("gone"))
    (run / ".hydra/config.yaml").write_text("optimizer: {lr: 9}")
    mlplab("resume run")
    assert outcome(run) == expected


def test_resume_refuses_changed_data(mlplab, interrupted, monkeypatch):
    run = interrupted("data=xor data._target_=own_code.Blobs trainer.max_epochs=3")
    before = result(run)
    monkeypatch.setenv("BLOBS_SEED", "1")
    assert "The data has changed" in mlplab("resume run --trust", status=2).err
    assert result(run) == before


def test_resume_leaves_finished_trials_alone(mlplab, train):
    sweep = train(f"-m {SMALL} seed=0,1")
    before = {path: path.stat().st_mtime_ns for path in sweep.glob("*/**/*")}
    mlplab("resume run")
    assert before == {path: path.stat().st_mtime_ns for path in sweep.glob("*/**/*")}
    assert "one trial of a sweep" in mlplab("resume run/0", status=2).err


def test_fast_epochs_are_not_each_saved(train, monkeypatch):
    saved = []
    monkeypatch.setattr(
        "mlplab.training.state.save_checkpoint", lambda path, _: saved.append(path.name)
    )
    train("data=xor trainer.max_epochs=50 watch=false")
    assert saved == ["best.ckpt", "last.ckpt"]
