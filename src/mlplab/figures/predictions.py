"""What one model gets right and wrong."""

import math
from collections.abc import Sequence

import numpy as np
from matplotlib.figure import Figure

from mlplab.figures.pixels import confusion_counts, to_rgb
from mlplab.figures.style import INK, WRONG, colour, label, panels, styled, thinned

MOST_CLASSES = 20
_MOST_POINTS = 2000


@styled()
def confusion_matrix(true: np.ndarray, predicted: np.ndarray, classes: Sequence[str]) -> Figure:
    """Counts, coloured by their share of the true class, so that a rare class shows as well."""
    kept, counts = confusion_counts(true, predicted, MOST_CLASSES)
    names = [label(classes[index], 20) for index in kept]
    longest = max(map(len, names))
    side = 2.4 + 0.34 * len(names) + 0.05 * longest
    figure, [axes] = panels(size=(side + 0.9, side))
    shares = counts / counts.sum(1, keepdims=True).clip(1)
    edges = (np.arange(size + 1) - 0.5 for size in counts.shape[::-1])
    mesh = axes.pcolormesh(*edges, shares, cmap="Blues", vmin=0, vmax=1, ec="white", lw=0.5)
    for row, column in np.argwhere(counts):
        ink = "white" if shares[row, column] > 0.55 else INK
        text = str(counts[row, column])
        axes.text(column, row, text, c=ink, size=8, ha="center", va="center", in_layout=False)
    slant = {"rotation": 40, "ha": "right", "rotation_mode": "anchor"} if longest > 4 else {}
    guesses = [*names, "any other"][: counts.shape[1]]
    axes.set_xticks(range(len(guesses)), guesses, **slant)  # type: ignore[arg-type]
    axes.set_yticks(range(len(names)), names)
    axes.set(xlabel="predicted", ylabel="true", ylim=(len(names) - 0.5, -0.5))
    axes.spines[:].set_visible(False)
    axes.tick_params(length=0)
    figure.colorbar(mesh, label="share of the true class", shrink=0.7)
    return figure


@styled()
def labelled_images(images: np.ndarray, true: Sequence[str], predicted: Sequence[str]) -> Figure:
    """Each image, [channels, height, width], over its true and its predicted label."""
    columns = min(6, len(images))
    rows = math.ceil(len(images) / columns)
    # One panel for all: a panel for each image takes ten times as long to lay out.
    figure, [axes] = panels(size=(1.1 * columns, 1.45 * rows))
    for i, image in enumerate(to_rgb(images)):
        left, top = 1.15 * (i % columns), -1.55 * (i // columns)
        axes.imshow(image, extent=(left, left + 1, top - 1, top), interpolation="none")
        right = true[i] == predicted[i]
        lines = (true[i], INK), (f"→ {predicted[i]}", "#666666" if right else WRONG)
        for line, (text, ink) in enumerate(lines):
            below = top - 1.05 - 0.18 * line
            axes.text(left + 0.5, below, label(text, 16), c=ink, size=8, ha="center", va="top")
    axes.set(xlim=(-0.08, 1.15 * columns - 0.07), ylim=(0.1 - 1.55 * rows, 0))
    axes.set_axis_off()
    return figure


@styled()
def predicted_against_true(true: np.ndarray, predicted: np.ndarray) -> Figure:
    figure, [axes] = panels(size=(4.8, 4.5))
    x, y = thinned(true, predicted, _MOST_POINTS)
    axes.scatter(x, y, s=14, color=colour(0), alpha=0.5, linewidths=0)
    centre = float(true.mean())
    axes.axline((centre, centre), slope=1, color=INK, lw=0.8)
    limits = [*axes.get_xlim(), *axes.get_ylim()]
    both = min(limits), max(limits)
    axes.set(xlim=both, ylim=both, xlabel="true", ylabel="predicted")
    axes.grid()
    return figure
