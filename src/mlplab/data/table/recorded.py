"""New rows, encoded as a run's training rows were."""

import math
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
from pydantic import BaseModel, Field, ValidationError
from torch import Tensor

from mlplab.data.info import DataInfo
from mlplab.data.table.encoding import Feature, inputs
from mlplab.data.table.frame import Cells, Decimal, Floats, Frame, Problems, Spelling, Text, Wanted
from mlplab.data.table.parse.categories import TRUTHS
from mlplab.data.table.parse.numbers import parse_number, shown_decimal
from mlplab.data.table.parse.values import labels, note_on_bounds
from mlplab.data.table.read.sources import read_table
from mlplab.errors import InputError
from mlplab.text import counted, listed, quoted


class Recorded(BaseModel):
    """The part of `DataInfo.details` that describes a table."""

    features: list[Feature] = Field(alias="columns")  # in the order of the network's inputs
    decimal: Decimal | None = None
    missing: tuple[str, ...] = ()
    target: str | None = None  # None where there are several
    targets: tuple[str, ...] = ()  # runs of mlplab 0.3 and earlier record only `target`
    max_categories: int | None = None
    width: int | None = None  # of a training file with no header

    @property
    def columns(self) -> list[Feature]:
        """In the order of the training file."""
        return sorted(self.features, key=lambda feature: feature.position)

    @classmethod
    def of(cls, info: DataInfo) -> "Recorded":
        try:
            recorded = cls.model_validate(info.details)
            if sum(column.width for column in recorded.columns) == info.in_features:
                return recorded
        except ValidationError:
            pass
        raise InputError(f"This run, on {info.name}, holds no sound record of a table's columns")


def encode(source: Any, info: DataInfo) -> Tensor:
    """The network's inputs before scaling, [rows, features], for every row of `source` in order.

    `source` is a path, a DataFrame, a dict of lists or the result of `read_new_rows`.
    """
    frame = source if isinstance(source, Frame) else read_new_rows(source, info)
    features, cells, problems = Recorded.of(info).features, [], Problems()
    for feature in features:
        with problems.collect():
            cells.append(_respelt(feature.read(frame), set(feature.categories), frame))
    problems.check()
    return inputs(features, cells, np.arange(len(frame)))


def read_new_rows(
    source: Any, info: DataInfo, spelling: Spelling | None = None, as_spelt: Sequence[str] = ()
) -> Frame:
    """The columns in `as_spelt` stay text, so that 007 does not become 7."""
    recorded, spelling = Recorded.of(info), spelling or Spelling()
    spelling = replace(spelling, missing=spelling.missing + recorded.missing, predicting=True)
    names = tuple(column.name for column in recorded.columns)
    text = (*as_spelt, *(column.name for column in recorded.columns if column.kind != "number"))
    wanted = Wanted(names, text, recorded.targets if recorded.width else (), recorded.width)
    frame = read_table(source, wanted, spelling)
    if frame.spelling.decimal or recorded.decimal is None:
        return frame
    # A few rows may not show their decimal mark; the training file's is then the likely one.
    spelling = replace(spelling, decimal=recorded.decimal)
    if recorded.decimal == "point":
        return replace(frame, spelling=spelling)
    return read_table(source, wanted, spelling)


def notes_on(frame: Frame, infos: list[DataInfo]) -> list[str]:
    """The reader's notes, and one for each column with values that none of these models knows."""
    notes, records = list(frame.notes), [Recorded.of(info) for info in infos]
    most = min(record.max_categories or 100 for record in records)
    for features in zip(*(record.columns for record in records), strict=False):
        used = [feature for feature in features if not feature.unused]
        with suppress(InputError):  # `encode` reports the mistakes of all columns together
            notes += _on_column(frame, used, most) if used else []
    return notes


def _on_column(frame: Frame, features: list[Feature], most: int) -> list[str]:
    first, known = features[0], {category for one in features for category in one.categories}
    cells: Cells
    if first.kind == "boolean":
        cells, known = labels(frame, frame.find(first.name, "predict")), set(TRUTHS)
    else:
        cells = _respelt(first.read(frame), known, frame)
    if isinstance(cells, Text):
        notes, gaps = _on_categories(cells, known, features, most), ~cells.where(bool)
    else:
        notes, gaps = _on_quantities(frame, cells, features), np.isnan(cells)
    expected = "" in known or any(feature.flag for feature in features)
    if gaps.any() and not expected and (count := int((gaps & ~frame.empty_rows()).sum())):
        rows = counted(count, "row")
        notes.append(f"{quoted(first.name)}: {rows} with no value, unlike every training row")
    return notes


def _on_categories(cells: Text, known: set[str], features: list[Feature], most: int) -> list[str]:
    if not (unknown := [level for level in cells.levels if level and level not in known]):
        return []
    what = "a new category"
    if (kept := max(len(feature.categories) for feature in features)) >= most:
        what = f"a category outside the {kept:,} that were most common in training"
    rows = counted(int(cells.where(set(unknown).__contains__).sum()), "row")
    return [f"{quoted(features[0].name)}: {rows} with {what}, {listed(unknown)}"]


def _on_quantities(frame: Frame, values: Floats, features: list[Feature]) -> list[str]:
    name = features[0].name
    notes = note_on_bounds(frame, frame.find(name, "predict"))
    if limits := [feature.limits for feature in features if feature.limits]:
        low, high = min(one.low for one in limits), max(one.high for one in limits)
        if len(beyond := np.flatnonzero((values < low) | (values > high))):
            notes.append(
                f"{quoted(name)}: {counted(len(beyond), 'row')} well outside the training range, "
                f"read as a nearer value. The first is row {frame.row_numbers[beyond[0]]:,}"
            )
    return notes


def _respelt(cells: Cells, known: Collection[str], frame: Frame) -> Cells:
    """0,3 and 3e-1 become the known category 0.3, unless two categories have that value."""
    if not isinstance(cells, Text) or {*cells.levels} <= {"", *known}:
        return cells
    theirs = shown_decimal(known) or "point"
    ours = shown_decimal(cells.levels) or frame.spelling.decimal or theirs
    by_value: dict[float, str | None] = {}
    for category in known:
        if math.isfinite(value := parse_number(category, theirs)):
            by_value[value] = None if value in by_value else category
    if not by_value:
        return cells
    return cells.map(lambda c: c if c in known else by_value.get(parse_number(c, ours)) or c)
