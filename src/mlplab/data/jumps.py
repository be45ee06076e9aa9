"""The places along each number at which the target jumps, as a decision tree would find them."""

import heapq
import math
from collections.abc import Iterator

import numpy as np

from mlplab import portable
from mlplab.data.info import MOST_JUMPS, DataInfo, Jump
from mlplab.data.splits import Rows, scaled_inputs

_MOST_ROWS = 20_000
_MOST_CELLS = 20_000_000  # rows times numbers times outputs
_MOST_NUMBERS = 512  # among more, the strongest cuts are likely to be chance
_CUTS = 16  # that are tried along each number
_LEAST_ROWS = 5  # on each side of a cut
_LEAST_FALL = 8  # times the outputs' variance. By chance, a given cut's fall is about 1 times that.


def find_jumps(train: Rows, info: DataInfo) -> list[Jump]:
    """The strongest first."""
    if not 0 < len(info.quantiles) <= _MOST_NUMBERS:
        return []
    rows = np.clip(_MOST_CELLS // (len(info.quantiles) * info.out_features), 1000, _MOST_ROWS)
    some = slice(None, None, math.ceil(len(train.y) / rows))
    x, y = scaled_inputs(train.x[some], info.offset, info.scale), train.y[some].numpy()
    by_output = y.reshape(len(y), -1).T if info.classes is None else y == np.unique(y)[:, None]
    outputs = np.array([own - portable.total(own) / len(y) for own in by_output.astype(float)])
    least = _LEAST_FALL * portable.total(np.square(outputs)) / len(y)
    found = sorted(
        (-fall, (number, round(below, 4), round(above + 1e-4, 4)))
        for number in info.quantiles
        for fall, below, above in _cuts(x[:, number], outputs)
        if fall > least
    )
    return [jump for _, jump in found[:MOST_JUMPS]]


def _cuts(x: np.ndarray, outputs: np.ndarray) -> Iterator[tuple[float, float, float]]:
    """How far each lowers the outputs' squared error, and the values on its two sides.

    Each is the best cut of any of the stretches that the earlier ones have left.
    """
    values, index = np.unique(x, return_inverse=True)
    # Up to each boundary between values, with one before the first and one after the last.
    rows = np.bincount(index + 1).cumsum()
    sums = np.array([np.bincount(index + 1, own).cumsum() for own in outputs])
    offers: list[tuple[float, int, int, int]] = []

    def offer(start: int, end: int) -> None:
        first, last = rows.searchsorted([rows[start] + _LEAST_ROWS, rows[end] - _LEAST_ROWS + 1])
        if first < last:
            below, above = rows[first:last] - rows[start], rows[end] - rows[first:last]
            step = (sums[:, first:last] - sums[:, [start]]) / below
            step -= (sums[:, [end]] - sums[:, first:last]) / above
            # Unlike `sum`, `cumsum` adds in one order on any machine.
            falls = np.square(step).cumsum(0)[-1] * (below * above / (below + above))
            heapq.heappush(offers, (-falls.max(), start, first + falls.argmax(), end))

    offer(0, len(values))
    for _ in range(_CUTS):
        if not offers:
            return
        rank, start, cut, end = heapq.heappop(offers)
        yield -rank, float(values[cut - 1]), float(values[cut])
        offer(start, cut)
        offer(cut, end)
