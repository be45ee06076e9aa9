"""Whether a lead, over a rival or over the baseline, is more than chance.

Chance has three parts: the rows drawn for validation, which all seeds share; the seeds; and the
choice of the best epoch and the best configuration on those same rows.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from statistics import NormalDist, fmean
from typing import TYPE_CHECKING, Literal, NamedTuple

from mlplab.analysis.leaderboard.merit import Variance, merit, typical_variance
from mlplab.data.info import DataInfo
from mlplab.runs.ranking import Configuration, repeat_of
from mlplab.runs.validation import Validation, read_validation

if TYPE_CHECKING:
    from mlplab.analysis.leaderboard.row_noise import RowScores

LEVEL = 0.05
# Each fold is scored on rows that the others train on. Where there is nothing to learn, a chance
# likeness between two folds helps both, and that doubles the variance of their mean.
_SHARED_TRAINING = 2
_ONE_BY_ONE = 20  # rivals; past these, the first that falls behind is found by bisection

Verdict = Literal["within noise", "behind", "unsteady", "one seed", "unknown groups", "untestable"]


def variance(values: Sequence[float]) -> float:
    """The sample variance. `statistics` computes it in fractions, too slowly for a large sweep."""
    mean = fmean(values)
    return math.fsum((value - mean) * (value - mean) for value in values) / (len(values) - 1)


@dataclass(frozen=True)
class Fold:
    """A configuration's seeds on one set of validation rows."""

    metric: str
    data: DataInfo
    curves: list[list[float]]  # each seed's merit at each epoch
    best: list[float]  # and at the epoch that was kept
    predictions: Callable[[], list[Validation | None]]
    grouped: bool = False  # whether `data.group` says that the rows are not independent

    @cached_property
    def validations(self) -> list[Validation]:
        """Empty unless every seed has them."""
        found = [validation for validation in self.predictions() if validation is not None]
        return found if len(found) == len(self.best) else []

    @cached_property
    def rows(self) -> "RowScores | None":
        if not self.validations:
            return None
        from mlplab.analysis.leaderboard.row_noise import RowScores  # it imports NumPy

        return RowScores.of(self.validations, self.metric, self.data)

    @property
    def mean(self) -> float:
        return fmean(self.best)

    @property
    def typical(self) -> Variance:
        value = typical_variance(self.metric, self.mean, self.data)
        return Variance(value, max(1, self.data.rows["val"] - 1))

    @property
    def luck(self) -> float:
        """What choosing the best epoch may have added.

        The last epoch was not chosen. A fall to it beyond what chance can give is overfitting.
        """
        fall = self.mean - fmean(curve[-1] for curve in self.curves)
        rows_in_a_group = len(self.rows.groups) / (self.rows.groups.max() + 1) if self.rows else 1
        spread = self.typical.value * rows_in_a_group
        most = math.sqrt(2 * math.log(max(map(len, self.curves))) * spread)
        return min(max(fall, 0), most)


def folds_of(configuration: Configuration, metric: str) -> list[Fold]:
    """In the order of their numbers. Empty if a trial lacks this metric."""
    found = defaultdict(list)
    for trial, result in zip(configuration.trials, configuration.results, strict=True):
        data, best = trial.record.data, result.metrics.get(metric)
        if best is None:
            return []
        logged = [value for m in result.history if (value := m.get(metric)) is not None]
        curve = [merit(metric, value, data) for value in logged or [best]]
        found[repeat_of(trial.record)[1] or 0].append((trial, curve, merit(metric, best, data)))

    def fold(number: int) -> Fold:
        trials, curves, best = map(list, zip(*found[number], strict=True))
        record = trials[0].record
        grouped = record.config["data"].get("group") is not None
        return Fold(
            metric, record.data, curves, best, lambda: list(map(read_validation, trials)), grouped
        )

    return [fold(number) for number in sorted(found)]


class Leaders(NamedTuple):
    tied: int  # how many rivals, from the top, are within noise of the winner
    next: Verdict | None  # on the rival after those


def find_leaders(winner: list[Fold], rival: Callable[[int], list[Fold]], rivals: int) -> Leaders:
    """Go down the ranking until a rival is not within noise. Those below it are not either."""

    def verdict(index: int) -> Verdict:
        # The further down, the more pairs the winner and this rival are the extremes of.
        return compare(winner, rival(index), LEVEL / math.comb(index + 2, 2))

    low, high, last = 0, rivals, None
    while low < high:
        index = low if low < _ONE_BY_ONE else (low + high) // 2
        if (found := verdict(index)) == "within noise":
            low = index + 1
        else:
            high, last = index, found
    return Leaders(low, last)


def compare(winner: list[Fold], rival: list[Fold], level: float = LEVEL) -> Verdict:
    """A two-sided t-test, paired by row where both have their predictions."""
    if not winner or not rival:
        return "unsteady"
    verdict = _compare(list(zip(winner, rival, strict=True)), level)
    if verdict == "behind" and any(fold.grouped and not fold.rows for fold in winner + rival):
        return "unknown groups"
    return verdict


def _compare(pairs: list[tuple[Fold, Fold]], level: float) -> Verdict:
    gaps = [a.mean - b.mean for a, b in pairs]
    gap = fmean(gaps) - max(0, fmean(a.luck - b.luck for a, b in pairs))
    rows = _over_folds([_row_noise(a, b) for a, b in pairs])
    if all(len(fold.best) > 1 for pair in pairs for fold in pair):
        own = _over_folds([_seed_noise(a, paired=bool(b.rows)) for a, b in pairs])
        other = _over_folds([_seed_noise(b, paired=bool(a.rows)) for a, b in pairs])
        if exceeds(gap, [rows, own, other], level):
            return "behind"
        # A rival's wild seeds can rule out a verdict, but they do not bring it near the winner.
        return "unsteady" if exceeds(gap / 2, [rows, own, own], level) else "within noise"
    if len(pairs) > 1:
        # Each fold is a training of its own, so their gaps vary with the seed's luck too.
        seen = _SHARED_TRAINING * variance(gaps) / len(gaps)
        seeds = Variance(max(0, seen - rows.value), len(gaps) - 1)
        if exceeds(gap, [rows, seeds], level):
            return "behind"
        return "unsteady" if exceeds(gap / 3, [rows], level) else "within noise"
    return "one seed" if exceeds(gap, [rows], level) else "within noise"


def beats_baseline(winner: list[Fold], baseline: Sequence[float], tried: int) -> bool:
    """Whether the best of `tried` configurations beats the baseline's score on each fold."""
    gaps, noise = [], []
    for fold, value in zip(winner, baseline, strict=True):
        to_beat = merit(fold.metric, value, fold.data)
        gaps.append(fold.mean - fold.luck - to_beat)
        if fold.rows is None:
            noise.append(max(fold.typical, replace(fold, best=[to_beat]).typical))
        elif fold.data.classes is None:
            seed = fold.validations[0]
            mean = seed._replace(answers=0 * seed.y)
            trivial = fold.rows.of([mean], fold.metric, fold.data)
            noise.append(fold.rows.of_mean_minus(trivial.parts[0]))
        else:
            noise.append(fold.rows.of_mean_minus(0))  # one answer scores alike on a whole class
    return exceeds(fmean(gaps), [_over_folds(noise)], LEVEL / tried)


def exceeds(gap: float, noise: Sequence[Variance], level: float) -> bool:
    """Whether a two-sided t-test finds this lead, with Satterthwaite's degrees of freedom."""
    total, freedom = _added(noise)
    # Student's tails are the wider, so most leads are settled without them.
    if not gap > -NormalDist().inv_cdf(level / 2) * math.sqrt(total):
        return False
    if not total:
        return True
    # It takes a twentieth of SciPy's time to import.
    from mpmath import betainc

    freedom = min(freedom, 1000)  # more changes little, and slows the series
    x = freedom / (freedom + gap * gap / total)
    return betainc(freedom / 2, 0.5, 0, x, regularized=True) < level


def _row_noise(a: Fold, b: Fold) -> Variance:
    if a.rows and b.rows:
        return a.rows.of_mean_minus(b.rows.parts.mean(0))
    return Variance(a.typical.value + b.typical.value, a.typical.freedom)


def _seed_noise(fold: Fold, paired: bool) -> Variance:
    """Of the mean over seeds, less the part that a paired `_row_noise` has counted."""
    counted = fold.rows.between_seeds() if paired and fold.rows else 0
    return Variance(max(0, variance(fold.best) - counted) / len(fold.best), len(fold.best) - 1)


def _over_folds(folds: Sequence[Variance]) -> Variance:
    total, freedom = _added(folds)
    return Variance(total * (_SHARED_TRAINING if len(folds) > 1 else 1) / len(folds) ** 2, freedom)


def _added(parts: Sequence[Variance]) -> Variance:
    total = sum(part.value for part in parts)
    if not 0 < total < math.inf:
        return Variance(total, 1)
    return Variance(total, 1 / sum((part.value / total) ** 2 / part.freedom for part in parts))
