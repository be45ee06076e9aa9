"""The figures that suit a trained model's data, for the report and TensorBoard alike."""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from mlplab.data.info import DataInfo
from mlplab.figures import predictions
from mlplab.figures.names import plane_names, target_names
from mlplab.figures.pixels import is_image
from mlplab.figures.plane import Plane, decision_boundary, response_surface
from mlplab.figures.style import COLOURS, Captioned, label
from mlplab.objective import Classification, Objective

Predict = Callable[[np.ndarray], np.ndarray]
_SAMPLES, _MOST_TARGETS = 16, 9


def diagnose(
    predict: Predict,
    x: np.ndarray,
    y: np.ndarray,
    objective: Objective,
    info: DataInfo,
) -> Iterator[Captioned]:
    """`predict` gives class probabilities or, for a regression, values in the units of `y`."""
    yield from answer_figures(predict(x), x, y, objective, info)
    if names := plane_names(x, info):
        yield plane_figure(predict, names, x, y, objective, info)


def answer_figures(
    outputs: np.ndarray, x: np.ndarray, y: np.ndarray, objective: Objective, info: DataInfo
) -> Iterator[Captioned]:
    if not isinstance(objective, Classification):
        panels = [predictions.predicted_against_true(*one) for one in _by_target(y, outputs, info)]
        caption = "In the target's own units. A perfect model lies on the line."
        if len(panels) < objective.outputs:
            caption += f" Only the first {len(panels)} of {objective.outputs:,} targets are drawn."
        yield Captioned("predicted_against_true", "Predicted against true", caption, panels)
        return
    classes, predicted = objective.classes, objective.decide(outputs)
    caption = f"{(predicted == y).sum():,} of {len(y):,} rows are right."
    caption += " Darker is a larger share of the true class."
    if len(np.union1d(y, predicted)) > predictions.MOST_CLASSES:
        caption += f" Only the {predictions.MOST_CLASSES} commonest classes are drawn."
    panel = predictions.confusion_matrix(y, predicted, classes)
    yield Captioned("confusion_matrix", "Confusion matrix", caption, [panel])
    if is_image(list(x.shape[1:])):
        labels = ([classes[i] for i in found[:_SAMPLES]] for found in (y, predicted))
        panel = predictions.labelled_images(x[:_SAMPLES], *labels)
        caption = "The first images, with the true label above the prediction. Red is wrong."
        yield Captioned("predictions", "Sample predictions", caption, [panel])


def probability_figures(
    outputs: np.ndarray, y: np.ndarray, objective: Objective
) -> Iterator[Captioned]:
    """ROC and calibration curves. They need rows of at least two classes."""
    if not isinstance(objective, Classification) or len(present := np.unique(y)) < 2:
        return
    classes = objective.classes
    if len(classes) == 2:
        drawn, caption = np.array([1]), "A perfect model reaches the top left corner."
        event = outputs[:, 1], y == 1, label(classes[1], 16)
    else:
        commonest = np.argsort(-np.bincount(y)[present], kind="stable")[: len(COLOURS)]
        drawn, caption = np.sort(present[commonest]), "Each class against all the others."
        if len(drawn) < len(present):
            caption += f" Only the {len(drawn)} commonest are drawn."
        event = outputs.max(1), outputs.argmax(1) == y, "the likeliest class"
    panel = predictions.roc_curves({classes[i]: (outputs[:, i], y == i) for i in drawn})
    yield Captioned("roc", "ROC curve", caption, [panel])
    caption = "Honest probabilities lie on the dashed line. A larger dot holds more rows."
    yield Captioned("calibration", "Calibration", caption, [predictions.calibration_curve(*event)])


def plane_figure(
    predict: Predict,
    names: tuple[str, str],
    x: np.ndarray,
    y: np.ndarray,
    objective: Objective,
    info: DataInfo,
) -> Captioned:
    plane = replace(Plane.around(x), names=names)
    outputs = predict(plane.points)
    if isinstance(objective, Classification):
        panel = decision_boundary(plane, outputs, x, y, objective)
        caption = "The predicted class everywhere, paler where the model is unsure."
        return Captioned("decision_boundary", "Decision boundary", caption, [panel])
    targets = _by_target(y, outputs, info)
    panels = [response_surface(plane, values, x, true, name) for true, values, name in targets]
    caption = "The prediction everywhere, under rows coloured by their true value."
    return Captioned("response_surface", "Response surface", caption, panels)


def _by_target(
    y: np.ndarray, outputs: np.ndarray, info: DataInfo
) -> list[tuple[np.ndarray, np.ndarray, str]]:
    """Each target's true values, predictions and title."""
    if outputs.ndim == 1:
        return [(y, outputs, "")]
    names = target_names(info)
    return list(zip(y.T, outputs.T, names, strict=True))[:_MOST_TARGETS]
