"""What the rules for a table measure: extreme values, skew, association and equal rows."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from mlplab.data.table.frame import Cells, Floats, Ints, Mask, Text
from mlplab.seeds import split_order

_GAP = 5  # how many times as far from the median as any ordinary value an extreme one lies
_RARE = 0.02  # of the rows
_CODES = 3  # distinct values, such as 999999, that may be extreme in more rows than that


class Bulk(NamedTuple):
    """Where the ordinary values lie."""

    median: float
    reach: float  # anything farther from the median is extreme

    def excludes(self, values: Floats) -> Mask:
        return abs(values - self.median) > self.reach


def sample(values: Floats) -> Floats:
    """Enough of the values for a quantile, sorted."""
    return np.sort(values[:: 1 + len(values) // 20_000])


def quantile(ordered: Floats, share: float) -> float:
    """One of the values, so that no rounding comes into it."""
    return float(ordered[int(share * (len(ordered) - 1))])


def distances(ordered: Floats, centre: float | None = None) -> Floats:
    """From the centre or else the median, sorted, and without zeros."""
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


def some_of(rows: Ints) -> Ints:
    """A sample, shuffled: in a file that is sorted by a column, neighbours would agree on it."""
    rows = rows[:: 1 + len(rows) // 30_000]
    return rows[split_order(0, "sample", len(rows))[:3000]]


def unexplained(cells: Cells, by: Cells, rows: Ints) -> float:
    """How much rows that are alike in `by` differ in `cells`: 0 if never, about 1 if by chance."""
    keys = (by.codes if isinstance(by, Text) else by)[rows]
    order = np.argsort(keys, kind="stable")
    # Neighbouring numbers are alike, and neighbouring categories are not.
    alike = np.diff(keys[order]) == 0 if isinstance(by, Text) else np.ones(len(rows) - 1, bool)
    if isinstance(cells, Text):
        codes = cells.codes[rows][order]
        counts = np.bincount(codes)
        chance = 1 - np.square(counts).sum() / len(rows) ** 2
        boundaries = 0 if isinstance(by, Text) else np.count_nonzero(counts) - 1
        found = np.count_nonzero(np.diff(codes)[alike]) - boundaries
        enough = alike.sum() * chance >= 10 + boundaries
    else:
        values = cells[rows][order]
        ranks = np.searchsorted(np.sort(values), values)
        chance, found = 2 * ranks.var(), np.square(np.diff(ranks)[alike]).sum()
        enough = alike.sum() >= 20 and chance > 0
    return float(found / (alike.sum() * chance)) if enough else 1.0


def count_distinct(keys: np.ndarray) -> int:
    return 1 + int(np.count_nonzero(np.diff(np.sort(keys))))  # 30 times as fast as np.unique


def row_keys(columns: Iterable[Cells], rows: int) -> Ints:
    """A 64-bit hash of each row's cells."""
    keys = np.zeros(rows, np.uint64)
    for cells in columns:
        # Adding zero makes -0.0 and 0.0 the same bits.
        values = cells.codes + 0.0 if isinstance(cells, Text) else cells + 0.0
        values[np.isnan(values)] = np.inf
        keys ^= values.view(np.uint64)
        keys ^= keys >> np.uint64(32)
        keys *= np.uint64(0x9E3779B97F4A7C15)
        keys ^= keys >> np.uint64(29)
    return keys
