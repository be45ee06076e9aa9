"""A user's class takes the place of a built-in model or optimiser, whose keys come along."""

import inspect
from collections.abc import Collection, Mapping
from functools import cache
from typing import Any, TypeVar

import yaml

from mlplab.config.build import locate
from mlplab.config.section import OwnPart
from mlplab.errors import InputError
from mlplab.project import CONF

AnyPart = TypeVar("AnyPart", bound=OwnPart)


def without_inherited_keys(
    group: str, part: AnyPart, typed: Collection[str], choices: Mapping[str, str]
) -> AnyPart:
    """Drop the keys that only mlplab's own files set, if they are null or the class lacks them.

    A key that the class lacks is refused if the user set it, on the command line or in a file.
    """
    kind = locate(part.target_class)
    parameters = inspect.signature(kind).parameters
    has_kwargs = any(p.kind is p.VAR_KEYWORD for p in parameters.values())
    shipped, kept = _shipped(group, choices.get("data")), {}
    for key, value in part.model_dump(exclude_unset=True).items():
        takes_any = has_kwargs and not _is_beyond_a_subclass(kind, key, value)
        # An optimiser would hand its **kwargs on to one of torch's, which would refuse them.
        accepted = key in parameters or (takes_any and group == "model")
        if key.startswith("_") or (group, key) == ("optimizer", "name"):
            kept[key] = value
        elif (key, value) in shipped and f"{group}.{key}" not in typed:
            if accepted and value is not None:
                kept[key] = value
        elif accepted or takes_any:
            kept[key] = value
        else:
            raise InputError(f"{group}.{key}={value}: {part.target_class} has no such argument")
    return type(part).model_validate(kept)


def _is_beyond_a_subclass(kind: Any, key: str, value: Any) -> bool:
    """mlplab works out sizes and quantiles for a built-in MLP, but not for a subclass of one."""
    from mlplab.models import ApiMLP, ScratchMLP

    needs_quantiles = key == "embedding" and value not in ("none", "scale")
    is_subclass = inspect.isclass(kind) and issubclass(kind, ApiMLP | ScratchMLP)
    return is_subclass and (needs_quantiles or key in ("width", "depth"))


@cache
def _shipped(group: str, data: str | None) -> list[tuple[str, Any]]:
    """The keys and values in the group's files and in the data set's recipe."""
    chosen = CONF / "data" / f"{data}.yaml"
    # A user's data file may build on any of ours.
    recipes = [chosen] if chosen.is_file() else list(CONF.glob("data/*.yaml"))
    sections = [yaml.safe_load(path.read_bytes()) for path in CONF.glob(f"{group}/*.yaml")]
    sections += [yaml.safe_load(path.read_bytes()).get(group, {}) for path in recipes]
    return [item for section in sections for item in section.items()]
