"""Trials ranked on validation. The test split never chooses, so only the winner's is shown."""

import csv
import io
from collections.abc import Sequence

from rich import box
from rich.console import Console
from rich.table import Table

from mlplab.runs.metrics import score
from mlplab.runs.trial import Result, Trial

_ORDER = ["finished", "interrupted", "pruned", "diverged", "failed"]


class Leaderboard:
    def __init__(self, trials: Sequence[Trial]) -> None:
        self.rows = sorted(((trial, trial.result()) for trial in trials), key=_rank)
        self.keys = list(dict.fromkeys(key for trial in trials for key in trial.record.swept))
        self.metrics = list(dict.fromkeys(k for _, result in self.rows for k in result.metrics))

    def trials_csv(self) -> str:
        text = io.StringIO()
        writer = csv.writer(text, lineterminator="\n")
        writer.writerow(["trial", "status", *self.keys, *self.metrics, "best_epoch", "parameters"])
        for trial, result in self.rows:
            swept = map(trial.record.swept.get, self.keys)
            metrics = map(result.metrics.get, self.metrics)
            ending = result.best_epoch, trial.record.parameters
            writer.writerow([trial.name, result.status, *swept, *metrics, *ending])
        return text.getvalue()

    def show(self, console: Console, top: int = 10) -> None:
        best, result = self.rows[0]
        monitor = best.record.monitor
        shown = [m for m in self.metrics if m.startswith("val/" if monitor else "")]
        keys = [key.rpartition(".")[2] for key in self.keys]
        table = Table("trial", *keys, *shown, "parameters", "status", box=box.SIMPLE_HEAD)
        for trial, found in self.rows[:top]:
            swept = (str(trial.record.swept.get(key)) for key in self.keys)
            metrics = (f"{found.metrics.get(name) or 0:.4f}" for name in shown)
            table.add_row(
                trial.name, *swept, *metrics, f"{trial.record.parameters:,}", found.status
            )
        console.print(table)
        if monitor and result.status == "finished":
            test = (f"{k} {v:.4f}" for k, v in result.metrics.items() if k.startswith("test/"))
            console.print(f"Best by {monitor}: trial {best.name}, with {', '.join(test)}")


def _rank(row: tuple[Trial, Result]) -> tuple[float, ...]:
    trial, result = row
    monitor = trial.record.monitor
    return _ORDER.index(result.status), *(-s for s in score(result.metrics, monitor or "val/loss"))
