"""Files that are either whole or absent, whenever the process is killed."""

from pathlib import Path
from typing import Literal, TypeVar

from pydantic import BaseModel, ValidationError

from mlplab.errors import InputError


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


def read_bytes(path: Path) -> bytes:
    return path.read_bytes()


def write_document(path: Path, document: Document) -> None:
    write_atomically(path, document.model_dump_json(indent=1).encode())


def read_document(path: Path, kind: type[D]) -> D:
    try:
        return kind.model_validate_json(read_bytes(path))
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}") from None
    except ValidationError as error:
        problem = error.errors()[0]
        if problem["loc"] == ("format",):
            raise InputError(f"{path} has format {problem['input']}: upgrade mlplab") from None
        where = ".".join(map(str, problem["loc"]))
        raise InputError(f"{path} is damaged: {where} {problem['msg']}") from None
