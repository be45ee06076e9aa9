"""CSV, TSV and text in aligned columns. DuckDB does all the parsing."""

import re
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import duckdb
import numpy as np

from mlplab.data.table.frame import MAX_COLUMNS, Frame, Spelling, Text, Wanted, as_text, check_size
from mlplab.data.table.parse.numbers import table_decimal
from mlplab.data.table.read.database import Database, literal, scratch_database
from mlplab.data.table.read.header import SEARCHED_ROWS, header_row, named_row, read_header
from mlplab.data.table.read.textfile import MAX_LINE, TextFile, unpadded
from mlplab.errors import InputError
from mlplab.text import counted


class Dialect(NamedTuple):
    name: str
    delimiter: str
    aligned: bool = False  # any run of spaces and tabs is one delimiter
    escape: str = '"'  # what comes before a quote within a quoted cell; empty if none is quoted

    def scan(self, path: str, width: int, options: str) -> str:
        columns = ", ".join(f"c{i}: 'VARCHAR'" for i in range(width))
        return f"""read_csv({path}, auto_detect = false, header = false, columns = {{{columns}}},
            delim = {literal(self.delimiter)}, quote = {literal('"' if self.escape else "")},
            escape = {literal(self.escape)}, hive_partitioning = false,
            max_line_size = {MAX_LINE}, buffer_size = {2 * MAX_LINE}, {options})"""


# Of two that fit equally well the earlier is taken, since cells often hold commas and spaces.
_DIALECTS = [
    Dialect("tab", "\t"),
    Dialect("semicolon", ";"),
    Dialect("pipe", "|"),
    Dialect("comma", ","),
    Dialect("space", " ", aligned=True),
]
_PADDED = "null_padding = true, nullstr = chr(1)"  # NULL is then a cell that a short row lacks
_LONG = "has more cells than the table has columns"
_FAULTS = {
    "UNQUOTED VALUE": "has a quote that is not closed at the end of its cell",
    "LINE SIZE OVER MAXIMUM": f"is longer than the limit of {MAX_LINE >> 20} MiB",
    "TOO MANY COLUMNS": _LONG,
}


def read_delimited(path: Path, wanted: Wanted, spelling: Spelling) -> Frame:
    file = TextFile(path, spelling)
    with scratch_database(f"{path} cannot be read") as database:
        dialects = [d for d in _DIALECTS if spelling.delimiter in (None, d.name)]
        if spelling.delimiter == "space":  # two spaces may then have an empty cell between them
            dialects.append(Dialect("space", " "))
        # Any delimiter that the file lacks reads it as one column, so one of them is enough.
        absent = [d for d in dialects if not d.aligned and d.delimiter not in "".join(file.head)]
        heads = {d: _head(database, file, d) for d in dialects if d not in absent[1:]}
        dialect = max(heads, key=lambda dialect: _fit(dialect, heads[dialect], wanted))
        rows = heads[dialect]
        header = read_header(file.name, rows, wanted, spelling)
        check_size(file.name, file.estimated_lines, len(header.names))
        above = sum(1 + "".join(row).count("\n") for row in rows[: header.start])
        file.copy(database.folder / "body", above, dialect.aligned)
        with suppress(duckdb.Error):
            return _body(database, file, dialect, rows, wanted, parallel=True)
        # Threads stop at a fault, but also at a line break within a cell. A single thread reads
        # such cells but passes over an unclosed quote, so the quotes are checked first.
        dialect = _quoting(database, file, dialect, len(header.names), above)
        rows = _head(database, file, dialect)
        return _body(database, file, dialect, rows, wanted, parallel=False)


def _head(database: Database, file: TextFile, dialect: Dialect) -> list[list[str]]:
    """The first rows, blank ones too, each as long as it was written."""
    lines = list(map(unpadded, file.head)) if dialect.aligned else file.head
    text = "".join(f"{line or chr(1)}\n" for line in lines)  # DuckDB would skip an empty line
    (database.folder / "head").write_text(text, "utf-8", newline="")
    # A row may go on over several lines, as a header with line breaks in its names does.
    most = max(line.count(dialect.delimiter) for line in lines)
    width = 1 + min(text.count(dialect.delimiter), MAX_COLUMNS, most + SEARCHED_ROWS)
    options = f"{_PADDED}, parallel = false, strict_mode = false"
    found = database.run(f"FROM {dialect.scan(database.path('head'), width, options)}").fetchall()
    return [[cell for cell in row if cell is not None] for row in found]


def _fit(dialect: Dialect, rows: list[list[str]], wanted: Wanted) -> tuple[bool, bool, int]:
    """A delimiter should bring out a wanted name, and split the rows as it splits the header."""
    named = named_row(rows, wanted)
    widths = [len(row) for row in rows[header_row(rows, wanted) :] if row]
    alike = sum(1 < widths[0] <= width <= widths[0] + 1 for width in widths)
    return named is not None, 2 * alike > len(widths) and dialect.name != "space", alike


def _quoting(
    database: Database, file: TextFile, dialect: Dialect, width: int, above: int
) -> Dialect:
    """The way of quoting under which DuckDB rejects no row, other than for being short."""

    def first_fault(escape: str) -> tuple[int, str, str] | None:
        way = dialect._replace(escape=escape)
        scan = way.scan(database.path("body"), width, "store_rejects = true")
        database.run("DROP TABLE IF EXISTS reject_errors; DROP TABLE IF EXISTS reject_scans")
        database.run(f"SELECT count(c0) FROM {scan}").fetchall()
        return database.run("""
            SELECT line, error_type, csv_line FROM reject_errors
            WHERE error_type != 'MISSING COLUMNS'
            ORDER BY line, error_type = 'TOO MANY COLUMNS' LIMIT 1""").fetchone()

    faults = []
    for escape in ('"', "\\"):
        if not (fault := first_fault(escape)):
            return dialect._replace(escape=escape)
        faults.append(fault)
    line, kind, text = max(faults)  # the way that got further is the file's own
    problem = f"{file.name}, line {line + above:,} {_FAULTS.get(kind, 'cannot be read')}"
    # TSV is often written with no quoting. Elsewhere a quote without its pair is a fault.
    paired = text.strip().partition("\n")[0].count('"') % 2 == 0
    if (paired or dialect.name == "tab") and not first_fault(""):
        file.notes.append(f"{problem}, so quotes are read as ordinary characters")
        return dialect._replace(escape="")
    raise _refusal(problem, dialect, file)


def _body(
    database: Database,
    file: TextFile,
    dialect: Dialect,
    rows: list[list[str]],
    wanted: Wanted,
    parallel: bool,
) -> Frame:
    spelling = file.spelling
    names, start, last, notes, present = read_header(file.name, rows, wanted, spelling)
    samples = [[row[i] for row in rows[start:] if i < len(row)] for i in range(len(names))]
    spelling = replace(spelling, decimal=spelling.decimal or table_decimal(samples))
    if dialect.delimiter == ";":  # as saved where 1.234 may be a thousand and more
        spelling = replace(spelling, doubtful=",.")
    numbers = [
        None if wanted.is_text(name, sample) else _number_in_text(i, sample, spelling)
        for i, (name, sample) in enumerate(zip(names, samples, strict=True))
    ]
    scan = dialect.scan(database.path("body"), len(names) + 1, f"{_PADDED}, parallel = {parallel}")
    database.run(f"CREATE OR REPLACE VIEW cells AS FROM {scan}")
    # Two more columns: whatever lies past the header's end, and whether a row stops short of it.
    *columns, spare, short = database.fetch([*numbers, None, f"(c{last} IS NULL)::DOUBLE"])
    if (long := as_text(spare).where(str.strip)).any():
        raise _refusal(f"{file.name}, row {long.argmax() + 1:,} {_LONG}", dialect, file)
    cells, numbered = dict(zip(names, columns, strict=True)), np.arange(len(long)) + 1
    frame = Frame(file.name, cells, numbered, spelling, notes + file.notes, headerless=not present)
    if (lacking := (short == 1) & ~frame.empty_rows()).any():
        if dialect.aligned:  # nothing shows which of its cells is the blank one
            where = f"{file.name}, row {lacking.argmax() + 1:,}"
            raise _refusal(f"{where} lacks a cell. Write NA for a missing one", dialect, file)
        count = counted(int(lacking.sum()), "row")
        frame.notes.append(f"{count} shorter than the header: the rest is missing")
    # Two stray quotes make one cell of all the rows between them.
    for name, column in [] if parallel else cells.items():
        if isinstance(column, Text) and (broken := column.where(lambda cell: "\n" in cell)).any():
            frame.notes.append(f"{frame.cell(name, column.codes[broken][0])} spans several lines")
    return frame


def _number_in_text(i: int, sample: list[str], spelling: Spelling) -> str | None:
    """SQL for a column that begins with bare numbers, which DuckDB reads far faster than Python."""
    mark = "," if spelling.decimal == "comma" else "."
    bare = re.compile(rf" *[+-]?\d*[{mark}]?\d+([eE][+-]?\d+)? *")
    if not all(bare.fullmatch(cell) or spelling.is_gap(cell) for cell in sample[:200]):
        return None
    if not spelling.decimal and "." in spelling.doubtful and "." in "".join(sample):
        return None
    cell = f"replace(replace(c{i}, '.', '!'), ',', '.')" if mark == "," else f"c{i}"
    # Not IN, which DuckDB plans as a join for each column.
    markers = ", ".join(map(literal, sorted(spelling.gaps)))
    blank = f"c{i} IS NULL OR list_contains([{markers}], lower(trim(c{i})))"
    return (
        f"coalesce(try_cast({cell} AS DOUBLE), CASE WHEN {blank} THEN NULL ELSE 'nan'::DOUBLE END)"
    )


def _refusal(problem: str, dialect: Dialect, file: TextFile) -> InputError:
    return InputError(
        f"{problem}. Put quotes round cells that hold a {dialect.name}; if that is not the "
        f"delimiter, give {file.spelling.option('delimiter', 'NAME')}."
    )
