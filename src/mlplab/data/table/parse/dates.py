"""Dates as days since 1970, and durations as hours, however people write them."""

import contextlib
import math
import re
from collections.abc import Iterable
from datetime import datetime
from functools import lru_cache
from typing import Literal

Order = Literal["dmy", "mdy"]

_CLOCK = re.compile(
    r"(?:^|[ t])(\d\d?):(\d\d)(?::(\d\d(?:\.\d+)?))? ?(?:([ap])\.?m\.?)?"
    r" ?(?:z|utc|gmt|([+-])(\d\d):?(\d\d)?)?$"
)
_NUMERIC = re.compile(r"(\d\d?)([/.-])(\d\d?)\2(\d{4}|\d\d)\b")
_WEEKDAY = re.compile(r"^(mon|tue|wed|thu|fri|sat|sun)[a-z]*")
_DAY_FIRST = {"dmy": ["%d %m %Y", "%d %m %y"], "mdy": ["%m %d %Y", "%m %d %y"]}
_WITH_NAMES = ["%d %b %Y", "%b %d %Y", "%d %b %y", "%b %d %y", "%Y %b %d", "%b %Y"]
_WITH_NAMES += [form.replace("%b", "%B") for form in _WITH_NAMES]
_DURATION = re.compile(r"(?:(-?\d+) days?,? \+?|(-))?(\d+):([0-5]\d)(?::([0-5]\d(?:\.\d+)?))?")
_EPOCH = datetime(1970, 1, 1)


def parse_date(cell: str, order: Order) -> float:
    """NaN if it is not a date. A time with an offset is moved to UTC."""
    cell = cell.strip().lower()
    if not (clock := _CLOCK.search(cell)):
        return _day(cell, order)
    hours, minutes, seconds, half, sign, zone_hours, zone_minutes = clock.groups("0")
    hour = int(hours) if half == "0" else int(hours) % 12 + 12 * (half == "p")
    zone = (60 * int(zone_hours) + int(zone_minutes)) * (-1 if sign == "-" else 1)
    day = _day(cell[: clock.start()], order) if clock.start() else 0
    return day + ((60 * hour + int(minutes) - zone) * 60 + float(seconds)) / 86_400


@lru_cache(100_000)
def _day(text: str, order: Order) -> float:
    if len(text) > 40 or not re.search(r"\d\d", text):
        return math.nan
    words = re.findall(r"[a-z]+|\d+", re.sub(r"(?<=\d)(st|nd|rd|th)\b", "", _WEEKDAY.sub("", text)))
    if not 2 <= len(words) <= 3:
        return math.nan
    if not all(map(str.isdigit, words)):
        forms = _WITH_NAMES
    elif _NUMERIC.match(text):
        forms = _DAY_FIRST[order]
    elif len(words) == 3:
        forms = ["%Y %m %d"]
    else:
        forms = ["%Y %m"] if "-" in text or "/" in text else []
    for form in forms:
        with contextlib.suppress(ValueError):
            return (datetime.strptime(" ".join(words).replace("sept ", "sep "), form) - _EPOCH).days
    return math.nan


def shown_order(cells: Iterable[str]) -> Order | None:
    """The order of the first date that settles it. With dots, the day always comes first."""
    dotted = False
    for cell in cells:
        if found := _NUMERIC.match(cell.strip()):
            first, second = int(found[1]), int(found[3])
            if (first > 12) != (second > 12):
                return "dmy" if first > 12 else "mdy"
            dotted |= found[2] == "."
    return "dmy" if dotted else None


def parse_duration(cell: str) -> float:
    """Such as 26:30:00 or 1 day, 2:30:00. NaN if it is not a duration."""
    if not (found := _DURATION.fullmatch(cell.strip())):
        return math.nan
    days, sign, hours, minutes, seconds = found.groups("0")
    total = ((24 * float(days) + float(hours)) * 60 + float(minutes)) * 60 + float(seconds)
    return total / (-3600 if sign == "-" else 3600)
