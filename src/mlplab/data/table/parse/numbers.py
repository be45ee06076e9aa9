"""Numbers as people write them: 1234.5, 1.234,5, 1 234,50 €, 12%, (3.5)."""

import math
import re
from collections.abc import Iterable

from mlplab.data.table.frame import Decimal

LARGEST = 1e37  # the difference of two such numbers still fits in float32

_PLAIN = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?")
_BOUND = re.compile(r"\s*[<>≤≥]=?(.+)|(.*\d)\s*\+\s*")
# Typographic signs become plain ones, and currency signs go.
_SYMBOLS = str.maketrans("\u2212\u00a0\u202f\u2009\u2019\uff0d\uff0e", "-   '-.", "$€£¥₹")
_MARKS = {"point": (".", ","), "comma": (",", ".")}
_FORMS = {
    decimal: re.compile(
        rf"(?P<sign>[+-]?) ?(?P<whole>\d*|[1-9]\d{{0,2}}([{group} ']\d{{3}})+"
        rf"|[1-9]\d?(,\d\d)+,\d{{3}})([{mark}](?P<part>\d*))?"
        r"(?P<power>[eE][+-]?\d+)? ?(?P<percent>%?)"
    )
    for decimal, (mark, group) in _MARKS.items()
}


def parse_number(cell: str, decimal: Decimal) -> float:
    """NaN if it is not a number with that decimal mark."""
    if decimal == "point" and _PLAIN.fullmatch(cell):
        value = float(cell)
    else:
        cell = re.sub(r"^\((.*)\)$", r"-\1", cell.translate(_SYMBOLS).strip())
        if not (found := _FORMS[decimal].fullmatch(cell)) or not (found["whole"] or found["part"]):
            return math.nan
        whole = re.sub(r"\D", "", found["whole"])
        power = int(found["power"][1:8] if found["power"] else 0) - 2 * len(found["percent"])
        value = float(f"{found['sign']}{whole}.{found['part'] or 0}e{power}")
    return value if abs(value) < LARGEST else math.nan


def is_number(cell: str) -> bool:
    return math.isfinite(parse_number(cell, "point")) or math.isfinite(parse_number(cell, "comma"))


def without_bound(cell: str) -> str:
    """0.1 for <0.1, and 90 for 90+. Any other cell stays as it is."""
    return found[1] or found[2] if (found := _BOUND.fullmatch(cell)) else cell


def parse_number_or_bound(cell: str, decimal: Decimal) -> float:
    value = parse_number(cell, decimal)
    return parse_number(without_bound(cell), decimal) if math.isnan(value) else value


def shown_decimal(cells: Iterable[str]) -> Decimal | None:
    """The mark of the first cell that is a number with only one of the two: 1,5 but not 1,500."""
    for cell in cells:
        if "." in cell or "," in cell:
            point, comma = (math.isfinite(parse_number(cell, mark)) for mark in ("point", "comma"))
            if point != comma:
                return "point" if point else "comma"
    return None


def table_decimal(columns: Iterable[list[str]]) -> Decimal | None:
    """The mark that the columns of numbers agree on, if they do."""
    marks = {shown_decimal(cells) for cells in columns if _mostly_digits(cells)} - {None}
    return marks.pop() if len(marks) == 1 else None


def _mostly_digits(cells: list[str]) -> bool:
    return 2 * sum(any(map(str.isdigit, cell)) for cell in cells[:50]) >= len(cells[:50])
