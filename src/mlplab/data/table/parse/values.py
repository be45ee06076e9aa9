"""A column's cells as numbers, dates, yes and no, or labels. No doubtful cell is guessed at."""

import math
import re
from collections.abc import Callable
from typing import Literal

import numpy as np

from mlplab.data.table.frame import Decimal, Floats, Frame, Text, as_text, fold
from mlplab.data.table.parse.categories import TRUTHS, Matching
from mlplab.data.table.parse.dates import Order, parse_date, shown_order
from mlplab.data.table.parse.numbers import PLACEHOLDERS, parse_number, shown_decimal
from mlplab.errors import InputError
from mlplab.text import counted, listed, quoted

Kind = Literal["number", "category", "boolean", "date"]  # in the order of the inputs

FEW = 20  # distinct values, up to which a column may be a set of categories
_SAMPLE = 500  # distinct cells, by which a column's kind is judged
_BOUND = re.compile(r"\s*[<>≤≥]=?(.+)|(.*\d)\s*\+\s*")  # such as <0.1 or 90+


def kind_of(frame: Frame, name: str) -> Kind:
    """A few numbers beside a recurring word or a bound, as in `0, 1, 2, 3+`, are categories."""
    kind = majority_kind(frame, name, _number_or_bound)
    cells = frame.columns[name]
    if kind == "number" and isinstance(cells, Text) and len(cells.levels) <= FEW:
        for cell, rows in zip(cells.levels, cells.counts(), strict=True):
            is_word = not _absent(frame, cell) and not is_number(cell)
            if is_word and (rows > 1 or _BOUND.fullmatch(cell)):
                return "category"
    return kind


def majority_kind(frame: Frame, name: str, number: Callable[[str, Decimal], float]) -> Kind:
    """A few stray cells do not change a column's kind: `quantities` then names them."""
    if not isinstance(cells := frame.columns[name], Text):
        return "number"
    counts = cells.counts()
    step = math.ceil(len(counts) / _SAMPLE)
    sample = dict(zip(cells.levels[::step], counts[::step].tolist(), strict=True))
    sample = {cell: rows for cell, rows in sample.items() if not _absent(frame, cell)}

    def mostly(parse: Callable[..., float], *ways: str) -> bool:
        strays = [n for cell, n in sample.items() if all(math.isnan(parse(cell, w)) for w in ways)]
        few = len(strays) <= 3
        share = sum(strays) / sum(sample.values())
        return share <= (0.5 if few else 0.1) or (few and len(sample) > 20)

    if not sample:
        return "category"
    if mostly(number, "point", "comma"):
        return "number"
    if mostly(parse_date, "dmy", "mdy"):
        return "date"
    words = {fold(cell) for cell in sample} | {"yes", "no", "true", "false", "1", "0"}
    # Single letters may be codes: f and n must not both become false.
    two_way = any(words <= TRUTHS.keys() - letters for letters in ({"y", "n"}, {"t", "f"}))
    return "boolean" if two_way and not other_than_truths(labels(frame, name)) else "category"


def is_number(cell: str) -> bool:
    return math.isfinite(parse_number(cell, "point")) or math.isfinite(parse_number(cell, "comma"))


def other_than_truths(cells: Text) -> list[str]:
    return [level for level in cells.levels if level and level not in TRUTHS]


def labels(frame: Frame, name: str) -> Text:
    """Folded, with every missing cell as the empty string."""
    return Matching().apply(frame.columns[name], frame.spelling)


def note_on_bounds(frame: Frame, name: str) -> list[str]:
    """For a column of numbers."""
    if not isinstance(cells := frame.columns[name], Text):
        return []
    bounds = [c for c in cells.levels if _BOUND.fullmatch(c) and not _absent(frame, c)]
    if not bounds:
        return []
    rows = counted(int(cells.where(set(bounds).__contains__).sum()), "cell")
    return [f"{quoted(name)}: {rows} with a bound, read as that number: {listed(bounds, 3)}"]


def quantities(frame: Frame, name: str, kind: Kind, order: Order | None = None) -> Floats:
    """`order` is that of the dates in training, for a file whose own do not show it."""
    cells = frame.columns[name]
    if kind == "date":
        values = _dates(frame, name, date_order(frame, name) or order)
    elif kind == "boolean":
        levels, codes = labels(frame, name)  # a third answer is a new category, and so missing
        values = np.array([TRUTHS.get(level, math.nan) for level in levels])[codes]
    else:
        values = _numbers(frame, name, cells) if isinstance(cells, Text) else cells
        for marker in frame.spelling.missing:
            if (marked := values == parse_number(marker, "point")).any():
                values = np.where(marked, np.nan, values)
    return values


def date_order(frame: Frame, name: str) -> Order | None:
    return frame.spelling.date_order or shown_order(as_text(frame.columns[name]).levels)


def _numbers(frame: Frame, name: str, cells: Text) -> Floats:
    decimal = shown_decimal(map(_without_bound, cells.levels)) or frame.spelling.decimal
    values = _parse(frame, name, "number", lambda cell: _number_or_bound(cell, decimal or "point"))
    for level, cell in enumerate([] if decimal else cells.levels):
        if any(mark in cell for mark in frame.spelling.doubtful) and not _absent(frame, cell):
            comma, point = (frame.spelling.option("decimal", mark) for mark in ("comma", "point"))
            raise InputError(
                f"{frame.cell(name, level)} is {_number_or_bound(cell, 'comma'):g} with {comma} "
                f"and {_number_or_bound(cell, 'point'):g} with {point}. Give one of the two."
            )
    return values


def _without_bound(cell: str) -> str:
    return found[1] or found[2] if (found := _BOUND.fullmatch(cell)) else cell


def _number_or_bound(cell: str, decimal: Decimal) -> float:
    value = parse_number(cell, decimal)
    return parse_number(_without_bound(cell), decimal) if math.isnan(value) else value


def _dates(frame: Frame, name: str, order: Order | None) -> Floats:
    values = _parse(frame, name, "date", lambda cell: parse_date(cell, order or "dmy"))
    for level, cell in enumerate([] if order else as_text(frame.columns[name]).levels):
        if not cell[:4].isdigit() and abs(parse_date(cell, "dmy") - parse_date(cell, "mdy")) > 0:
            dmy, mdy = (frame.spelling.option("date_order", way) for way in ("dmy", "mdy"))
            raise InputError(
                f"{frame.cell(name, level)} may have the day or the month first. "
                f"Give {dmy} or {mdy}."
            )
    return values


def _parse(frame: Frame, name: str, kind: Kind, parse: Callable[[str], float]) -> Floats:
    levels, codes = as_text(frame.columns[name])
    values = np.array([parse(cell) for cell in levels], float)
    if frame.spelling.missing:
        values[np.array([fold(cell) in frame.spelling.markers for cell in levels], bool)] = np.nan
    unread = np.flatnonzero(np.isnan(values)).tolist()
    if strays := {level: levels[level] for level in unread if not _absent(frame, levels[level])}:
        raise _stray(frame, name, kind, strays)
    return values[codes]


def _absent(frame: Frame, cell: str) -> bool:
    return (folded := fold(cell)) in frame.spelling.markers or folded in PLACEHOLDERS


def _stray(frame: Frame, name: str, kind: Kind, strays: dict[int, str]) -> InputError:
    spelling, cells = frame.spelling, [cell.strip() for cell in strays.values()]
    message = f"{frame.cell(name, min(strays))} is not a {kind} like the rest of that column"
    if len(cells) > 1:
        message += f", and neither is {listed(cells[1:], 5)}"
    if spelling.predicting:
        missing = spelling.option("missing", quoted(cells[0]))
    else:
        missing = spelling.option("missing", f'"[{",".join(map(quoted, cells[:6]))}]"')
    message += f". Correct it, or count it as missing with {missing}."
    if not spelling.predicting:
        message += (
            " data.categorical names columns of categories, and data.drop those to leave out."
        )
    return InputError(message)
