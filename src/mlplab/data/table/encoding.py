"""Columns to the network's inputs, by statistics and vocabularies from the training rows."""

import math
from collections.abc import Sequence
from typing import NamedTuple, get_args

import numpy as np
import torch
from pydantic import BaseModel
from torch import Tensor

from mlplab import portable
from mlplab.data.table.frame import Cells, Floats, Frame, Ints, Text
from mlplab.data.table.parse.categories import Matching
from mlplab.data.table.parse.dates import Order
from mlplab.data.table.parse.values import Kind, quantities
from mlplab.data.table.statistics import Bulk, distances, find_bulk, is_skewed, quantile, sample

_LARGEST_INPUT = 10  # after scaling
_CYCLES = [365.2425, 7.0, 1.0]  # in days
# The inputs being written stay in the processor's cache. At a power of two, the rows of a block
# would compete for the same lines of it.
_BLOCK_ROWS = 8000


class Limits(BaseModel, frozen=True):
    """What keeps a value from being much larger than any that the network was trained on."""

    bulk: Bulk
    stand_ins: tuple[float, float]  # for extreme values below and above the median
    low: float  # other values are clipped to these two
    high: float

    def apply(self, values: Floats) -> Floats:
        limited = values.clip(self.low, self.high)
        extreme = np.flatnonzero(self.bulk.excludes(values))
        limited[extreme] = np.take(self.stand_ins, values[extreme] > self.bulk.median)
        return limited


class Logarithm(BaseModel, frozen=True):
    """Spreads out the values that a long tail would otherwise squash together."""

    centre: float
    unit: float

    def apply(self, values: Floats) -> Floats:
        ratios = np.minimum(1 + abs(values - self.centre) / self.unit, 1e30)
        return np.sign(values - self.centre) * portable.log(ratios.astype(np.float32))


class Feature(BaseModel, frozen=True):
    """How one column becomes inputs. This is what a run stores, so the defaults never change."""

    name: str
    kind: Kind
    position: int = 0  # among the file's columns
    unused: bool = False  # the training rows all had one value, so it has no input
    categories: list[str] = []  # an input for each; any other value sets none of them
    matching: Matching = Matching()
    fill: float = 0.0  # in place of a missing value
    origin: float = 0.0  # subtracted, where float32 would otherwise lose the differences
    limits: Limits | None = None
    logarithm: Logarithm | None = None  # a second input
    cycles: list[float] = []  # a date's sine and cosine over each of these periods
    flag: bool = False  # a last input says that the value was missing or extreme
    date_order: Order | None = None

    @property
    def width(self) -> int:
        if self.unused or self.kind == "category":
            return len(self.categories)
        return 1 + bool(self.logarithm) + 2 * len(self.cycles) + self.flag

    def read(self, frame: Frame) -> Cells:
        name = frame.find(self.name, "The model needs every column that it was trained on")
        if self.kind == "category":
            return self.matching.apply(frame.columns[name], frame.spelling)
        return quantities(frame, name, self.kind, self.date_order)


class Column(NamedTuple):
    feature: Feature  # not yet fitted
    cells: Cells


class Fitted(NamedTuple):
    feature: Feature
    cells: Cells
    offset: list[float]  # for each of its inputs
    scale: list[float]


def fit_all(columns: list[Column], rows: Ints, keep: set[str], most: int | None) -> list[Fitted]:
    """In an order that follows from the training rows, however the file orders or names them."""
    fitted = []
    for feature, cells in columns:
        if isinstance(cells, Text):
            one = fit_categories(feature, cells, rows, most)
            fitted.append(_unused(feature, cells) if one.offset == [1] else one)
        else:
            fitted.append(_fit_quantity(feature, cells, rows, as_it_is=feature.name in keep))
    fitted.sort(key=lambda one: (one.offset, one.scale, one.feature.name), reverse=True)
    return sorted(fitted, key=lambda one: get_args(Kind).index(one.feature.kind))


def fit_categories(feature: Feature, cells: Text, rows: Ints, most: int | None) -> Fitted:
    """Indicators are not scaled: that would magnify the rare ones."""
    counts = np.bincount(cells.codes[rows], minlength=len(cells.levels)).tolist()
    seen = {level: count for level, count in zip(cells.levels, counts, strict=True) if count}
    if most is None:
        # Beyond the first 100, rarer categories overfit. Each takes 4 bytes a row, hence the cap.
        common = sum(count >= 10 for count in counts)
        most = max(100, min(common, 1000, 100_000_000 // len(rows)))
    kept = sorted(sorted(seen, key=lambda level: (-seen[level], level))[:most])
    shares = [seen[level] / len(rows) for level in kept]
    return Fitted(feature.model_copy(update={"categories": kept}), cells, shares, [1.0] * len(kept))


def _unused(feature: Feature, cells: Cells) -> Fitted:
    """Weights that no training row has moved would add noise to every other row."""
    return Fitted(feature.model_copy(update={"unused": True}), cells, [], [])


def _fit_quantity(feature: Feature, cells: Floats, rows: Ints, as_it_is: bool) -> Fitted:
    values = cells[rows]
    values = values[~np.isnan(values)]
    if not len(values) or (len(values) == len(rows) and not np.ptp(values)):
        return _unused(feature, cells)
    bulk = find_bulk(values, codes=0.15)
    # A column with one value and gaps is always limited, as its first input is never trained.
    limited = not bulk.reach or not (as_it_is or feature.kind == "boolean")
    if limited:
        values = values[~bulk.excludes(values)]
    some, ends = sample(values), np.array([values.min(), values.max()])
    # Room to go on in a straight line: half the range of even values, less for a bell curve.
    margin = max(quantile(some, 0.75) - quantile(some, 0.25), (ends[1] - ends[0]) / 5)
    low, high = ends[0] - margin, ends[1] + margin
    stand_ins = quantile(some, 0.05), quantile(some, 0.95)

    mean, std = _moments(values)
    origin = mean if abs(mean) > 1e3 * std else 0.0
    offset, scale = [mean - origin], [max(std, max(high - mean, mean - low) / _LARGEST_INPUT)]
    logarithm = _logarithm(some, std) if limited else None
    if logarithm:
        centre, spread = _moments(logarithm.apply(values))
        largest = float(abs(logarithm.apply(np.array([low, high])) - centre).max())
        offset.append(centre)
        scale.append(max(spread, largest / _LARGEST_INPUT))
    cycles = date_cycles(values) if feature.kind == "date" else []
    offset += [0.0, 0.0] * len(cycles)
    if flagged := len(rows) - len(values):
        offset.append(flagged / len(rows))
    scale += [1.0] * (len(offset) - len(scale))

    limits = Limits(bulk=bulk, stand_ins=stand_ins, low=low, high=high) if limited else None
    changes = {
        "fill": mean,
        "origin": origin,
        "limits": limits,
        "logarithm": logarithm,
        "cycles": cycles,
        "flag": bool(flagged),
    }
    return Fitted(feature.model_copy(update=changes), cells, offset, list(map(float, scale)))


def _moments(values: Floats) -> tuple[float, float]:
    mean = portable.total(values) / len(values)
    std = math.sqrt(portable.total(np.square(values - mean)) / len(values))
    return mean, std if std > max(1e-12 * abs(mean), 1e-30) else 1.0


def _logarithm(ordered: Floats, std: float) -> Logarithm | None:
    if not is_skewed(ordered, std):
        return None
    # From the short end, if there is one: amounts and counts then get their plain logarithm.
    median, usual = quantile(ordered, 0.5), quantile(distances(ordered), 0.5)
    ends = (float(end) for end in ordered[[0, -1]] if abs(end - median) <= 3 * usual)
    centre = next(ends, median)
    return Logarithm(centre=centre, unit=quantile(distances(ordered, centre), 0.1))


def date_cycles(days: Floats) -> list[float]:
    """Those that the training rows go round at least once, and along which they differ."""
    span = np.ptp(days) if len(days) else 0
    return [period for period in _CYCLES if span >= 0.9 * period and np.ptp(days % period) > 0]


def inputs(features: Sequence[Feature], cells: Sequence[Cells], rows: Ints) -> Tensor:
    """[rows, inputs], before scaling."""
    x = np.zeros((len(rows), sum(feature.width for feature in features)), np.float32)
    places = np.cumsum([0] + [feature.width for feature in features]).tolist()
    values = [
        _positions(feature, found) if isinstance(found, Text) else found
        for feature, found in zip(features, cells, strict=True)
    ]
    for start in range(0, len(rows), _BLOCK_ROWS):
        block = rows[start : start + _BLOCK_ROWS]
        by_input = np.zeros((x.shape[1], len(block)), np.float32)
        for feature, found, place in zip(features, values, places, strict=False):
            if feature.width:
                _write(feature, found.take(block), by_input[place : place + feature.width].T)
        x[start : start + _BLOCK_ROWS] = by_input.T
    return torch.from_numpy(x)


def _positions(feature: Feature, cells: Text) -> Ints:
    known = {category: i for i, category in enumerate(feature.categories)}
    return np.array([known.get(level, -1) for level in cells.levels], np.int32)[cells.codes]


def _write(feature: Feature, values: np.ndarray, out: np.ndarray) -> None:
    if feature.kind == "category":
        known = np.flatnonzero(values >= 0)
        out[known, values[known]] = 1
        return
    odd = np.isnan(values)
    filled = np.where(odd, feature.fill, values)
    if feature.limits:
        odd |= feature.limits.bulk.excludes(filled)
        filled = feature.limits.apply(filled)
    out[:, 0] = filled - feature.origin
    if feature.logarithm:
        out[:, 1] = feature.logarithm.apply(filled)
    for i, period in enumerate(feature.cycles):
        angle, place = values % period * (math.tau / period), 1 + bool(feature.logarithm) + 2 * i
        out[:, place : place + 2] = np.nan_to_num([np.sin(angle), np.cos(angle)]).T
    if feature.flag:
        out[:, -1] = odd
