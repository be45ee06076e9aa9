"""The code behind a `_target_` that mlplab does not ship, and a hash of it."""

import ast
import hashlib
import inspect
import sys
import sysconfig
from collections.abc import Iterator, Mapping
from contextlib import suppress
from importlib.machinery import PathFinder
from importlib.util import find_spec, resolve_name
from pathlib import Path
from types import CodeType
from typing import NamedTuple

from mlplab.config.build import locate
from mlplab.errors import InputError
from mlplab.text import printable

# A record has their versions, and following their imports would take seconds.
_LIBRARIES = {"mlplab", "torch", "torchvision", "pytorch_lightning", "lightning_fabric", "hydra"}


class Source(NamedTuple):
    hash: str
    files: list[Path]


def source_of(target: str) -> Source:
    """Its module, and the user's modules that that imports, directly or not. Imports `target`."""
    found = locate(target)
    home = getattr(found, "__module__", None) or ""
    named = target.partition(":")[0] if ":" in target else target.rpartition(".")[0]
    files = _with_imports({home, named})
    digest = hashlib.sha256()
    for name, path in sorted(files.items()):
        # By the module's name and with one kind of line end, so that a copy elsewhere is the same.
        digest.update(name.encode() + b"\0" + path.read_bytes().replace(b"\r\n", b"\n") + b"\0")
    if home not in files:
        digest.update(repr(_bytecode(found)).encode())
    return Source(digest.hexdigest(), list(files.values()))


def changed_sources(recorded: Mapping[str, str]) -> list[str]:
    """A line for each target whose code is no longer what was recorded."""
    changed = []
    for target, before in recorded.items():
        with suppress(InputError):  # whoever needs a class that is gone will say so
            if source_of(target).hash != before:
                changed.append(printable(f"code: the source of {target} has changed"))
    return changed


def _with_imports(modules: set[str]) -> dict[str, Path]:
    packages = {name.partition(".")[0] for name in modules}
    files = {name: path for name in modules if (path := _file_of(name))}
    waiting = [name for name in files if name.partition(".")[0] not in _LIBRARIES]
    seen = set(modules)
    while waiting:
        module = waiting.pop()
        for name in set(_imports(module, files[module])) - seen:
            seen.add(name)
            package = name.partition(".")[0]
            if package in _LIBRARIES or not (path := _file_of(name)):
                continue
            if package in packages or not _is_installed(path):
                files[name] = path
                waiting.append(name)
    return files


def _imports(module: str, path: Path) -> Iterator[str]:
    """Each name that may be a module which this one imports, in a function too."""
    try:
        tree = ast.parse(path.read_bytes())
    except (SyntaxError, ValueError):  # compiled, or not imported on this path
        return
    package = module if path.stem == "__init__" else module.rpartition(".")[0]
    names = [module]
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            names += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            with suppress(ImportError):
                base = resolve_name("." * node.level + (node.module or ""), package)
                names += [f"{base}.{alias.name}" for alias in node.names]
    for name in names:
        while name:  # importing a.b runs a too
            yield name
            name = name.rpartition(".")[0]


def _file_of(module: str) -> Path | None:
    """Found without importing anything."""
    if module in sys.modules:
        origin = getattr(sys.modules[module], "__file__", None)
    else:
        top, *rest = module.split(".")
        try:
            spec = find_spec(top)
        except (ImportError, ValueError):
            return None
        for part in rest:
            folders = list(spec.submodule_search_locations or []) if spec else []
            spec = PathFinder.find_spec(part, folders)
        origin = spec.origin if spec and spec.has_location else None
    return Path(origin) if origin and Path(origin).is_file() else None


def _is_installed(path: Path) -> bool:
    in_packages = {"site-packages", "dist-packages"} & set(path.parts)
    return bool(in_packages) or path.is_relative_to(sysconfig.get_path("stdlib"))


def _bytecode(found: object) -> object:
    """For a class with no file, as in a notebook: its methods, and what they use from there."""
    home, seen, described = getattr(found, "__module__", None), set(), []

    def describe(value: object) -> None:
        if isinstance(value, bool | int | float | str | None):
            described.append(repr(value))
        elif isinstance(value, tuple):
            for item in value:
                describe(item)
        elif isinstance(value, CodeType):
            described.append(repr((value.co_code, value.co_names)))
            describe(value.co_consts)
        elif getattr(value, "__module__", None) == home and id(value) not in seen:
            seen.add(id(value))
            if inspect.isclass(value):
                members = [v for k, v in vars(value).items() if k != "__firstlineno__"]
                describe((*value.__bases__, *members))
            elif inspect.isfunction(value):
                used = map(value.__globals__.get, value.__code__.co_names)
                describe((value.__code__, value.__defaults__, *used))

    describe(found)
    return described
