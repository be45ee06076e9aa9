"""Which trials are repeats of one configuration, and which configuration is best."""

import json
import math
import os
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property
from statistics import fmean
from typing import Any

from mlplab.config.schema import SHIPPED
from mlplab.config.validate import validate
from mlplab.errors import InputError
from mlplab.runs.metrics import Metrics, score
from mlplab.runs.trial import Record, Result, Setting, Status, Trial

# Settings that say how or where a trial ran, not what it computed. They count only if swept.
_INCIDENTAL = {"engine", "workers", "save_seconds", "watch", "name", "tags", "notes"}
_INCIDENTAL |= {"ensemble", "data.root", "data.mirror", "trainer.accelerator"}
REPEAT_KEYS = ("seed", "data.fold")
WHAT_PARTS_CONTESTS = "data, split, folds or monitor"
# A configuration has the worst status among its repeats.
_BEST_FIRST: list[Status] = ["finished", "interrupted", "pruned", "diverged", "failed"]
# The defaults that a stored config lacks. Configs with the same keys lack the same ones.
_LACKING: dict[tuple[Any, ...], dict[str, Any]] = {}


def settings_of(record: Record) -> dict[str, Any]:
    """The config, less what differs between repeats: the seed and the fold."""
    # A width and a depth are only another way to give the hidden sizes.
    ignored = _INCIDENTAL - set(record.swept) | {*REPEAT_KEYS, *width_and_depth(record)}
    config = {k: v for k, v in with_defaults(record.config).items() if k not in ignored}
    for group in ("data", "model", "trainer"):
        config[group] = {k: v for k, v in config[group].items() if f"{group}.{k}" not in ignored}
    return config


def with_defaults(config: dict[str, Any]) -> dict[str, Any]:
    """With the keys that were added after the release that stored it."""
    sections = {name: value for name, value in config.items() if isinstance(value, dict)}
    kinds = [(str(found.get("_target_", found.get("name"))), *found) for found in sections.values()]
    # Validating each of 10,000 configs would take seconds.
    if (shape := (*config, *kinds)) not in _LACKING:
        try:
            whole = validate(config).model_dump(mode="json")
        except InputError:
            return config  # a later release's, which can still be ranked
        _LACKING[shape] = {
            name: {k: v for k, v in value.items() if k not in sections[name]}
            if name in sections
            else value
            for name, value in whole.items()
            if name in sections or name not in config
        }
    lacking = _LACKING[shape]
    return config | {k: sections[k] | v if k in sections else v for k, v in lacking.items()}


def width_and_depth(record: Record) -> dict[str, Setting]:
    """Hidden sizes have both, however they were given. Unequal layers have no one width."""
    model = record.config["model"]
    if model.get("_target_") not in SHIPPED["model"]:
        return {}
    sizes = model["hidden_sizes"]
    return {"model.width": sizes[0] if len(set(sizes)) == 1 else None, "model.depth": len(sizes)}


def epoch_chooser(record: Record) -> str | None:
    """The metric whose best epoch counts, or None if the last epoch does."""
    choice = record.config.get("checkpoint", "best")
    return record.monitor and {"best": record.monitor, "least_loss": "val/loss"}.get(choice)


def counted_epoch(record: Record, history: list[Metrics]) -> int:
    """Of these epochs, counted from 1."""
    if not history or (metric := epoch_chooser(record)) is None:
        return len(history)
    scores = [score(metrics, metric) for metrics in history]
    return scores.index(max(scores)) + 1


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
    def folds(self) -> frozenset[int | None]:
        return frozenset(repeat_of(trial.record)[1] for trial in self.trials)

    @property
    def scored(self) -> list[Result]:
        return self.survivors.results

    @cached_property
    def survivors(self) -> "Configuration":
        """The repeats whose metrics mean something."""
        pairs = zip(self.trials, self.results, strict=True)
        kept = [(t, r) for t, r in pairs if r.metrics and r.status not in ("diverged", "failed")]
        return Configuration([trial for trial, _ in kept], [result for _, result in kept])

    def mean(self, values: Iterable[float | None]) -> float | None:
        """Of a value for each trial. Each fold counts once, however many seeds it was given."""
        folds = defaultdict(list)
        for trial, value in zip(self.trials, values, strict=True):
            if value is not None:
                folds[repeat_of(trial.record)[1]].append(value)
        return fmean([fmean(found) for found in folds.values()]) if folds else None

    @property
    def rank(self) -> tuple[float, ...]:
        """Smaller is better. A configuration with a diverged seed never wins on its survivors."""
        reached = max((len(r.history) for r in self.results if r.status == "pruned"), default=0)
        lost = 1 - len(self.scored) / len(self.results)
        means = self.survivors.rank_by([result.metrics for result in self.scored])
        return _BEST_FIRST.index(self.status), lost, -reached, *means

    def rank_by(self, metrics: list[Metrics]) -> tuple[float, ...]:
        """Smaller is better: the trials' mean of the monitor, and then of the validation loss."""
        if not metrics or (monitor := self.trials[0].record.monitor) is None:
            return math.inf, math.inf
        scores = zip(*(score(found, monitor) for found in metrics), strict=True)
        # Rounded, so that equal mean accuracies tie whatever their last bits.
        return tuple(-float(f"{self.mean(values):.12g}") for values in scores)

    def without_reruns(self) -> "Configuration":
        """One trial for each seed and fold: the first of those that got furthest."""
        if len({repeat_of(trial.record) for trial in self.trials}) == len(self.trials):
            return self
        repeats = defaultdict(list)
        for trial, result in zip(self.trials, self.results, strict=True):
            repeats[repeat_of(trial.record)].append((trial, result))
        kept = [max(reruns, key=lambda pair: _progress(pair[1])) for reruns in repeats.values()]
        return Configuration([trial for trial, _ in kept], [result for _, result in kept])


def _progress(result: Result) -> tuple[bool, int]:
    return result.status in ("finished", "diverged"), len(result.history)


def contests(
    trials: Iterable[Trial], read: Callable[[Trial], Result] = Trial.result
) -> list[list[Configuration]]:
    """Each set of configurations that can be compared, best first. Equal ones keep their order.

    A rerun is counted once but still listed. Of one split's sets of folds, the fullest is first.
    """
    splits: dict[tuple[str, str | None], dict[str, list[Trial]]] = defaultdict(dict)
    for trial in trials:
        identity = json.dumps([settings_of(trial.record), trial.record.sources], sort_keys=True)
        splits[contest_of(trial.record)].setdefault(identity, []).append(trial)
    found = []
    for groups in splits.values():
        by_folds = defaultdict(list)
        for group in groups.values():
            configuration = Configuration(group, [read(trial) for trial in group])
            by_folds[configuration.folds].append(configuration)
        for folds in sorted(by_folds, key=len, reverse=True):
            found.append(sorted(by_folds[folds], key=lambda c: c.without_reruns().rank))
    return found


def why_no_winner(ranked: list[Configuration]) -> str | None:
    """A configuration with no rival needs no validation split: nothing is being chosen."""
    if len(ranked) > 1 and ranked[0].trials[0].record.monitor is None:
        return "there is no validation split, and the test split never chooses"
    if ranked[0].without_reruns().status != "finished":
        return "no configuration has finished all of its trials"
    return None


def first_decides(found: list[list[Configuration]]) -> bool:
    """Whether the first contest speaks for all, because the others only lack some of its folds."""
    first, *others = (ranked[0] for ranked in found)
    contest = contest_of(first.trials[0].record)
    return all(contest_of(c.trials[0].record) == contest and c.folds < first.folds for c in others)


def winning_trials(trials: list[Trial]) -> list[Trial]:
    """The repeats of the best configuration, or a lone trial that has weights, however it ended."""
    if len(trials) == 1:
        if not trials[0].checkpoint("best").is_file():
            status = trials[0].result().status
            raise InputError(f"{trials[0].folder} has no saved weights. Its status is {status}.")
        return trials
    found = contests(trials)
    ranked = found[0]
    reason = f"its trials differ in {WHAT_PARTS_CONTESTS}"
    if first_decides(found):
        reason = why_no_winner(ranked) or ""
    if reason:
        folder = os.path.commonpath([trial.folder for trial in trials])
        raise InputError(
            f"{folder} has no winner: {reason}. "
            f"Name one trial's folder, such as {ranked[0].trials[0].folder}"
        )
    return ranked[0].without_reruns().trials
