"""From jobs, or from a stored run, to a folder of results."""

import os
import shlex
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path

import torch

from mlplab.analysis.leaderboard import Leaderboard
from mlplab.config.compose import Job
from mlplab.config.validate import load_stored
from mlplab.errors import InputError, Interrupted
from mlplab.runs.checkpoints import load_checkpoint
from mlplab.runs.hydra_files import hydra_files
from mlplab.runs.provenance import capture
from mlplab.runs.run import Run, check_trial_name
from mlplab.runs.trial import Trial
from mlplab.signals import interruptible
from mlplab.sweeps.announce import announce_end, announce_start
from mlplab.sweeps.pool import InProcess, Pool
from mlplab.sweeps.prepare import check_memory, prepare
from mlplab.sweeps.progress import Display
from mlplab.sweeps.resources import free_memory, usable_cores
from mlplab.sweeps.session import Session
from mlplab.terminal import make_console, short_path
from mlplab.training.choice import choose_device
from mlplab.training.datasets import Datasets

Values = list[float | Exception | None]


def start(
    jobs: Sequence[Job], sweep: Path | None = None, elsewhere: Callable[[], object] | None = None
) -> Values:
    """Train a single run, or a sweep in the folder `sweep`.

    `elsewhere` trains the prepared trials in place of mlplab's own workers.
    """
    run = Run(sweep or jobs[0].folder)
    run.check_unused()
    if sweep:
        _check_folders(sweep, jobs)
    datasets = Datasets()
    with interruptible():
        provenance, diff = capture()
        threads = 1 if sweep else jobs[0].config.workers or usable_cores()
        trials = prepare(jobs, datasets, provenance, threads)
        with run.lock(), resumable(run):
            run.check_unused()
            for job, trial in zip(jobs, trials, strict=True):
                trial.create(hydra_files(job.unresolved, job.hydra, job.overrides), diff)
            if sweep:
                run.list_trials(trials)
            train(run, trials, datasets, elsewhere)
    return [_value(trial) for trial in trials]


def resume(folder: str | Path, *, trust: bool = False) -> Run:
    """Finish an interrupted run from its own records, and give failed trials another try."""
    run = Run.open(folder)
    parent = Run(run.folder.parent)
    if parent.is_sweep and run.folder in (trial.folder for trial in parent.trials()):
        raise InputError(f"{folder} is one trial of a sweep. Resume {short_path(parent.folder)}")
    datasets = Datasets()
    with interruptible(), run.lock(), resumable(run):
        trials = run.trials()
        unfinished = [t for t in trials if t.result().status in ("interrupted", "failed")]
        configs = [load_stored(trial.record.config, trust=trust) for trial in unfinished]
        for trial, config in zip(unfinished, configs, strict=True):
            if trial.record.device != "cpu":
                choose_device("gpu")
            datasets.load_recorded(config, trial.record)
            check_memory(config, trial.record, free_memory(trial.record.device))
            if trial.checkpoint("last").exists():
                load_checkpoint(trial.checkpoint("last"))
        if unfinished:
            for change in capture()[0].changes_since(unfinished[0].record.provenance):
                make_console().print(f"Since this run began, {change}")
        for trial in unfinished:
            trial.write_result(status="interrupted")
        train(run, trials, datasets)
    return run


def train_here(trial: Trial) -> float | None:
    """One prepared trial of a sweep, in a process that one of Hydra's own launchers started."""
    with interruptible(), Display(make_console(), single=False) as display:
        Session(InProcess(Datasets()), display).train([trial])
    value = _value(trial)
    return None if isinstance(value, Exception) else value


def train(
    run: Run,
    trials: Sequence[Trial],
    datasets: Datasets,
    elsewhere: Callable[[], object] | None = None,
) -> None:
    console = make_console()
    executor = Pool(_workers(trials), datasets) if run.is_sweep else InProcess(datasets)
    announce_start(console, run, trials, executor.size)
    if elsewhere:
        elsewhere()
    else:
        with closing(executor), Display(console, single=not run.is_sweep) as display:
            Session(executor, display).train(trials)
    leaderboard = Leaderboard(trials)
    if run.is_sweep:
        run.write_leaderboard(leaderboard.trials_csv())
    announce_end(console, run, leaderboard)


def _workers(trials: Sequence[Trial]) -> int:
    record = trials[0].record
    default = torch.cuda.device_count() if record.device == "cuda" else usable_cores()
    return min(record.config["workers"] or default, len(trials))


def _value(trial: Trial) -> float | Exception | None:
    result = trial.result()
    if result.status == "failed":
        return RuntimeError(result.error)
    return result.metrics.get(trial.record.config["monitor"])


def _check_folders(sweep: Path, jobs: Sequence[Job]) -> None:
    names = {check_trial_name(os.path.relpath(job.folder, sweep)) for job in jobs}
    if len(names) < len(jobs):
        raise InputError("hydra.sweep.subdir: it must give each trial a folder of its own")


@contextmanager
def resumable(run: Run) -> Iterator[None]:
    try:
        yield
    except (Interrupted, OSError) as error:
        if run.exists:
            command = f"mlplab resume {shlex.quote(short_path(run.folder))}"
            error.add_note(f"To go on from the last saved epoch: {command}")
        raise
