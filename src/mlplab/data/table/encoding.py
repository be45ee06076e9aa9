"""Columns to the network's inputs, by statistics and vocabularies from the training rows."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from pydantic import BaseModel
from torch import Tensor

from mlplab.data.table.dates import Order
from mlplab.data.table.frame import Cells, Floats, Ints, Text
from mlplab.data.table.values import Kind

MAX_CATEGORIES = 100
_CYCLES = [365.2425, 7.0, 1.0]  # in days
# The inputs being written stay in the processor's cache. At a power of two, the rows of a block
# would compete for the same lines of it.
_BLOCK_ROWS = 8000


class Column(BaseModel, frozen=True):
    """How one column becomes inputs. This is what a run stores."""

    name: str
    kind: Kind
    categories: list[str] = []  # an input for each; any other value sets none of them
    fill: float = 0.0  # in place of a missing value
    origin: float = 0.0  # subtracted, where float32 would otherwise lose the differences
    flag: bool = False  # a last input says that the value was missing
    cycles: list[float] = []  # a date's sine and cosine over each of these periods
    date_order: Order | None = None

    @property
    def width(self) -> int:
        if self.kind == "category":
            return len(self.categories)
        return 1 + 2 * len(self.cycles) + self.flag


class Fitted(NamedTuple):
    column: Column
    offset: list[float]  # for each of its inputs
    scale: list[float]


def fit(column: Column, cells: Cells, rows: Ints) -> Fitted:
    """Quantities get unit variance. Indicators do not: that would magnify the rare ones."""
    if isinstance(cells, Text):
        counts = np.bincount(cells.codes[rows], minlength=len(cells.levels)).tolist()
        seen = {level: count for level, count in zip(cells.levels, counts, strict=True) if count}
        kept = sorted(sorted(seen, key=lambda level: (-seen[level], level))[:MAX_CATEGORIES])
        shares = [seen[level] / len(rows) for level in kept]
        return Fitted(column.model_copy(update={"categories": kept}), shares, [1.0] * len(kept))

    values = cells[rows]
    missing = np.isnan(values)
    flag = bool(missing.any())
    values = values[~missing] if flag else values
    mean, std = (float(values.mean()), float(values.std())) if len(values) else (0.0, 0.0)
    std = std if std > max(1e-12 * abs(mean), 1e-30) else 1.0
    origin = mean if abs(mean) > 1e3 * std else 0.0
    cycles = _cycles(values) if column.kind == "date" else []
    changes = {"fill": mean, "origin": origin, "flag": flag, "cycles": cycles}
    offset = [mean - origin] + [0.0] * 2 * len(cycles) + [float(missing.mean())] * flag
    return Fitted(column.model_copy(update=changes), offset, [std] + [1.0] * (len(offset) - 1))


def _cycles(days: Floats) -> list[float]:
    """Those that the training rows go round at least once, and along which they differ."""
    span = np.ptp(days) if len(days) else 0
    return [period for period in _CYCLES if span >= 0.9 * period and np.ptp(days % period) > 0]


def inputs(columns: Sequence[Column], cells: Sequence[Cells], rows: Ints) -> Tensor:
    x = np.zeros((len(rows), sum(column.width for column in columns)), np.float32)
    places = np.cumsum([0] + [column.width for column in columns]).tolist()
    values = [
        _positions(column, found) if isinstance(found, Text) else found
        for column, found in zip(columns, cells, strict=True)
    ]
    for start in range(0, len(rows), _BLOCK_ROWS):
        block = rows[start : start + _BLOCK_ROWS]
        by_input = np.zeros((x.shape[1], len(block)), np.float32)
        for column, found, place in zip(columns, values, places, strict=False):
            _write(column, found.take(block), by_input[place : place + column.width].T)
        x[start : start + _BLOCK_ROWS] = by_input.T
    return torch.from_numpy(x)


def _positions(column: Column, cells: Text) -> Ints:
    known = {category: i for i, category in enumerate(column.categories)}
    return np.array([known.get(level, -1) for level in cells.levels], np.int32)[cells.codes]


def _write(column: Column, values: np.ndarray, out: np.ndarray) -> None:
    if column.kind == "category":
        known = np.flatnonzero(values >= 0)
        out[known, values[known]] = 1
        return
    missing = np.isnan(values)
    out[:, 0] = np.where(missing, column.fill, values) - column.origin
    for i, period in enumerate(column.cycles):
        angle = values % period * (math.tau / period)
        out[:, 1 + 2 * i : 3 + 2 * i] = np.nan_to_num([np.sin(angle), np.cos(angle)]).T
    if column.flag:
        out[:, -1] = missing
