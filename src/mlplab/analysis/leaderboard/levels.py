"""A swept key's values as a few ordered levels, even when a search gave each trial its own."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from statistics import median

from mlplab.analysis.leaderboard.entry import Entry
from mlplab.analysis.paths import without_absolute_paths
from mlplab.runs.trial import Setting
from mlplab.text import setting

SIZES, ACTIVATION, RATE = "model.hidden_sizes", "model.activation", "optimizer.lr"
EPOCHS = "trainer.max_epochs"
_MOST_LEVELS, _RANGES = 12, 8


@dataclass(frozen=True)
class Levels:
    key: str
    name: str
    labels: list[str]
    of: dict[Entry, int]  # an entry that lacks the key has no level
    ordered: bool  # whether the first and last level are the ends of a range
    binned: bool = False


def spelt(value: Setting) -> str:
    """As a figure shows it."""
    return without_absolute_paths(setting(value))


def in_order(entries: Sequence[Entry], key: str) -> list[Setting]:
    """The key's distinct values, as tables sort them and figures draw them.

    Numbers come before names. Hidden sizes go by the weights that a plain MLP of them has.
    """

    def place(value: Setting) -> tuple[float, str]:
        if key == SIZES and value is not None:
            data = entries[0].record.data
            widths = [
                data.in_features,
                *map(int, re.findall(r"\d+", str(value))),
                data.out_features,
            ]
            return sum((inputs + 1) * outputs for inputs, outputs in pairwise(widths)), str(value)
        return value if isinstance(value, int | float) else math.inf, setting(value)

    return sorted({entry.value(key) for entry in entries}, key=place)


def levels(entries: Sequence[Entry], key: str) -> Levels:
    """`entries` are best first. Of too many names, the best are kept."""
    values = {entry: entry.value(key) for entry in entries}
    # null is a value to compare, as in patience=null,5. Lacking the key altogether is not.
    values = {e: value for e, value in values.items() if value is not None or key in e.settings}
    numeric = all(type(value) in (int, float) for value in values.values())
    distinct = list(dict.fromkeys(values.values()))
    if len(distinct) > _MOST_LEVELS and key == SIZES:
        sizes = {entry: entry.record.parameters for entry in values}
        return _ranges(key, f"{key}, as parameters", sizes)
    if len(distinct) > _MOST_LEVELS and numeric:
        return _ranges(key, key, {entry: float(value or 0) for entry, value in values.items()})
    kept = [value for value in in_order(list(values), key) if value in distinct[:_MOST_LEVELS]]
    name = key if len(kept) == len(distinct) else f"{key}, the best {len(kept)}"
    of = {entry: kept.index(value) for entry, value in values.items() if value in kept}
    return Levels(key, name, [spelt(value) for value in kept], of, numeric or key == SIZES)


def _ranges(key: str, name: str, values: dict[Entry, float] | dict[Entry, int]) -> Levels:
    """Of equal width: in the logarithm, where that spreads the values more evenly."""
    low, high = min(values.values()), max(values.values())
    skewed = low > 0 and median(values.values()) < (math.sqrt(low * high) + (low + high) / 2) / 2
    forward, back = (math.log, math.exp) if skewed or 0 < 300 * low < high else (float, float)
    start, step = forward(low), (forward(high) - forward(low)) / _RANGES or 1
    edges = [
        _rounded(back(start + i * step), 2 if high > 3 * low else 4) for i in range(_RANGES + 1)
    ]
    labels = [f"{edges[i]} to {edges[i + 1]}" for i in range(_RANGES)]
    of = {e: min(int((forward(v) - start) / step), _RANGES - 1) for e, v in values.items()}
    return Levels(key, name, labels, of, ordered=True, binned=True)


def _rounded(value: float, digits: int) -> str:
    rounded = float(f"{value:.{digits}g}")
    return f"{rounded:,.0f}" if rounded >= 1000 else f"{rounded:g}"
