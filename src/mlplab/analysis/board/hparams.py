"""The HParams table of a set of trials: each one's name, settings and figures."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tensorboard.plugins.hparams import api_pb2

from mlplab.analysis.board.averages import averages
from mlplab.analysis.leaderboard.board import Leaderboard
from mlplab.config.keys import by_key
from mlplab.runs.curves import COLUMNS, as_cell, result_scalars, trial_settings
from mlplab.runs.live import Running
from mlplab.runs.trial import Setting, Trial
from mlplab.text import printable, setting

# These say where a trial ran, or repeat the column of their group.
_LEFT_OUT = {"workers", "watch", "save_seconds", "ensemble", "optimizer.name", "schedule.name"}
_LABELS = {"name", "tags", "notes"}


@dataclass(frozen=True)
class TrialRow:
    trial: Trial
    settings: dict[str, Setting]
    figures: dict[str, float]
    epoch: int  # of the figures


class HParamsTable:
    """Every trial that has begun has a value, of the same type, in every column."""

    def __init__(self, leaderboard: Leaderboard | None) -> None:
        self.rows = list(_rows(leaderboard)) if leaderboard else []
        keys = dict.fromkeys(key for row in self.rows for key in row.settings)
        found = {key: {row.settings.get(key) for row in self.rows} for key in keys}
        differing = [key for key in keys if len(found[key]) > 1 and key not in _LEFT_OUT]
        swept = dict.fromkeys(key for row in self.rows for key in row.trial.record.swept)
        typed = by_key({line for row in self.rows for line in row.trial.record.overrides})
        telling = [key for key in differing if key in typed and self._tells_apart(key)]
        data = ["data"] if "data" in differing else []
        self.chosen = list(dict.fromkeys([*swept, *data, *telling]))
        columns = dict.fromkeys([*self.chosen, *differing, *COLUMNS, "status"])
        self.values = {key: found.get(key, {None}) for key in columns}
        self.kinds = {key: _kind(key, values) for key, values in self.values.items()}
        self.shown = self.chosen or differing or ["data", "model.hidden_sizes", "optimizer.lr"]
        # A sweep that was extended by a key has it in the records of its later trials only.
        self._swept: dict[Path, dict[str, Setting]] = defaultdict(dict)
        for row in self.rows:
            self._swept[row.trial.folder.parent] |= row.trial.record.swept
        last_words = {key: key.rpartition(".")[2] for key in self.chosen}
        words = Counter(last_words.values())
        self._short = {key: key if words[word] > 1 else word for key, word in last_words.items()}

    def _tells_apart(self, key: str) -> bool:
        """Whether it differs between trials on one data set. Another data set differs in dozens."""
        pairs = {(row.settings["data"], row.settings.get(key)) for row in self.rows}
        return key not in _LABELS and len(pairs) > len(dict(pairs))

    def label(self, row: TrialRow) -> str:
        """What was swept, and then what else its command set that other trials do not share."""
        swept, typed = self._swept[row.trial.folder.parent], by_key(row.trial.record.overrides)
        keys = dict.fromkeys([*swept, *(key for key in self.chosen if key in typed)])
        parts = (f"{printable(self._short[key])}={setting(row.settings.get(key))}" for key in keys)
        return " ".join(parts).rstrip("/")  # HParams takes a run's name for a path

    def cells(self, row: TrialRow) -> dict[str, float | str]:
        return {key: as_cell(row.settings.get(key), kind) for key, kind in self.kinds.items()}

    def experiment(self, curves: set[str]) -> api_pb2.Experiment:
        """The columns. TensorBoard starts with those that `differ`, and the first five metrics."""
        experiment = api_pb2.Experiment()
        for key, kind in self.kinds.items():
            info = experiment.hparam_infos.add(name=key, differs=key in self.shown)
            cells: list[Any] = sorted({as_cell(value, kind) for value in self.values[key]})
            if kind is float:
                info.type = api_pb2.DATA_TYPE_FLOAT64
                info.domain_interval.min_value, info.domain_interval.max_value = cells[0], cells[-1]
            else:
                info.type = api_pb2.DATA_TYPE_STRING
                info.domain_discrete.extend(cells)
        for tag in self._metrics(curves):
            experiment.metric_infos.add().name.tag = tag
        return experiment

    def _metrics(self, curves: set[str]) -> list[str]:
        monitors = sorted({m for row in self.rows if (m := row.trial.record.monitor)})
        first = [f"average/{monitor}" for monitor in ["monitor", *monitors]] + ["rank"]
        first += [f"best/{monitor}" for monitor in monitors] + ["best/val/loss", "best/epoch"]
        found = {tag for row in self.rows for tag in row.figures}
        tags = dict.fromkeys([*(tag for tag in first if tag in found), *sorted(found)])
        # Parallel coordinates leave out a trial that lacks one of the columns on show.
        # So those come first that trials of every monitor have.
        had: dict[str | None, set[str]] = defaultdict(set)
        for row in self.rows:
            had[row.trial.record.monitor].update(row.figures)
        ranked = sorted(tags, key=lambda tag: not all(tag in had[m] for m in monitors))
        every = dict.fromkeys([*ranked, *sorted(curves)])
        return sorted(every, key=lambda tag: tag.startswith("test/"))


def _rows(leaderboard: Leaderboard) -> Iterator[TrialRow]:
    several = len({standings.monitor for standings in leaderboard.standings} - {None}) > 1
    for standings in leaderboard.standings:
        for rank, (entry, mean) in enumerate(averages(standings), 1):
            shared: dict[str, float | None] = {}
            if standings.monitor:
                shared = {f"average/{standings.monitor}": mean, "rank": rank}
                shared["average/monitor"] = mean if several else None
            for trial, result in zip(entry.listed.trials, entry.listed.results, strict=True):
                running = isinstance(result, Running)
                if result.status == "interrupted" and not result.history:
                    continue
                epoch = result.best_epoch or 0
                figures = shared | (result_scalars(result.metrics, epoch) if epoch else {})
                settings = trial_settings(trial.record)
                settings["status"] = "running" if running else result.status
                known = {tag: value for tag, value in figures.items() if value is not None}
                yield TrialRow(trial, settings, known, epoch)


def _kind(key: str, values: set[Setting]) -> type:
    if not (given := values - {None}):
        return COLUMNS.get(key, str)
    return float if all(map(_is_number, given)) else str


def _is_number(value: Setting) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool) and math.isfinite(value)
