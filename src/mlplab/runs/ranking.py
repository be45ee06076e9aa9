"""Which trials are repeats of one configuration, and which configuration is best."""

import json
import math
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from statistics import fmean
from typing import Any

from mlplab.runs.metrics import Metrics, score
from mlplab.runs.trial import Record, Result, Status, Trial

# Settings that say how or where a trial ran, not what it computed.
_INCIDENTAL = ["search", "engine", "workers", "save_seconds", "watch"]
# A configuration is only as good as the last of these that any of its repeats has.
_BEST_FIRST: list[Status] = ["finished", "interrupted", "pruned", "diverged", "failed"]


def settings_of(record: Record) -> dict[str, Any]:
    """The config, less what differs between repeats: the seed and the fold."""
    config = {k: v for k, v in record.config.items() if k not in ("seed", *_INCIDENTAL)}
    data = {k: v for k, v in config["data"].items() if k not in ("fold", "root", "mirror")}
    return config | {"data": data}


@dataclass(frozen=True)
class Configuration:
    """Trials that differ only in their seed or fold."""

    trials: list[Trial]
    results: list[Result]

    @property
    def status(self) -> Status:
        return max((result.status for result in self.results), key=_BEST_FIRST.index)

    @property
    def rank(self) -> tuple[float, ...]:
        """Smaller is better. A configuration with a diverged seed never wins on its survivors."""
        return _BEST_FIRST.index(self.status), *self.rank_by([r.metrics for r in self.results])

    def rank_by(self, metrics: list[Metrics]) -> tuple[float, ...]:
        """Smaller is better: the repeats' mean of the monitor, and then of the validation loss."""
        if (monitor := self.trials[0].record.monitor) is None:
            return math.inf, math.inf
        scores = zip(*(score(found, monitor) for found in metrics), strict=True)
        return tuple(-fmean(values) for values in scores)


def configurations(trials: Iterable[Trial]) -> list[Configuration]:
    """Best first. Equal ones keep their order."""
    groups = defaultdict(list)
    for trial in trials:
        groups[json.dumps(settings_of(trial.record), sort_keys=True)].append(trial)
    found = (Configuration(group, [trial.result() for trial in group]) for group in groups.values())
    return sorted(found, key=lambda configuration: configuration.rank)


def winning_trials(trials: list[Trial]) -> list[Trial]:
    """The repeats of the best configuration."""
    return configurations(trials)[0].trials
