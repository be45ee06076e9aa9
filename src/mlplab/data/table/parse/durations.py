"""Lengths of time, such as 26:30:00 or 1 day, 2:30:00, as numbers of hours."""

import math
import re
from dataclasses import replace

from mlplab.data.table.frame import Cells, Frame, Text, Wanted

_DURATION = re.compile(r"(?:(-?\d+) days?,? \+?|(-))?(\d+):([0-5]\d)(?::([0-5]\d(?:\.\d+)?))?")


def parse_duration(cell: str) -> float:
    """NaN if it is not one."""
    if not (found := _DURATION.fullmatch(cell.strip())):
        return math.nan
    days, sign, hours, minutes, seconds = found.groups("0")
    total = ((24 * float(days) + float(hours)) * 60 + float(minutes)) * 60 + float(seconds)
    return total / (-3600 if sign == "-" else 3600)


def with_durations(frame: Frame, wanted: Wanted) -> Frame:
    """Columns of durations respelt as numbers. A column of times of day is left as it is."""
    columns: dict[str, Cells] = dict(frame.columns)
    for name, cells in frame.columns.items():
        if not isinstance(cells, Text) or wanted.is_text(name):
            continue
        sample = [cell for cell in cells.levels[:50] if any(map(str.isdigit, cell))]
        if 2 * sum(math.isfinite(parse_duration(cell)) for cell in sample) <= len(sample):
            continue
        # A model that was trained on durations may be given only short ones.
        expected = frame.spelling.predicting and name in wanted.names
        if expected or any(map(_is_no_time_of_day, cells.levels)):
            columns[name] = cells.map(_as_hours)
    return replace(frame, columns=columns)


def _is_no_time_of_day(cell: str) -> bool:
    hours = parse_duration(cell)
    return "day" in cell or hours < 0 or hours > 24


def _as_hours(cell: str) -> str:
    """With an exponent, so that the point cannot be read as a thousands separator."""
    return cell if math.isnan(hours := parse_duration(cell)) else f"{hours:.17e}"
