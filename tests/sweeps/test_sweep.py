"""A trial's result is its own, whatever happens around it."""

import os
import pty
import shutil
import weakref
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch
from support import (
    SMALL,
    finish,
    fork,
    leaderboard,
    outcome,
    record,
    result,
    spawn,
    sweep_outcome,
    train_in_this_process,
    trial_folders,
)

from mlplab.runs.run import Run
from mlplab.sweeps.plan import plan_stacks
from mlplab.sweeps.resources import estimate
from mlplab.training.engines.stacked import StackedModule

MIXED = {
    "data": "moons,circles",
    "data.batch_size": "20,64",
    "model.hidden_sizes": "1,[],9x3",
    "seed": "0,1",
    "trainer.max_epochs": "2,3",
}
OWN = f"{SMALL} model._target_=own_code.Net"


def by_overrides(sweep):
    return {frozenset(record(f)["swept"].items()): outcome(f) for f in trial_folders(sweep)}


def test_neighbours_order_and_workers_change_no_bit(train):
    forward = " ".join(f"{key}={values}" for key, values in MIXED.items())
    backward = " ".join(f"{k}={','.join(v.split(',')[::-1])}" for k, v in reversed(MIXED.items()))
    first = train(f"-m data.rows=100 {forward} workers=1", "first")
    second = train(f"-m data.rows=100 {backward} workers=3", "second")
    assert len(leaderboard(first)) == 48
    assert by_overrides(first) == by_overrides(second)


@pytest.mark.parametrize("engine", ["stacked", "autograd"])
@pytest.mark.usefixtures("no_workers")
def test_a_trials_overrides_alone_give_the_same_bits(train, engine):
    axes = "model=api,scratch optimizer=sgd,adamw model.dropout=0,0.2"
    sweep = train(f"-m {SMALL} engine={engine} {axes}")
    for folder in trial_folders(sweep)[1::3]:
        overrides = " ".join(result(folder)["overrides"][1:])
        alone = train(f"{overrides} workers=1 watch=false", f"alone{folder.name}")
        assert outcome(alone) == outcome(folder)


@pytest.mark.usefixtures("no_workers")
def test_a_default_single_run_is_the_same_trial_as_in_a_sweep(mlplab, train, fashion_mnist):
    recipe = "trainer.max_epochs=1 watch=false"
    sweep = train(f"-m {recipe} model.hidden_sizes=32,64 optimizer.lr=0.1,0.3 workers=1")
    assert outcome(train(f"{recipe} model.hidden_sizes=64", "alone")) == outcome(sweep / "2")
    assert "Identical" in mlplab("reproduce run/1").out


def test_a_large_stack_is_freed_before_the_next_is_built_even_if_it_raised(train, monkeypatch):
    built, build, step = weakref.WeakSet(), StackedModule.__init__, StackedModule.training_step

    def counting(self, *arguments):
        with open("alive.txt", "a") as file:
            print(len(built), file=file)
        build(self, *arguments)
        built.add(self)

    def short_of_memory(self, block):
        if len(self.configs) > 2:
            raise torch.OutOfMemoryError
        step(self, block)

    monkeypatch.setattr(StackedModule, "__init__", counting)
    monkeypatch.setattr(StackedModule, "training_step", short_of_memory)
    train_in_this_process(monkeypatch)
    train(f"-m {SMALL} workers=1 seed=0,1 trainer.max_epochs=1,2 model.hidden_sizes=320x320")
    # The four together, and then for each half two fits and two tests.
    assert Path("alive.txt").read_text().split() == ["0"] * 9


@pytest.mark.parametrize("launcher", ["basic", "joblib", "submitit_local"])
def test_hydras_own_launchers_give_the_same_sweep(train, monkeypatch, launcher):
    monkeypatch.setattr("mlplab.imports.was_quick", True)  # as in the command
    arguments = f"-m {SMALL} model.hidden_sizes=4,8"
    start = spawn if launcher == "joblib" else fork  # its workers stay until Python itself exits
    done = finish(
        start(f"train trainer=cpu {arguments} hydra/launcher={launcher} hydra.sweep.dir=other")
    )
    assert done.status == 0, done
    assert sweep_outcome("other") == sweep_outcome(train(arguments))


@pytest.mark.parametrize("engine", ["stacked", "autograd"])
@pytest.mark.usefixtures("no_workers")
def test_a_diverged_trial_stops_and_changes_no_bit_of_its_neighbours(train, engine):
    sweep = train(f"-m {SMALL} engine={engine} workers=1 optimizer.lr=0.1,1e30,0.2")
    calm = train(f"-m {SMALL} engine={engine} workers=1 optimizer.lr=0.1,0.2", "calm")
    lost = result(sweep / "1")
    assert (lost["status"], len(lost["history"])) == ("diverged", 1)
    assert lost["history"][0]["train/loss"] is None
    assert leaderboard(sweep)[-1]["status"] == "diverged"
    assert [outcome(sweep / "0"), outcome(sweep / "2")] == sweep_outcome(calm)[0]


def test_trials_that_raise_or_crash_fail_alone(mlplab, tmp_path):
    troubles = "+model.trouble=raise,null,build,die"
    out = mlplab(f"train -m {OWN} {troubles} hydra.sweep.dir=run", status=1).out
    folders = trial_folders(tmp_path / "run")
    assert [result(f)["status"] for f in folders] == ["failed", "finished", "failed", "failed"]
    assert out.index("ValueError: out of order") < out.index("ranked by")
    assert 'own_code.py", line' in (folders[0] / "traceback.txt").read_text()
    assert "cannot be built" in result(folders[2])["error"]
    assert "exit code -9" in result(folders[3])["error"]


@pytest.mark.usefixtures("no_workers")
def test_resume_gives_a_failed_trial_another_try(mlplab, train, tmp_path):
    sweep = train(f"-m {OWN} +model.trouble=raise,null", status=1)
    (tmp_path / "mended").touch()
    mlplab("resume run --trust")
    assert outcome(sweep / "0") == outcome(sweep / "1")
    assert not (sweep / "0/traceback.txt").exists()


def test_when_a_stack_raises_only_the_trial_at_fault_fails(train, monkeypatch):
    arguments = f"-m {SMALL} workers=1 model.hidden_sizes=11,12,13,14,15"
    expected = sweep_outcome(train(arguments, "sound"))[0]
    step = StackedModule.training_step

    def faulty(self, block):
        if self.current_epoch == 1 and any(c.mlp.hidden_sizes == (13,) for c in self.configs):
            raise MemoryError
        step(self, block)

    monkeypatch.setattr(StackedModule, "training_step", faulty)
    train_in_this_process(monkeypatch)
    folders = trial_folders(train(arguments, status=1))
    assert result(folders.pop(2))["error"].startswith("MemoryError")
    assert [outcome(folder) for folder in folders] == expected[:2] + expected[3:]


def test_simultaneous_launches_never_share_a_folder(tmp_path):
    processes = [fork(f"train -m {SMALL} seed={seed}") for seed in range(3)]
    assert [finish(process).status for process in processes] == [0, 0, 0]
    seeds = [record(run / "0")["config"]["seed"] for run in (tmp_path / "outputs").iterdir()]
    assert sorted(seeds) == [0, 1, 2]


def test_of_simultaneous_launches_into_one_folder_just_one_runs():
    processes = [fork(f"train -m {SMALL} seed={seed} hydra.sweep.dir=run") for seed in range(2)]
    statuses = [finish(process).status for process in processes]
    assert sorted(statuses) == [0, 2]
    assert record("run/0")["config"]["seed"] == statuses.index(0)


@pytest.mark.parametrize("first", ["", "-m"])
@pytest.mark.parametrize("second", ["", "-m"])
@pytest.mark.usefixtures("no_workers")
def test_results_are_never_overwritten(train, first, second):
    run = train(f"{first} {SMALL}")
    before = {path: path.read_bytes() for path in run.rglob("*") if path.is_file()}
    train(f"{second} {SMALL} seed=1", status=2)
    assert before == {path: path.read_bytes() for path in run.rglob("*") if path.is_file()}


@pytest.mark.usefixtures("no_workers")
def test_stacks_are_balanced_and_keep_within_memory(train):
    sweep = train(f"-m {SMALL} model.hidden_sizes=32,64,128,256 optimizer.lr=range(0.1,1,0.1)")
    items = []
    for trial in Run(sweep).trials():
        items.append(estimate(trial)._replace(cost=trial.config.mlp.hidden_sizes[0], memory=10))
    assert [sum(i.cost for i in stack) for stack in plan_stacks(items, 2, 1e9)] == [2176, 2144]
    stacks = plan_stacks(items, 2, memory=50)
    assert max(map(len, stacks)) <= 5
    assert sorted(int(i.trial.name) for stack in stacks for i in stack) == list(range(36))


def test_a_terminal_gets_one_live_display_with_time_left(monkeypatch):
    ours, theirs = pty.openpty()
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setenv("TTY_INTERACTIVE", "1")
    monkeypatch.setattr("mlplab.sweeps.display._LIVE_SECONDS", 0)
    process = fork(f"train -m {SMALL} optimizer.lr=0.1,0.2 trainer.max_epochs=100", stdout=theirs)
    os.close(theirs)
    screen = b""
    with pytest.raises(OSError, match="Input/output"):  # noqa: PT012
        while True:
            screen += os.read(ours, 1 << 16)
    assert finish(process).status == 0
    assert b"0 of 2 trials done" in screen
    assert b" left\r\x1b[2K" in screen  # each update erases the last


@pytest.mark.usefixtures("no_workers")
def test_a_run_that_was_copied_elsewhere_still_works(mlplab, train, tmp_path):
    shutil.move(train(f"-m {SMALL} seed=0,1"), tmp_path / "new place")
    assert "Identical" in mlplab("reproduce 'new place/1'").out
    assert "val/acc" in mlplab("leaderboard 'new place'").out
    assert not (tmp_path / "run").exists()


def test_the_commands_spawned_workers_give_the_same_sweep(train, monkeypatch):
    """As on macOS, and wherever there is a GPU."""
    arguments = f"-m {SMALL} engine=stacked,autograd workers=1"
    expected = sweep_outcome(train(arguments))
    monkeypatch.setattr("mlplab.sweeps.executors.pool.sys", SimpleNamespace(platform="darwin"))
    monkeypatch.setattr("mlplab.imports.was_quick", True)  # as in the command
    assert sweep_outcome(train(arguments, "spawned")) == expected
