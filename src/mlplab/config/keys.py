"""Dotted keys, such as `optimizer.lr`: in overrides, in a config and in its `${...}`."""

import json
import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from mlplab.models.builder import format_hidden_sizes

Setting = bool | int | float | str | None  # one key's value, as a table shows it
KeyPath = tuple[str, ...]
# `${a.b}`, `${.b}`, `${a[b]}`, and the resolvers whose first argument is a key.
_REFERENCE = re.compile(r"\$\{\s*(?:oc\.(?:select|dict\.\w+):\s*['\"]?)?(\.*)([\w.\[\]-]+)")


def split_overrides(lines: Iterable[str]) -> dict[str, str]:
    """Keys and values, both as they were spelt."""
    return {key: value for key, _, value in (line.partition("=") for line in lines)}


def join_overrides(values: Mapping[str, str]) -> list[str]:
    return [f"{key}={value}" for key, value in values.items()]


def by_key(overrides: Iterable[str]) -> dict[str, str]:
    """Each override's value as it was spelt, by its key without any `+` or `~`."""
    return {key.lstrip("+~"): value for key, value in split_overrides(overrides).items()}


def flatten(config: Mapping[str, Any], prefix: str = "") -> dict[str, Setting]:
    flat: dict[str, Setting] = {}
    for name, value in config.items():
        key = f"{prefix}{name}"
        if isinstance(value, Mapping):
            flat |= flatten(value, f"{key}.")
        elif key == "model.hidden_sizes":
            flat[key] = format_hidden_sizes(value)
        else:
            flat[key] = json.dumps(value) if isinstance(value, list | tuple) else value
    return flat


def value_at(node: Any, key: str) -> Any:
    """The value of a dotted key, or None."""
    for part in key.split("."):
        node = node.get(part) if isinstance(node, dict) else None
    return node


def referred_keys(node: Any, path: KeyPath = ()) -> Iterator[KeyPath]:
    """Each key that something in `node` refers to, and the sections that hold it."""
    if isinstance(node, dict | list):
        for key, child in node.items() if isinstance(node, dict) else enumerate(node):
            yield from referred_keys(child, (*path, str(key)))
    elif isinstance(node, str):
        for dots, name in _REFERENCE.findall(node):
            start = path[: -len(dots)] if dots else ()
            whole = (*start, *re.findall(r"[\w-]+", name))
            yield from (whole[:length] for length in range(1, len(whole) + 1))
