"""Axes: when they are logarithmic, how far they reach, and how their numbers are written."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from matplotlib import ticker
from matplotlib.axes import Axes
from matplotlib.axis import Axis

from mlplab.figures.style import inches, label, name_ticks

_MOST_TICKS = 10


class Measure(NamedTuple):
    name: str
    maximised: bool


class SettingAxis(NamedTuple):
    """Where each value of a setting lies along an axis."""

    name: str
    labels: Sequence[str]
    numbers: Sequence[float] | None = None  # ascending. Names have none.

    @property
    def scale(self) -> str:
        """`log` if that spaces the numbers more evenly than `linear`. `steps` is one for each."""
        if self.numbers is None:
            return "steps"
        numbers = np.array(self.numbers, float)
        positive = numbers[numbers > 0]
        if len(positive) < 2 or positive[-1] < 4 * positive[0]:
            return "linear"
        if len(positive) > 2 and _unevenness(np.log(positive)) >= _unevenness(positive):
            return "linear"
        if len(positive) == len(numbers):
            return "log"
        # A log axis has no zero, as in weight_decay=0,1e-4,1e-2.
        return "steps" if len(numbers) <= _MOST_TICKS else "linear"

    @property
    def places(self) -> np.ndarray:
        return np.arange(len(self.labels)) if self.scale == "steps" else np.array(self.numbers)

    def apply(self, axes: Axes, width: float) -> None:
        """To the x axis, which is `width` inches long, once everything is drawn."""
        axes.set_xlabel(label(self.name, 40))
        places = self.places
        if self.scale == "steps":
            name_ticks(axes, [label(text) for text in self.labels], width / len(places))
            axes.set_xlim(-0.5, len(places) - 0.5)
            return
        axes.set_xscale(self.scale)
        axes.update_datalim(np.c_[places, places], updatey=False)
        axes.autoscale_view(scaley=False)
        if self._labels_fit(width):
            axes.set_xticks(places, self.labels)
            axes.xaxis.set_minor_locator(ticker.NullLocator())
        elif self.scale == "log":
            log_ticks(axes.xaxis, places[-1] / places[0])
        else:
            axes.locator_params("x", nbins=6, integer=places.dtype.kind == "i")

    def _labels_fit(self, width: float) -> bool:
        if len(self.labels) > _MOST_TICKS:
            return False
        at = np.log(self.places) if self.scale == "log" else self.places
        at = at * 0.9 * width / (np.ptp(at) or 1)
        needed = [(inches(a) + inches(b)) / 2 + 0.06 for a, b in pairwise(self.labels)]
        return bool((np.diff(at) >= needed).all())


def _unevenness(values: np.ndarray) -> float:
    """How far ascending values lie from evenly spaced ones."""
    return np.abs((values - values[0]) / np.ptp(values) - np.linspace(0, 1, len(values))).sum()


def score_axis(
    axes: Axes, measure: Measure, in_focus: np.ndarray, shared: np.ndarray | None = None
) -> None:
    """Errors have no upper bound, so a near-diverged trial must not flatten those `in_focus`.

    Panels that are given the same `shared` values, which hold their own, get the same axis.
    """
    axes.set_ylabel(label(measure.name))
    axes.grid(axis="y")
    if shared is not None:
        axes.update_datalim(np.c_[np.ones(len(shared)), shared], updatex=False)
    axes.autoscale_view()
    separate_thousands(axes.yaxis)
    in_focus = in_focus[np.isfinite(in_focus)]
    if not len(in_focus):
        return
    low, high = in_focus.min(), in_focus.max()
    if measure.maximised:
        if axes.get_ylim()[0] < (floor := min(-0.2, low, high - 1)):
            axes.set_ylim(floor - 0.05 * (high - floor), high + 0.05 * (high - floor))
    elif low > 0 and axes.dataLim.y1 > 8 * low:
        top = min(axes.dataLim.y1, 4 * high)
        axes.set(yscale="log", ylim=(0.8 * low, 1.2 * top))
        log_ticks(axes.yaxis, top / low)


def separate_thousands(axis: Axis) -> None:
    if max(map(abs, axis.get_view_interval())) >= 1000:
        axis.set_major_formatter(lambda value, _: _plain(value))


def log_ticks(axis: Axis, span: float) -> None:
    """Plain numbers on a log axis whose largest value is `span` times its smallest."""
    steps = [1] if span > 300 else [1, 3] if span > 20 else [1, 2, 5]
    most = 6 if axis is axis.axes.xaxis else 9
    locator = ticker.LogLocator(subs=steps, numticks=most) if span > 5 else ticker.MaxNLocator(4)
    axis.set_major_locator(locator)
    axis.set_major_formatter(lambda value, _: _plain(value))
    axis.set_minor_locator(ticker.NullLocator())


def _plain(value: float) -> str:
    return f"{value:,.10g}" if abs(value) < 1e9 else f"{value:.4g}"
