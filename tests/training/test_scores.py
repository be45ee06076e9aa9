"""Metrics over whole predictions."""

import math

import numpy as np
import pytest

from mlplab import scores
from mlplab.objective import Classification, Regression


def test_a_case_worked_on_paper():
    yes, truth = np.array([0.1, 0.4, 0.4, 0.8]), np.array([0, 0, 1, 1])
    found = Classification(["no", "yes"], [1, 1]).evaluate(np.stack([1 - yes, yes], 1), truth)
    loss = -math.log(0.9 * 0.6 * 0.4 * 0.8) / 4
    assert found == pytest.approx(
        {"loss": loss, "acc": 0.75, "balanced_acc": 0.75, "auc": 0.875, "ap": 5 / 6, "f1": 2 / 3}
    )
    false, true = scores.roc_points(yes, truth == 1)
    assert (false.tolist(), true.tolist()) == ([0, 0, 0.5, 1], [0, 0.5, 1, 1])


@pytest.mark.parametrize("classes", [2, 5])
def test_classes_score_as_in_scikit_learn(classes):
    metrics = pytest.importorskip("sklearn.metrics")
    generator = np.random.default_rng(0)
    truth, counts = generator.integers(classes, size=200), generator.integers(1, 5, (200, classes))
    probabilities = counts / counts.sum(1, keepdims=True)  # with many ties
    given, answers = probabilities[:, 1] if classes == 2 else probabilities, probabilities.argmax(1)
    found = Classification(list("abcde")[:classes], [1] * classes).evaluate(probabilities, truth)
    assert found == pytest.approx(
        {
            "loss": metrics.log_loss(truth, probabilities),
            "acc": metrics.accuracy_score(truth, answers),
            "balanced_acc": metrics.balanced_accuracy_score(truth, answers),
            "auc": metrics.roc_auc_score(truth, given, multi_class="ovr"),
            "ap": metrics.average_precision_score(truth, given),
            "f1": metrics.f1_score(truth, answers, average="binary" if classes == 2 else "macro"),
        },
        rel=1e-12,
    )


@pytest.mark.parametrize(("shape", "targets"), [((50,), 1), ((50, 3), 3)])
def test_numbers_score_as_in_scikit_learn(shape, targets):
    metrics = pytest.importorskip("sklearn.metrics")
    values, truth = np.random.default_rng(0).normal(size=(2, *shape))
    assert Regression((0.0,) * targets, (2.0,) * targets).evaluate(values, truth) == pytest.approx(
        {
            "loss": metrics.mean_squared_error(truth, values) / 4,
            "rmse": metrics.root_mean_squared_error(truth, values),
            "r2": metrics.r2_score(truth, values),
            "mae": metrics.mean_absolute_error(truth, values),
        },
        rel=1e-12,
    )


def test_what_the_rows_do_not_define_is_nan():
    even = np.full((3, 2), 0.5)
    assert math.isnan(scores.auc(even, np.array([1, 1, 1])))
    assert math.isnan(scores.auc(even, np.array([0, 0, 0])))
    assert math.isnan(scores.auc(even * math.nan, np.array([0, 1, 0])))
    assert math.isnan(scores.r2(np.arange(3.0), np.ones(3)))
    assert scores.auc(np.eye(3)[[0, 2]], np.array([0, 2])) == 1  # an absent class is left out
