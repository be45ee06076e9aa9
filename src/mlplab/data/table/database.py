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
        values = self.run(f"SELECT c{i} FROM loaded").fetchnumpy()[f"c{i}"]
        return (
            np.ma.filled(values, np.nan) if np.ma.filled(abs(values) < LARGEST, 1).all() else None
        )

    def _text(self, i: int) -> Text:
        return Text.of(self.run(f"SELECT c{i} FROM loaded").fetchnumpy()[f"c{i}"].tolist())


@contextmanager
def scratch_database() -> Iterator[Database]:
    with tempfile.TemporaryDirectory(prefix="mlplab-") as folder:
        offline = dict.fromkeys(["autoinstall_known_extensions", "autoload_known_extensions"], "0")
        # Closing it ends its threads, which a forked worker must not inherit.
        with duckdb.connect(config={**offline, "temp_directory": folder}) as connection:
            connection.execute("SET enable_progress_bar = false")
            yield Database(connection, Path(folder))


def literal(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"
