"""Which columns a network can learn from, and which it would only memorise."""

import re
from collections.abc import Callable, Collection, Iterable
from functools import cache

import numpy as np

from mlplab.data.table.encoding import Column
from mlplab.data.table.frame import Cells, Floats, Frame, Ints, Text, as_text, take
from mlplab.data.table.values import date_order, kind_of, read_values

_IDENTIFIER = re.compile(r"(?i:(^|[\W_])(id|uuid|guid)$|^id[\W_])|[a-z](Id|ID)$")
_ROW_NUMBER = re.compile(r"(?i)unnamed: \d+|index|idx|row[\W_]?(n\w*)?|no\.?|nr\.?|#|__index\w+")
_GLANCE = 50_000
_FEW = 20  # distinct values, up to which a column is a set of categories, whatever it is called


def choose_features(
    frame: Frame, names: Iterable[str], keep: Collection[str], categorical: Collection[str]
) -> tuple[list[tuple[Column, Cells]], dict[str, str]]:
    """The columns to use with their values, and for each of the others why not."""
    distinct_rows = cache(lambda: count_distinct(row_keys(frame.columns.values(), len(frame))))
    used, left_out = [], {}
    for name in names:
        cells, by_choice = frame.columns[name], name in keep or name in categorical
        named_id = bool(_IDENTIFIER.search(name)) and not by_choice
        kind = "category" if name in categorical or named_id else kind_of(frame, name)
        # Judged by the first rows where they leave no doubt: folding a million names is slow.
        reason = None
        if kind == "category" and not by_choice and len(frame) > _GLANCE:
            reason = _names_rows(as_text(take(cells, slice(_GLANCE))), named_id)
        if not reason:
            cells = read_values(frame, name, kind)
            reason = _says_nothing(cells)
        if not reason and not by_choice:
            if isinstance(cells, Text):
                reason = _names_rows(cells, named_id)
            elif kind == "number" and _counts_rows(name, cells, distinct_rows):
                reason = "row number"
        if reason:
            left_out[name] = reason
        else:
            order = date_order(frame, name) if kind == "date" else None
            used.append((Column(name=name, kind=kind, date_order=order), cells))
    return used, left_out


def _says_nothing(cells: Cells) -> str | None:
    if isinstance(cells, Text):
        return None if len(cells.levels) > 1 else "constant" if cells.levels[0] else "empty"
    return "constant" if (cells == cells[0]).all() else "empty" if np.isnan(cells).all() else None


def _names_rows(cells: Text, named_id: bool) -> str | None:
    counts = [rows for level, rows in zip(cells.levels, cells.counts(), strict=True) if level]
    words = np.mean([level.count(" ") + 1 for level in cells.levels[:1000]])
    many = len(counts) > _FEW and (named_id or words >= 6 or 2 * len(counts) > sum(counts))
    if many or len(counts) == sum(counts) > 5:
        return "free text" if words >= 4 else "identifier"
    return None


def _counts_rows(name: str, values: Floats, distinct_rows: Callable[[], int]) -> bool:
    """Whole numbers, a new one in nearly every row, that have no gaps or the name of an index."""
    if (values[:1000] % 1 > 0).any() or (values % 1 > 0).any():
        return False
    distinct = np.unique(values[~np.isnan(values)])
    if _ROW_NUMBER.fullmatch(name):
        return 2 * len(distinct) > distinct_rows()
    gapless = len(distinct) > 5 and np.ptp(distinct) < 1.1 * len(distinct)
    return bool(gapless and len(distinct) >= 0.95 * distinct_rows())


def count_distinct(keys: Ints) -> int:
    return 1 + int(np.count_nonzero(np.diff(np.sort(keys))))  # 30 times as fast as np.unique


def row_keys(columns: Iterable[Cells], rows: int) -> Ints:
    """A 64-bit hash of each row's cells."""
    keys = np.zeros(rows, np.uint64)
    for cells in columns:
        # Adding zero makes -0.0 and 0.0 the same bits.
        values = cells.codes + 0.0 if isinstance(cells, Text) else cells + 0.0
        values[np.isnan(values)] = np.inf
        keys ^= values.view(np.uint64)
        keys ^= keys >> np.uint64(32)
        keys *= np.uint64(0x9E3779B97F4A7C15)
        keys ^= keys >> np.uint64(29)
    return keys
