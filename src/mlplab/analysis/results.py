"""Stored runs, as Python objects."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from io import StringIO
from pathlib import Path
from typing import Any

from rich.console import Console

from mlplab.analysis.leaderboard.board import Leaderboard
from mlplab.analysis.leaderboard.where import as_conditions
from mlplab.errors import InputError
from mlplab.runs.metrics import Metrics
from mlplab.runs.ranking import winning_trials
from mlplab.runs.trial import Setting, Status, Trial
from mlplab.terminal import short_path


@dataclass(frozen=True)
class TrialResult:
    name: str
    status: Status
    overrides: list[str]
    metrics: Metrics  # those of the epoch that counts, and test/* for those weights
    folder: Path = field(repr=False)
    swept: dict[str, Setting] = field(repr=False)
    config: dict[str, Any] = field(repr=False)
    history: list[Metrics] = field(repr=False)
    best_epoch: int | None = field(repr=False)
    error: str | None = field(repr=False)
    started: str | None = field(repr=False)  # in ISO 8601
    ended: str | None = field(repr=False)  # in ISO 8601
    seconds: float | None = field(repr=False)

    @classmethod
    def of(cls, trial: Trial, root: Path) -> "TrialResult":
        stored = trial.result().model_dump(include={own.name for own in fields(cls)})
        about = trial.record.model_dump(include={"swept", "config"})
        return cls(
            name=trial.folder.relative_to(root).as_posix(), folder=trial.folder, **about, **stored
        )

    def __fspath__(self) -> str:
        return str(self.folder)


class Results:
    """Stored runs and sweeps. Those of one folder, like each trial, can stand for that folder."""

    def __init__(
        self,
        folder: str | Path,
        *others: str | Path,
        where: str | Sequence[str] | Mapping[str, Any] = (),
    ) -> None:
        """`where` is as `--where`: `"seed=0,1"`, a list of such, or `{"seed": [0, 1]}`."""
        self._folders = [Path(path).expanduser().resolve() for path in (folder, *others)]
        self.folder = Path(os.path.commonpath(self._folders))
        self._where = as_conditions(where)
        self._leaderboard = Leaderboard.read(folder, *others, where=self._where)
        self._trials = self._leaderboard.trials
        self.trials = [TrialResult.of(trial, self._leaderboard.root) for trial in self._trials]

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

    def __fspath__(self) -> str:
        if len(self._folders) > 1 or self._where:
            raise InputError(
                "These results are a selection, so no one folder stands for them. "
                "Use one of their trials, such as results.best."
            )
        return str(self.folder)

    def __repr__(self) -> str:
        text = StringIO()
        plain = {"markup": False, "emoji": False, "force_terminal": False, "force_jupyter": False}
        self._leaderboard.show(Console(file=text, width=10_000, **plain))  # type: ignore[arg-type]
        arguments = [repr(short_path(folder)) for folder in self._folders]
        if self._where:
            arguments.append(f"where={self._where!r}")
        lines = [f"Results({', '.join(arguments)})", *text.getvalue().splitlines()]
        return "\n".join(map(str.rstrip, lines)).rstrip()
