"""`mlplab train` and `mlplab train -m`, called from Python."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from importlib.machinery import ModuleSpec
from io import StringIO
from pathlib import Path
from typing import Any

from rich.console import Console

from mlplab.analysis.leaderboard.board import Leaderboard
from mlplab.app.application import App
from mlplab.app.python_overrides import Overrides, keeping_hydra_state, override_lines
from mlplab.app.tasks import hydra_task, train_jobs
from mlplab.errors import Interrupted
from mlplab.runs.metrics import Metrics
from mlplab.runs.ranking import winning_trials
from mlplab.runs.run import Run
from mlplab.runs.trial import Setting, Status, Trial
from mlplab.terminal import short_path


@dataclass(frozen=True)
class TrialResult:
    name: str
    status: Status
    overrides: list[str]
    metrics: Metrics  # the best validation epoch's, and test/* for those weights
    folder: Path = field(repr=False)
    swept: dict[str, Setting] = field(repr=False)
    config: dict[str, Any] = field(repr=False)
    history: list[Metrics] = field(repr=False)
    best_epoch: int | None = field(repr=False)
    error: str | None = field(repr=False)

    @classmethod
    def of(cls, trial: Trial) -> "TrialResult":
        stored = trial.result().model_dump(exclude={"format", "engine"})
        about = trial.record.model_dump(include={"swept", "config"})
        return cls(name=trial.name, folder=trial.folder, **about, **stored)

    def __fspath__(self) -> str:
        return str(self.folder)


class Results:
    """A stored run or sweep. Like each of its trials, it can stand for its folder."""

    def __init__(self, folder: str | Path) -> None:
        run = Run.open(folder)
        self.folder, self._trials = run.folder, run.trials()
        self.trials = [TrialResult.of(trial) for trial in self._trials]

    @property
    def winners(self) -> list[TrialResult]:
        """The seeds or folds of the best configuration. If there is none, InputError says why."""
        folders = {trial.folder for trial in winning_trials(self._trials)}
        return [trial for trial in self.trials if trial.folder in folders]

    @property
    def best(self) -> TrialResult:
        """The first of the `winners`, since the luckiest would flatter them."""
        return self.winners[0]

    @property
    def leaderboard(self) -> list[dict[str, Any]]:
        """A row for each configuration, best first, as `mlplab leaderboard` gives in JSON."""
        return self._leaderboard.rows()

    @cached_property
    def _leaderboard(self) -> Leaderboard:
        return Leaderboard(self._trials)

    def __fspath__(self) -> str:
        return str(self.folder)

    def __repr__(self) -> str:
        text = StringIO()
        plain = {"markup": False, "emoji": False, "force_terminal": False, "force_jupyter": False}
        self._leaderboard.show(Console(file=text, width=10_000, **plain))  # type: ignore[arg-type]
        lines = [f"Results({short_path(self.folder)!r})", *text.getvalue().splitlines()]
        return "\n".join(map(str.rstrip, lines)).rstrip()


def train(overrides: Overrides = (), *, config_dir: str | Path | None = None) -> Results:
    """`mlplab train`, given its overrides as a list, as one string or as a dict.

    Raises InputError before anything trains if they are unusable, and RuntimeError if the run
    fails.
    """
    results = _run(override_lines(overrides, sweep=False), config_dir, multirun=False)
    if all(trial.status == "failed" for trial in results.trials):
        raise RuntimeError(f"The run in {results.folder} failed: {results.trials[0].error}")
    return results


def sweep(overrides: Overrides = (), *, config_dir: str | Path | None = None) -> Results:
    """`mlplab train -m`. In a dict, a list holds the values to try.

    A trial that fails does not stop the others: see its `status` and `error`.
    """
    return _run(override_lines(overrides, sweep=True), config_dir, multirun=True)


def _run(overrides: list[str], config_dir: str | Path | None, multirun: bool) -> Results:
    try:
        with keeping_hydra_state(), _as_a_fresh_process(overrides):
            app = App(config_dir)
            folder = app.run(overrides, multirun=multirun, single=train_jobs, task=hydra_task)
    except Interrupted as stop:
        raise KeyboardInterrupt(*getattr(stop, "__notes__", [])) from None
    return Results(folder)


@contextmanager
def _as_a_fresh_process(overrides: list[str]) -> Iterator[None]:
    """Keep the caller's program from changing the numbers, or from being run again."""
    import torch

    main = sys.modules["__main__"]
    dtype, spec = torch.get_default_dtype(), getattr(main, "__spec__", None)
    torch.set_default_dtype(torch.float32)
    # A spawned worker first runs its parent's script, main guard or not, unless that has this
    # name. Only a class that the script defines needs it run.
    if not any("__main__." in line for line in overrides):
        main.__spec__ = ModuleSpec("__main__", None)
    try:
        with torch.inference_mode(False), torch.enable_grad():
            yield
    finally:
        torch.set_default_dtype(dtype)
        main.__spec__ = spec
