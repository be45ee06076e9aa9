"""Columns that are already in memory: a dict of lists or arrays, or a DataFrame."""

from collections.abc import Mapping, Set, Sized
from contextlib import suppress
from dataclasses import replace
from datetime import timedelta
from itertools import islice
from numbers import Real
from typing import Any

import numpy as np

from mlplab.data.table.frame import Cells, Floats, Frame, Spelling, Text, Wanted
from mlplab.data.table.parse.numbers import LARGEST, table_decimal
from mlplab.data.table.read.header import column_names
from mlplab.errors import InputError
from mlplab.text import counted, quoted


def read_columns(
    table: Any, wanted: Wanted, spelling: Spelling, source: str = "the table"
) -> Frame:
    keys = list(getattr(table, "columns", table))
    if not keys or not all(isinstance(key, str | int) for key in keys):
        raise InputError("A table is a path, a DataFrame or a dict with a list for each column")
    names = column_names(source, list(map(str, keys)))
    values = [table[key] for key in keys]
    for name, column in zip(names, values, strict=True):
        if not isinstance(column, Sized) or isinstance(column, str | Mapping | Set):
            raise InputError(f"The column {quoted(name)} of {source} must be a list")
        if len(column) != len(values[0]):
            raise InputError(
                f"The column {quoted(name)} of {source} has {counted(len(column), 'row')}, but "
                f"{quoted(names[0])} has {len(values[0]):,}"
            )
    columns = {
        name: _cells(column, wanted.is_text(name))
        for name, column in zip(names, values, strict=True)
    }
    texts = ([c for c in islice(column, 1000) if isinstance(c, str)] for column in values)
    spelling = replace(spelling, decimal=spelling.decimal or table_decimal(texts))
    return Frame(source, columns, np.arange(len(values[0])) + 1, spelling)


def _cells(column: Any, text: bool) -> Cells:
    dtype = getattr(column, "dtype", None)
    kind = dtype.kind if isinstance(dtype, np.dtype) and np.ndim(column) == 1 else "O"
    if kind == "M":
        dates, codes = np.unique(np.ma.filled(column), return_inverse=True)
        return Text(dates.astype(str).tolist(), codes)
    values = None if text else _numbers(column, kind)
    return _text(column) if values is None or (abs(values) >= LARGEST).any() else values


def _numbers(column: Any, kind: str) -> Floats | None:
    if kind in "iuf":
        return np.ma.filled(np.ma.asarray(column, float), np.nan)
    if kind == "m":
        return np.asarray(column) / np.timedelta64(1, "h")
    cells = _as_list(column)
    if timedelta in set(map(type, cells)):
        cells = [c / timedelta(hours=1) if isinstance(c, timedelta) else c for c in cells]
    with suppress(OverflowError):
        if set(map(type, cells)) <= {float, int, type(None)}:
            return np.array(cells, float)
        if all(_is_number(cell) or spelt(cell) == "" for cell in cells):
            return np.array([cell if _is_number(cell) else np.nan for cell in cells], float)
    return None


def _text(column: Any) -> Text:
    if hasattr(column, "__array__") and (array := np.asanyarray(column)).dtype in ("f2", "f4"):
        # As a Python float, the category 0.1 would be spelt 0.10000000149011612.
        column = np.ma.filled(array, np.nan).astype(str)
    cells = _as_list(column)
    return Text.of(cells if set(map(type, cells)) == {str} else map(spelt, cells))


def _as_list(column: Any) -> Any:
    return column.tolist() if hasattr(column, "tolist") else column


def _is_number(cell: Any) -> bool:
    return isinstance(cell, float) or (isinstance(cell, Real) and not isinstance(cell, bool))


def spelt(cell: Any) -> str:
    if isinstance(cell, float):
        return str(cell).removesuffix(".0")
    return "" if cell is None else str(cell)
