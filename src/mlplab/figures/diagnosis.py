"""The figures that suit a trained model's data, for the report and TensorBoard alike."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from matplotlib.figure import Figure

from mlplab.figures import predictions
from mlplab.figures.pixels import is_image
from mlplab.figures.plane import Plane, decision_boundary, response_surface
from mlplab.objective import Classification, Objective

SAMPLES = 24


class Captioned(NamedTuple):
    name: str  # a file's stem
    title: str
    caption: str
    figure: Figure


def diagnose(
    predict: Callable[[np.ndarray], np.ndarray],
    x: np.ndarray,
    y: np.ndarray,
    objective: Objective,
    names: Sequence[str] = (),
) -> Iterator[Captioned]:
    """`predict` gives class probabilities or, for a regression, values in the units of `y`."""
    outputs = predict(x)
    if not isinstance(objective, Classification):
        figure = predictions.predicted_against_true(y, outputs)
        caption = "In the target's own units. A perfect model lies on the line."
        yield Captioned("predicted_against_true", "Predicted against true", caption, figure)
    else:
        classes, predicted = objective.classes, objective.decide(outputs)
        caption = f"{(predicted == y).sum():,} of {len(y):,} rows are right."
        if len(np.union1d(y, predicted)) > predictions.MOST_CLASSES:
            caption += f" Only the {predictions.MOST_CLASSES} commonest classes are drawn."
        figure = predictions.confusion_matrix(y, predicted, classes)
        yield Captioned("confusion_matrix", "Confusion matrix", caption, figure)
        if is_image(list(x.shape[1:])):
            labels = ([classes[i] for i in found[:SAMPLES]] for found in (y, predicted))
            figure = predictions.labelled_images(x[:SAMPLES], *labels)
            caption = "The first images, with the true label above the prediction. Red is wrong."
            yield Captioned("predictions", "Sample predictions", caption, figure)
    if x.shape[1:] == (2,):
        plane = Plane.around(x)
        if len(names) == 2:
            plane = replace(plane, names=(names[0], names[1]))
        if not isinstance(objective, Classification):
            figure = response_surface(plane, predict(plane.points), x, y)
            caption = "The prediction everywhere, under rows coloured by their true value."
            yield Captioned("response_surface", "Response surface", caption, figure)
        else:
            figure = decision_boundary(plane, predict(plane.points), x, y, objective)
            caption = "The predicted class everywhere, paler where the model is unsure."
            yield Captioned("decision_boundary", "Decision boundary", caption, figure)
