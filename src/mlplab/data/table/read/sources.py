"""Any source of a table to a `Frame`. A format's library is imported when it is needed."""

import os
from pathlib import Path
from typing import Any

from mlplab.data.table.frame import MAX_BYTES, Frame, Spelling, Wanted
from mlplab.data.table.read.memory import read_columns
from mlplab.errors import InputError

MAX_WORKBOOK_BYTES = 100 * 2**20  # compressed XML, which takes some 30 times that in memory
_WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")


def read_table(source: Any, wanted: Wanted, spelling: Spelling) -> Frame:
    if not isinstance(source, str | os.PathLike):
        return read_columns(source, wanted, spelling)
    path = Path(source).expanduser()
    if not path.is_file():
        raise InputError(f"{path} is not a file" if path.exists() else f"{path}: no such file")
    if not os.access(path, os.R_OK):
        raise InputError(f"{path} cannot be read: permission denied")
    suffix = path.suffix.lower()
    if suffix in (".zip", ".7z", ".zst", ".tgz") or ".tar" in path.suffixes[-2:]:
        raise InputError(f"{path} is an archive. Unpack it, and name the table inside.")
    limit = MAX_WORKBOOK_BYTES if suffix in _WORKBOOKS else MAX_BYTES
    if (size := path.stat().st_size) > limit:
        raise InputError(
            f"{path} is {size / 2**20:,.0f} MiB, and the limit for such a file is "
            f"{limit // 2**20:,} MiB. Save it as Parquet, or save a part of it."
        )
    if suffix in _WORKBOOKS:
        from mlplab.data.table.read.workbook import read_workbook as read
    elif suffix in (".parquet", ".pq"):
        from mlplab.data.table.read.database import read_parquet as read
    else:
        from mlplab.data.table.read.delimited import read_delimited as read
    return read(path, wanted, spelling)
