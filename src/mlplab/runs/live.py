"""Trials that are training now. Looking at them writes nothing. Needs no torch."""

import os
import sys
from functools import cache
from pathlib import Path

from mlplab.errors import InputError
from mlplab.runs.metrics import Metrics
from mlplab.runs.ranking import counted_epoch
from mlplab.runs.run import LOCK, Run
from mlplab.runs.trial import Result, Trial


class Running(Result, frozen=True):
    """An unfinished trial of a run that is training. It is never stored."""

    begun: bool


class Unreadable(Result, frozen=True):
    """Stands in for a damaged result, which ranks as one that has not begun."""


class LiveResults:
    """Reads results as `Trial.result` does, and adds the epochs that are not saved yet."""

    def __init__(self) -> None:
        self._sweep_is_training = cache(lambda folder: Run(folder).is_sweep and is_locked(folder))

    def __call__(self, trial: Trial) -> Result:
        try:
            stored = trial.read_result()
        except InputError:
            stored = Unreadable(overrides=trial.record.overrides, engine=trial.record.engine)
        if stored.status != "interrupted":
            return stored
        if not (self._sweep_is_training(trial.folder.parent) or is_locked(trial.folder)):
            return stored
        history = stored.history + _logged_epochs(trial)[len(stored.history) :]
        best = counted_epoch(trial.record, history)
        return Running(
            overrides=stored.overrides,
            engine=stored.engine,
            started=stored.started,
            history=history,
            best_epoch=best or None,
            metrics=history[best - 1] if history else {},
            begun=trial.events.exists(),
        )


def is_locked(folder: Path) -> bool:
    """Whether a process holds `Run.lock`. Asking filelock would create or empty the file."""
    path = folder / LOCK
    if path.is_symlink() or not path.is_file():
        return False
    try:
        with path.open("rb", buffering=0) as file:
            if sys.platform == "win32":
                os.read(file.fileno(), 1)
            else:
                import fcntl

                # Held for an instant, and `Run.lock` waits a second.
                fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except OSError as error:
        return isinstance(error, PermissionError if sys.platform == "win32" else BlockingIOError)
    return False


def _logged_epochs(trial: Trial) -> list[Metrics]:
    from mlplab.runs.curves import logged_scalars  # TensorBoard is slow to import

    return list(logged_scalars(trial.events, ("train/", "val/", "test/")).values())
