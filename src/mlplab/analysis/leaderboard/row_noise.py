"""How much a score owes to which rows happened to be drawn for validation."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from mlplab.analysis.leaderboard.merit import TINY, Variance
from mlplab.data.info import DataInfo
from mlplab.runs.validation import Validation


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


def _error_parts(seed: Validation, metric: str, data: DataInfo) -> np.ndarray:
    """Each row's share of the error, negated. A target counts as much as it does in the metric."""
    y = seed.y.reshape(len(seed.y), -1).astype(float)
    errors = abs(seed.answers.reshape(y.shape) - y) ** (1 if metric == "val/mae" else 2)
    totals = np.maximum(errors.sum(0), TINY)
    in_metric = {
        "val/loss": totals,
        "val/rmse": np.sqrt(totals) * data.target_scale,
        "val/mae": totals * data.target_scale,
        "val/r2": totals / np.maximum(y.var(0), TINY),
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
