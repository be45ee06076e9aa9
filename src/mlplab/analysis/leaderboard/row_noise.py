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


def has_known_noise(metric: str, data: DataInfo) -> bool:
    """Of any other metric, such as F1 or a user's own, nothing is claimed."""
    if data.classes is None:
        return metric in ("val/loss", "val/rmse", "val/r2", "val/mae")
    if metric == "val/auc":
        return len(data.classes) == 2
    return metric in ("val/loss", "val/acc", "val/balanced_acc")


def merit(metric: str, value: float, data: DataInfo) -> float:
    """A score on the scale on which it is tested. Larger is better.

    Every regression metric becomes the logarithm of the squared or the absolute error, whose noise
    does not depend on its size.
    """
    if data.classes is not None:
        return -value if metric == "val/loss" else value
    error = {"val/rmse": value * value, "val/r2": 1 - value}.get(metric, value)
    return -math.log(max(error, _TINY))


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
            parts = np.array([_error_parts(seed, metric, data) for seed in seeds])
            return cls(parts, np.zeros_like(rows), groups, even)
        classes = _numbered(y)
        if metric == "val/loss":
            outputs = np.array([seed.outputs for seed in seeds], float)
            outputs -= outputs.max(2, keepdims=True)
            losses = np.log(np.exp(outputs).sum(2)) - outputs[:, rows, y]
            return cls(-losses / len(y), classes, groups, even)
        counts = np.bincount(classes)
        weights = even if metric == "val/acc" else 1 / (len(counts) * counts[classes])
        floor = float(np.sum(weights**2 / counts[classes])) / 2  # half a row of each class
        if metric == "val/auc":
            ordered = np.array([_pairs_in_order(seed) for seed in seeds])
            return cls(ordered / counts[classes], classes, groups, weights, floor)
        hits = np.array([seed.answers == y for seed in seeds])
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
        # As for normal errors. The mean of several targets varies no more than one does.
        return (math.pi / 2 - 1 if metric == "val/mae" else 2) / rows
    if metric == "val/loss":
        return 2 * abs(merit) / rows
    largest = data.details.get("baseline", {}).get("metrics", {}).get("val/acc")
    if metric == "val/balanced_acc" and largest and largest < 1:
        # Rare classes count for more, so the rows are worth fewer.
        others = len(data.classes) - 1
        rows *= (others + 1) ** 2 / (1 / largest + others**2 / (1 - largest))
    if metric == "val/auc":
        # Its variance is at most that of an accuracy on the rarer class.
        rarer = min(data.class_rows) / sum(data.class_rows) if data.class_rows else 0.5
        rows = max(1, rows * rarer)
    share = (min(max(merit, 0), 1) * rows + 1) / (rows + 2)  # so that 1.0 is not taken as certain
    return share * (1 - share) / rows


def _error_parts(seed: Validation, metric: str, data: DataInfo) -> np.ndarray:
    """Each row's share of the error, negated. A target counts as much as it does in the metric."""
    y = seed.y.reshape(len(seed.y), -1).astype(float)
    errors = abs(seed.answers.reshape(y.shape) - y) ** (1 if metric == "val/mae" else 2)
    totals = np.maximum(errors.sum(0), _TINY)
    in_metric = {
        "val/loss": totals,
        "val/rmse": np.sqrt(totals) * data.target_scale,
        "val/mae": totals * data.target_scale,
        "val/r2": totals / np.maximum(y.var(0), _TINY),
    }[metric]
    return -(errors / totals) @ (in_metric / in_metric.sum())


def _pairs_in_order(seed: Validation) -> np.ndarray:
    """For each row, the share of the other class that it is ranked rightly against (DeLong)."""
    lean = seed.outputs[:, 1].astype(float) - seed.outputs[:, 0]
    shares = np.empty(len(lean))
    for label, sign in ((0, -1), (1, 1)):
        own, others = sign * lean[seed.y == label], np.sort(sign * lean[seed.y != label])
        below = np.searchsorted(others, own, "left") + np.searchsorted(others, own, "right")
        shares[seed.y == label] = below / (2 * max(1, len(others)))
    return shares


def _numbered(values: np.ndarray) -> np.ndarray:
    return np.unique(values, return_inverse=True)[1]
