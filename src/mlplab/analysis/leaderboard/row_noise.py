"""How much a score owes to which rows happened to be drawn for validation."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from mlplab.data.info import DataInfo
from mlplab.runs.validation import Validation

_TINY = 1e-30


class Variance(NamedTuple):
    value: float
    freedom: float  # the degrees of freedom of its estimate


def merit(metric: str, value: float, data: DataInfo) -> float:
    """A score on the scale on which it is tested. Larger is better.

    Every regression metric becomes the logarithm of the squared error, whose noise does not
    depend on its size.
    """
    if data.classes is not None:
        return -value if metric == "val/loss" else value
    squared_error = {"val/rmse": value * value, "val/r2": 1 - value}.get(metric, value)
    return -math.log(max(squared_error, _TINY))


class RowScores(NamedTuple):
    """Each row's part in a merit. Only differences between rows of one class matter."""

    parts: np.ndarray  # [seeds, rows]
    classes: np.ndarray  # all 0 in regression
    groups: np.ndarray  # numbered from 0
    weights: np.ndarray  # how much each row counts
    floor: float = 0.0  # added variance: a few rows that agree do not show that all would

    @classmethod
    def of(cls, seeds: Sequence[Validation], metric: str, data: DataInfo) -> "RowScores":
        """`seeds` are the trials of one configuration on one fold."""
        y, rows = seeds[0].y, np.arange(len(seeds[0].y))
        groups = rows if seeds[0].groups is None else _numbered(seeds[0].groups)
        even = np.full(len(y), 1 / len(y))
        if data.classes is None:
            errors = np.square([seed.answers.ravel().astype(float) - y for seed in seeds])
            parts = -errors / np.maximum(errors.sum(1, keepdims=True), _TINY)
            return cls(parts, np.zeros_like(rows), groups, even)
        classes = _numbered(y)
        if metric == "val/loss":
            outputs = np.array([seed.outputs for seed in seeds], float)
            outputs -= outputs.max(2, keepdims=True)
            losses = np.log(np.exp(outputs).sum(2)) - outputs[:, rows, y]
            return cls(-losses / len(y), classes, groups, even)
        counts = np.bincount(classes)
        weights = 1 / (len(counts) * counts[classes]) if metric == "val/balanced_acc" else even
        hits = np.array([seed.answers == y for seed in seeds])
        floor = float(np.sum(weights**2 / counts[classes])) / 2  # half a row of each class
        return cls(hits * weights, classes, groups, weights, floor)

    def of_mean_minus(self, other: np.ndarray | float) -> Variance:
        """The variance of the seeds' mean merit less that of `other`, a part for each row."""
        spread = self._spread(self.parts.mean(0) - other)
        # A rare class's rows, or a few large groups, can hold nearly all of the variance.
        shares = np.bincount(self.groups, self.weights) ** 2
        return Variance(spread + self.floor, max(1, shares.sum() ** 2 / (shares @ shares) - 1))

    def between_seeds(self) -> float:
        """The variance between the seeds' merits that the rows alone would cause."""
        if len(self.parts) < 2:
            return 0.0
        return sum(map(self._spread, self.parts - self.parts.mean(0))) / (len(self.parts) - 1)

    def _spread(self, parts: np.ndarray) -> float:
        """Splits keep the classes' shares, and rows are drawn a whole group at a time."""
        means = np.bincount(self.classes, parts) / np.bincount(self.classes)
        totals = np.bincount(self.groups, parts - means[self.classes])
        return float(totals @ totals) * len(totals) / max(1, len(totals) - len(means))


def typical_variance(metric: str, merit: float, data: DataInfo) -> float:
    """Of one trial's merit, judged from its size alone. It takes the rows to be independent."""
    rows: float = data.rows["val"]
    if data.classes is None:
        return 2 / rows  # as for normal errors
    if metric == "val/loss":
        return 2 * abs(merit) / rows
    largest = data.details.get("baseline", {}).get("metrics", {}).get("val/acc")
    if metric == "val/balanced_acc" and largest and largest < 1:
        # Rare classes count for more, so the rows are worth fewer.
        others = len(data.classes) - 1
        rows *= (others + 1) ** 2 / (1 / largest + others**2 / (1 - largest))
    share = (min(max(merit, 0), 1) * rows + 1) / (rows + 2)  # so that 1.0 is not taken as certain
    return share * (1 - share) / rows


def _numbered(values: np.ndarray) -> np.ndarray:
    return np.unique(values, return_inverse=True)[1]
