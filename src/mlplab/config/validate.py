"""Plain values to a `TrialConfig`, or an error that names the key, the value and the choices."""

from collections.abc import Iterator, Mapping
from typing import Any, TypeVar

from pydantic import ValidationError

from mlplab.config.schema import SHIPPED, TrialConfig
from mlplab.config.search import Search, SearchSection
from mlplab.config.section import Section, UnknownKey
from mlplab.errors import InputError

S = TypeVar("S", bound=Section)


def validate(values: Mapping[str, Any], cwd: str | None = None) -> TrialConfig:
    return _validate(TrialConfig, values, cwd)


def validate_search(values: Any) -> Search:
    return _validate(SearchSection, {"search": values}).search


def _validate(kind: type[S], values: Mapping[str, Any], cwd: str | None = None) -> S:
    try:
        return kind.model_validate(values, context=cwd)
    except ValidationError as error:
        raise InputError("\n".join(map(_describe, error.errors()))) from None


def _describe(problem: Mapping[str, Any]) -> str:
    path, value = problem["loc"], problem["input"]
    cause = problem.get("ctx", {}).get("error", problem["msg"].replace("Input should", "should"))
    if isinstance(cause, UnknownKey):
        path, value = (*path, cause.key), cause.value
    key = ".".join(map(str, path))
    return f"{key} is missing" if problem["type"] == "missing" else f"{key}={value}: {cause}"


def load_stored(values: Mapping[str, Any], *, trust: bool, only: str | None = None) -> TrialConfig:
    """Validate a config from a run folder, which may be a stranger's.

    `only` names the one section that the caller will build, if it does not build them all.
    """
    config = validate(values)
    if not trust:
        refuse_untrusted(foreign_targets(config, only))
    return config


def refuse_untrusted(code: list[str]) -> None:
    if code:
        raise InputError(
            f"This run uses code that mlplab does not ship: {', '.join(code)}. Rebuilding it "
            "imports and runs that code. If you trust it, pass --trust (in Python, trust=True)."
        )


def foreign_targets(config: TrialConfig, only: str | None = None) -> list[str]:
    values = config.model_dump()
    for group, shipped in SHIPPED.items():
        if values[group]["_target_"] in shipped:
            del values[group]["_target_"]
    return list(_targets(values[only] if only else values))


def _targets(node: Any) -> Iterator[str]:
    if isinstance(node, dict):
        if "_target_" in node:
            yield str(node["_target_"])
        node = list(node.values())
    if isinstance(node, list | tuple):
        for child in node:
            yield from _targets(child)
