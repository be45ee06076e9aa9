"""A second copy, in `.backup/`, of what training cannot make again: records and the manifest."""

import gzip
import io
import json
import zlib
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import yaml
from pydantic import TypeAdapter

from mlplab.runs.files import (
    MAX_BYTES,
    Damaged,
    exists,
    make_folder,
    open_file,
    read_bytes,
    write_atomically,
)
from mlplab.runs.trial import Trial

BACKUP = ".backup"
# No name ends in .json, so that a search for records and manifests finds each once.
MANIFEST_COPY, RECORD_COPY = f"{BACKUP}/sweep.bak", f"{BACKUP}/record.bak"


class Copy(NamedTuple):
    """One trial of a sweep, as it was created."""

    name: str
    record: str
    hydra_files: dict[str, str]

    @classmethod
    def of(cls, trial: Trial, hydra_files: dict[str, bytes]) -> "Copy":
        texts = {name: content.decode(errors="replace") for name, content in hydra_files.items()}
        return cls(trial.name, trial.record.model_dump_json(), texts)


_COPY = TypeAdapter(Copy)


def write_copy(path: Path, content: bytes) -> None:
    make_folder(path.parent)
    write_atomically(path, content)


def write_batch(folder: Path, copies: Iterable[Copy], first: int) -> None:
    """A file for each batch of trials, so that a search never rewrites its earlier ones."""
    buffer = io.BytesIO()
    with gzip.GzipFile(fileobj=buffer, mode="wb", compresslevel=4, mtime=0) as file:
        for copy in copies:
            file.write(json.dumps(copy).encode() + b"\n")
    write_copy(folder / BACKUP / f"trials-{first}.jsonl.gz", buffer.getvalue())


def batches(folder: Path) -> list[Path]:
    if (folder / BACKUP).is_symlink():
        return []
    return sorted((folder / BACKUP).glob("trials-*.jsonl.gz"))


def read_copies(folder: Path) -> Iterator[Copy]:
    """Those of every batch that is whole. A line could be wrong in a batch that is not."""
    for path in batches(folder):
        try:
            for _ in _read_batch(path):
                pass
        except Damaged:
            continue
        yield from _read_batch(path)


def _read_batch(path: Path) -> Iterator[Copy]:
    try:
        with open_file(path) as file, gzip.open(file) as lines:
            while line := lines.readline(MAX_BYTES // 8):
                yield _COPY.validate_json(line)
    except (OSError, EOFError, ValueError, zlib.error):
        raise Damaged(path, "it cannot be unpacked") from None


def salvage_manifest(folder: Path) -> dict[str, Any] | None:
    """For a run with no backup: the trials that are there, and their search, without its space."""
    trials = [p for p in folder.iterdir() if not p.is_symlink() and exists(p / ".hydra")]
    trials.sort(key=lambda path: (len(path.name), path.name))  # so that 10 follows 9
    for trial in trials:
        with suppress(ValueError, yaml.YAMLError, KeyError, TypeError):
            search = dict(read_hydra_file(trial, "config.yaml")["search"])
            return {"trials": [path.name for path in trials], "search": search}
    return None


def read_hydra_file(folder: Path, name: str) -> Any:
    """As plain values: no `${...}` is resolved."""
    return yaml.safe_load(read_bytes(folder / ".hydra" / name, nested=True))
