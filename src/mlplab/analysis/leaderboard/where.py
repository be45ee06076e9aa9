"""`--where KEY=VALUE`: which trials to keep."""

import difflib
import json
import os
import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from typing import Any

from mlplab.analysis.leaderboard.levels import SIZES
from mlplab.config.keys import flatten
from mlplab.errors import InputError
from mlplab.models.builder import format_hidden_sizes, parse_hidden_sizes
from mlplab.runs.ranking import width_and_depth, with_defaults
from mlplab.runs.trial import Record, Setting, Trial
from mlplab.text import printable, setting, some

# A comma inside brackets or quotes belongs to the value.
_VALUE = re.compile(r"""(?:\[[^\]]*\]|\{[^}]*\}|'[^']*'|"[^"]*"|[^,])+""")


def as_conditions(where: str | Sequence[str] | Mapping[str, Any]) -> list[str]:
    """From Python's ways to give them. As in a sweep, a dict's list holds alternatives."""
    if not isinstance(where, Mapping):
        return [where] if isinstance(where, str) else list(where)
    conditions = []
    for key, given in where.items():
        values = given if isinstance(given, list | tuple | range | set) else [given]
        spelt = (json.dumps(value, default=str, ensure_ascii=False) for value in values)
        conditions.append(f"{key}={','.join(spelt)}")
    return conditions


def select(trials: Sequence[Trial], where: Sequence[str]) -> list[Trial]:
    """The trials that meet every condition. Each key and each value must match some trial."""
    if not where:
        return list(trials)
    found = [_values(trial.record) for trial in trials]
    keys = list(dict.fromkeys(key for values in found for key in values))
    differing = (key for key in keys if any(v.get(key) != found[0].get(key) for v in found))
    kept = set(range(len(trials)))
    for condition in where:
        typed, _, right = condition.partition("=")
        if not (wanted := _VALUE.findall(right)):
            raise InputError(printable(f"--where {condition}: write KEY=VALUE, such as seed=0,1"))
        key = full_key(typed.strip(), keys, differing)
        meet: set[int] = set()
        for text in wanted:
            matches = {
                i
                for i, values in enumerate(found)
                if any(_matches(key, text, value) for value in values.get(key, []))
            }
            if not matches:
                there = dict.fromkeys(setting(v) for values in found for v in values.get(key, []))
                raise InputError(
                    f"No trial has {printable(key)}={printable(text)}. "
                    f"The values are: {some(list(there), 20) or 'none'}"
                )
            meet |= matches
        kept &= meet
    if not kept:
        raise InputError(
            printable(
                f"No trial has {' and '.join(where)} together. Join values of one key with commas."
            )
        )
    return [trials[i] for i in sorted(kept)]


def _values(record: Record) -> dict[str, list[Any]]:
    """A list for each key, since a trial matches each of its tags."""
    config = with_defaults(record.config)
    given = record.swept | flatten(config) | record.choices
    derived = {key: v for key, v in width_and_depth(record).items() if given.get(key) is None}
    return {key: [v] for key, v in (given | derived).items()} | {"tags": config.get("tags", [])}


def full_key(typed: str, keys: Collection[str], differing: Iterable[str]) -> str:
    """A key may be given as the table heads it, by its last word."""
    meant = [typed] if typed in keys else sorted(key for key in keys if key.endswith(f".{typed}"))
    if len(meant) == 1:
        return meant[0]
    close = meant or difflib.get_close_matches(typed, keys, 1, cutoff=0.75)
    hint = f" Did you mean {' or '.join(close)}?" if close else ""
    there = f"The keys are: {some(sorted(keys), 100)}"
    if differing := list(differing):
        there = f"The keys that differ are: {some(differing, 30)}"
    raise InputError(printable(f"No trial has the key {typed}.{hint} {there}"))


def _matches(key: str, text: str, value: Setting) -> bool:
    wanted = _parsed(key, text)
    if key.endswith("path") and str(value).endswith(f"{os.sep}{os.path.normpath(str(wanted))}"):
        return True  # paths are stored whole, and typed by their last parts
    # A drawn value also matches the few digits that the table shows of it.
    return wanted in (_parsed(key, value), _parsed(key, setting(value)))


def _parsed(key: str, value: Any) -> Any:
    """Equal for all spellings of one value: 0.1 and 1e-1, or 8x8 and [8,8]."""
    if isinstance(value, str):
        value = value.strip().strip("'\"")
        for parse in (json.loads, float):
            with suppress(ValueError):
                value = parse(value)
                break
    if key == SIZES:
        with suppress(ValueError):
            return format_hidden_sizes(parse_hidden_sizes(value))
    return value
