"""What a run prints before, while and after it trains."""

import shlex
import time
from collections.abc import Sequence
from datetime import timedelta

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn

from mlplab.analysis.leaderboard.board import Leaderboard
from mlplab.config.keys import flatten
from mlplab.config.search import SamplingConfig, SearchConfig
from mlplab.runs.run import Run
from mlplab.runs.trial import Record, Trial
from mlplab.terminal import short_path
from mlplab.text import counted, printable
from mlplab.training.choice import choose_engine
from mlplab.training.loop import Update

_PLAIN_SECONDS, _LIVE_SECONDS = 5, 0.1
_ALWAYS = ["model.activation", "model.init", "optimizer.name", "optimizer.lr", "data.batch_size"]
_ALWAYS += ["trainer.max_epochs", "seed"]
_IF_SET = ["model.embedding", "model.dropout", "model.norm"]
_IF_SET += ["optimizer.momentum", "optimizer.weight_decay"]
_IF_SET += ["schedule.name", "schedule.warmup", "loss.label_smoothing", "patience", "average"]
_IF_SET += ["trainer.gradient_clip_val", "trainer.precision", "data.shift", "data.flip"]
_IF_SET += ["data.edges"]


def announce_start(
    console: Console,
    run: Run,
    trials: Sequence[Trial],
    workers: int,
    search: SearchConfig | None,
    code: str | None,
) -> None:
    records = [trial.record for trial in trials]
    data = [
        f"{info.name}: {info.rows['train']:,} training, {info.rows['val']:,} validation and "
        f"{info.rows['test']:,} test rows"
        for info in (record.data for record in records)
    ]
    engines = _distinct([_engine(record) for record in records])
    if search is not None:
        size = counted(len(trials), "trial")
        if (left := sum(trial.result().status == "interrupted" for trial in trials)) < len(trials):
            size = f"{left:,} of {size}"
        if isinstance(search, SamplingConfig):
            size += " so far"
        engines = f"{size}, {engines}, {counted(workers, 'worker')}"
    else:
        engines += f", {counted(records[0].threads, 'thread')}"
    lines = {
        "Data": _distinct(data, "; "),
        "Network": _distinct([_network(record) for record in records]),
        "Recipe": _recipe(records),
        "Training": engines,
    }
    if search is not None and search.name != "grid":
        settings = search.model_dump(exclude={"name"}, exclude_none=True)
        lines["Search"] = " ".join([search.name, *(f"{k}={v:g}" for k, v in settings.items())])
    if code:
        lines["Code"] = code
    lines["Folder"] = short_path(run.folder)
    for label, text in lines.items():
        console.print(f"{label:9}{printable(text)}")
        if label == "Data":
            for line in records[0].data.details.get("summary", []):
                console.print(f"{'':9}{printable(line)}")
    slow = (trial.config for trial in trials if trial.record.engine == "autograd")
    for reason in dict.fromkeys(choose_engine(config)[1] for config in slow):
        if reason:
            console.print(f"Using the autograd engine: {printable(reason)}.")


def announce_end(console: Console, run: Run, leaderboard: Leaderboard) -> None:
    console.print()
    leaderboard.show(console)
    folder = shlex.quote(short_path(run.folder))
    console.print(f"\nRead the report: mlplab report {folder}")
    console.print(f"See the curves:  mlplab board {folder}")


def _engine(record: Record) -> str:
    stepper = f" ({record.stepper})" if record.stepper else ""
    return f"{record.engine} engine{stepper} on {record.device}"


def _network(record: Record) -> str:
    model = record.config["model"]
    if not model["_target_"].startswith("mlplab."):
        return model["_target_"]
    sizes = [record.data.in_features, *model["hidden_sizes"], record.data.out_features]
    return "-".join(map(str, sizes))


def _recipe(records: Sequence[Record]) -> str:
    settings = [flatten(record.config) for record in records]
    parts = []
    for key in _ALWAYS + _IF_SET:
        spellings = key, f"{key}._target_"  # the second for an activation of the user's own
        values = [found[k] for found in settings for k in spellings if k in found]
        in_use = any(value not in (None, 0, "none", "constant") for value in values)
        if in_use or (values and key in _ALWAYS):
            name = key.removesuffix(".name").rpartition(".")[2]
            parts.append(f"{name}={_distinct(list(map(str, values)), ',')}")
    return " ".join(parts)


def _distinct(values: Sequence[str], separator: str = ", ") -> str:
    distinct = list(dict.fromkeys(values))
    return separator.join(distinct if len(distinct) <= 8 else [*distinct[:3], "...", distinct[-1]])


class Display:
    """Progress: one live line on a terminal, and a plain line now and then anywhere else."""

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
