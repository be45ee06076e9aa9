"""Spreadsheets: xlsx, and the other formats that calamine reads."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook

from mlplab.data.table.frame import Frame, Spelling, Wanted, check_size, fold
from mlplab.data.table.read.header import SEARCHED_ROWS, named_row, read_header
from mlplab.data.table.read.memory import read_columns, spelt
from mlplab.data.table.read.workbook_size import check_workbook
from mlplab.errors import InputError
from mlplab.text import listed, quoted


def read_workbook(path: Path, wanted: Wanted, spelling: Spelling) -> Frame:
    """The one sheet that has the wanted columns, unless `spelling` names another."""
    check_workbook(path)
    merges = path.suffix.lower() != ".ods"  # calamine does not read that format's
    try:
        with CalamineWorkbook.from_path(path) as book:
            names = book.sheet_names
            chosen = [name for name in names if fold(name) == fold(spelling.sheet or name)]
            sheets = {
                name: book.get_sheet_by_name(name, load_merged_cells=merges) for name in chosen
            }
    except (CalamineError, OSError) as error:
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
