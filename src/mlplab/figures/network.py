"""A network's wiring, what each of its neurons responds to, and the activations."""

from collections.abc import Mapping, Sequence
from functools import partial

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Circle

from mlplab.figures.plane import Plane, draw_surface
from mlplab.figures.style import COLOURS, DIVERGING, INK, SEQUENTIAL, Panel, compose, label, styled

MOST_LAYERS = 16
_MOST_SURFACES = 8  # of each layer
_MOST_NODES = 10
_MOST_LABELLED_EDGES = 9
_MOST_MARKED_ROWS = 16
_GAP, _RADIUS, _INCHES = 3.0, 0.36, 0.62  # the unit is the distance between two neurons
_POSITIVE, _NEGATIVE = COLOURS[3], COLOURS[0]


@styled()
def network_diagram(
    weights: Sequence[np.ndarray], biases: Sequence[np.ndarray], names: Sequence[Sequence[str]]
) -> Figure:
    """`weights` are [neurons, inputs]. `names` has the inputs' and then each layer's."""
    shown = [min(len(layer), _MOST_NODES) for layer in names]
    places = [
        np.stack([np.full(count, i * _GAP), (count - 1) / 2 - np.arange(count)], axis=1)
        for i, count in enumerate(shown)
    ]
    left, right = -2.8, len(weights) * _GAP + 2.8
    bottom, top = -max(shown) / 2 - 1.3, max(shown) / 2 + 0.8
    figure = Figure(figsize=((right - left) * _INCHES, (top - bottom) * _INCHES))
    axes = figure.add_axes((0, 0, 1, 1), xlim=(left, right), ylim=(bottom, top))
    axes.set_axis_off()
    for i, weight in enumerate(weights):
        _edges(axes, weight[: shown[i + 1], : shown[i]], places[i], places[i + 1])
    for i, (layer, points) in enumerate(zip(names, places, strict=True)):
        last = i == len(weights)
        title = "inputs" if i == 0 else "output" if last else f"hidden {i}"
        axes.text(i * _GAP, top - 0.5, title, ha="center", weight="bold")
        if hidden := len(layer) - len(points):
            axes.text(i * _GAP, points[-1, 1] - 0.8, f"and {hidden:,} more", ha="center")
        for j, (x, y) in enumerate(points):
            axes.add_patch(Circle((x, y), _RADIUS, facecolor="white", edgecolor=INK, zorder=3))
            name = label(layer[j], 20)
            if i == 0:
                axes.text(x - _RADIUS - 0.12, y, name, ha="right", va="center")
                continue
            inside = _number(biases[i - 1][j])
            if last:
                axes.text(x + _RADIUS + 0.12, y, name, va="center")
            else:
                inside = f"{name}\n{inside}"
            axes.text(x, y, inside, ha="center", va="center", size=7.5, zorder=4)
    keys = {
        "positive weight": Line2D([], [], color=_POSITIVE),
        "negative weight": Line2D([], [], color=_NEGATIVE),
        "neuron and its bias": Line2D([], [], color=INK, marker="o", ls="", mfc="white", ms=9),
    }
    figure.legend(keys.values(), keys, loc="lower center", ncols=3, columnspacing=1)
    return figure


def _edges(axes: Axes, weight: np.ndarray, starts: np.ndarray, ends: np.ndarray) -> None:
    """A line is as thick as its weight is large, among those of its layer."""
    lines = np.array([(start, end) for end in ends for start in starts])
    weight = weight.ravel()
    strength = np.abs(weight) / (np.abs(weight).max() or 1)
    colours = np.where(weight < 0, _NEGATIVE, _POSITIVE)
    widths = 0.2 + 1.6 * strength
    axes.add_collection(LineCollection(list(lines), colors=colours, linewidths=widths, alpha=0.7))
    if len(weight) > _MOST_LABELLED_EDGES:
        return
    for (start, end), number in zip(lines, weight, strict=True):
        x, y = start + 0.27 * (end - start)  # not halfway, where lines cross
        backing = {"facecolor": "white", "edgecolor": "none", "pad": 1.5}
        axes.text(x, y, _number(number), ha="center", va="center", size=7.5, bbox=backing)


def _number(value: float) -> str:
    """Short enough for a neuron's circle. On top of a line, a hyphen would be lost."""
    return f"{round(float(value), 2) + 0:.3g}".replace("-", "\N{MINUS SIGN}")


@styled()
def neuron_responses(
    plane: Plane, outputs: Sequence[np.ndarray], names: Sequence[Sequence[str]], x: np.ndarray
) -> Figure:
    """A row for each layer, whose `outputs` are [the plane's points, neurons]."""
    columns = min(max(map(len, names)), _MOST_SURFACES)
    size = 1.35 * columns + 1.3, 1.7 * len(names) + 0.3
    figure = Figure(figsize=size, layout="constrained")
    grid = figure.add_gridspec(len(names), columns + 1, width_ratios=[1] * columns + [0.07])
    for i, (layer, values) in enumerate(zip(names, outputs, strict=True)):
        values = values[:, :columns]
        limits = _limits(values)
        colours = DIVERGING if limits[0] < 0 else SEQUENTIAL
        row = [figure.add_subplot(grid[i, j]) for j in range(values.shape[1])]
        for j, axes in enumerate(row):
            surface = draw_surface(axes, plane, values[:, j], limits, colours)
            if len(x) <= _MOST_MARKED_ROWS:
                axes.scatter(
                    x[:, 0], x[:, 1], 16, facecolors="white", edgecolors=INK, linewidths=0.6
                )
            axes.set_title(label(layer[j], 16), size=9)
            if j:
                axes.set(xticks=[], yticks=[])
        title = "output" if i == len(names) - 1 else f"hidden {i + 1}"
        if len(row) < len(layer):
            title += f": {len(row)} of {len(layer):,}"
        row[0].set_ylabel(title, weight="bold")
        figure.colorbar(surface, figure.add_subplot(grid[i, -1]))
    figure.supxlabel("{} across, {} up".format(*map(label, plane.names)), size=9)
    return figure


def _limits(values: np.ndarray) -> tuple[float, float]:
    """From zero, or symmetric about it, so that a faint response looks faint."""
    finite = values[np.isfinite(values)]
    largest = float(np.abs(finite).max(initial=0)) or 1.0
    largest = 1.0 if 0.4 < largest < 1 else largest
    return -largest if (finite < 0).any() else 0.0, largest


@styled()
def activation_curves(x: np.ndarray, curves: Mapping[str, tuple[np.ndarray, np.ndarray]]) -> Figure:
    def draw(name: str, axes: Axes) -> None:
        values, gradients = curves[name]
        axes.plot(x, values, label="output")
        axes.plot(x, gradients, label="gradient", linestyle="--")
        # Rectifiers reach 8, beside which no gradient could be read.
        axes.set(title=name, xlabel="x", ylim=(-2, 2.2))
        axes.grid()

    figure = compose([Panel(partial(draw, name), 2.6, 2.3) for name in curves], columns=4)
    figure.legend(*figure.axes[0].get_legend_handles_labels(), loc="outside upper center", ncols=2)
    return figure
