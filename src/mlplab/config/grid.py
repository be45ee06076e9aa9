"""Sweep syntax to one list of overrides per trial."""

import itertools
import math
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, cast

from mlplab.errors import InputError

if TYPE_CHECKING:
    from hydra.core.override_parser.types import Override, RangeSweep

MAX_TRIALS = 20_000


def split_overrides(lines: Iterable[str]) -> dict[str, str]:
    """Keys and values, both as they were spelt."""
    return {key: value for key, _, value in (line.partition("=") for line in lines)}


def join_overrides(values: Mapping[str, str]) -> list[str]:
    return [f"{key}={value}" for key, value in values.items()]


def grid_axes(overrides: Iterable["Override"]) -> dict[str, list[str]]:
    """Each key's values, as spelt in an override. Of two overrides of one key, the later wins."""
    return {override.get_key_element(): _values(override) for override in overrides}


def _values(override: "Override") -> list[str]:
    if not override.is_sweep_override():
        return [override.get_value_element_as_str()]
    if not override.is_discrete_sweep():
        raise InputError(
            f"{override.input_line}: a grid needs a list or a range of values; "
            "search=random and search=tpe take intervals"
        )
    check_range(override)
    values = list(override.sweep_string_iterator())
    if not values:
        raise InputError(f"{override.input_line}: that gives no values")
    return values


def check_range(override: "Override") -> None:
    """Before Hydra lists a range's values, as it does to shuffle them."""
    if not override.is_range_sweep():
        return
    sweep = cast("RangeSweep", override._value)
    if not sweep.step or any(math.isnan(n or 0) for n in (sweep.start, sweep.stop, sweep.step)):
        raise InputError(f"{override.input_line}: a range needs numbers, and a step other than 0")
    if list(itertools.islice(sweep.range(), MAX_TRIALS, MAX_TRIALS + 1)):
        raise InputError(
            f"{override.input_line}: too many values; the limit is {MAX_TRIALS:,} trials. "
            "Sweep fewer, or let search=random draw from an interval(low,high)."
        )


def expand_grid(axes: dict[str, list[str]]) -> list[list[str]]:
    check_size(math.prod(map(len, axes.values())))
    lines = [[f"{key}={value}" for value in values] for key, values in axes.items()]
    return [list(overrides) for overrides in itertools.product(*lines)]


def check_size(trials: int) -> None:
    if trials > MAX_TRIALS:
        raise InputError(
            f"This sweep has at least {trials:,} trials, and the limit is {MAX_TRIALS:,}. "
            "Split it, or sweep fewer values."
        )
