"""New rows, encoded as a run's training rows were."""

import math
from collections.abc import Collection
from dataclasses import replace
from typing import Any

import numpy as np
from pydantic import BaseModel, ValidationError
from torch import Tensor

from mlplab.data.info import DataInfo
from mlplab.data.table.encoding import Column, inputs
from mlplab.data.table.examples import column_values
from mlplab.data.table.frame import Cells, Decimal, Frame, Spelling, Text, Wanted, as_text
from mlplab.data.table.numbers import parse_number, shown_decimal
from mlplab.data.table.read import read_table
from mlplab.data.table.values import labels, other_than_truths
from mlplab.errors import InputError
from mlplab.text import counted, listed, quoted


class Recorded(BaseModel):
    """The part of `DataInfo.details` that it takes."""

    columns: list[Column]
    decimal: Decimal | None = None
    missing: tuple[str, ...] = ()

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
    columns = Recorded.of(info).columns
    cells = [_respelt(column_values(frame, c), c.categories, frame) for c in columns]
    return inputs(columns, cells, np.arange(len(frame)))


def read_new_rows(source: Any, info: DataInfo, spelling: Spelling | None = None) -> Frame:
    recorded, spelling = Recorded.of(info), spelling or Spelling()
    spelling = replace(spelling, missing=spelling.missing + recorded.missing, predicting=True)
    names = tuple(column.name for column in recorded.columns)
    text = tuple(column.name for column in recorded.columns if column.kind != "number")
    frame = read_table(source, Wanted(names, text), spelling)
    if frame.spelling.decimal or recorded.decimal is None:
        return frame
    # A few rows may not show their decimal mark; the training file's is then the likely one.
    spelling = replace(spelling, decimal=recorded.decimal)
    if recorded.decimal == "point":
        return replace(frame, spelling=spelling)
    return read_table(source, Wanted(names, text), spelling)


def notes_on(frame: Frame, infos: list[DataInfo]) -> list[str]:
    """The reader's, and one for each column with values that none of these models knows."""
    notes = list(frame.notes)
    for columns in zip(*(Recorded.of(info).columns for info in infos), strict=False):
        name, kind = columns[0].name, columns[0].kind
        if kind not in ("category", "boolean"):
            continue
        known = {"", *(category for column in columns for category in column.categories)}
        cells = as_text(_respelt(labels(frame, frame.find(name, "predict")), known, frame))
        new = [level for level in cells.levels if level not in known]
        if new := other_than_truths(cells) if kind == "boolean" else new:
            rows = counted(int(cells.where(set(new).__contains__).sum()), "row")
            notes.append(f"{quoted(name)}: {rows} with a new category, {listed(new)}")
    return notes


def _respelt(cells: Cells, known: Collection[str], frame: Frame) -> Cells:
    """A category that is a number is the same one as 0,3 or 3e-1, unless two have that value."""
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
