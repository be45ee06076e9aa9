"""A sweep's scores: over two settings, along one, over the epochs, and against network size."""

import textwrap
from collections.abc import Mapping, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
from matplotlib import colormaps, ticker
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.colors import Normalize
from matplotlib.lines import Line2D
from matplotlib.patches import Rectangle

from mlplab.figures.scales import Measure, log_ticks, score_axis
from mlplab.figures.style import (
    FAINT,
    INK,
    MARKERS,
    SEQUENTIAL,
    WIDTH,
    WRONG,
    Panel,
    colour,
    inches,
    label,
    name_ticks,
    tick_height,
    with_key,
)


class Ticks(NamedTuple):
    name: str
    labels: Sequence[str]

    @property
    def texts(self) -> list[str]:
        return ["\n".join(map(label, text.split("\n"))) for text in self.labels]


class HeatMap(NamedTuple):
    title: str
    values: np.ndarray  # [rows, columns]; NaN is left grey
    texts: Mapping[tuple[int, int], str]
    best: tuple[int, int] | None


class Effect(NamedTuple):
    ticks: Ticks
    ordered: bool
    best: np.ndarray  # one for each tick, or NaN
    deviations: np.ndarray
    finished: np.ndarray
    others: np.ndarray  # [points, 2]: tick and score
    remark: str = ""


class EpochCurves(NamedTuple):
    measure: Measure
    named: Mapping[str, np.ndarray]  # one value for each epoch
    others: Sequence[np.ndarray] = ()


def heat_maps(
    maps: Sequence[HeatMap], rows: Ticks, columns: Ticks, measure: Measure
) -> list[Panel]:
    """All share one colour scale. It leaves off the worst tenth, so as to tell the best apart."""
    known = np.concatenate([found.values[np.isfinite(found.values)] for found in maps])
    limits = np.percentile(known, [10, 100] if measure.maximised else [0, 90], method="nearest")
    padding = 0.01 if limits[0] == limits[1] else 0
    scale = Normalize(limits[0] - padding, limits[1] + padding)
    palette = SEQUENTIAL if measure.maximised else f"{SEQUENTIAL}_r"
    colours = colormaps[palette].with_extremes(bad="#eeeeee")
    margin = 0.35 + max(map(inches, rows.texts))
    longest = max((text for found in maps for text in found.texts.values()), key=len)
    cell = max(inches(longest, 8) + 0.08, (WIDTH - margin) / len(columns.labels))

    def draw(found: HeatMap, title: list[str], axes: Axes) -> None:
        edges = (np.arange(size + 1) - 0.5 for size in found.values.shape[::-1])
        axes.pcolormesh(*edges, found.values, cmap=colours, norm=scale, ec="white", lw=0.5)
        dark = colours(scale(found.values))[..., :3] @ [0.3, 0.59, 0.11] < 0.55
        for (row, column), text in found.texts.items():
            ink = "white" if dark[row, column] else INK
            axes.text(column, row, text, c=ink, size=8, ha="center", va="center", in_layout=False)
        if found.best:
            corner = found.best[1] - 0.5, found.best[0] - 0.5
            axes.add_patch(Rectangle(corner, 1, 1, fill=False, ec=WRONG, lw=2, clip_on=False))
        name_ticks(axes, columns.texts, cell)
        axes.set_yticks(range(len(rows.labels)), rows.texts)
        axes.set_title("\n".join(title))
        axes.set(xlabel=label(columns.name, 40), ylabel=label(rows.name, 40))
        axes.spines[:].set_visible(False)
        axes.tick_params(length=0)

    width = margin + cell * len(columns.labels)
    height = 0.4 + tick_height(columns.texts, cell) + max(1.5, 0.34 * len(rows.labels))
    names = (": ".join(filter(None, [measure.name, found.title])) for found in maps)
    titles = [textwrap.wrap(label(name, 120), 34) for name in names]
    lines = max(map(len, titles))  # in every title, so that the maps line up
    titles = [[""] * (lines - len(title)) + title for title in titles]
    height += 0.17 * lines
    return [Panel(partial(draw, *pair), width, height) for pair in zip(maps, titles, strict=True)]


def effects(found: Sequence[Effect], measure: Measure) -> list[Panel]:
    """All share one score axis."""
    best = np.concatenate([effect.best for effect in found])
    bars = np.concatenate([effect.deviations for effect in found])
    everything = np.concatenate([best, best - bars, best + bars, *(e.others[:, 1] for e in found)])

    def draw(effect: Effect, room: float, axes: Axes) -> None:
        at = np.arange(len(effect.best))
        axes.scatter(effect.others[:, 0], effect.others[:, 1], 12, color=FAINT, linewidths=0)
        line = "-" if effect.ordered else "none"
        axes.errorbar(at, effect.best, effect.deviations, fmt=line, color=colour(0), capsize=3)
        faces = [colour(0) if finished else "white" for finished in effect.finished]
        axes.scatter(at, effect.best, 36, facecolors=faces, edgecolors=colour(0), zorder=3)
        name_ticks(axes, effect.ticks.texts, room)
        axes.set_title(label(effect.remark, 50), size=8, loc="right")
        axes.set(xlim=(-0.5, len(at) - 0.5), xlabel=label(effect.ticks.name, 40))
        score_axis(axes, measure, best, everything)

    panels = []
    for effect in found:
        room = (WIDTH - 0.9) / len(effect.best)
        height = 2.6 + tick_height(effect.ticks.texts, room)
        panels.append(Panel(partial(draw, effect, room), height=height))
    return panels


def learning_curves(found: Sequence[EpochCurves]) -> list[Panel]:
    """A panel for each metric, and then one that names the lines."""

    def draw(curves: EpochCurves, axes: Axes) -> None:
        others = [np.c_[np.arange(len(values)) + 1, values] for values in curves.others]
        axes.add_collection(LineCollection(others, colors=FAINT, linewidths=0.6, alpha=0.6))
        lone = [values[0] for values in curves.others if len(values) == 1]  # these make no line
        axes.scatter(np.ones(len(lone)), lone, 6, color=FAINT, linewidths=0)
        for i, values in enumerate(curves.named.values()):
            marker, epochs = "." if len(values) < 30 else "", np.arange(len(values)) + 1
            axes.plot(epochs, values, color=colour(i), marker=marker, lw=1.3, zorder=20 - i)
        axes.xaxis.set_major_locator(ticker.MaxNLocator(6, integer=True, min_n_ticks=1))
        axes.set_xlabel("epoch")
        score_axis(axes, curves.measure, np.concatenate(list(curves.named.values())))

    names = [textwrap.fill(label(name, 120), 44) for name in found[0].named]

    def draw_key(axes: Axes) -> None:
        lines = [Line2D([], [], color=colour(i)) for i in range(len(names))]
        axes.legend(lines, names, loc="upper left", borderaxespad=0)
        axes.set_axis_off()

    key = Panel(draw_key, height=0.2 + 0.18 * sum(name.count("\n") + 1 for name in names))
    return [*(Panel(partial(draw, curves)) for curves in found), key]


def score_against_size(groups: Mapping[str, np.ndarray], measure: Measure) -> Panel:
    """Each group is [points, 2]: parameters and score. A line follows the best up to each size."""
    points = np.concatenate(list(groups.values()))
    sizes, scores = points[points[:, 0].argsort()].T
    front = (np.maximum if measure.maximised else np.minimum).accumulate(scores)
    dot = 26 if len(points) < 200 else 10

    def draw(axes: Axes) -> None:
        for i, own in enumerate(groups.values()):
            x, y = own.T
            marker = MARKERS[i % len(MARKERS)]
            axes.scatter(x, y, dot, color=colour(i), marker=marker, alpha=0.75, lw=0, label="set")
        axes.step(sizes, front, where="post", color=INK, lw=0.8, zorder=0.9)
        axes.set(xscale="log", xlabel="parameters")
        log_ticks(axes.xaxis, sizes.max() / sizes.min())
        score_axis(axes, measure, front)

    return with_key(Panel(draw), list(groups)) if any(groups) else Panel(draw)
