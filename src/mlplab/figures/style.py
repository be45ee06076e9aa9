"""The look that all figures share. It leaves a caller's own matplotlib settings as they were."""

import math
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

import matplotlib.style
import numpy as np
from cycler import cycler
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from mlplab.text import printable

# From Paul Tol's palettes, ordered to keep the first few apart for colour-blind readers.
COLOURS = ["#0077bb", "#ee7733", "#009988", "#cc3311", "#aa4499"]
COLOURS += ["#999933", "#33bbee", "#882255", "#332288", "#777777"]
INK, FAINT, WRONG = "#222222", "#b5b5b5", "#cc3311"
SEQUENTIAL, DIVERGING = "viridis", "RdBu_r"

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


def panels(
    count: int = 1, size: tuple[float, float] = (4.6, 3.6), columns: int = 3, **sharing: bool
) -> tuple[Figure, list[Axes]]:
    """A figure of `count` panels, each `size` inches, in rows of up to `columns`."""
    rows = math.ceil(count / columns)
    columns = math.ceil(count / rows)
    figure = Figure(figsize=(size[0] * columns, size[1] * rows), layout="constrained")
    axes = list(figure.subplots(rows, columns, squeeze=False, **sharing).flat)  # type: ignore[call-overload]
    for spare in axes[count:]:
        spare.remove()
    return figure, axes[:count]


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
