"""Spreadsheets: xlsx, and the other formats that calamine reads."""

import re
import zipfile
import zlib
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook

from mlplab.data.table.frame import Frame, Spelling, Wanted, check_size, check_unpacked, fold
from mlplab.data.table.read.header import SEARCHED_ROWS, named_row, read_header
from mlplab.data.table.read.memory import read_columns, spelt
from mlplab.errors import InputError
from mlplab.text import listed, quoted

_DAMAGED = (CalamineError, OSError, EOFError, RuntimeError, zipfile.BadZipFile, zlib.error)
_FILLED_CELL = re.compile(rb'<c r="([A-Z]{1,3})(\d{1,9})"[^>]*(?<!/)>')
_SHARED_CELL = re.compile(rb't="s"[^>]*><v>(\d{1,9})<')


def read_workbook(path: Path, wanted: Wanted, spelling: Spelling) -> Frame:
    """The one sheet that has the wanted columns, unless `spelling` names another."""
    merges = path.suffix.lower() != ".ods"  # calamine does not read that format's
    try:
        if zipfile.is_zipfile(path):
            _check_unpacked(path)
        with CalamineWorkbook.from_path(path) as book:
            names = book.sheet_names
            chosen = [name for name in names if fold(name) == fold(spelling.sheet or name)]
            sheets = {
                name: book.get_sheet_by_name(name, load_merged_cells=merges) for name in chosen
            }
    except _DAMAGED as error:
        raise InputError(f"{path} cannot be read as a spreadsheet: {error}") from None
    if not sheets:
        option = spelling.option("sheet", str(spelling.sheet))
        raise InputError(f"{option}: {path.name} has the sheets {listed(names)}")
    heads = {
        name: [list(map(spelt, row)) for row in sheet.to_python(nrows=SEARCHED_ROWS)]
        for name, sheet in sheets.items()
    }
    named = [name for name, head in heads.items() if named_row(head, wanted) is not None]
    filled = [name for name, head in heads.items() if head]
    name, *others = named or filled or chosen[:1]
    header = read_header(path.name, heads[name], wanted, spelling)
    if others and (named or not header.present):
        raise InputError(
            f"{path.name} has such a table on the sheets {listed([name, *others])}. "
            f"Choose one with {spelling.option('sheet', 'NAME')}."
        )
    check_size(path.name, sheets[name].height, sheets[name].width)
    rows = _rows(sheets[name], header.start, merges)
    columns = {column: [row[i] for row in rows] for i, column in enumerate(header.names)}
    frame = read_columns(columns, wanted, spelling, path.name)
    if len(names) > 1:
        frame.notes.append(f"read the sheet {quoted(name)}")
    frame.notes.extend(header.notes)
    return replace(frame, headerless=not header.present)


def _rows(sheet: CalamineSheet, start: int, merges: bool) -> list[list[Any]]:
    """The rows from `start` on, with a merged cell's value in every cell that it covers."""
    rows = sheet.to_python()[start:]
    row0, column0 = sheet.start or (0, 0)
    for corners in sheet.merged_cell_ranges if merges else []:
        (top, left), (bottom, right) = ((r - row0 - start, c - column0) for r, c in corners)
        if not (0 <= top < len(rows) and 0 <= left < sheet.width):
            continue
        # Alone in its row it is a heading or a footnote, which must not become a target's value.
        if sum(cell != "" for cell in rows[top]) > 1 or left == right:
            for row in rows[top : bottom + 1]:
                row[left : right + 1] = [rows[top][left]] * len(row[left : right + 1])
    return rows


def _check_unpacked(path: Path) -> None:
    """Calamine holds every sheet whole, and aborts the process if memory runs out."""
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
            check_size(path.name, rows, columns)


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
