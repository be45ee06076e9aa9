"""A table in memory, before anything is assumed about what its cells mean."""

import difflib
import itertools
import re
import shlex
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mlplab.errors import InputError
from mlplab.text import listed, quoted

Floats = NDArray[np.float64]
Ints = NDArray[np.integer[Any]]
Mask = NDArray[np.bool_]
Decimal = Literal["point", "comma"]

MAX_BYTES = 2 * 2**30
MAX_COLUMNS = 10_000
MAX_CELLS = 250_000_000
_MISSING = ("", "na", "n/a", "#n/a", "<na>", "nan", "nat", "null", "?")
# Missing among numbers and dates, though any of these may be a category.
_PLACEHOLDERS = ("-", "--", "\u2013", "\u2014", ".", "none", "missing", "#div/0!", "#value!")


def fold(text: str) -> str:
    """What names and labels are compared by: spaces, letter case and a final `.0` do not count."""
    text = " ".join(unicodedata.normalize("NFC", text).casefold().split())
    return re.sub(r"^(-?\d+)[.,]0$", r"\1", text) if text.endswith("0") else text


def check_size(source: str, rows: int, columns: int) -> None:
    if columns > MAX_COLUMNS or rows * columns > MAX_CELLS:
        raise InputError(
            f"{source} reaches about row {rows:,} and column {columns:,}. The limits are "
            f"{MAX_COLUMNS:,} columns and {MAX_CELLS:,} cells. Delete stray cells, or save a part."
        )


def check_unpacked(source: str, size: int) -> None:
    if size > MAX_BYTES:
        raise InputError(
            f"{source} unpacks to more than the limit of {MAX_BYTES >> 20:,} MiB. "
            "Save a part of it, or leave out its longest columns."
        )


class Problems(list[str]):
    """Several mistakes in one message, so that a file is corrected in one go."""

    @contextmanager
    def collect(self) -> Iterator[None]:
        """An `InputError` ends this block and is kept for `check`."""
        try:
            yield
        except InputError as error:
            self.append(str(error))

    def check(self) -> None:
        lines = list(dict.fromkeys(self))
        if len(lines) > 20:
            lines[20:] = [f"{len(lines) - 20:,} more columns have mistakes."]
        if lines:
            raise InputError("\n".join(lines))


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
    header: bool | None = None
    doubtful: str = ","  # the marks that, with no other sign, may stand for thousands or decimals

    def option(self, name: str, value: str) -> str:
        """How to give one of these on the command line."""
        if self.predicting:
            return f"--{name.replace('_', '-')} {value}"
        return f"data.{name}={value}"

    def header_option(self, present: bool) -> str:
        if self.predicting:
            return "--header" if present else "--no-header"
        return self.option("header", str(present).lower())

    @cached_property
    def markers(self) -> frozenset[str]:
        """The cells that mean missing in any column, folded."""
        return frozenset([*_MISSING, *map(fold, self.missing)])

    @cached_property
    def gaps(self) -> frozenset[str]:
        """Those that mean missing among numbers and dates."""
        return self.markers.union(_PLACEHOLDERS)

    def is_gap(self, cell: str) -> bool:
        return fold(cell) in self.gaps


class Text(NamedTuple):
    """Each distinct cell is held, and later parsed, once."""

    levels: list[str]
    codes: Ints

    @classmethod
    def of(cls, cells: Iterable[str]) -> "Text":
        numbers: dict[str, int] = defaultdict(itertools.count().__next__)
        codes = np.fromiter(map(numbers.__getitem__, cells), np.int32)
        return cls(list(numbers), codes)

    def map(self, change: Callable[[str], str]) -> "Text":
        levels, codes = Text.of(map(change, self.levels))
        return Text(levels, codes[self.codes])

    def take(self, rows: Ints | slice) -> "Text":
        used = Text(self.levels, codes := self.codes[rows]).counts() > 0
        levels = list(itertools.compress(self.levels, used))
        return Text(levels, (np.cumsum(used, dtype=np.int32) - 1)[codes])

    def counts(self) -> Ints:
        return np.bincount(self.codes, minlength=len(self.levels))

    def where(self, test: Callable[[str], object]) -> Mask:
        return np.array([bool(test(level)) for level in self.levels], bool)[self.codes]


Cells = Floats | Text  # numbers, with NaN for a missing one, or text


def as_text(cells: Cells) -> Text:
    if isinstance(cells, Text):
        return cells
    values, codes = np.unique(cells, return_inverse=True)
    return Text([repr(v).removesuffix(".0") if v == v else "" for v in values.tolist()], codes)


def take(cells: Cells, rows: Ints | slice) -> Cells:
    return cells.take(rows) if isinstance(cells, Text) else cells[rows]


def joined(parts: Sequence[Cells]) -> Cells:
    """A column of the main file, and after it the test file's."""
    if len(parts) == 1:
        return parts[0]
    first, second = parts
    if isinstance(first, Text) and isinstance(second, Text):
        codes = np.concatenate([first.codes, second.codes + len(first.levels)])
        return Text(first.levels + second.levels, codes).map(str)
    return np.concatenate([first, second])


@dataclass(frozen=True)
class Wanted:
    """What the caller knows of the columns before reading."""

    names: tuple[str, ...]  # by these the header is told from a title
    text: tuple[str, ...] = ()  # to be kept as spelt, even if they hold numbers
    targets: tuple[str, ...] = ()  # likewise, if they have few enough values to be classes
    width: int | None = None  # of a training file with no header, targets included

    def is_text(self, name: str, sample: Sequence[str] | None = None) -> bool:
        if sample is not None and fold(name) in map(fold, self.targets):
            return len(set(sample)) <= 100
        return fold(name) in self._folded

    @cached_property
    def _folded(self) -> set[str]:
        return set(map(fold, self.text))


@dataclass(frozen=True)
class Frame:
    source: str
    columns: dict[str, Cells]
    row_numbers: Ints  # counted from 1, below the header
    spelling: Spelling  # with the decimal mark that the file shows, if it shows one
    notes: list[str] = field(default_factory=list)
    headerless: bool = False

    def __len__(self) -> int:
        return len(self.row_numbers)

    def find(self, name: str, role: str) -> str:
        """This table's spelling of a column's name."""
        if name.strip() in self.columns:
            return name.strip()
        matches = [own for own in self.columns if fold(own) == fold(name)]
        if len(matches) == 1:
            return matches[0]
        folded = {fold(own): own for own in self.columns}
        close = difflib.get_close_matches(fold(name), folded, n=1)
        close = close or [own for own in folded if fold(name) in own]
        advice = _did_you_mean(folded[close[0]], role) if close else ""
        if name.isdecimal() and not all(map(str.isdecimal, self.columns)):
            option = self.spelling.header_option(False)
            advice += f" If its first row is data, give {option} to number the columns from 0."
        raise InputError(
            f"{role}: {self.source} has no column {_whole(name)}.{advice} "
            f"Its columns are {listed(list(self.columns), 100, _whole)}."
            + "".join(f"\nNote: {note}" for note in self.notes)
        )

    def take(self, rows: Ints) -> "Frame":
        if len(rows) == len(self):
            return self
        columns = {name: take(cells, rows) for name, cells in self.columns.items()}
        return replace(self, columns=columns, row_numbers=self.row_numbers[rows])

    def empty_rows(self) -> Mask:
        empty = np.ones(len(self), bool)
        for cells in self.columns.values():
            empty &= ~cells.where(str.strip) if isinstance(cells, Text) else np.isnan(cells)
            if not empty.any():
                break
        return empty

    def cell(self, name: str, level: int) -> str:
        """Where a text column first has this value, for a message."""
        levels, codes = as_text(self.columns[name])
        row = self.row_numbers[np.argmax(codes == level)]
        return f"{self.source}, row {row:,}: {quoted(levels[level])} in column {quoted(name)}"


def _whole(name: str) -> str:
    """A name is shown as it must be typed, unless it is too long to be one."""
    return repr(name) if len(name) <= 500 else quoted(name)


def _did_you_mean(name: str, role: str) -> str:
    """With the argument that Hydra and a shell accept, if `role` is a key of the config."""
    value = " ".join(name.split())
    question = f" Did you mean {_whole(name)}?"
    if not re.fullmatch(r"data\.\w+", role) or not value.isprintable() or len(name) > 500:
        return question
    if not re.fullmatch(r"(?!(null|true|false|inf|nan)$)[a-z_][a-z_0-9]*", value.lower()):
        value = '"' + value.replace('"', '\\"').replace("${", "\\${") + '"'
    if role in ("data.drop", "data.keep", "data.categorical"):
        value = f"[{value}]"
    return f"{question} Write {shlex.quote(f'{role}={value}')}."
