"""A sweep's scores: over two settings, along one, over the epochs, and against network size."""

import math
import textwrap
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from matplotlib import colormaps, ticker
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.collections import LineCollection
from matplotlib.colors import Normalize
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

from mlplab.figures.style import FAINT, INK, SEQUENTIAL, WRONG, colour, label, panels, styled
from mlplab.runs.metrics import higher_is_better


class Ticks(NamedTuple):
    name: str
    labels: Sequence[str]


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
    metric: str
    named: Mapping[str, np.ndarray]  # one value for each epoch
    others: Sequence[np.ndarray] = ()


@styled()
def heat_maps(maps: Sequence[HeatMap], rows: Ticks, columns: Ticks, metric: str) -> Figure:
    """On one colour scale, which the worst tenth is left off so that it tells the best apart."""
    width, height = 0.9 + 0.56 * len(columns.labels), max(2.2, 1.2 + 0.34 * len(rows.labels))
    height += 0.7 * (max(map(len, columns.labels)) > 6)  # for slanted labels
    across = max(1, int(13.5 // width))
    figure, all_axes = panels(len(maps), (max(width, 3.4), height), across)
    known = np.concatenate([found.values[np.isfinite(found.values)] for found in maps])
    higher = higher_is_better(metric)
    limits = np.percentile(known, [10, 100] if higher else [0, 90], method="nearest")
    margin = 0.01 * (limits[0] == limits[1])
    scale = Normalize(limits[0] - margin, limits[1] + margin)
    colours = colormaps[SEQUENTIAL if higher else f"{SEQUENTIAL}_r"].with_extremes(bad="#eeeeee")
    for axes, found in zip(all_axes, maps, strict=True):
        edges = (np.arange(size + 1) - 0.5 for size in found.values.shape[::-1])
        mesh = axes.pcolormesh(*edges, found.values, cmap=colours, norm=scale, ec="white", lw=0.5)
        dark = colours(scale(found.values))[..., :3] @ [0.3, 0.59, 0.11] < 0.55
        for (row, column), text in found.texts.items():
            ink = "white" if dark[row, column] else INK
            axes.text(column, row, text, c=ink, size=8, ha="center", va="center", in_layout=False)
        if found.best:
            corner = found.best[1] - 0.5, found.best[0] - 0.5
            axes.add_patch(Rectangle(corner, 1, 1, fill=False, ec=WRONG, lw=2, clip_on=False))
        _set_ticks(axes, columns, width)
        axes.set_yticks(range(len(rows.labels)), [label(text) for text in rows.labels])
        axes.set(title=textwrap.fill(label(found.title, 120), 36), ylabel=label(rows.name, 40))
        _label_first_column(axes)
        axes.spines[:].set_visible(False)
        axes.tick_params(length=0)
    extend = "min" if higher else "max"
    shrink = 1 / math.ceil(len(maps) / across)  # to the height of one row
    figure.colorbar(mesh, ax=all_axes, label=label(metric), extend=extend, pad=0.02, shrink=shrink)
    return figure


@styled()
def effects(found: Sequence[Effect], metric: str) -> Figure:
    width = 5.4 if len(found) in (1, 2, 4) else 3.9
    slanted = any(len(effect.best) > 6 for effect in found)
    figure, all_axes = panels(len(found), (width, 3.2 + 0.5 * slanted), sharey=True)
    for axes, effect in zip(all_axes, found, strict=True):
        at = np.arange(len(effect.best))
        axes.scatter(effect.others[:, 0], effect.others[:, 1], 12, color=FAINT, linewidths=0)
        line = "-" if effect.ordered else "none"
        axes.errorbar(at, effect.best, effect.deviations, fmt=line, color=colour(0), capsize=3)
        faces = [colour(0) if finished else "white" for finished in effect.finished]
        axes.scatter(at, effect.best, 36, facecolors=faces, edgecolors=colour(0), zorder=3)
        _set_ticks(axes, effect.ticks, width)
        axes.set_title(label(effect.remark, 60), size=8, loc="right")
        axes.set_xlim(-0.5, len(at) - 0.5)
        _score_axis(axes, metric, np.concatenate([effect.best for effect in found]))
        _label_first_column(axes)
    return figure


@styled()
def learning_curves(found: Sequence[EpochCurves]) -> Figure:
    figure, all_axes = panels(len(found), (5.4, 3.8))
    for axes, curves in zip(all_axes, found, strict=True):
        others = [np.c_[np.arange(len(values)) + 1, values] for values in curves.others]
        axes.add_collection(LineCollection(others, colors=FAINT, linewidths=0.6, alpha=0.6))
        for i, (name, values) in enumerate(curves.named.items()):
            look = {"marker": "." if len(values) < 30 else "", "lw": 1.3, "zorder": 20 - i}
            epochs = np.arange(len(values)) + 1
            axes.plot(epochs, values, color=colour(i), label=label(name, 70), **look)  # type: ignore[arg-type]
        axes.xaxis.set_major_locator(ticker.MaxNLocator(integer=True, min_n_ticks=1))
        axes.set_xlabel("epoch")
        _score_axis(axes, curves.metric, np.concatenate(list(curves.named.values())))
    handles, names = all_axes[0].get_legend_handles_labels()
    across = max(1, min(len(names), 65 * len(found) // (max(map(len, names)) + 6)))
    figure.legend(handles, names, loc="outside lower center", ncols=across)
    return figure


@styled()
def score_against_size(groups: Mapping[str, np.ndarray], metric: str) -> Figure:
    """Each group is [points, 2]: parameters and score. A line follows the best up to each size."""
    figure, [axes] = panels(size=(8.6, 3.6))
    points = np.concatenate(list(groups.values()))
    dot = 26 if len(points) < 200 else 10
    for i, (name, own) in enumerate(groups.items()):
        look = {"color": colour(i), "marker": "os^Dv<>"[i % 7], "label": f" {label(name)}"}
        axes.scatter(own[:, 0], own[:, 1], dot, alpha=0.75, lw=0, **look)  # type: ignore[arg-type]
    sizes, scores = points[points[:, 0].argsort()].T
    front = (np.maximum if higher_is_better(metric) else np.minimum).accumulate(scores)
    axes.step(
        sizes, front, where="post", color=INK, lw=0.8, zorder=0.9, label=" best up to this size"
    )
    axes.set(xscale="log", xlabel="parameters")
    _plain_log_ticks(axes.xaxis, sizes.max() / sizes.min())
    _score_axis(axes, metric, front)
    figure.legend(loc="outside right upper", handletextpad=0.2)
    return figure


@styled()
def add_remark(figure: Figure, text: str) -> None:
    figure.suptitle(textwrap.fill(label(text, 300), int(14 * figure.get_figwidth())), size=8)


def _set_ticks(axes: Axes, ticks: Ticks, inches: float) -> None:
    lines = [[label(line) for line in text.split("\n")] for text in ticks.labels]
    longest = max(len(line) for text in lines for line in text)
    if crowded := (longest + 1) * len(lines) > 13 * (inches - 0.6):
        lines = [[", ".join(text)] for text in lines]
    slant = {"rotation": 40, "ha": "right", "rotation_mode": "anchor"} if crowded else {}
    axes.set_xticks(range(len(lines)), ["\n".join(text) for text in lines], **slant)  # type: ignore[arg-type]
    axes.set_xlabel(label(ticks.name, 40))


def _label_first_column(axes: Axes) -> None:
    if (place := axes.get_subplotspec()) and not place.is_first_col():
        axes.set_ylabel("")


def _score_axis(axes: Axes, metric: str, in_focus: np.ndarray) -> None:
    """Errors have no upper bound, so a near-diverged trial must not flatten those `in_focus`."""
    axes.set_ylabel(label(metric))
    axes.grid(axis="y")
    axes.autoscale_view()
    in_focus = in_focus[np.isfinite(in_focus)]
    if not len(in_focus) or metric.endswith("acc"):
        return
    low, high = in_focus.min(), in_focus.max()
    if higher_is_better(metric):
        if axes.get_ylim()[0] < (floor := min(-0.2, high - 1)):
            axes.set_ylim(floor, high + 0.05 * (high - floor))
    elif low > 0 and axes.dataLim.y1 > 8 * low:
        top = min(axes.dataLim.y1, 4 * high, 1e6 * low)
        axes.set(yscale="log", ylim=(0.8 * low, 1.2 * top))
        _plain_log_ticks(axes.yaxis, top / low)


def _plain_log_ticks(axis: Axis, span: float) -> None:
    steps = [1] if span > 300 else [1, 2, 5] if span > 5 else range(1, 10)
    locator = ticker.LogLocator(subs=list(steps)) if span > 2 else ticker.MaxNLocator(5)
    axis.set_major_locator(locator)
    axis.set_major_formatter(
        lambda value, _: f"{value:,.0f}" if 100 < value < 1e9 else f"{value:g}"
    )
    axis.set_minor_locator(ticker.NullLocator())
