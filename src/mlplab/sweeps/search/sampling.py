"""Random and TPE search. Optuna keeps no state: each batch is drawn from the stored results."""

import math
import warnings
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from mlplab.config.keys import split_overrides
from mlplab.config.search import SamplingConfig
from mlplab.config.space import Interval, Space
from mlplab.errors import InputError
from mlplab.runs.ranking import Configuration, contest_of
from mlplab.runs.trial import Trial
from mlplab.seeds import stream_seed
from mlplab.sweeps.scheduler import Scheduler
from mlplab.sweeps.search.base import Search

Draw = dict[str, str]  # each searched key's value, as spelt in an override
_ASKS = 500  # for one new point, before concluding that a discrete space is used up


class Sampling(Search):
    """It has no space if that was lost, and then only finishes the trials that it has."""

    config: SamplingConfig

    def check(self, trials: Sequence[Trial]) -> None:
        super().check(trials)
        if self.config.name == "tpe" and len({contest_of(trial.record) for trial in trials}) > 1:
            raise InputError(
                "search=tpe: its trials must all have the same data, split and monitor"
            )

    def train(self, trials: Sequence[Trial], scheduler: Scheduler) -> None:
        if self.space:
            count = len(_tried(self.space, trials))
            scheduler.display.stage = f"{count} of {self.config.trials} proposed"
        scheduler.train(trials)

    def propose(self, trials: Sequence[Trial]) -> list[list[str]]:
        if not self.space:
            return []
        points = _next_points(self.config, self.space, trials)
        return [overrides for point in points for overrides in self.space.overrides(point)]


def _tried(space: Space, trials: Sequence[Trial]) -> dict[tuple[str, ...], list[Trial]]:
    """The repeats at each point, in the order they were proposed."""
    points, keys = defaultdict(list), list(space.searched)
    for trial in trials:
        spelt = split_overrides(trial.record.overrides)
        points[tuple(spelt[key] for key in keys)].append(trial)
    return points


def _next_points(search: SamplingConfig, space: Space, trials: Sequence[Trial]) -> list[Draw]:
    """The next batch of new points; none when the search is over."""
    import optuna

    searched, tried = space.searched, _tried(space, trials)
    if len(tried) >= search.trials:
        return []
    # A search that ended within a batch, and was then extended, draws that whole batch again. So
    # it finds the points that it would have found with the larger number from the start.
    seen = dict(list(tried.items())[: len(tried) - len(tried) % search.batch])
    count = min(search.batch, search.trials - len(seen))
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    distributions = {key: _distribution(axis) for key, axis in searched.items()}
    seed = stream_seed(search.seed, "search", len(seen)) % 2**32
    studies = [optuna.create_study(sampler=optuna.samplers.RandomSampler(seed))]
    if search.name == "tpe" and seen:
        with warnings.catch_warnings(action="ignore"):  # that these options are experimental
            # The liar keeps one batch's points apart, as none of them has a result yet.
            sampler = optuna.samplers.TPESampler(
                seed=seed, n_startup_trials=1, multivariate=True, constant_liar=True
            )
        studies.insert(0, optuna.create_study(sampler=sampler))
        for point, repeats in seen.items():
            values = {
                key: float(value) if isinstance(searched[key], Interval) else value
                for key, value in zip(searched, point, strict=True)
            }
            known = {"params": values, "distributions": distributions, "value": _cost(repeats)}
            studies[0].add_trial(optuna.trial.create_trial(**known))  # type: ignore[arg-type]

    def ask(attempt: int) -> tuple[str, ...]:
        # TPE may keep returning to known points of a discrete space; chance then finds a new one.
        drawn = studies[0 if attempt < 3 else -1].ask(distributions).params
        return tuple(
            axis.spell(drawn[key]) if isinstance(axis, Interval) else drawn[key]
            for key, axis in searched.items()
        )

    new: list[tuple[str, ...]] = []
    for _ in range(count):
        points = (p for p in map(ask, range(_ASKS)) if p not in seen and p not in new)
        if (found := next(points, None)) is None:
            break
        new.append(found)
    new = [point for point in new if point not in tried][: len(seen) + count - len(tried)]
    return [dict(zip(searched, point, strict=True)) for point in new]


def _distribution(axis: list[str] | Interval) -> Any:
    from optuna import distributions

    if not isinstance(axis, Interval):
        return distributions.CategoricalDistribution(axis)
    if axis.whole:
        return distributions.IntDistribution(int(axis.low), int(axis.high), log=axis.log)
    return distributions.FloatDistribution(axis.low, axis.high, log=axis.log)


def _cost(repeats: list[Trial]) -> float:
    """Smaller is better. Diverging or failing is the worst result, so that TPE steers clear."""
    configuration = Configuration(repeats, [trial.result() for trial in repeats])
    if configuration.status != "finished":
        return math.inf
    return configuration.rank_by([result.metrics for result in configuration.results])[0]
