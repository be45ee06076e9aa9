"""One live display on a terminal; plain lines, now and then, anywhere else."""

import time
from datetime import timedelta

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn

from mlplab.runs.trial import Trial
from mlplab.training.loop import Update

_PLAIN_SECONDS, _LIVE_SECONDS = 5, 0.1


class Display:
    def __init__(self, console: Console, single: bool) -> None:
        self.console, self.single = console, single
        self.stage = ""  # what a search is doing; the share and the time left are of that
        self.ended: set[str] = set()
        self._cost: dict[str, float] = {}  # of one epoch
        self._epoch: dict[str, int] = {}
        self._target: dict[str, int] = {}
        self._done = 0.0
        self._started = self._shown = time.monotonic()
        # No refresh thread: workers are forked while this is up.
        self._bar = Progress(
            BarColumn(),
            TextColumn("{task.description}"),
            console=console,
            auto_refresh=False,
            transient=True,
            redirect_stdout=False,
            redirect_stderr=False,
            disable=not console.is_interactive,
        )
        self._task = self._bar.add_task("")

    def __enter__(self) -> "Display":
        self._bar.start()
        return self

    def __exit__(self, *error: object) -> None:
        if self.console.is_interactive:
            self._bar.stop()

    def expect(self, trial: str, epoch: int, target: int, cost: float) -> None:
        self._epoch[trial], self._target[trial], self._cost[trial] = epoch, target, cost

    def update(self, updates: list[Update]) -> None:
        for trial, epoch, metrics, status in updates:
            self._done += (epoch - self._epoch[trial]) * self._cost[trial]
            self._epoch[trial] = epoch
            target = self._target[trial]
            if status:
                self.end(trial)
            elif self.single and (epoch == target or epoch % max(1, target // 10) == 0):
                figures = (f"{k} {'nan' if v is None else f'{v:.4f}'}" for k, v in metrics.items())
                self.console.print(
                    f"epoch {epoch:>{len(str(target))}}/{target}", *figures, sep="  "
                )
        self._show()

    def end(self, trial: str) -> None:
        self.ended.add(trial)
        self._target[trial] = self._epoch[trial]

    def failure(self, trial: Trial, error: str) -> None:
        self.end(trial.name)
        name = (
            "The run" if self.single else f"Trial {trial.name} ({' '.join(trial.record.overrides)})"
        )
        self.console.print(f"{name} failed: {error}\n  Traceback: {trial.traceback}", style="red")

    def _show(self) -> None:
        live, now = self.console.is_interactive, time.monotonic()
        if now - self._shown < (_LIVE_SECONDS if live else _PLAIN_SECONDS):
            return
        self._shown = now
        left = sum((self._target[t] - self._epoch[t]) * cost for t, cost in self._cost.items())
        share = self._done / ((self._done + left) or 1)
        parts = [f"{share:4.0%}"]
        if not self.single:
            parts.append(f"{len(self.ended)} of {len(self._cost)} trials done")
        if self.stage:
            parts.append(f"({self.stage})")
        if self._done > 0:
            seconds = round((now - self._started) * left / self._done)
            parts.append(f"{timedelta(seconds=seconds)} left")
        if live:
            self._bar.update(
                self._task, completed=100 * share, description="  ".join(parts), refresh=True
            )
        elif not self.single:
            self.console.print("  ".join(parts))
