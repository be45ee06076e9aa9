"""The header: which of a file's first rows it is, and the names that it gives."""

from collections import Counter
from collections.abc import Sequence

from mlplab.data.table.frame import Wanted, fold
from mlplab.errors import InputError
from mlplab.text import quoted

SEARCHED_ROWS = 100


def find_header(rows: Sequence[Sequence[str]], wanted: Wanted) -> int | None:
    """The first row that names a wanted column, and is too full to be a title."""
    names = set(map(fold, wanted.names))
    return next((i for i in full_rows(rows) if names & set(map(fold, rows[i]))), None)


def full_rows(rows: Sequence[Sequence[str]]) -> list[int]:
    filled = [sum(bool(cell.strip()) for cell in row) for row in rows]
    most = max(filled, default=0)
    return [i for i, count in enumerate(filled) if 2 * count > most]


def column_names(source: str, header: Sequence[str]) -> list[str]:
    names = [name.strip() or f"Unnamed: {i}" for i, name in enumerate(header)]
    for name, count in Counter(names).items():
        if count > 1:
            raise InputError(
                f"{source} has {count} columns named {quoted(name)}. Its header must give each "
                "column a name of its own."
            )
    return names
