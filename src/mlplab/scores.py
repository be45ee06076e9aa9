"""Metrics over whole predictions, equal to scikit-learn's. Needs no torch.

`truth` and `answers` are class numbers, and `probabilities` is [rows, classes]. Of two classes, the
second is the positive one. With more, each class is set against the rest and the mean is taken.
A metric that the rows do not define, such as the AUC of a single class, is NaN.
"""

import math
from collections.abc import Callable, Iterable

import numpy as np

from mlplab import portable


def accuracy(answers: np.ndarray, truth: np.ndarray) -> float:
    return np.count_nonzero(answers == truth) / len(truth)


def balanced_accuracy(answers: np.ndarray, truth: np.ndarray) -> float:
    rows = np.bincount(truth)
    right = np.bincount(truth[answers == truth], minlength=len(rows))
    return _mean(right[rows > 0] / rows[rows > 0])


def f1(answers: np.ndarray, truth: np.ndarray, classes: int) -> float:
    right = np.bincount(truth[answers == truth], minlength=classes)
    mentions = np.bincount(truth, minlength=classes) + np.bincount(answers, minlength=classes)
    each = 2 * right / np.maximum(mentions, 1)
    return float(each[1]) if classes == 2 else _mean(each[mentions > 0])


def log_loss(probabilities: np.ndarray, truth: np.ndarray) -> float:
    given = probabilities[np.arange(len(truth)), truth]
    least = np.finfo(given.dtype).eps
    return -float(np.log(given.clip(least, 1 - least), dtype=np.float64).mean())


def auc(probabilities: np.ndarray, truth: np.ndarray) -> float:
    """The area under the ROC curve."""

    def area(false: np.ndarray, true: np.ndarray) -> float:
        if not false[-1]:
            return math.nan
        return int((np.diff(false) * (true[1:] + true[:-1])).sum()) / (2 * false[-1] * true[-1])

    return _over_classes(area, probabilities, truth)


def average_precision(probabilities: np.ndarray, truth: np.ndarray) -> float:
    def area(false: np.ndarray, true: np.ndarray) -> float:
        return portable.total(np.diff(true) * true[1:] / (true + false)[1:]) / true[-1]

    return _over_classes(area, probabilities, truth)


def roc_points(scores: np.ndarray, positive: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The false and the true positive rates, from (0, 0), as the threshold on `scores` falls."""
    false, true = _positives(scores, positive)
    return false / (false[-1] or math.nan), true / (true[-1] or math.nan)


def mae(values: np.ndarray, truth: np.ndarray) -> float:
    """This and the next two take [rows] or [rows, targets], and give the mean over the targets."""
    return _mean(map(_mean, _by_target(abs(values - truth))))


def rmse(values: np.ndarray, truth: np.ndarray) -> float:
    return _mean(math.sqrt(_mean(errors**2)) for errors in _by_target(values - truth))


def r2(values: np.ndarray, truth: np.ndarray) -> float:
    pairs = zip(_by_target(values - truth), _by_target(truth), strict=True)
    return _mean(1 - _mean(e**2) / y.var() if np.ptp(y) else math.nan for e, y in pairs)


def _positives(scores: np.ndarray, positive: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Counts of the false and the true positives: none, and then those at each distinct score."""
    order = np.argsort(-scores)
    ranked = scores[order]
    ends = np.append(np.flatnonzero(ranked[1:] != ranked[:-1]), len(ranked) - 1)
    true = np.cumsum(positive[order])[ends]
    return np.append(0, ends + 1 - true), np.append(0, true)


def _over_classes(
    area: Callable[[np.ndarray, np.ndarray], float], probabilities: np.ndarray, truth: np.ndarray
) -> float:
    if not np.isfinite(probabilities).all():
        return math.nan
    present = np.unique(truth)
    counted = present[present == 1] if probabilities.shape[1] == 2 else present
    return _mean(area(*_positives(probabilities[:, c], truth == c)) for c in counted)


def _by_target(values: np.ndarray) -> np.ndarray:
    return values.astype(np.float64).reshape(len(values), -1).T


def _mean(values: Iterable[float] | np.ndarray) -> float:
    array = values if isinstance(values, np.ndarray) else np.array(list(values))
    return portable.total(array) / len(array) if len(array) else math.nan
