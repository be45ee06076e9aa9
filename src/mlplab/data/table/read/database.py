"""DuckDB, for as long as it takes to read one file, and Parquet files through it.

DuckDB sees only copies in a scratch folder, and columns by position, so no name that a user
chose is ever part of a query or a glob.
"""

import glob
import os
import re
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import duckdb
import numpy as np

from mlplab.data.table.frame import Cells, Frame, Spelling, Text, Wanted, check_size, check_unpacked
from mlplab.data.table.parse.numbers import LARGEST
from mlplab.data.table.read.header import column_names
from mlplab.errors import InputError

_MANY = 50_000  # rows, from which text is quicker to fetch as numbered levels
_CELLS_A_QUERY = 2_000_000
_NUMERIC_TYPES = re.compile(r"U?(TINY|SMALL|BIG|HUGE)INT|U?INTEGER|FLOAT|DOUBLE|DECIMAL\([\d,]+\)")


class Database:
    """One file's cells, as the view `cells` with the columns c0, c1 and so on."""

    def __init__(self, connection: duckdb.DuckDBPyConnection, folder: Path) -> None:
        self.run, self.folder = connection.execute, folder

    def path(self, name: str) -> str:
        return literal(glob.escape(str(self.folder / name)))

    def fetch(self, numbers: list[str | None]) -> list[Cells]:
        """Each column by its expression for a number, or as text. NaN there marks a stray cell."""
        columns = self._read(dict(enumerate(numbers)))
        if strays := [i for i in range(len(numbers)) if i not in columns]:
            columns |= self._read(dict.fromkeys(strays))
        return [columns[i] for i in range(len(numbers))]

    def _read(self, numbers: dict[int, str | None]) -> dict[int, Cells]:
        """Those of these columns that have no stray cell."""
        parts = [
            f"""{number or f"coalesce(c{i}::VARCHAR, '')"} AS c{i}"""
            for i, number in numbers.items()
        ]
        self.run(f"CREATE OR REPLACE TABLE loaded AS SELECT {', '.join(parts)} FROM cells")
        [(rows,)] = self.run("SELECT count(*) FROM loaded").fetchall()
        columns: dict[int, Cells] = {
            i: self._text(i) for i, number in numbers.items() if not number and rows > _MANY
        }
        # A query's cost grows with the table's width, and its result is held twice for a moment.
        rest, step = [i for i in numbers if i not in columns], 1 + _CELLS_A_QUERY // (rows + 1)
        for start in range(0, len(rest), step):
            batch = rest[start : start + step]
            arrays = self._arrays(", ".join(f"c{i}" for i in batch))
            for i, found in zip(batch, arrays, strict=True):
                if numbers[i] is None:
                    columns[i] = Text.of(found.tolist())
                elif not np.ma.filled(~(abs(found) < LARGEST), False).any():
                    columns[i] = np.ma.filled(found, np.nan)
        return columns

    def _text(self, i: int) -> Text:
        [(distinct,)] = self.run(f"SELECT approx_count_distinct(c{i}) FROM loaded").fetchall()
        if distinct > _MANY:  # making an enum would take longer than it saves
            return Text.of(self._arrays(f"c{i}")[0].tolist())
        in_order = f"SELECT c{i} FROM loaded GROUP BY c{i} ORDER BY min(rowid)"
        levels = [level for (level,) in self.run(in_order).fetchall()]
        self.run(f"CREATE TYPE levels{i} AS ENUM ({in_order})")
        return Text(levels, self._arrays(f"enum_code(c{i}::levels{i})::INTEGER")[0])

    def _arrays(self, expressions: str) -> list[np.ndarray]:
        found = self.run(f"SELECT {expressions} FROM loaded").fetchnumpy()
        return [np.asanyarray(array) for array in found.values()]


@contextmanager
def scratch_database(failure: str) -> Iterator[Database]:
    """DuckDB's errors become an `InputError` that begins with `failure`."""
    with tempfile.TemporaryDirectory(prefix="mlplab-") as folder:
        offline = dict.fromkeys(["autoinstall_known_extensions", "autoload_known_extensions"], "0")
        # Closing it ends its threads, which a forked worker must not inherit.
        with duckdb.connect(config={**offline, "temp_directory": folder}) as connection:
            connection.execute("SET enable_progress_bar = false")
            connection.execute("PRAGMA disable_optimizer")  # it is quadratic in the columns
            try:
                yield Database(connection, Path(folder))
            except duckdb.Error as error:
                cause = str(error).splitlines()[0].replace(f"{folder}{os.sep}", "")
                raise InputError(f"{failure}: {cause}") from None


def literal(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


def read_parquet(path: Path, wanted: Wanted, spelling: Spelling) -> Frame:
    with scratch_database(f"{path} cannot be read as Parquet") as database:
        shutil.copyfile(path, database.folder / "table")
        table = f"read_parquet({database.path('table')}, hive_partitioning = false)"
        found = database.run(f"DESCRIBE FROM {table}").fetchall()
        [(rows,)] = database.run(f"SELECT count(*) FROM {table}").fetchall()
        check_size(path.name, rows, len(found))
        names = column_names(path.name, [column[0] for column in found])
        places = ", ".join(f"c{i}" for i in range(len(names)))
        database.run(f"CREATE VIEW cells({places}) AS FROM {table}")
        _check_unpacked(path.name, database, [column[1] for column in found])
        columns = database.fetch(
            [
                f"nullif(c{i}::DOUBLE, 'nan')"
                if _NUMERIC_TYPES.fullmatch(kind) and not wanted.is_text(name)
                else None
                for i, (name, kind, *_) in enumerate(found)
            ]
        )
    return Frame(path.name, dict(zip(names, columns, strict=True)), np.arange(rows) + 1, spelling)


def _check_unpacked(source: str, database: Database, kinds: list[str]) -> None:
    """Pages are compressed, and a text that many cells share is stored once."""
    pages = f"parquet_metadata({database.path('table')})"
    query = f"SELECT sum(greatest(total_uncompressed_size, num_values))::BIGINT FROM {pages}"
    check_unpacked(source, database.run(query).fetchall()[0][0] or 0)
    lengths = [
        f"octet_length(c{i})" if kind == "BLOB" else f"strlen(c{i}::VARCHAR)"
        for i, kind in enumerate(kinds)
        if re.search("VARCHAR|BLOB|JSON", kind)
    ]
    if lengths:
        totals = database.run(f"SELECT {', '.join(f'sum({x})' for x in lengths)} FROM cells")
        check_unpacked(source, sum(total or 0 for total in totals.fetchall()[0]))
