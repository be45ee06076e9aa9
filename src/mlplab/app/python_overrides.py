"""Running the Hydra app from someone else's program, which may be a Hydra app too."""

import json
import os
import re
import shlex
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from hydra.core.hydra_config import HydraConfig
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.utils import JobRuntime
from hydra.errors import HydraException
from hydra.version import VersionBase

from mlplab.app.spelling import LISTS_OF_NAMES, quoted
from mlplab.errors import InputError

Overrides = str | Iterable[str] | Mapping[str, Any]
_SWEEP_FUNCTION = re.compile(
    r"(choice|range|interval|tag|shuffle|sort|glob|int|float|geomspace|logspace)\("
)


def override_lines(overrides: Overrides, *, sweep: bool) -> list[str]:
    """As on the command line. In a sweep, a list in a mapping holds the values to try."""
    if isinstance(overrides, Mapping):
        return list(_lines(overrides, sweep))
    try:
        lines = _words(overrides) if isinstance(overrides, str) else list(overrides)
    except (TypeError, ValueError) as error:
        raise InputError(f"overrides {overrides!r}: {error}") from None
    for line in lines:
        if not isinstance(line, str) or line.startswith("-"):
            raise InputError(f"{line!r} is not an override, such as 'optimizer.lr=0.1'")
    return lines


def _words(text: str) -> list[str]:
    """Split as a shell would, except that a backslash stays, as a Windows path needs."""
    lexer = shlex.shlex(text, posix=True)
    lexer.whitespace_split, lexer.commenters, lexer.escape = True, "", ""
    return list(lexer)


def _lines(settings: Mapping[str, Any], sweep: bool, prefix: str = "") -> Iterator[str]:
    for key, value in settings.items():
        if isinstance(value, Mapping):
            yield from _lines(value, sweep, f"{prefix}{key}.")
            continue
        value = _plain(value)
        if sweep and isinstance(value, str) and _SWEEP_FUNCTION.match(value):
            yield f"{prefix}{key}={value}"
            continue
        several = sweep and isinstance(value, list)
        if several and f"{prefix}{key}" in LISTS_OF_NAMES:
            several = any(isinstance(item, list) for item in value)
        values = value if several else [value]
        if not values:
            raise InputError(f"{prefix}{key}: no values to try; one empty list is written [[]]")
        yield f"{prefix}{key}={','.join(map(_spell, values))}"


def _plain(value: Any) -> Any:
    if hasattr(value, "tolist"):  # NumPy's and torch's arrays and scalars
        return value.tolist()
    if isinstance(value, Sequence) and not isinstance(value, str | bytes):
        return [_plain(item) for item in value]
    return os.fspath(value) if isinstance(value, os.PathLike) else value


def _spell(value: Any) -> str:
    if isinstance(value, list):
        return f"[{','.join(map(_spell, value))}]"
    if isinstance(value, Mapping):
        return "{" + ",".join(f"{key}:{_spell(_plain(v))}" for key, v in value.items()) + "}"
    if isinstance(value, str):
        return value if _reads_back(value) else quoted(value)
    if value is None or isinstance(value, int | float):
        return json.dumps(value)
    raise InputError(f"{value!r} cannot be a setting: use numbers, text, paths and lists of them")


def _reads_back(text: str) -> bool:
    try:
        return OverridesParser.create().parse_override(f"key={text}").value() == text
    except HydraException:
        return False


@contextmanager
def keeping_hydra_state() -> Iterator[None]:
    """Hydra keeps these for the whole process, and the caller's next job would inherit ours."""
    version, job, runtime = VersionBase.instance(), HydraConfig.instance(), JobRuntime()
    before = version.version_base, job.cfg, runtime.conf.copy()
    try:
        yield
    finally:
        version.version_base, job.cfg, runtime.conf = before
