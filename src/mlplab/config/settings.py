"""The settings that a sweep varies, as one flat value per key."""

import json
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from mlplab.config.grid import split_overrides
from mlplab.models.builder import format_hidden_sizes
from mlplab.runs.trial import Setting

if TYPE_CHECKING:
    from mlplab.app.compose import Job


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


def varying_settings(jobs: Sequence["Job"]) -> list[dict[str, Setting]]:
    """For each job, its value of every key whose override differs between jobs."""
    spelt = [by_key(job.overrides) for job in jobs]
    keys = dict.fromkeys(key for overrides in spelt for key in overrides)
    varying = [key for key in keys if len({overrides.get(key) for overrides in spelt}) > 1]
    settings = []
    kinds = defaultdict(set)
    for job, overrides in zip(jobs, spelt, strict=True):
        # A helper key is not in the validated config, and its numbers should sort as numbers.
        given = {key: value_at(job.unresolved, key) for key in varying}
        numbers = {key: value for key, value in given.items() if isinstance(value, int | float)}
        known = {**overrides, **numbers, **flatten(job.config.model_dump()), **job.choices}
        settings.append({key: known.get(key) for key in varying})
        for key, value in settings[-1].items():
            if value is not None:
                kinds[key].add(float if type(value) is int else type(value))
    # One type per key, or TensorBoard cannot sort by it.
    mixed = {key for key, found in kinds.items() if len(found) > 1}
    return [{k: str(v) if k in mixed else v for k, v in values.items()} for values in settings]
