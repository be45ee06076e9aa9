"""Which trials are repeats of one configuration, and which configuration is best."""

import json
import math
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from statistics import fmean
from typing import Any

from mlplab.errors import InputError
from mlplab.runs.metrics import Metrics, score
from mlplab.runs.trial import Record, Result, Status, Trial

# Settings that say how or where a trial ran, not what it computed. They count only if swept.
_INCIDENTAL = {"engine", "workers", "save_seconds", "watch"}
_INCIDENTAL |= {"data.root", "data.mirror", "trainer.accelerator"}
REPEAT_KEYS = ("seed", "data.fold")
# A configuration is only as good as the last of these that any of its repeats has.
_BEST_FIRST: list[Status] = ["finished", "interrupted", "pruned", "diverged", "failed"]


def settings_of(record: Record) -> dict[str, Any]:
    """The config, less what differs between repeats: the seed and the fold."""
    ignored = _INCIDENTAL - set(record.swept) | set(REPEAT_KEYS)
    config = {key: value for key, value in record.config.items() if key not in ignored}
    for group in ("data", "trainer"):
        config[group] = {k: v for k, v in config[group].items() if f"{group}.{k}" not in ignored}
    return config


def repeat_of(record: Record) -> tuple[int, int | None]:
    return record.config["seed"], record.config["data"].get("fold")


def contest_of(record: Record) -> tuple[str, str | None]:
    """Only trials with the same data, split and monitor are ranked against each other."""
    return str(record.data.details.get("split", record.data.hash)), record.monitor


@dataclass(frozen=True)
class Configuration:
    """Trials that differ only in their seed or fold."""

    trials: list[Trial]
    results: list[Result]

    @property
    def status(self) -> Status:
        return max((result.status for result in self.results), key=_BEST_FIRST.index)

    @property
    def scored(self) -> list[Result]:
        """The repeats whose metrics mean something."""
        return [r for r in self.results if r.metrics and r.status not in ("diverged", "failed")]

    @property
    def rank(self) -> tuple[float, ...]:
        """Smaller is better. A configuration with a diverged seed never wins on its survivors."""
        reached = max((len(r.history) for r in self.results if r.status == "pruned"), default=0)
        lost = 1 - len(self.scored) / len(self.results)
        means = self.rank_by([result.metrics for result in self.scored] or [{}])
        return _BEST_FIRST.index(self.status), lost, -reached, *means

    def rank_by(self, metrics: list[Metrics]) -> tuple[float, ...]:
        """Smaller is better: the repeats' mean of the monitor, and then of the validation loss."""
        if (monitor := self.trials[0].record.monitor) is None:
            return math.inf, math.inf
        scores = zip(*(score(found, monitor) for found in metrics), strict=True)
        # Rounded, so that equal mean accuracies tie whatever their last bits.
        return tuple(float(f"{-fmean(values):.12g}") for values in scores)

    def without_reruns(self) -> "Configuration":
        """One trial for each seed and fold: the first of those that got furthest."""
        repeats = defaultdict(list)
        for trial, result in zip(self.trials, self.results, strict=True):
            repeats[repeat_of(trial.record)].append((trial, result))
        kept = [max(reruns, key=lambda pair: _progress(pair[1])) for reruns in repeats.values()]
        return Configuration([trial for trial, _ in kept], [result for _, result in kept])


def _progress(result: Result) -> tuple[bool, int]:
    return result.status in ("finished", "diverged"), len(result.history)


def configurations(trials: Iterable[Trial]) -> list[Configuration]:
    """Best first, with a rerun counted once but still listed. Equal ones keep their order."""
    groups = defaultdict(list)
    for trial in trials:
        settings = json.dumps(settings_of(trial.record), sort_keys=True)
        groups[contest_of(trial.record), settings].append(trial)
    found = (Configuration(group, [trial.result() for trial in group]) for group in groups.values())
    return sorted(found, key=lambda configuration: configuration.without_reruns().rank)


def contests(trials: Iterable[Trial]) -> list[list[Configuration]]:
    """Each set of configurations that can be compared, best first."""
    groups = defaultdict(list)
    for trial in trials:
        groups[contest_of(trial.record)].append(trial)
    return [configurations(group) for group in groups.values()]


def why_no_winner(ranked: list[Configuration]) -> str | None:
    """A configuration with no rival needs no validation split: nothing is being chosen."""
    if len(ranked) > 1 and ranked[0].trials[0].record.monitor is None:
        return "there is no validation split, and the test split never chooses"
    if ranked[0].without_reruns().status != "finished":
        return "no configuration has finished all of its trials"
    return None


def winning_trials(trials: list[Trial]) -> list[Trial]:
    """The repeats of the best configuration, or a lone trial that has weights, however it ended."""
    if len(trials) == 1:
        if not trials[0].checkpoint("best").is_file():
            status = trials[0].result().status
            raise InputError(f"{trials[0].folder} has no saved weights. Its status is {status}.")
        return trials
    ranked, *others = contests(trials)
    reason = "its trials differ in data, split or monitor" if others else why_no_winner(ranked)
    if reason:
        raise InputError(
            f"{trials[0].folder.parent} has no winner: {reason}. "
            f"Name one trial's folder, such as {ranked[0].trials[0].folder}"
        )
    return ranked[0].without_reruns().trials
