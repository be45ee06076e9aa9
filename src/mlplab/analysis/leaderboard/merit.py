"""The scale on which a score is tested, and its noise where no predictions were stored."""

import math
from typing import NamedTuple

from mlplab.data.info import DataInfo

TINY = 1e-30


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
    return -math.log(max(error, TINY))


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
