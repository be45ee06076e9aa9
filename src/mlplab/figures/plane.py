"""What a network, or one neuron, computes over a plane of two inputs."""

from dataclasses import dataclass

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba_array
from matplotlib.image import AxesImage

from mlplab.figures.style import COLOURS, SEQUENTIAL, Panel, colour, label, thinned, with_key
from mlplab.objective import Classification

_MOST_POINTS = 1000  # more would hide the surface, and bloat an SVG


@dataclass(frozen=True)
class Plane:
    """A rectangle of inputs. Evaluate anything at its `points`, and draw the values."""

    extent: tuple[float, float, float, float]  # left, right, bottom, top
    side: int = 200
    names: tuple[str, str] = ("x1", "x2")

    @classmethod
    def around(cls, x: np.ndarray, side: int = 200) -> "Plane":
        """The rectangle that holds the rows of `x`, [rows, 2], with a margin."""
        low, high = x.min(0).astype(float), x.max(0).astype(float)
        margin = 0.12 * np.where(high > low, high - low, 1)
        (left, bottom), (right, top) = low - margin, high + margin
        return cls((left, right, bottom, top), side)

    @property
    def points(self) -> np.ndarray:
        """float32, [side * side, 2]: the centre of every pixel."""
        left, right, bottom, top = self.extent
        steps = (np.arange(self.side) + 0.5) / self.side
        grid = np.meshgrid(left + steps * (right - left), bottom + steps * (top - bottom))
        return np.stack(grid, axis=-1).reshape(-1, 2).astype(np.float32)


def draw_surface(
    axes: Axes,
    plane: Plane,
    values: np.ndarray,
    limits: tuple[float, float] | None = None,
    colours: str = SEQUENTIAL,
) -> AxesImage:
    """One number, or one RGB colour, for each of the plane's points."""
    image = values.reshape(plane.side, plane.side, *values.shape[1:])
    drawn = axes.imshow(image, colours, aspect="auto", origin="lower", extent=plane.extent)
    if limits:
        drawn.set_clim(*limits)
    return drawn


def decision_boundary(
    plane: Plane, probabilities: np.ndarray, x: np.ndarray, y: np.ndarray, objective: Classification
) -> Panel:
    """Each point in its predicted class's colour, paler where unsure, under the true rows."""
    classes, predicted = objective.classes, objective.decide(probabilities)
    chance = 1 / max(len(classes), 2)
    strength = 0.08 + 0.3 * (probabilities.max(1, keepdims=True) - chance) / (1 - chance)
    tints = to_rgba_array(COLOURS)[predicted % len(COLOURS), :3]
    x, y = thinned(x, y, _MOST_POINTS)

    def draw(axes: Axes) -> None:
        draw_surface(axes, plane, 1 - np.nan_to_num(strength) * (1 - tints))
        for index in np.unique(y):
            axes.scatter(*x[y == index].T, color=colour(index), label="class", **_dots(len(y)))
        axes.set(xlabel=label(plane.names[0]), ylabel=label(plane.names[1]))

    panel = Panel(draw, height=3.3)
    if len(classes) > len(COLOURS):
        return panel
    return with_key(panel, [classes[index] for index in np.unique(y)], "true class")


def response_surface(
    plane: Plane, values: np.ndarray, x: np.ndarray, y: np.ndarray, title: str = ""
) -> Panel:
    """A real-valued output, under rows `x`, whose true values `y` share its colour scale."""
    x, y = thinned(x, y, _MOST_POINTS)

    def draw(axes: Axes) -> None:
        surface = draw_surface(axes, plane, values)
        axes.scatter(x[:, 0], x[:, 1], c=surface.to_rgba(y), **_dots(len(y)))
        axes.figure.colorbar(surface, label="prediction")
        axes.set(xlabel=label(plane.names[0]), ylabel=label(plane.names[1]), title=label(title))

    return Panel(draw)


def _dots(count: int) -> dict:
    return {"s": 70 if count < 30 else 14, "edgecolors": "white", "linewidths": 0.4}
