"""The next values to try, when the best one is at the edge of a swept range."""

import copy
import math
from typing import Any

from mlplab.analysis.leaderboard.entry import Entry
from mlplab.analysis.leaderboard.levels import SIZES, Levels, in_order
from mlplab.config.validate import validate
from mlplab.errors import InputError
from mlplab.models.builder import format_hidden_sizes, parse_hidden_sizes


def values_beyond(winner: Entry, key: str, found: Levels) -> list[str]:
    """Up to two, as overrides spell them. There are none if the setting can go no further."""
    tried: list[Any] = in_order(list(found.of), key)
    if not found.of[winner]:
        tried.reverse()
    candidates: list[Any]
    if key == SIZES:
        candidates = _sizes([parse_hidden_sizes([] if s == "[]" else s) for s in tried])
    else:
        # A search's draws are uneven, so its steps are taken from the whole range.
        candidates = _numbers(
            [tried[0], tried[len(tried) // 2], tried[-1]] if found.binned else tried
        )
        allowed = [value for value in candidates if _allowed(winner, key, value)]
        if not allowed and tried[0] < tried[-1] < 1:
            # A share, such as the momentum, goes half of the way to 1.
            allowed = [round(1 - (1 - tried[-1]) / parts, 6) for parts in (2, 4)]
        candidates = allowed
    return [
        str(value).removesuffix(".0") for value in dict.fromkeys(candidates) if value not in tried
    ]


def _numbers(tried: list[float]) -> list[float]:
    """Go on as the last three did: 1,2,3 gives 4,5, and 0.03,0.1,0.3 gives 1,3."""
    first, second, last = tried[-3:]
    if last == 0:
        return []
    if math.isclose(second - first, last - second) or min(first, second, last) < 0 or second == 0:
        values = [round(last + steps * (last - second), 12) for steps in (1, 2)]
        values = [value for value in values if value > 0 or last < 0 or type(value) is int]
        if values or last < 0:
            return values
    whole = all(type(value) is int for value in tried)
    if whole:
        factor = 2 if last > second else 0.5
        return [max(1, round(last * factor)), max(1, round(last * factor**2))]
    # Steps may alternate, as in 1, 3, 10, so each new value follows the one two places before it.
    factor = last / first if first else (last / second) ** 2
    values = [second * factor, last * factor]
    if not 0.01 <= round(factor, 6) <= 100:
        values = [last * 10, last * 100] if factor > 1 else [last / 10, last / 100]
    return [float(f"{value:.3g}") for value in values]


def _sizes(tried: list[tuple[int, ...]]) -> list[str]:
    """Deeper or shallower where only the depth was varied, and otherwise wider or narrower."""
    if not (last := tried[-1]):
        return []
    if len({size for sizes in tried for size in sizes}) == 1:
        step = 1 if len(last) > len(tried[0]) else -1
        depths = [len(last) + step, len(last) + 2 * step]
        return [format_hidden_sizes(last[:1] * depth) for depth in depths if depth >= 0]
    factors = (2, 4) if sum(last) > sum(tried[0]) else (0.5, 0.25)
    return [format_hidden_sizes([math.ceil(size * f) for size in last]) for f in factors]


def _allowed(winner: Entry, key: str, value: float) -> bool:
    config = copy.deepcopy(winner.record.config)
    *groups, name = key.split(".")
    section = config
    for group in groups:
        section = section.get(group) or {}
    if name not in section:
        return True  # a helper key, which only other values refer to
    section[name] = value
    try:
        validate(config)
    except InputError:
        return False
    return True
