"""A table in memory, before anything is assumed about what its cells mean."""

import difflib
import re
import unicodedata
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mlplab.errors import InputError

Floats = NDArray[np.float64]
Ints = NDArray[np.integer[Any]]
Mask = NDArray[np.bool_]
Decimal = Literal["point", "comma"]

MAX_COLUMNS = 10_000
MAX_CELLS = 250_000_000
MISSING = ("", "na", "n/a", "#n/a", "<na>", "nan", "nat", "null", "?")


def fold(text: str) -> str:
    """What names and labels are compared by: spaces, letter case and a final `.0` do not count."""
    text = " ".join(unicodedata.normalize("NFC", text).casefold().split())
    return re.sub(r"^(-?\d+)[.,]0$", r"\1", text) if text.endswith("0") else text


def quoted(text: str) -> str:
    """For a message: short, and with no control character for a terminal to obey."""
    return repr(text if len(text) <= 40 else f"{text[:37]}...")


def listed(names: Sequence[str], most: int = 8) -> str:
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(map(quoted, names[:most])) + more


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def check_size(source: str, rows: int, columns: int) -> None:
    if columns > MAX_COLUMNS or rows * columns > MAX_CELLS:
        raise InputError(
            f"{source} has about {rows:,} rows of {columns:,} columns, and the limits are "
            f"{MAX_COLUMNS:,} columns and {MAX_CELLS:,} cells. Save a part of it."
        )


@dataclass(frozen=True)
class Spelling:
    """What the user has said about how a file is written. None leaves it to the file."""

    encoding: str | None = None
    delimiter: str | None = None
    sheet: str | None = None
    decimal: Decimal | None = None
    date_order: Literal["dmy", "mdy"] | None = None
    missing: tuple[str, ...] = ()
    predicting: bool = False

    def option(self, name: str, value: str) -> str:
        """How to give one of these on the command line."""
        if self.predicting:
            return f"--{name.replace('_', '-')} {value}"
        return f"data.{name}={value}"

    @cached_property
    def markers(self) -> frozenset[str]:
        return frozenset([*MISSING, *map(fold, self.missing)])


class Text(NamedTuple):
    """Each distinct cell is held, and later parsed, once."""

    levels: list[str]
    codes: Ints

    @classmethod
    def of(cls, cells: Iterable[str]) -> "Text":
        numbers: dict[str, int] = {}
        codes = np.fromiter((numbers.setdefault(cell, len(numbers)) for cell in cells), np.int32)
        return cls(list(numbers), codes)

    def map(self, change: Callable[[str], str]) -> "Text":
        levels, codes = Text.of(map(change, self.levels))
        return Text(levels, codes[self.codes])

    def take(self, rows: Ints) -> "Text":
        used, codes = np.unique(self.codes[rows], return_inverse=True)
        return Text([self.levels[level] for level in used], codes)

    def counts(self) -> Ints:
        return np.bincount(self.codes, minlength=len(self.levels))

    def where(self, test: Callable[[str], bool]) -> Mask:
        return np.array([test(level) for level in self.levels], bool)[self.codes]


Cells = Floats | Text  # numbers, with NaN for a missing one, or text


def as_text(cells: Cells) -> Text:
    if isinstance(cells, Text):
        return cells
    values, codes = np.unique(cells, return_inverse=True)
    return Text([repr(v).removesuffix(".0") if v == v else "" for v in values.tolist()], codes)


def take(cells: Cells, rows: Ints) -> Cells:
    return cells.take(rows) if isinstance(cells, Text) else cells[rows]


@dataclass(frozen=True)
class Wanted:
    """What the caller knows of the columns before reading."""

    names: tuple[str, ...]  # by these the header is told from a title
    text: tuple[str, ...] = ()  # to be kept as spelt, even if they hold numbers

    def is_text(self, name: str) -> bool:
        return fold(name) in map(fold, self.text)


@dataclass(frozen=True)
class Frame:
    source: str
    columns: dict[str, Cells]
    row_numbers: Ints  # counted from 1, below the header
    spelling: Spelling  # with the decimal mark that the file shows, if it shows one
    notes: list[str] = field(default_factory=list)

    def __len__(self) -> int:
        return len(self.row_numbers)

    def find(self, name: str, role: str) -> str:
        """This table's spelling of a column's name."""
        if name.strip() in self.columns:
            return name.strip()
        matches = [own for own in self.columns if fold(own) == fold(name)]
        if len(matches) != 1:
            raise no_such_column(self.source, name, list(self.columns), role)
        return matches[0]

    def take(self, rows: Ints) -> "Frame":
        if len(rows) == len(self):
            return self
        columns = {name: take(cells, rows) for name, cells in self.columns.items()}
        return replace(self, columns=columns, row_numbers=self.row_numbers[rows])

    def empty_rows(self) -> Mask:
        empty = np.ones(len(self), bool)
        for cells in self.columns.values():
            empty &= cells.where(_blank) if isinstance(cells, Text) else np.isnan(cells)
            if not empty.any():
                break
        return empty

    def cell(self, name: str, level: int) -> str:
        """Where a text column first has this value, for a message."""
        levels, codes = as_text(self.columns[name])
        row = self.row_numbers[np.argmax(codes == level)]
        return f"{self.source}, row {row:,}: {quoted(levels[level])} in column {quoted(name)}"


def _blank(cell: str) -> bool:
    return not cell.strip()


def no_such_column(source: str, name: str, columns: Sequence[str], role: str) -> InputError:
    close = difflib.get_close_matches(name, columns, n=1)
    guess = f" Did you mean {quoted(close[0])}?" if close else ""
    return InputError(
        f"{role}: {source} has no column {quoted(name)}.{guess} "
        f"Its columns are {listed(columns, 100)}."
    )
