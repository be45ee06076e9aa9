"""Lines along a setting or the epochs: a metric with its bands, and the best learning rate."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
from matplotlib import colormaps, ticker
from matplotlib.axes import Axes
from matplotlib.colors import to_hex
from matplotlib.figure import Figure

from mlplab.figures.scales import Measure, SettingAxis, log_ticks, score_axis
from mlplab.figures.style import (
    MARKERS,
    SEQUENTIAL,
    WIDTH,
    Panel,
    colour,
    compose,
    inches,
    label,
    styled,
    tick_height,
    with_key,
)

_MOST_MARKED = 20  # points on a line


class Line(NamedTuple):
    hue: int  # which of the legend's names it has
    at: np.ndarray  # which of the axis's values it has
    mean: np.ndarray
    deviation: np.ndarray  # NaN where there is one trial


@styled()
def metric_plot(
    columns: Mapping[str, Sequence[Line]],
    x: SettingAxis,
    hue: SettingAxis | None,
    measure: Measure,
    *,
    joined: bool,
    same_scale: bool,
    remark: str,
) -> Figure:
    """A panel for each title in `columns`. Unless `joined`, there are dots and no lines."""
    every = [series for column in columns.values() for series in column]
    places, inks, handles = x.places, _inks(hue), {}
    # Dots of several colours would hide each other's bars.
    apart = 0.5 / len(inks) if x.scale == "steps" and not joined else 0

    def draw(title: str, axes: Axes) -> None:
        for i, at, mean, deviation in columns[title]:
            across = places[at] + apart * (i - (len(inks) - 1) / 2)
            marker = MARKERS[i % len(MARKERS)] if len(at) <= _MOST_MARKED or not joined else ""
            line = "-" if joined else "none"
            [handles[i]] = axes.plot(across, mean, c=inks[i], marker=marker, ms=4, ls=line, lw=1.3)
            if joined and np.isfinite(deviation).all() and len(at) > 1:
                low, high = mean - deviation, mean + deviation
                axes.fill_between(across, low, high, color=inks[i], alpha=0.18, lw=0)
            elif np.isfinite(deviation).any():
                axes.errorbar(across, mean, deviation, fmt="none", color=inks[i], capsize=2, lw=1)
        alike = every if same_scale else columns[title]
        means = np.concatenate([series.mean for series in alike])
        spreads = np.concatenate([series.deviation for series in alike])
        score_axis(axes, measure, means, np.concatenate([means, means - spreads, means + spreads]))
        x.apply(axes, WIDTH - 0.9)
        axes.set_title(label(title, 40), size=9)

    height = 2.6
    if x.scale == "steps":
        height += tick_height([label(text) for text in x.labels], (WIDTH - 0.9) / len(x.labels))
    figure = compose([Panel(partial(draw, t), height=height) for t in columns], remark=remark)
    if hue:
        order = sorted(handles)
        names = [label(hue.labels[i]) for i in order]
        width, height = figure.get_size_inches()
        across = max(1, min(len(names), int(width / (max(map(inches, names)) + 0.45))))
        lines, title = [handles[i] for i in order], label(hue.name, 40)
        figure.legend(lines, names, title=title, ncols=across, loc="outside lower center")
        figure.set_figheight(height + 0.3 + 0.18 * np.ceil(len(names) / across))
    return figure


def best_rates(
    lines: Mapping[str, np.ndarray], x: SettingAxis, title: str, rates: Sequence[float]
) -> Panel:
    """Each line is [points, 3]: a place in `x`, the best rate, and whether that is at an edge."""

    def draw(axes: Axes) -> None:
        for i, points in enumerate(lines.values()):
            at, rate, edge = points.T
            # Lines often agree, so each is smaller than the last, and lies on top of it.
            size = 1 + 1.2 * (len(lines) - 1 - i) / max(len(lines) - 1, 1)
            across, ink = x.places[at.astype(int)], colour(i)
            axes.plot(across, rate, color=ink, lw=size, label="line", zorder=2 + i)
            faces = ["white" if hollow else ink for hollow in edge]
            axes.scatter(across, rate, 22 * size**2, faces, edgecolors=ink, zorder=2.5 + i)
        axes.set(yscale="log", ylabel="best optimizer.lr", ylim=(rates[0] / 1.4, rates[-1] * 1.4))
        log_ticks(axes.yaxis, rates[-1] / rates[0])
        if len(rates) <= 8:
            axes.yaxis.set_major_locator(ticker.FixedLocator(rates))
        axes.grid(axis="y")
        x.apply(axes, WIDTH - 0.9)

    return with_key(Panel(draw, height=2.7), list(lines), title)


def _inks(hue: SettingAxis | None) -> list[str]:
    """Many numbers go from dark to light, so that their order shows."""
    count = len(hue.labels) if hue else 1
    if hue and hue.numbers and count > 3:
        return [to_hex(shade) for shade in colormaps[SEQUENTIAL](np.linspace(0, 0.88, count))]
    return [colour(i) for i in range(count)]
