"""Which keys a config's `${...}` refer to."""

import re
from collections.abc import Iterator
from typing import Any

KeyPath = tuple[str, ...]
# `${a.b}`, `${.b}`, `${a[b]}`, and the resolvers whose first argument is a key.
_REFERENCE = re.compile(r"\$\{\s*(?:oc\.(?:select|dict\.\w+):\s*['\"]?)?(\.*)([\w.\[\]-]+)")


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
