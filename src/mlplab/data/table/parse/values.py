"""A column's cells as numbers, dates, yes and no, or labels. No doubtful cell is guessed at."""

import math
from collections.abc import Callable
from typing import Literal

import numpy as np

from mlplab.data.table.frame import Decimal, Floats, Frame, Text, as_text, fold
from mlplab.data.table.parse.categories import TRUTHS, Matching
from mlplab.data.table.parse.dates import Order, parse_date, parse_duration, shown_order
from mlplab.data.table.parse.numbers import (
    is_number,
    parse_number,
    parse_number_or_bound,
    shown_decimal,
    without_bound,
)
from mlplab.errors import InputError
from mlplab.text import counted, listed, quoted

Kind = Literal["number", "category", "boolean", "date"]  # in the order of the inputs

FEW = 20  # distinct values, up to which a column may be a set of categories
_SAMPLE = 500  # distinct cells, by which a column's kind is judged


def kind_of(frame: Frame, name: str) -> Kind:
    if not isinstance(cells := frame.columns[name], Text):
        return "number"
    # Cells like 14:30 are times of day, unless one of them cannot be.
    if _are_durations(cells) and any(map(_is_no_time_of_day, cells.levels)):
        return "number"
    kind = majority_kind(frame, name, parse_number_or_bound)
    if kind == "number" and len(cells.levels) <= FEW:
        # A few numbers beside a bound or a recurring word, as in 0, 1, 2, 3+, are categories.
        for cell, rows in zip(cells.levels, cells.counts(), strict=True):
            is_word = not frame.spelling.is_gap(cell) and not is_number(cell)
            if is_word and (rows > 1 or without_bound(cell) != cell):
                return "category"
    return kind


def majority_kind(frame: Frame, name: str, number: Callable[[str, Decimal], float]) -> Kind:
    """A few stray cells do not change a column's kind: `quantities` then names them."""
    if not isinstance(cells := frame.columns[name], Text):
        return "number"
    counts = cells.counts()
    step = math.ceil(len(counts) / _SAMPLE)
    sample = dict(zip(cells.levels[::step], counts[::step].tolist(), strict=True))
    sample = {cell: rows for cell, rows in sample.items() if not frame.spelling.is_gap(cell)}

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
    return "boolean" if two_way and {*labels(frame, name).levels} <= {"", *TRUTHS} else "category"


def labels(frame: Frame, name: str) -> Text:
    """Folded, with every missing cell as the empty string."""
    return Matching().apply(frame.columns[name], frame.spelling)


def note_on_bounds(frame: Frame, name: str) -> list[str]:
    """Counts the cells like <0.1 in a column of numbers."""
    if not isinstance(cells := frame.columns[name], Text):
        return []
    bounds = [c for c in cells.levels if without_bound(c) != c and not frame.spelling.is_gap(c)]
    if not bounds:
        return []
    rows = counted(int(cells.where(set(bounds).__contains__).sum()), "cell")
    return [f"{quoted(name)}: {rows} with a bound, read as that number: {listed(bounds, 3)}"]


def quantities(frame: Frame, name: str, kind: Kind, order: Order | None = None) -> Floats:
    """`order` is that of the dates in training, for a file whose own dates do not show it."""
    if kind == "date":
        return _dates(frame, name, date_order(frame, name) or order)
    if kind == "boolean":
        levels, codes = labels(frame, name)  # a third answer is a new category, and so missing
        return np.array([TRUTHS.get(level, math.nan) for level in levels])[codes]
    cells = frame.columns[name]
    values = _numbers(frame, name, cells) if isinstance(cells, Text) else cells
    marked = np.isin(values, [parse_number(marker, "point") for marker in frame.spelling.missing])
    return np.where(marked, np.nan, values) if marked.any() else values


def date_order(frame: Frame, name: str) -> Order | None:
    return frame.spelling.date_order or shown_order(as_text(frame.columns[name]).levels)


def _are_durations(cells: Text) -> bool:
    sample = [cell for cell in cells.levels[:50] if any(map(str.isdigit, cell))]
    return 2 * sum(math.isfinite(parse_duration(cell)) for cell in sample) > len(sample)


def _is_no_time_of_day(cell: str) -> bool:
    hours = parse_duration(cell)
    return "day" in cell or hours < 0 or hours > 24


def _hours(cell: str, decimal: Decimal) -> float:
    return parse_duration(cell) if ":" in cell else parse_number(cell, decimal)


def _numbers(frame: Frame, name: str, cells: Text) -> Floats:
    decimal = shown_decimal(map(without_bound, cells.levels)) or frame.spelling.decimal
    if _are_durations(cells):
        return _parse(frame, name, "number", _hours, decimal or "point")
    values = _parse(frame, name, "number", parse_number_or_bound, decimal or "point")
    for level, cell in enumerate([] if decimal else cells.levels):
        if any(mark in cell for mark in frame.spelling.doubtful) and not frame.spelling.is_gap(
            cell
        ):
            comma, point = (frame.spelling.option("decimal", mark) for mark in ("comma", "point"))
            raise InputError(
                f"{frame.cell(name, level)} is {parse_number_or_bound(cell, 'comma'):g} with "
                f"{comma} and {parse_number_or_bound(cell, 'point'):g} with {point}. Give one."
            )
    return values


def _dates(frame: Frame, name: str, order: Order | None) -> Floats:
    values = _parse(frame, name, "date", parse_date, order or "dmy")
    for level, cell in enumerate([] if order else as_text(frame.columns[name]).levels):
        if not cell[:4].isdigit() and abs(parse_date(cell, "dmy") - parse_date(cell, "mdy")) > 0:
            dmy, mdy = (frame.spelling.option("date_order", way) for way in ("dmy", "mdy"))
            raise InputError(
                f"{frame.cell(name, level)} may have the day or the month first. "
                f"Give {dmy} or {mdy}."
            )
    return values


def _parse(frame: Frame, name: str, kind: Kind, parse: Callable[..., float], way: str) -> Floats:
    """Every cell must be missing, or readable by `parse` with this decimal mark or date order."""
    spelling, (levels, codes) = frame.spelling, as_text(frame.columns[name])
    values = np.array([parse(cell, way) for cell in levels], float)
    if spelling.missing:
        values[list(map(spelling.is_gap, levels))] = np.nan
    strays = [
        i for i in np.flatnonzero(np.isnan(values)).tolist() if not spelling.is_gap(levels[i])
    ]
    if not strays:
        return values[codes]
    cells = [levels[i].strip() for i in strays]
    message = f"{frame.cell(name, strays[0])} is not a {kind} like the rest of that column"
    if len(cells) > 1:
        message += f", and neither is {listed(cells[1:], 5)}"
    message += ". Correct it, or count it as missing with"
    if spelling.predicting:
        raise InputError(f"{message} --missing {quoted(cells[0])}.")
    markers = ",".join(map(quoted, cells[:6]))
    raise InputError(
        f'{message} data.missing="[{markers}]". '
        "data.categorical names columns of categories, and data.drop those to leave out."
    )
