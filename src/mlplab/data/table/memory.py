"""Columns that are already in memory: a dict of lists or arrays, or a DataFrame."""

from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np

from mlplab.data.table.frame import Cells, Frame, Spelling, Text, Wanted
from mlplab.data.table.header import column_names
from mlplab.data.table.numbers import LARGEST, table_decimal
from mlplab.errors import InputError


def read_columns(
    table: Any, wanted: Wanted, spelling: Spelling, source: str = "the table"
) -> Frame:
    keys = list(getattr(table, "columns", table))
    if not keys or not all(isinstance(key, str | int) for key in keys):
        raise InputError("A table is a path, a DataFrame or a dict with a list for each column")
    names = column_names(source, list(map(str, keys)))
    values = [table[key] for key in keys]
    if any(
        isinstance(v, str) or not hasattr(v, "__len__") or len(v) != len(values[0]) for v in values
    ):
        raise InputError(f"Each column of {source} must be a list, and all of one length")
    columns = {
        name: _cells(column, wanted.is_text(name))
        for name, column in zip(names, values, strict=True)
    }
    texts = (
        [cell for cell in column[:1000] if isinstance(cell, str)] for column in map(list, values)
    )
    spelling = replace(spelling, decimal=spelling.decimal or table_decimal(texts))
    return Frame(source, columns, np.arange(len(values[0])) + 1, spelling)


def _cells(column: Any, text: bool) -> Cells:
    cells = column.tolist() if hasattr(column, "tolist") and not _holds_dates(column) else column
    if not text and all(_is_number(cell) or cell is None or spelt(cell) == "" for cell in cells):
        values = np.array([cell if _is_number(cell) else np.nan for cell in cells], float)
        if not (abs(values) >= LARGEST).any():
            return values
    return Text.of(map(spelt, cells))


def _holds_dates(column: Any) -> bool:
    return getattr(getattr(column, "dtype", None), "kind", None) == "M"  # tolist() gives integers


def _is_number(cell: Any) -> bool:
    return type(cell) is float or (isinstance(cell, Real) and not isinstance(cell, bool))


def spelt(cell: Any) -> str:
    if isinstance(cell, float):
        return str(cell).removesuffix(".0")
    return "" if cell is None else str(cell)
