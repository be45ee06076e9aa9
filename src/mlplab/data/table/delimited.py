"""CSV and TSV files."""

import csv
import itertools
import re
import shutil
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import chardet
import duckdb
import numpy as np

from mlplab.data.table.database import Database, literal, scratch_database
from mlplab.data.table.frame import Cells, Frame, Spelling, Wanted, as_text, check_size, fold, take
from mlplab.data.table.header import SEARCHED_ROWS, column_names, find_header, full_rows
from mlplab.data.table.numbers import PLACEHOLDERS, table_decimal
from mlplab.errors import InputError
from mlplab.text import counted

DELIMITERS = {"comma": ",", "semicolon": ";", "tab": "\t", "pipe": "|", "space": " "}
# A table has too few letters to tell one legacy code page from another.
_ENCODINGS = ["ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252"]
_JUDGED_BYTES = 64 * 2**20
_HEAD_LINES = 1000
_END = "mlplab:end"


class Head(NamedTuple):
    delimiter: str
    header: list[str]
    lines: int  # down to the end of the header
    sample: list[list[str]]  # the rows after it


def read_delimited(path: Path, wanted: Wanted, spelling: Spelling) -> Frame:
    encoding = spelling.encoding or _encoding(path)
    try:
        with scratch_database() as database, path.open(encoding=encoding) as file:
            lines = [line.lstrip("\ufeff") for line in itertools.islice(file, _HEAD_LINES)]
            head = _head(path.name, database, lines, wanted, spelling)
            rows = path.stat().st_size * len(lines) // len("".join(lines).encode(encoding))
            check_size(path.name, rows, len(head.header))
            with (database.folder / "body").open("w", encoding="utf-8", newline="") as body:
                body.writelines(lines[head.lines :])
                shutil.copyfileobj(file, body)
                # DuckDB drops all that follows an unclosed quote, and says nothing.
                body.write(f"\n{head.delimiter * len(head.header)}{_END}\n")
            frame = _body(path.name, database, head, wanted, spelling)
    except (UnicodeError, LookupError, csv.Error) as error:
        option = spelling.option("encoding", "NAME")
        raise InputError(f"{path} is not {encoding} text ({error}). Give {option}.") from None
    if not spelling.encoding and "1252" in encoding:
        option = spelling.option("encoding", "NAME")
        frame.notes.append(f"read as Windows-1252 text; if letters look wrong, give {option}")
    return frame


def _encoding(path: Path) -> str:
    with path.open("rb") as file:
        content = file.read(_JUDGED_BYTES) + file.readline(_JUDGED_BYTES)
    found = chardet.detect(content, max_bytes=len(content) + 1, include_encodings=_ENCODINGS)
    if not found["encoding"]:
        raise InputError(f"{path} is not a table that mlplab reads: CSV, TSV, Parquet or xlsx")
    return found["encoding"].replace("ascii", "utf-8")  # for what may follow the part judged


def _head(
    source: str, database: Database, lines: list[str], wanted: Wanted, spelling: Spelling
) -> Head:
    """Without a wanted name, the fullest header is taken, so that its columns can be listed."""
    given = spelling.delimiter
    heads = []
    for delimiter in [DELIMITERS[given]] if given else _delimiters(database, lines, wanted):
        reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
        found = [(row, reader.line_num) for row in reader]
        rows = [row for row, _ in found]
        named = find_header(rows[:SEARCHED_ROWS], wanted)
        for at in full_rows(rows[:SEARCHED_ROWS])[:1] if named is None else [named]:
            heads.append(Head(delimiter, *found[at], rows[at + 1 :]))
        if named is not None:
            return heads[-1]
    if not heads:
        raise InputError(f"{source} is empty")
    return max(heads, key=lambda head: len(head.header))


def _delimiters(database: Database, lines: list[str], wanted: Wanted) -> Iterator[str]:
    """DuckDB's finding for the text from each line on that may be the header."""
    names = [fold(name) for name in wanted.names[:20]]
    filled = [i for i, line in enumerate(lines[:SEARCHED_ROWS]) if line.strip()]
    starts = [i for i in filled if any(name in fold(lines[i]) for name in names)]
    for start in dict.fromkeys(starts[:5] + filled[:5]):
        (database.folder / "head").write_text("".join(lines[start : start + 200]), "utf-8")
        options = "all_varchar = true, ignore_errors = true, skip = 0, comment = ''"
        try:
            query = f"SELECT Delimiter FROM sniff_csv({database.path('head')}, {options})"
            yield database.run(query).fetchall()[0][0]
        except duckdb.Error:
            yield ","  # reading it will then name the line at fault


def _body(source: str, database: Database, head: Head, wanted: Wanted, spelling: Spelling) -> Frame:
    names = column_names(source, head.header)
    samples = [[row[i] for row in head.sample if i < len(row)] for i in range(len(names))]
    spelling = replace(spelling, decimal=spelling.decimal or table_decimal(samples))
    if head.delimiter == ";":  # as saved where 1.234 may be a thousand and more
        spelling = replace(spelling, doubtful=",.")
    numbers = [
        None if wanted.is_text(name, sample) else _number(i, sample, spelling)
        for i, (name, sample) in enumerate(zip(names, samples, strict=True))
    ]
    last = max(i for i, name in enumerate(head.header) if name.strip())
    # Two more columns: whatever lies past the header's end, and whether a row stops short of it.
    found = _fetch(source, database, head, [*numbers, None, f"(c{last} IS NULL)::DOUBLE"])
    if not (ended := as_text(found[-2]).where(_END.__eq__))[-1:].any():
        raise InputError(f"{source}, near row {len(ended) + 1:,}: a quote is not closed")
    *columns, spare, short = (take(cells, slice(-1)) for cells in found)
    rows = np.arange(len(as_text(spare).codes)) + 1
    frame = Frame(source, dict(zip(names, columns, strict=True)), rows, spelling)
    if (long := as_text(spare).where(lambda cell: bool(cell.strip()))).any():
        raise InputError(
            f"{source}, row {long.argmax() + 1:,} has more cells than the header's {len(names)}. "
            f"{_advice(head, spelling)}"
        )
    if count := int(np.sum((short == 1) & ~frame.empty_rows())):
        frame.notes.append(f"{counted(count, 'row')} shorter than the header: the rest is missing")
    return frame


def _number(i: int, sample: list[str], spelling: Spelling) -> str | None:
    """SQL for a column that begins with bare numbers, which DuckDB reads far faster than Python."""
    mark = "," if spelling.decimal == "comma" else "."
    bare = re.compile(rf" *[+-]?\d*[{mark}]?\d+([eE][+-]?\d+)? *")
    absent = {*spelling.markers, *PLACEHOLDERS}
    if not all(bare.fullmatch(cell) or fold(cell) in absent for cell in sample[:200]):
        return None
    if not spelling.decimal and "." in spelling.doubtful and "." in "".join(sample):
        return None
    cell = f"replace(replace(c{i}, '.', '!'), ',', '.')" if mark == "," else f"c{i}"
    # Not IN, which DuckDB plans as a join for each column.
    markers = ", ".join(map(literal, sorted(absent)))
    blank = f"c{i} IS NULL OR list_contains([{markers}], lower(trim(c{i})))"
    return (
        f"coalesce(try_cast({cell} AS DOUBLE), CASE WHEN {blank} THEN NULL ELSE 'nan'::DOUBLE END)"
    )


def _fetch(source: str, database: Database, head: Head, numbers: list[str | None]) -> list[Cells]:
    columns = ", ".join(f"c{i}: 'VARCHAR'" for i in range(len(head.header) + 1))
    options = f"""auto_detect = false, header = false, hive_partitioning = false, quote = '"',
        escape = '"', delim = {literal(head.delimiter)}, columns = {{{columns}}},
        null_padding = true, nullstr = chr(1), buffer_size = 8388608"""
    # Threads cannot share out a file that has line breaks within its cells.
    for parallel in (True, False):
        try:
            table = f"read_csv({database.path('body')}, {options}, parallel = {parallel})"
            database.run(f"CREATE OR REPLACE VIEW cells AS FROM {table}")
            return database.fetch(numbers)
        except duckdb.Error as error:
            message = str(error)
    line = re.search(r"on Line: (\d+)", message)
    where = f"{source}, line {int(line[1]) + head.lines:,}" if line else source
    if "Expected Number of Columns" in message:
        raise InputError(f"{where} has more cells than the header's {len(head.header)}.")
    cause = "a quote is not closed" if "unterminated quote" in message else message.splitlines()[0]
    raise InputError(f"{where} cannot be read: {cause}")


def _advice(head: Head, spelling: Spelling) -> str:
    option = spelling.option("delimiter", "NAME")
    return f"Quote cells that hold {head.delimiter!r}; if that is not the delimiter, give {option}."
