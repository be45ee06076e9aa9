"""DuckDB, for as long as it takes to read one file.

It sees only copies in a scratch folder, and columns by position, so no name that a user
chose is ever part of a query or a glob.
"""

import glob
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import duckdb
import numpy as np

from mlplab.data.table.frame import Cells, Text
from mlplab.data.table.numbers import LARGEST


class Database:
    """One file's cells, as the view `cells` with the columns c0, c1 and so on."""

    def __init__(self, connection: duckdb.DuckDBPyConnection, folder: Path) -> None:
        self.run, self.folder = connection.execute, folder

    def path(self, name: str) -> str:
        return literal(glob.escape(str(self.folder / name)))

    def fetch(self, numbers: list[str | None]) -> list[Cells]:
        """Each column by its expression for a number, or as text. NaN there marks a stray cell."""
        self._load(dict(enumerate(numbers)))
        columns = [self._column(i, number) for i, number in enumerate(numbers)]
        if strays := [i for i, cells in enumerate(columns) if cells is None]:
            self._load(dict.fromkeys(strays))
        return [self._text(i) if cells is None else cells for i, cells in enumerate(columns)]

    def _load(self, numbers: dict[int, str | None]) -> None:
        parts = [
            f"""{number or f"coalesce(c{i}::VARCHAR, '')"} AS c{i}"""
            for i, number in numbers.items()
        ]
        self.run(f"CREATE OR REPLACE TABLE loaded AS SELECT {', '.join(parts)} FROM cells")

    def _column(self, i: int, number: str | None) -> Cells | None:
        if number is None:
            return self._text(i)
        found = self._array(f"c{i}")
        values = np.ma.filled(found, np.nan)
        sound = np.count_nonzero(abs(values) < LARGEST) == np.ma.count(found)
        return values if sound else None

    def _text(self, i: int) -> Text:
        [(distinct,)] = self.run(f"SELECT approx_count_distinct(c{i}) FROM loaded").fetchall()
        if not 0 < distinct < 50_000:  # past that, making an enum takes longer than it saves
            return Text.of(self._array(f"c{i}").tolist())
        in_order = f"SELECT c{i} FROM loaded GROUP BY c{i} ORDER BY min(rowid)"
        levels = [level for (level,) in self.run(in_order).fetchall()]
        self.run(f"CREATE TYPE levels{i} AS ENUM ({in_order})")
        return Text(levels, self._array(f"enum_code(c{i}::levels{i})::INTEGER"))

    def _array(self, expression: str) -> np.ndarray:
        return np.asanyarray(self.run(f"SELECT {expression} AS v FROM loaded").fetchnumpy()["v"])


@contextmanager
def scratch_database() -> Iterator[Database]:
    with tempfile.TemporaryDirectory(prefix="mlplab-") as folder:
        offline = dict.fromkeys(["autoinstall_known_extensions", "autoload_known_extensions"], "0")
        # Closing it ends its threads, which a forked worker must not inherit.
        with duckdb.connect(config={**offline, "temp_directory": folder}) as connection:
            connection.execute("SET enable_progress_bar = false")
            connection.execute("PRAGMA disable_optimizer")  # it is quadratic in the columns
            yield Database(connection, Path(folder))


def literal(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"
