from pathlib import Path

import matplotlib
import numpy as np
import pytest

from mlplab.errors import InputError
from mlplab.figures import pixels
from mlplab.figures.plane import Plane, decision_boundary
from mlplab.figures.predictions import calibration_curve, confusion_matrix, roc_curves
from mlplab.figures.saving import render, render_for, to_array
from mlplab.figures.scales import SettingAxis
from mlplab.figures.style import compose
from mlplab.objective import Classification


def test_a_decision_boundary_lies_the_right_way_up():
    x, y = np.array([[-1.0, -1.0], [1.0, 1.0]]), np.array([0, 1])
    plane = Plane.around(x, side=20)
    top_right = (plane.points > 0).all(1)
    probabilities = np.c_[~top_right, top_right] * 1.0
    figure = compose(
        [decision_boundary(plane, probabilities, x, y, Classification(["a", "b"], []))]
    )
    picture = to_array(figure, dpi=figure.dpi)

    def is_orange(*point):
        column, row = figure.axes[0].transData.transform(point).astype(int)
        red, _, blue = picture[-row, column]
        return red > blue

    found = [is_orange(a, b) for a in (-0.5, 0.5) for b in (-0.5, 0.5)]
    assert found == [False, False, False, True]


def test_a_confusion_matrix_has_true_rows_and_predicted_columns():
    figure = compose([confusion_matrix(np.array([0, 0, 0, 1]), np.array([1, 1, 0, 1]), ["a", "b"])])
    cells = {text.get_position()[::-1]: text.get_text() for text in figure.axes[0].texts}
    assert cells == {(0, 0): "1", (0, 1): "2", (1, 1): "1"}


def test_of_too_many_classes_the_commonest_are_counted():
    true, predicted = np.array([5, 5, 5, 2, 2, 0]), np.array([5, 0, 2, 2, 7, 5])
    kept, counts = pixels.confusion_counts(true, predicted, most=2)
    assert kept.tolist() == [2, 5]
    assert counts.tolist() == [[1, 0, 1], [1, 1, 1]]


def test_a_mosaic_of_weights_is_red_above_zero_and_blue_below():
    weights = np.array([[1.0, 0.0], [-3.0, 0.0], [np.nan, 0.0]]).reshape(3, 1, 1, 2)
    picture = pixels.mosaic(pixels.signed(weights))
    assert picture.shape == (3, 5, 3)
    assert picture[0, [0, 1, 3]].tolist() == [[255, 38, 38], [255, 255, 255], [38, 38, 255]]


def test_saving_is_repeatable_and_leaves_the_callers_settings():
    def draw():
        return compose([confusion_matrix(np.array([0, 1]), np.array([0, 1]), ["$\\nope$", "鳥"])])

    plain = render(draw(), "svg")
    with matplotlib.rc_context({"font.size": 30}):
        for name, start in (("a.svg", b"<?xml"), ("a.PDF", b"%PDF"), ("a.png", b"\x89PNG")):
            assert render_for(draw(), Path(name)).startswith(start)
        assert render(draw(), "svg") == plain
        assert matplotlib.rcParams["font.size"] == 30
    assert "鳥".encode() in plain
    with pytest.raises(InputError, match=r"\.svg, \.pdf or \.png"):
        render_for(draw(), Path("a.gif"))


def test_a_roc_curve_follows_the_threshold_down():
    scores, positive = np.array([0.9, 0.8, 0.3, 0.1]), np.array([True, False, True, False])
    [axes] = compose([roc_curves({"_a": (scores, positive)})]).axes
    assert axes.lines[1].get_xydata().tolist() == [[0, 0], [0, 0.5], [0.5, 0.5], [0.5, 1], [1, 1]]
    assert axes.get_legend().texts[0].get_text() == "_a: 0.750"


def test_calibration_sets_what_happened_against_what_was_said():
    said = np.repeat([0.125, 0.375, 1.0], [6, 6, 12])  # the first two bins are too small
    happened = np.repeat([False, True, True, False], [6, 6, 9, 3])
    [axes] = compose([calibration_curve(said, happened, "yes")]).axes
    assert axes.lines[1].get_xydata().tolist() == [[0.25, 0.5], [1, 0.75]]


@pytest.mark.parametrize(
    ("numbers", "scale"),
    [
        ([0.01, 0.03, 0.1], "log"),
        ([16, 32, 64], "log"),
        ([1, 2, 3, 4, 5], "linear"),
        ([0, 0.1, 0.2, 0.3, 0.4], "linear"),
        ([0, 1e-4, 1e-2], "steps"),
        ([5], "linear"),
        (None, "steps"),
    ],
)
def test_an_axis_is_logarithmic_where_that_spaces_its_values_better(numbers, scale):
    assert SettingAxis("key", [], numbers).scale == scale
