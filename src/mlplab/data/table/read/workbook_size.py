"""What a workbook unpacks to. Calamine holds every sheet whole, and aborts if memory runs out."""

import re
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path

from mlplab.data.table.frame import MAX_CELLS, check_unpacked
from mlplab.errors import InputError

_FILLED_CELL = re.compile(rb'<c r="([A-Z]{1,3})(\d{1,9})"[^>]*(?<!/)>')
_SHARED_CELL = re.compile(rb't="s"[^>]*><v>(\d{1,9})<')


def check_workbook(path: Path) -> None:
    if not zipfile.is_zipfile(path):
        return
    try:
        with zipfile.ZipFile(path) as book:
            check_unpacked(path.name, sum(part.file_size for part in book.infolist()))
            # A text is stored once, but held in memory for each cell that has it.
            lengths = [
                len(text)
                for block in _blocks(book, "xl/sharedStrings.xml", b"</si>")
                for text in block.split(b"</si>")[:-1]
            ]
            size = 0
            for name in filter(re.compile(r"xl/worksheets/[^/]*\.xml").fullmatch, book.namelist()):
                rows = columns = 0
                for block in _blocks(book, name, b"</row>"):
                    used = map(int, _SHARED_CELL.findall(block))
                    size += sum(lengths[i] for i in used if i < len(lengths))
                    check_unpacked(path.name, size)
                    if cells := _FILLED_CELL.findall(block):
                        rows = max(rows, int(cells[-1][1]))
                        columns = max(columns, *map(_column_number, dict(cells)))
                if rows * columns > MAX_CELLS:
                    raise InputError(
                        f"{path.name} has a sheet that reaches row {rows:,} and column "
                        f"{columns:,}, and the limit is {MAX_CELLS:,} cells. Delete stray cells."
                    )
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
        raise InputError(f"{path} cannot be read as a spreadsheet: {error}") from None


def _blocks(book: zipfile.ZipFile, name: str, end: bytes) -> Iterator[bytes]:
    """A part of the workbook, if it has it, in pieces that close with `end`."""
    if name not in book.namelist():
        return
    with book.open(name) as part:
        rest = b""
        while block := part.read(2**22 + len(rest)):
            whole, found, rest = (rest + block).rpartition(end)
            yield whole + found


def _column_number(letters: bytes) -> int:
    return sum((letter - ord("A") + 1) * 26**place for place, letter in enumerate(letters[::-1]))
