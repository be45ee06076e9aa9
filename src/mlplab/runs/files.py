"""The files in a run's folder: whole or absent whenever the process is killed, and never links.

The folder may be a stranger's, where a link or a pipe could have any name.
"""

import os
import stat
from pathlib import Path
from typing import BinaryIO, Literal, TypeVar

from pydantic import BaseModel, ValidationError

from mlplab.errors import InputError
from mlplab.terminal import short_path
from mlplab.text import printable

MAX_BYTES = 2**29  # of a file that is read whole


class Damaged(InputError):
    """A file that is not as mlplab wrote it, and that `mlplab resume` may therefore replace."""

    def __init__(self, path: Path, reason: str) -> None:
        super().__init__(path, reason)
        self.path, self.reason = path, reason

    def __str__(self) -> str:
        return printable(f"{short_path(self.path)} is damaged: {self.reason}")


class Document(BaseModel, frozen=True):
    """Strict JSON: a non-finite number is written as null."""

    format: Literal[1] = 1


D = TypeVar("D", bound=Document)


def write_atomically(path: Path, content: bytes | memoryview) -> None:
    # A sibling, since a rename is atomic only within one file system.
    partial = path.with_name(f".{path.name.replace('tfevents', '')}.partial")
    try:
        partial.unlink(missing_ok=True)
        with partial.open("xb") as file:
            file.write(content)
        partial.replace(path)
    except BaseException:
        partial.unlink(missing_ok=True)
        raise


def make_folder(path: Path) -> None:
    """In place of any link or file of that name."""
    if path.is_symlink() or not path.is_dir():
        path.unlink(missing_ok=True)
        path.mkdir(parents=True)


def remove_unless_plain(path: Path) -> None:
    """Make way for a regular file. A folder is moved aside, since it may hold someone's work."""
    if not os.path.lexists(path):
        return
    mode = path.lstat().st_mode
    if stat.S_ISDIR(mode):
        path.rename(path.with_name(f"{path.name.replace('tfevents', '')}.moved"))
    elif not stat.S_ISREG(mode):
        path.unlink()


def open_file(path: Path, *, nested: bool = False) -> BinaryIO:
    """A regular file, to read. If it is `nested`, as in checkpoints/, its folder is checked too."""
    if nested and path.parent.is_symlink():
        raise Damaged(path, "its folder is a link, which mlplab does not follow")
    try:
        mode = path.lstat().st_mode
        if stat.S_ISREG(mode):
            return path.open("rb")
    except (FileNotFoundError, NotADirectoryError):
        raise Damaged(path, "it is missing") from None
    except OSError as error:
        raise InputError(printable(f"{path} cannot be read: {error.strerror}")) from None
    if stat.S_ISLNK(mode):
        raise Damaged(path, "it is a link, which mlplab does not follow")
    raise Damaged(path, "it is not a regular file")


def read_bytes(path: Path, *, nested: bool = False) -> bytes:
    with open_file(path, nested=nested) as file:
        if os.fstat(file.fileno()).st_size > MAX_BYTES:
            raise Damaged(path, f"it is larger than {MAX_BYTES // 2**20} MiB")
        return file.read()


def write_document(path: Path, document: Document) -> None:
    write_atomically(path, document.model_dump_json(indent=1).encode())


def read_document(path: Path, kind: type[D], *, nested: bool = False) -> D:
    return parse_document(read_bytes(path, nested=nested), kind, path)


def parse_document(content: bytes | str, kind: type[D], path: Path) -> D:
    try:
        return kind.model_validate_json(content)
    except ValidationError as error:
        problem = error.errors()[0]
        if problem["loc"] == ("format",):
            newer = f"{path} has format {problem['input']}: upgrade mlplab"
            raise InputError(printable(newer)) from None
        where = ".".join(map(str, problem["loc"]))
        raise Damaged(path, f"{where} {problem['msg']}".strip()) from None


def exists(path: Path) -> bool:
    """Whether anything has this name, even a link that leads nowhere."""
    return os.path.lexists(path)
