"""Parquet files."""

import re
import shutil
from pathlib import Path

import numpy as np

from mlplab.data.table.frame import Frame, Spelling, Wanted, check_size, check_unpacked
from mlplab.data.table.read.database import Database, scratch_database
from mlplab.data.table.read.header import column_names

_NUMERIC_TYPES = re.compile(r"U?(TINY|SMALL|BIG|HUGE)INT|U?INTEGER|FLOAT|DOUBLE|DECIMAL\([\d,]+\)")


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
