"""Spreadsheets: xlsx, and the other formats that calamine reads."""

from pathlib import Path

from python_calamine import CalamineError, CalamineWorkbook

from mlplab.data.table.frame import Frame, Spelling, Wanted, check_size, fold
from mlplab.data.table.header import SEARCHED_ROWS, column_names, find_header, full_rows
from mlplab.data.table.memory import read_columns, spelt
from mlplab.errors import InputError
from mlplab.text import listed, quoted


def read_workbook(path: Path, wanted: Wanted, spelling: Spelling) -> Frame:
    """The one sheet that has the wanted columns, unless `spelling` names another."""
    try:
        with CalamineWorkbook.from_path(path) as book:
            names = book.sheet_names
            chosen = [name for name in names if fold(name) == fold(spelling.sheet or name)]
            sheets = {
                name: book.get_sheet_by_name(name, load_merged_cells=False) for name in chosen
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
    headers = {n: at for n, head in heads.items() if (at := find_header(head, wanted)) is not None}
    if len(headers) > 1:
        raise InputError(
            f"{path.name} has such a table on the sheets {listed(list(headers))}. "
            f"Choose one with {spelling.option('sheet', 'NAME')}."
        )
    headers = headers or {n: at for n, head in heads.items() for at in full_rows(head)[:1]}
    if not headers:
        raise InputError(f"{path.name} is empty")
    name, at = next(iter(headers.items()))
    check_size(path.name, sheets[name].height, sheets[name].width)
    rows = sheets[name].to_python()[at + 1 :]
    header = column_names(path.name, heads[name][at])
    columns = {column: [row[i] for row in rows] for i, column in enumerate(header)}
    frame = read_columns(columns, wanted, spelling, path.name)
    if len(names) > 1:
        frame.notes.append(f"read the sheet {quoted(name)}")
    return frame
