"""The look that all figures share. It leaves a caller's own matplotlib settings as they were."""

import math
import textwrap
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import matplotlib.style
import numpy as np
from cycler import cycler
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.textpath import TextToPath

from mlplab.text import printable

# From Paul Tol's palettes, ordered to keep the first few apart for colour-blind readers.
COLOURS = ["#0077bb", "#ee7733", "#009988", "#cc3311", "#aa4499"]
COLOURS += ["#999933", "#33bbee", "#882255", "#332288", "#777777"]
INK, FAINT, WRONG = "#222222", "#b5b5b5", "#cc3311"
SEQUENTIAL, DIVERGING = "viridis", "RdBu_r"
MARKERS = "os^Dv<>"  # so that lines also differ in black and white
WIDTH = 3.7
_PATHS = TextToPath()

_SETTINGS = {
    "font.size": 9,
    "axes.titlesize": 10,
    "axes.titley": 1.0,  # or matplotlib measures every tick label to place the title
    "axes.prop_cycle": cycler(color=COLOURS),
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": "#666666",
    "axes.axisbelow": True,
    "axes.formatter.useoffset": False,
    "grid.color": "#e8e8e8",
    "legend.frameon": False,
    "legend.handlelength": 1.4,
    "legend.handletextpad": 0.4,
    "legend.columnspacing": 1.0,
    "legend.labelspacing": 0.3,
    "text.color": INK,
    "text.parse_math": False,  # a class named $5-$10 is not a formula
    "svg.fonttype": "none",  # text stays text: editable, and in any script
    "svg.hashsalt": "mlplab",  # the same figure gives the same bytes
    "pdf.fonttype": 42,  # journals refuse the default, Type 3
}


@contextmanager
def styled() -> Iterator[None]:
    """Decorate every function that draws or saves with `@styled()`."""
    with matplotlib.style.context(["default", _SETTINGS]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        yield


class Panel(NamedTuple):
    """One pair of axes that can stand alone. The default size, in inches, fits a phone."""

    draw: Callable[[Axes], object]
    width: float = WIDTH
    height: float = 3.0


class Captioned(NamedTuple):
    """The report draws the panels one by one, so that they can wrap on a narrow screen."""

    name: str  # a file's stem
    title: str
    caption: str
    panels: Sequence[Panel]
    remark: str = ""  # what a reader must know even where there is no caption

    @property
    def figure(self) -> Figure:
        return compose(self.panels, remark=self.remark)


@styled()
def compose(panels: Sequence[Panel], columns: int = 3, remark: str = "") -> Figure:
    """One figure of these panels, in rows of up to `columns`."""
    rows = math.ceil(len(panels) / columns)
    columns = math.ceil(len(panels) / rows)
    width = columns * max(panel.width for panel in panels)
    height = rows * max(panel.height for panel in panels)
    lines = textwrap.wrap(label(remark, 300), int(14 * width))
    figure = Figure(figsize=(width, height + 0.14 * len(lines)), layout="constrained")
    grid = figure.add_gridspec(rows, columns)
    for place, panel in enumerate(panels):
        panel.draw(figure.add_subplot(grid[place]))
    if lines:
        figure.suptitle("\n".join(lines), size=8)
    return figure


def with_key(panel: Panel, names: Sequence[str], title: str = "") -> Panel:
    """With a legend above it, which gives these names to its labelled lines or dots in order."""
    names, title = [label(name, 40) for name in names], label(title, 40)
    each = max(map(inches, names)) + 0.4
    across = max(1, min(len(names), int((panel.width - 0.75) / each)))

    def draw(axes: Axes) -> None:
        panel.draw(axes)
        handles, _ = axes.get_legend_handles_labels()
        place: dict[str, Any] = {"loc": "lower left", "bbox_to_anchor": (0, 1), "alignment": "left"}
        axes.legend(handles, names, title=title, ncols=across, borderpad=0, **place)

    lines = math.ceil(len(names) / across) + bool(title)
    return Panel(draw, panel.width, panel.height + 0.18 * lines)


def inches(text: str, points: int = 9) -> float:
    """The width of its longest line, in the font that figures use."""
    font = FontProperties(family="DejaVu Sans", size=points)
    with warnings.catch_warnings(action="ignore"):  # about glyphs that the font lacks
        sizes = [_PATHS.get_text_width_height_descent(t, font, False) for t in text.split("\n")]
    return max(width for width, _, _ in sizes) / 72


def name_ticks(axes: Axes, texts: Sequence[str], room: float) -> None:
    """At 0, 1, 2 and so on along the x axis. They slant if one needs over `room` inches."""
    if not crowded(texts, room):
        axes.set_xticks(range(len(texts)), texts)
        return
    # Slanted labels lie closer together than their ticks, so each gets one line.
    texts = [text.replace("\n", ", ") for text in texts]
    axes.set_xticks(range(len(texts)), texts, rotation=45, ha="right", rotation_mode="anchor")


def crowded(texts: Sequence[str], room: float) -> bool:
    return max(map(inches, texts)) + 0.08 > room


def tick_height(texts: Sequence[str], room: float) -> float:
    """The inches that `name_ticks` needs below the axis."""
    if crowded(texts, room):
        return 0.1 + 0.7 * max(inches(text.replace("\n", ", ")) for text in texts)
    return 0.15 * max(len(text.split("\n")) for text in texts)


def colour(index: int) -> str:
    return COLOURS[index % len(COLOURS)]


def label(text: object, width: int = 24) -> str:
    """A user's text as one short line."""
    line = printable(text)
    return line if len(line) <= width else f"{line[: width - 1]}…"


def thinned(x: np.ndarray, y: np.ndarray, most: int) -> tuple[np.ndarray, np.ndarray]:
    """The same random rows every time."""
    kept = np.random.default_rng(0).permutation(len(y))[:most]
    return x[kept], y[kept]
