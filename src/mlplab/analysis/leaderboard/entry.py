"""One line of a leaderboard: a configuration, summed up over its seeds and folds."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from statistics import fmean

from mlplab.analysis.leaderboard.noise import variance
from mlplab.config.keys import by_key, flatten
from mlplab.runs.live import Running, Unreadable
from mlplab.runs.ranking import REPEAT_KEYS, Configuration, settings_of, width_and_depth
from mlplab.runs.trial import Record, Setting, Trial
from mlplab.text import measurement, printable, setting

CODE = "code"  # the column that tells versions of a user's own classes apart
_TRAINING_ROWS_ONLY = ("data.batch_size", "data.train_fraction", "data.label_noise")
_FOLLOW_THE_ACTIVATION = ("model.init", "model.bias_init")


@dataclass(frozen=True, eq=False)
class Entry:
    listed: Configuration  # reruns included
    root: Path  # trials are named from here

    @cached_property
    def counted(self) -> Configuration:
        return self.listed.without_reruns()

    @property
    def record(self) -> Record:
        return self.counted.trials[0].record

    @property
    def n(self) -> int:
        return len(self.counted.trials)

    @property
    def data_name(self) -> str:
        """A table goes by its file's name."""
        path = self.record.config["data"].get("path")
        return printable(Path(path).name if isinstance(path, str) else self.record.data.name)

    @cached_property
    def settings(self) -> dict[str, Setting]:
        """Every key of the config, and any swept config group, and the version of own code."""
        swept = {key: value for key, value in self.record.swept.items() if key not in REPEAT_KEYS}
        code = "+".join(digest[:8] for _, digest in sorted(self.record.sources.items()))
        return swept | flatten(settings_of(self.record)) | ({CODE: code} if code else {})

    @cached_property
    def _values(self) -> dict[str, Setting]:
        return {**self.record.choices, **width_and_depth(self.record), **self.settings}

    def value(self, key: str) -> Setting:
        return self._values.get(key)

    def spell(self, keys: Iterable[str]) -> str:
        return " ".join(f"{printable(key)}={setting(self.value(key))}" for key in keys)

    def name_of(self, trial: Trial) -> str:
        return "/".join(trial.folder.parts[len(self.root.parts) :])

    @property
    def names(self) -> list[str]:
        return [self.name_of(trial) for trial in self.counted.trials]

    def mean(self, metric: str) -> float | None:
        survivors = self.counted.survivors
        return survivors.mean(result.metrics.get(metric) for result in survivors.results)

    def deviation(self, metric: str) -> float | None:
        values = [v for r in self.counted.scored if (v := r.metrics.get(metric)) is not None]
        return math.sqrt(variance(values)) if len(values) > 1 else None

    def text(self, metric: str) -> str:
        if (mean := self.mean(metric)) is None:
            return "-"
        if (deviation := self.deviation(metric)) is None:
            return measurement(mean)
        return f"{measurement(mean)} ± {measurement(deviation, mean)}"

    @property
    def state(self) -> str:
        """One word, for programs."""
        running = any(isinstance(result, Running) for result in self.counted.results)
        status = self.counted.status
        return "running" if running and status == "interrupted" else status

    @property
    def status(self) -> str:
        """For people: how many repeats went wrong, and how far a pruned one got."""
        results = self.counted.results
        states: Counter[str] = Counter()
        for result in results:
            if isinstance(result, Running):
                states["running" if result.begun else "waiting"] += 1
            elif isinstance(result, Unreadable):
                states["damaged"] += 1
            elif result.status == "pruned":
                states[f"pruned at {len(result.history)}"] += 1
            elif result.status == "interrupted" and not result.history:
                states["not begun"] += 1
            elif result.status != "finished":
                states[result.status] += 1
        # Repeats are pruned together, so counting those would say nothing.
        parts = [
            state if self.n == 1 or state.startswith("pruned") else f"{number}/{self.n} {state}"
            for state, number in states.items()
        ]
        return ", ".join(parts) or "finished"

    @cached_property
    def baseline(self) -> tuple[str, dict[str, float]] | None:
        """The name and metrics of the data's trivial predictor, averaged over the folds."""
        folds = {trial.record.data.hash: trial.record.data for trial in self.counted.trials}
        found = [info.details["baseline"] for info in folds.values() if "baseline" in info.details]
        values = defaultdict(list)
        for baseline in found:
            for name, value in baseline["metrics"].items():
                if value is not None:
                    values[name].append(value)
        if self.record.monitor == "val/auc" and found:
            values["val/auc"] = [0.5]  # of any one answer for every row
        return (found[0]["name"], {k: fmean(v) for k, v in values.items()}) if values else None


def differing_keys(entries: list[Entry]) -> list[str]:
    """Every setting that differs, the swept ones first."""
    swept = [key for entry in entries for key in entry.record.swept if key not in REPEAT_KEYS]
    keys = dict.fromkeys([*swept, *(key for entry in entries for key in entry.settings)])
    differing = [key for key in keys if len({entry.value(key) for entry in entries}) > 1]
    # `optimizer` already says what `optimizer.name` would.
    repeated = {f"{group}.{key}" for group in differing for key in ("name", "_target_")}
    return [key for key in differing if key not in repeated or key in swept]


def parts_rankings(key: str) -> bool:
    """Whether trials that differ in this key may be scored on other rows, or by another metric."""
    return key.partition(".")[0] in ("data", "monitor") and key not in _TRAINING_ROWS_ONLY


def implied_keys(entries: list[Entry], keys: list[str]) -> list[str]:
    """The keys that nobody set and that follow from the others, as init does from activation."""
    overrides = {line for entry in entries for line in entry.record.overrides}
    named = set(by_key(overrides))
    named |= {f"{group}.{key}" for group in named for key in ("name", "_target_")}
    chosen = [key for key in keys if key in named]
    shaped = "model.width" in chosen or "model.depth" in chosen
    if shaped:
        chosen = [key for key in chosen if key != "model.hidden_sizes"]
    told_apart = len({tuple(map(entry.value, chosen)) for entry in entries}) == len(entries)
    # Between two runs, a default or a config file may have changed: that follows from nothing.
    runs = defaultdict(list)
    for entry in entries:
        runs[entry.counted.trials[0].folder.parent].append(entry)

    def follows(key: str) -> bool:
        if key == "model.hidden_sizes" and shaped:
            return True
        if key in _FOLLOW_THE_ACTIVATION or ("." in key and key.partition(".")[0] in named):
            return True
        values = [{entry.value(key) for entry in run} for run in runs.values()]
        is_sweep = all(entry.record.swept for entry in entries)
        return is_sweep and all(found == values[0] for found in values)

    return [key for key in keys if key not in chosen and follows(key)] if told_apart else []
