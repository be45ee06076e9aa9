"""Stored runs, as Python objects."""

from dataclasses import dataclass, field
from functools import cached_property
from io import StringIO
from pathlib import Path
from typing import Any

from rich.console import Console

from mlplab.analysis.leaderboard.board import Leaderboard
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
        stored = trial.result().model_dump(
            exclude={"format", "engine", "started", "ended", "seconds"}
        )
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
