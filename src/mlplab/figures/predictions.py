"""What one model gets right and wrong."""

import math
from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from mlplab.figures.pixels import confusion_counts, to_rgb
from mlplab.figures.scales import separate_thousands
from mlplab.figures.style import (
    FAINT,
    INK,
    WIDTH,
    WRONG,
    Panel,
    colour,
    inches,
    label,
    name_ticks,
    thinned,
    tick_height,
    with_key,
)
from mlplab.scores import roc_points

MOST_CLASSES = 20
_MOST_POINTS, _FEWEST_IN_A_BIN = 2000, 10


def confusion_matrix(true: np.ndarray, predicted: np.ndarray, classes: Sequence[str]) -> Panel:
    """Counts, coloured by their share of the true class, so that a rare class shows as well."""
    kept, counts = confusion_counts(true, predicted, MOST_CLASSES)
    names = [label(classes[index], 20) for index in kept]
    guesses = [*names, "any other"][: counts.shape[1]]
    shares = counts / counts.sum(1, keepdims=True).clip(1)
    margin = 0.35 + max(map(inches, names))
    cell = max(inches(str(counts.max()), 8) + 0.08, 0.26, (WIDTH - margin) / len(guesses))

    def draw(axes: Axes) -> None:
        edges = (np.arange(size + 1) - 0.5 for size in counts.shape[::-1])
        axes.pcolormesh(*edges, shares, cmap="Blues", vmin=0, vmax=1, ec="white", lw=0.5)
        for row, column in np.argwhere(counts):
            ink = "white" if shares[row, column] > 0.55 else INK
            text = str(counts[row, column])
            axes.text(column, row, text, c=ink, size=8, ha="center", va="center", in_layout=False)
        name_ticks(axes, guesses, cell)
        axes.set_yticks(range(len(names)), names)
        axes.set(xlabel="predicted", ylabel="true", ylim=(len(names) - 0.5, -0.5))
        axes.spines[:].set_visible(False)
        axes.tick_params(length=0)

    height = 0.3 + tick_height(guesses, cell) + max(2.7, 0.26 * len(names))
    return Panel(draw, margin + cell * len(guesses), height)


def labelled_images(images: np.ndarray, true: Sequence[str], predicted: Sequence[str]) -> Panel:
    """Each image, [channels, height, width], over its true and its predicted label."""
    columns = min(4, len(images))
    rows = math.ceil(len(images) / columns)

    # One pair of axes for all: a pair for each image takes ten times as long to lay out.
    def draw(axes: Axes) -> None:
        for i, image in enumerate(to_rgb(images)):
            left, top = 1.15 * (i % columns), -1.55 * (i // columns)
            axes.imshow(image, extent=(left, left + 1, top - 1, top), interpolation="none")
            right = true[i] == predicted[i]
            lines = (true[i], INK), (f"→ {predicted[i]}", "#666666" if right else WRONG)
            for line, (text, ink) in enumerate(lines):
                below = top - 1.05 - 0.18 * line
                axes.text(left + 0.5, below, label(text, 13), c=ink, size=8, ha="center", va="top")
        axes.set(xlim=(-0.08, 1.15 * columns - 0.07), ylim=(0.1 - 1.55 * rows, 0))
        axes.set_axis_off()

    return Panel(draw, WIDTH * columns / 4, 1.22 * rows)


def predicted_against_true(true: np.ndarray, predicted: np.ndarray, title: str = "") -> Panel:
    def draw(axes: Axes) -> None:
        x, y = thinned(true, predicted, _MOST_POINTS)
        axes.scatter(x, y, s=14, color=colour(0), alpha=0.5, linewidths=0)
        centre = float(true.mean())
        axes.axline((centre, centre), slope=1, color=INK, lw=0.8)
        limits = [*axes.get_xlim(), *axes.get_ylim()]
        both = min(limits), max(limits)
        axes.set(xlim=both, ylim=both, xlabel="true", ylabel="predicted", title=label(title))
        axes.locator_params(nbins=4)
        separate_thousands(axes.xaxis)
        separate_thousands(axes.yaxis)
        axes.grid()

    return Panel(draw, height=3.4)


def roc_curves(classes: Mapping[str, tuple[np.ndarray, np.ndarray]]) -> Panel:
    """For each class: every row's probability of being in it, and whether it is."""
    curves = [roc_points(*rows) for rows in classes.values()]
    areas = [np.diff(false) @ (true[1:] + true[:-1]) / 2 for false, true in curves]

    def draw(axes: Axes) -> None:
        _unit_square(axes, "false positive rate", "true positive rate")
        for i, (false, true) in enumerate(curves):
            axes.plot(false, true, color=colour(i), lw=1.3, label="class")

    names = [f"{label(name, 16)}: {area:.3f}" for name, area in zip(classes, areas, strict=True)]
    return with_key(Panel(draw), names, "class: area under the curve")


def calibration_curve(probabilities: np.ndarray, happened: np.ndarray, event: str) -> Panel:
    """Rows are binned by tenths of probability. A bin with few rows joins the next."""
    bins = np.minimum(probabilities * 10, 9).astype(int)
    groups: list[np.ndarray] = []
    for i in np.unique(bins):
        if groups and groups[-1].sum() < _FEWEST_IN_A_BIN:
            groups[-1] |= bins == i
        else:
            groups.append(bins == i)
    said = [probabilities[group].mean() for group in groups]
    seen = [happened[group].mean() for group in groups]
    areas = [10 + 150 * group.mean() for group in groups]

    def draw(axes: Axes) -> None:
        _unit_square(axes, f"predicted probability of {event}", "observed share")
        axes.plot(said, seen, color=colour(0), lw=1.3)
        axes.scatter(said, seen, areas, color=colour(0), zorder=3, clip_on=False)

    return Panel(draw, height=3.35)


def importance_bars(names: Sequence[str], rises: np.ndarray, metric: str) -> Panel:
    """`rises` is [columns, shuffles]. The first column is drawn at the top."""

    def draw(axes: Axes) -> None:
        places = range(len(names))
        axes.barh(places, rises.mean(1), xerr=rises.std(1, ddof=1), color=colour(0), ecolor=INK)
        axes.set_yticks(places, [label(name, 22) for name in names])
        axes.axvline(0, color=INK, lw=0.8)
        axes.set(xlabel=f"rise in {metric}", ylim=(len(names) - 0.4, -0.6))
        axes.xaxis.set_major_locator(MaxNLocator(4))
        separate_thousands(axes.xaxis)
        axes.tick_params("y", length=0)
        axes.grid(axis="x")

    return Panel(draw, height=0.8 + 0.24 * len(names))


def _unit_square(axes: Axes, across: str, up: str) -> None:
    axes.plot([0, 1], [0, 1], color=FAINT, lw=0.8, ls="--")
    axes.set(xlim=(-0.02, 1.02), ylim=(-0.02, 1.02), xlabel=across, ylabel=up)
    axes.grid()
