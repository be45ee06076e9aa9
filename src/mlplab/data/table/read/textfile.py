"""A text file, compressed or not, in any encoding, as UTF-8 with plain line ends."""

import bz2
import lzma
import re
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import chardet
from isal import igzip, isal_zlib

from mlplab.data.table.frame import MAX_BYTES, Spelling, check_unpacked
from mlplab.errors import InputError

MAX_LINE = 4 * 2**20
_OPENERS: dict[str, Callable[..., Any]] = {".gz": igzip.open, ".bz2": bz2.open, ".xz": lzma.open}
_DAMAGED: tuple[Any, ...] = (OSError, EOFError, lzma.LZMAError, isal_zlib.error)
# A table has too few letters to tell one legacy code page from another.
_ENCODINGS = ["ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252"]
_JUDGED_BYTES = 64 * 2**20
_HEAD_LINES = 1000
_ALIGNED_CELL = re.compile(r'"(?:[^"\\]|\\.)*"\S*|\S+')


class TextFile:
    def __init__(self, path: Path, spelling: Spelling) -> None:
        self.path, self.name, self.spelling = path, path.name, spelling
        self._advice = spelling.option("encoding", "NAME")
        with self._open("rb") as file:
            content = file.read(_JUDGED_BYTES) + file.readline(MAX_LINE)
            packed = path.suffix.lower() in _OPENERS
            size = file.seek(MAX_BYTES + 1) if packed else path.stat().st_size
        check_unpacked(self.name, size)
        self.encoding = spelling.encoding or _encoding(path, content)
        self.notes: list[str] = []
        if not spelling.encoding and "1252" in self.encoding:
            self.notes.append(
                f"read as Windows-1252 text; if letters look wrong, give {self._advice}"
            )
        with self._open("rt", encoding=self.encoding) as file:
            text = file.read(MAX_LINE) + file.readline(MAX_LINE)
        lines = text.removesuffix("\n").split("\n", _HEAD_LINES)
        self.head = [line.lstrip("\ufeff") for line in lines[:_HEAD_LINES]]
        length = len("\n".join(self.head).encode(self.encoding)) + 1
        self.estimated_lines = size * len(self.head) // length
        if max(map(len, self.head)) >= MAX_LINE:
            raise InputError(f"{path} has a line longer than the limit of {MAX_LINE >> 20} MiB")
        if any(line.lower().startswith("@attribute") for line in self.head):
            raise InputError(f"{path} is an ARFF file, which mlplab does not read. Save it as CSV.")

    def copy(self, target: Path, skip: int, aligned: bool) -> None:
        """Write the lines after the first `skip`."""
        with (
            self._open("rt", encoding=self.encoding) as file,
            target.open("w", encoding="utf-8", newline="") as copy,
        ):
            for _ in range(skip):
                file.readline()
            if aligned:
                copy.writelines(f"{unpadded(line)}\n" for line in file)
            else:
                shutil.copyfileobj(file, copy)

    @contextmanager
    def _open(self, mode: str, **options: Any) -> Iterator[IO[Any]]:
        opener = _OPENERS.get(self.path.suffix.lower(), open)
        try:
            with opener(self.path, mode, **options) as file:
                yield file
        except (UnicodeError, LookupError) as error:
            raise InputError(
                f"{self.path} is not {self.encoding} text ({error}). Give {self._advice}."
            ) from None
        except _DAMAGED as error:
            raise InputError(f"{self.path} cannot be read: {error}") from None


def unpadded(line: str) -> str:
    """A line of aligned text with one space between its cells. NumPy puts `# ` before a header."""
    line = line.lstrip("\ufeff").removeprefix("# ")
    return " ".join(_ALIGNED_CELL.findall(line) if '"' in line else line.split())


def _encoding(path: Path, content: bytes) -> str:
    found = chardet.detect(content, max_bytes=len(content) + 1, include_encodings=_ENCODINGS)
    if not found["encoding"]:
        raise InputError(f"{path} is not a table that mlplab reads: CSV, TSV, Parquet or xlsx")
    return found["encoding"].replace("ascii", "utf-8")  # for what may follow the part judged
