"""The header: whether a file has one, which of its first rows it is, and the names it gives."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from mlplab.data.table.frame import Spelling, Wanted, fold
from mlplab.data.table.parse.numbers import is_number
from mlplab.errors import InputError
from mlplab.text import counted, listed, quoted

SEARCHED_ROWS = 100
TextRows = Sequence[Sequence[str]]


class Header(NamedTuple):
    names: list[str]
    start: int  # the first row of data
    last: int  # the last column with a name of its own, which every row should reach
    notes: list[str]
    present: bool = True


def read_header(source: str, rows: TextRows, wanted: Wanted, spelling: Spelling) -> Header:
    """`rows` are the first rows of a file or a sheet."""
    if not _full_rows(rows):
        raise InputError(f"{source} is empty")
    at = header_row(rows, wanted)
    header, notes = list(rows[at]), []
    if _has_row_names(header, [row for row in rows[at + 1 :] if _filled(row)]):
        header.insert(0, "")
        notes.append("the header is one cell short, so the first column holds the rows' names")
    present = spelling.header
    if present is None and not notes:
        present = _is_header(source, rows, at, wanted, spelling, notes)
    if present is False:
        return _numbered(source, rows, wanted, spelling)
    notes += _skipped(rows[:at], f"the header of {source}")
    last = max(i for i, name in enumerate(header) if name.strip())
    return Header(column_names(source, header), at + 1, last, notes)


def header_row(rows: TextRows, wanted: Wanted) -> int:
    """Where the header is, if there is one. Without a wanted name, the first full row is tried."""
    named = named_row(rows, wanted)
    return min(_full_rows(rows), default=0) if named is None else named


def named_row(rows: TextRows, wanted: Wanted) -> int | None:
    """The first row that names a wanted column, and is too full to be a title."""
    names, full = set(map(fold, wanted.names)), _full_rows(rows)
    if full and _by_number(wanted, len(rows[full[0]])):
        return None  # any cell of data might match
    return next((i for i in full if names & set(map(fold, rows[i]))), None)


def column_names(source: str, header: Sequence[str]) -> list[str]:
    names = [name.strip() or f"Unnamed: {i}" for i, name in enumerate(header)]
    for name, count in Counter(names).items():
        if count > 1:
            raise InputError(
                f"{source} has {count} columns named {quoted(name)}. Its header must give each "
                "column a name of its own."
            )
    return names


def _is_header(
    source: str, rows: TextRows, at: int, wanted: Wanted, spelling: Spelling, notes: list[str]
) -> bool:
    """Whether the row `at` holds names. Doubts are raised, or added to `notes`."""
    row = rows[at]
    cells = {i: fold(cell) for i, cell in enumerate(row) if cell.strip()}
    below = [other for other in rows[at + 1 :][:SEARCHED_ROWS] if other != row]
    columns = {i: {fold(other[i]) for other in below if i < len(other)} for i in cells}
    if any(_heads_numbers(cell, columns[i], spelling) for i, cell in cells.items()):
        return True
    alike = sum(cell in columns[i] or is_number(cell) for i, cell in cells.items())
    mostly = 2 * alike > len(cells)
    names = set(map(fold, wanted.names))
    yes, no = spelling.header_option(True), spelling.header_option(False)
    if _counts_columns(list(cells.values()), names):  # as pandas writes unnamed columns
        plausible = wanted.width or {*cells.values()} <= set().union(*columns.values())
        doubtful = len(cells) < 4 and bool(plausible)
    elif _by_number(wanted, len(row)):
        return not (alike or wanted.width)
    elif names.isdisjoint(cells.values()):
        return not mostly
    else:  # names may be years, and a column may be named after one of its values
        recurs = any(cell in names and cell in columns[i] for i, cell in cells.items())
        if not mostly and not recurs:
            return True
        doubtful = at > _full_rows(rows)[0] or (mostly and recurs)
    if doubtful:
        raise InputError(
            f"{source}: the row {listed(row, 4)} may be the header or data. It needs a header of "
            f"words, or {yes} to take that row, or {no} to name the columns 0, 1, 2 and so on."
        )
    notes.append(f"took the row {listed(row, 4)} for the header; if it is data, give {no}")
    return True


def _numbered(source: str, rows: TextRows, wanted: Wanted, spelling: Spelling) -> Header:
    """The columns of a file with no header. New rows keep the numbers that they had in training."""
    width = Counter(len(row) for row in rows if _filled(row)).most_common(1)[0][0]
    names = [str(i) for i in range(wanted.width or width)]
    if width == len(names) - len(wanted.targets):
        names = [name for name in names if name not in wanted.targets]
    elif width == len(wanted.names) and not wanted.targets and _by_number(wanted, width):
        names = sorted(wanted.names, key=int)
    if width != len(names):
        raise InputError(
            f"{source} has {counted(width, 'column')} and no header. The model was trained on a "
            f"file of {len(names)}: give the same columns, with or without the target."
        )
    note = f"{source} has no header, so its columns are named {listed(names, 4, str)}"
    if spelling.header is None:
        note += f"; if its first row holds names, give {spelling.header_option(True)}"
    start = next(i for i, row in enumerate(rows) if len(row) > 1 or width == 1)  # below any title
    return Header(names, start, width - 1, [note, *_skipped(rows[:start], "the table")], False)


def _skipped(rows: TextRows, place: str) -> list[str]:
    count = sum(1 for row in rows if _filled(row))
    return [f"skipped {counted(count, 'row')} above {place}"] if count else []


def _by_number(wanted: Wanted, width: int) -> bool:
    """Whether the wanted names may be places in a row, which may have lost its target."""
    most = max(width + 1, wanted.width or 0)
    return all(name.isdecimal() and int(name) < most for name in wanted.names)


def _counts_columns(cells: list[str], names: set[str]) -> bool:
    """Whether the cells are 0, 1, 2 or 1, 2, 3 and so on, perhaps without the target's number."""
    if not names <= set(cells) or not all(cell.isdecimal() for cell in cells):
        return False
    numbers = list(map(int, cells))
    return numbers == sorted(set(numbers)) and numbers[-1] <= len(numbers)


def _has_row_names(header: Sequence[str], below: TextRows) -> bool:
    """R writes no header cell above its row names, which all differ."""
    longer = [row for row in below[:-1] if len(row) == len(header) + 1]  # the last may be cut
    named = len({row[0] for row in longer}) == len(below) - 1 > 1
    return len(header) > 1 and named and any(row[-1].strip() for row in longer)


def _heads_numbers(cell: str, column: set[str], spelling: Spelling) -> bool:
    """Whether a word stands above a column of numbers."""
    word = any(map(str.isalpha, cell)) and not is_number(cell)
    new = cell not in column | spelling.gaps
    return word and new and 2 * sum(map(is_number, column)) > len(column - spelling.gaps)


def _full_rows(rows: TextRows) -> list[int]:
    filled = [_filled(row) for row in rows[:SEARCHED_ROWS]]
    most = max(filled, default=0)
    return [i for i, count in enumerate(filled) if 2 * count > most]


def _filled(row: Sequence[str]) -> int:
    return sum(1 for cell in row if cell.strip())
