"""Where a run's data files may be now. The data's hash decides whether they are the right ones."""

import itertools
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from pathlib import Path

from mlplab.config.data import DataConfig
from mlplab.errors import InputError
from mlplab.runs.run import Run
from mlplab.runs.trial import Record
from mlplab.text import printable

KEYS = ("path", "test_path", "group_path")
Moves = dict[str, str]  # from a recorded path to the present one


@dataclass
class _NewPath:
    key: str
    path: Path
    matched: bool = False


_given: ContextVar[Sequence[_NewPath]] = ContextVar("new paths", default=())


@contextmanager
def new_paths(overrides: Sequence[str]) -> Iterator[None]:
    """Within this, the files of `data.path=FILE` and `data.test_path=FILE` are tried first."""
    token = _given.set(list(map(_parse, overrides)))
    try:
        yield
    finally:
        _given.reset(token)


def _parse(line: str) -> _NewPath:
    key, _, value = line.partition("=")
    if key not in [f"data.{name}" for name in KEYS]:
        raise InputError(
            f"{line}: a stored run keeps its settings. "
            "Only data.path, data.test_path and data.group_path can be given, for data that moved."
        )
    path = Path(value.strip("'\"")).expanduser().absolute()
    if not path.exists():
        raise InputError(f"{line}: no such file or folder")
    return _NewPath(key.removeprefix("data."), path)


def any_new_paths() -> bool:
    return bool(_given.get())


def note_match(moves: Moves) -> None:
    for given in _given.get():
        given.matched |= str(given.path) in moves.values()


def check_new_paths_matched() -> None:
    for given in _given.get():
        if not given.matched:
            raise InputError(f"data.{given.key}={given.path}: that is not this run's data")


def places(data: DataConfig, record: Record) -> list[Moves]:
    """Each way to put files in place of the recorded ones, the likeliest first."""
    found = {}
    for key in KEYS:
        # A key that only the user's own class knows may mean anything.
        if key in type(data).model_fields and (recorded := record.config["data"].get(key)):
            found[recorded] = _files(key, recorded, record)
            if not found[recorded]:
                raise InputError(
                    f"{printable(Path(recorded).name)} is not at its recorded path, or near the "
                    f"run's folder. Give its new place as data.{key}=FILE to resume, extend, "
                    "refit, reproduce or report."
                )
    return [dict(zip(found, files, strict=True)) for files in itertools.product(*found.values())]


def _files(key: str, recorded: str, record: Record) -> list[str]:
    if recorded in record.moved:
        return [record.moved[recorded]]
    paths = [Path(recorded)]
    if record.read_from:
        # A project that moved whole has the end of the old path below a parent of the run.
        folder, parts = record.read_from.absolute(), Path(recorded).parts[1:]
        ends = [Path(*parts[start:]) for start in range(len(parts))]
        paths += [above / end for above in (folder, *folder.parents) for end in ends]
        paths = [p for p in paths if os.path.isfile(p) or os.path.isdir(p)]
        paths = [path for path in paths if not _leaves(folder, path)]
    given = [new.path for new in _given.get() if new.key == key]
    return list(dict.fromkeys(map(str, given + paths)))


def _leaves(trial: Path, path: Path) -> bool:
    """Whether this path goes through a link in the run's own folder."""
    run = trial.parent if Run(trial.parent).is_sweep else trial
    return any(step.is_symlink() for step in (path, *path.parents) if run in step.parents)


def with_moves(data: dict[str, object], moves: Moves) -> dict[str, object]:
    """A config's `data` section, with the present paths."""
    return data | {key: moves[str(data[key])] for key in KEYS if str(data.get(key)) in moves}


def describe_moves(moves: Moves) -> list[str]:
    return [printable(f"data: {old} is now {new}") for old, new in moves.items() if old != new]
