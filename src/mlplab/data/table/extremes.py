"""Values so far from the rest of their column that they would drown it."""

from typing import NamedTuple

import numpy as np

from mlplab.data.table.frame import Floats, Mask

_GAP = 5  # how many times as far from the median as any ordinary value an extreme one lies
_RARE = 0.02  # of the rows
_CODES = 3  # distinct values, such as 999999, that may be extreme in more rows than that
_SAMPLE = 20_000


class Bulk(NamedTuple):
    """Where the ordinary values lie."""

    median: float
    reach: float  # anything farther from the median is extreme

    def excludes(self, values: Floats) -> Mask:
        return abs(values - self.median) > self.reach


def sample(values: Floats) -> Floats:
    """Enough of them for a quantile, sorted."""
    return np.sort(values[:: 1 + len(values) // _SAMPLE])


def quantile(ordered: Floats, share: float) -> float:
    """One of the values, so that no rounding comes into it."""
    return float(ordered[int(share * (len(ordered) - 1))])


def distances(ordered: Floats, centre: float | None = None) -> Floats:
    """Those above zero, sorted. The centre is by default the median."""
    centre = quantile(ordered, 0.5) if centre is None else centre
    return np.sort(abs(ordered[ordered != centre] - centre))


def is_skewed(ordered: Floats, std: float) -> bool:
    """Whether a long tail sets the spread. For a bell curve, the ratio below is 1.5."""
    found = distances(ordered)
    return bool(len(found)) and std > 4 * quantile(found, 0.5)


def find_bulk(values: Floats, codes: float) -> Bulk:
    """Walk outwards from the median, and stop at a wide gap with few values beyond it.

    A long tail with no gap in it is therefore ordinary. `codes` is the share of the rows that may
    lie beyond the gap if they hold only a few distinct values. No value may be NaN.
    """
    some = sample(values)
    median = quantile(some, 0.5)
    farthest = max(median - values.min(), values.max() - median)
    off_median = distances(some)
    start = quantile(off_median, 0.5) if len(off_median) else farthest
    if farthest > _GAP * start and len(values) >= 10:
        away = abs(values - median)
        steps, counts = np.unique(away[away >= start], return_counts=True)
        for i in np.flatnonzero(steps[1:] > _GAP * steps[:-1]):
            beyond = counts[i + 1 :]
            share = max(_RARE, codes) if len(beyond) <= _CODES else _RARE
            if beyond.sum() <= max(1, share * len(values)):
                return Bulk(median, float(_GAP * steps[i]))
    return Bulk(median, float(_GAP * farthest))
