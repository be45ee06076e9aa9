"""Plain values to a `TrialConfig`, or an error that names the key, the value and the choices."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

from pydantic import ValidationError

from mlplab.config.keys import KeyPath
from mlplab.config.schema import SHIPPED, TrialConfig
from mlplab.config.search import SearchConfig, SearchSection
from mlplab.config.section import UnknownKey
from mlplab.errors import InputError


def validate(
    values: Mapping[str, Any],
    cwd: str | None = None,
    is_helper: Callable[[KeyPath], bool] = lambda path: False,
) -> TrialConfig:
    """An unknown key is refused, unless it is a helper: one that another value refers to."""
    try:
        return TrialConfig.model_validate(values, context=cwd)
    except ValidationError as error:
        for problem in error.errors():
            cause = _cause(problem)
            if isinstance(cause, UnknownKey) and is_helper(path := _path(problem)):
                return validate(_without(values, path), cwd, is_helper)
        raise _as_input_error(error) from None


def validate_search(values: Any) -> SearchConfig:
    try:
        return SearchSection.model_validate({"search": values}).search
    except ValidationError as error:
        raise _as_input_error(error) from None


def _without(values: Mapping[str, Any], path: KeyPath) -> dict[str, Any]:
    if len(path) > 1:
        return {**values, path[0]: _without(values[path[0]], path[1:])}
    return {key: value for key, value in values.items() if key != path[0]}


def _as_input_error(error: ValidationError) -> InputError:
    return InputError("\n".join(map(_describe, error.errors())))


def _describe(problem: Mapping[str, Any]) -> str:
    key, cause = ".".join(_path(problem)), _cause(problem)
    if type(cause) is ValueError and key == "model":  # about several of its keys
        return str(cause)
    value = cause.value if isinstance(cause, UnknownKey) else problem["input"]
    return f"{key} is missing" if problem["type"] == "missing" else f"{key}={value}: {cause}"


def _cause(problem: Mapping[str, Any]) -> Exception | str:
    return problem.get("ctx", {}).get("error", problem["msg"].replace("Input should", "should"))


def _path(problem: Mapping[str, Any]) -> KeyPath:
    path, cause = tuple(map(str, problem["loc"])), _cause(problem)
    return (*path, str(cause.key)) if isinstance(cause, UnknownKey) else path


def load_stored(values: Mapping[str, Any], *, trust: bool, only: str | None = None) -> TrialConfig:
    """Validate a config from a run folder, which may be a stranger's.

    `only` names the one section that the caller will build, if it does not build them all.
    """
    config = validate(values)
    if not trust:
        refuse_untrusted(foreign_targets(config, only))
        if only is None and (root := config.trainer.others.get("default_root_dir")):
            raise InputError(
                f"This run has trainer.default_root_dir={root}, and so may write outside its "
                "folder. If you trust it, pass --trust."
            )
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
