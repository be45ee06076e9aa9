"""A model's answers beside the truth, as TensorBoard's text and images."""

from collections.abc import Iterable

import numpy as np

from mlplab.figures import pixels
from mlplab.objective import Classification
from mlplab.text import markdown_table, measurement, printable
from mlplab.training.watch import summaries
from mlplab.training.watch.summaries import Values

_SAMPLES, _CLASSES = 12, 40


def regressed(split: str, y: np.ndarray, predicted: np.ndarray) -> Values:
    pairs = (list(map(measurement, pair)) for pair in np.c_[y, predicted][:_SAMPLES])
    yield summaries.text(f"{split}/predictions", markdown_table(["true", "predicted"], pairs))


def classified(
    split: str, x: np.ndarray, y: np.ndarray, probabilities: np.ndarray, objective: Classification
) -> Values:
    classes, predicted = objective.classes, objective.decide(probabilities)
    yield summaries.text(f"{split}/confusion_matrix", _confusion(y, predicted, classes))
    samples = [
        (classes[y[i]], classes[predicted[i]], f"{probabilities[i, predicted[i]]:.3f}")
        for i in range(min(_SAMPLES, len(y)))
    ]
    table = markdown_table(["true", "predicted", "probability"], samples)
    yield summaries.text(f"{split}/predictions", table)
    if pixels.is_image(list(x.shape[1:])):
        for i, picture in enumerate(pixels.to_rgb(x[:_SAMPLES])):
            caption = printable(f"{i:02} true {samples[i][0]}, predicted {samples[i][1]}")
            yield summaries.image(f"{split}_images/{caption}", picture)


def _confusion(y: np.ndarray, predicted: np.ndarray, classes: list[str]) -> str:
    """Preformatted, since TensorBoard breaks the numbers in a wide table across lines."""
    kept, counts = pixels.confusion_counts(y, predicted, _CLASSES)
    header = [*kept, "other"][: counts.shape[1]]
    width = max(len(str(cell)) for cell in [*header, counts.max()]) + 2

    def line(name: str, cells: Iterable[object]) -> str:
        return f"    {name:24.24}" + "".join(f"{cell!s:>{width}}" for cell in cells)

    names = (f"{index:2} {printable(classes[index])}" for index in kept)
    return "\n".join([line("true ↓  predicted →", header), *map(line, names, counts)])
