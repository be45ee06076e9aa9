"""A column's cells as numbers, dates, yes and no, or labels. No doubtful cell is guessed at."""

import math
from collections.abc import Callable
from typing import Literal

import numpy as np

from mlplab.data.table.dates import Order, parse_date, shown_order
from mlplab.data.table.frame import Cells, Floats, Frame, Text, as_text, fold
from mlplab.data.table.numbers import PLACEHOLDERS, parse_number, shown_decimal
from mlplab.errors import InputError
from mlplab.text import quoted

Kind = Literal["number", "date", "boolean", "category"]

_TRUTHS = dict.fromkeys(["true", "yes", "t", "y", "1"], 1.0)
_TRUTHS |= dict.fromkeys(["false", "no", "f", "n", "0"], 0.0)
_SAMPLE = 500  # distinct cells, by which a column's kind is judged


def kind_of(frame: Frame, name: str) -> Kind:
    """A few stray cells do not change a column's kind: `read_values` then names the first."""
    if not isinstance(cells := frame.columns[name], Text):
        return "number"
    counts = cells.counts()
    step = -(-len(counts) // _SAMPLE)
    sample = dict(zip(cells.levels[::step], counts[::step].tolist(), strict=True))
    sample = {cell: rows for cell, rows in sample.items() if not _absent(frame, cell)}

    def mostly(parse: Callable[..., float], *ways: str) -> bool:
        strays = [n for cell, n in sample.items() if all(math.isnan(parse(cell, w)) for w in ways)]
        few = len(strays) <= 3
        share = sum(strays) / sum(sample.values())
        return share <= (0.5 if few else 0.1) or (few and len(sample) > 20)

    if not sample:
        return "category"
    if mostly(parse_number, "point", "comma"):
        return "number"
    if mostly(parse_date, "dmy", "mdy"):
        return "date"
    words = {fold(cell) for cell in sample} | {"yes", "no", "true", "false", "1", "0"}
    # Single letters may be codes: f and n must not both become false.
    two_way = any(words <= _TRUTHS.keys() - letters for letters in ({"y", "n"}, {"t", "f"}))
    return "boolean" if two_way and not other_than_truths(labels(frame, name)) else "category"


def other_than_truths(cells: Text) -> list[str]:
    return [level for level in cells.levels if level and level not in _TRUTHS]


def labels(frame: Frame, name: str) -> Text:
    """Folded, with every missing cell as the empty string."""
    markers = frame.spelling.markers
    return as_text(frame.columns[name]).map(lambda cell: "" if (f := fold(cell)) in markers else f)


def read_values(frame: Frame, name: str, kind: Kind, order: Order | None = None) -> Cells:
    """`order` is that of the dates in training, for a file whose own do not show it."""
    return labels(frame, name) if kind == "category" else quantities(frame, name, kind, order)


def quantities(frame: Frame, name: str, kind: Kind, order: Order | None = None) -> Floats:
    cells = frame.columns[name]
    if kind == "date":
        values = _dates(frame, name, date_order(frame, name) or order)
    elif kind == "boolean":
        levels, codes = labels(frame, name)  # a third answer is a new category, and so missing
        values = np.array([_TRUTHS.get(level, math.nan) for level in levels])[codes]
    else:
        values = _numbers(frame, name, cells) if isinstance(cells, Text) else cells
        for marker in frame.spelling.missing:
            if (marked := values == parse_number(marker, "point")).any():
                values = np.where(marked, np.nan, values)
    return values


def date_order(frame: Frame, name: str) -> Order | None:
    return frame.spelling.date_order or shown_order(as_text(frame.columns[name]).levels)


def _numbers(frame: Frame, name: str, cells: Text) -> Floats:
    decimal = shown_decimal(cells.levels) or frame.spelling.decimal
    values = _parse(frame, name, "number", lambda cell: parse_number(cell, decimal or "point"))
    for level, cell in enumerate([] if decimal else cells.levels):
        if any(mark in cell for mark in frame.spelling.doubtful) and not _absent(frame, cell):
            comma, point = (frame.spelling.option("decimal", mark) for mark in ("comma", "point"))
            raise InputError(
                f"{frame.cell(name, level)} is {parse_number(cell, 'comma'):g} with {comma} and "
                f"{parse_number(cell, 'point'):g} with {point}. Give one of the two."
            )
    return values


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
    for level in np.flatnonzero(np.isnan(values)).tolist():
        if not _absent(frame, levels[level]):
            raise _stray(frame, name, kind, level, levels[level])
    return values[codes]


def _absent(frame: Frame, cell: str) -> bool:
    return (folded := fold(cell)) in frame.spelling.markers or folded in PLACEHOLDERS


def _stray(frame: Frame, name: str, kind: Kind, level: int, cell: str) -> InputError:
    spelling, value = frame.spelling, quoted(cell.strip())
    missing = spelling.option("missing", value if spelling.predicting else f'"[{value}]"')
    advice = f"Correct it, or count it as missing with {missing}."
    if not spelling.predicting:
        advice += " data.categorical names columns of categories, and data.drop those to leave out."
    return InputError(
        f"{frame.cell(name, level)} is not a {kind} like the rest of that column. {advice}"
    )
