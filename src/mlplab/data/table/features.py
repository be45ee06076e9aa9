"""Which columns a network can learn from, and which it would only memorise."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Literal

import numpy as np

from mlplab.data.table.encoding import Column, Feature
from mlplab.data.table.frame import Cells, Floats, Frame, Problems, Text, as_text, joined, take
from mlplab.data.table.parse.categories import Matching, choose_matching
from mlplab.data.table.parse.numbers import is_number
from mlplab.data.table.parse.values import FEW, date_order, kind_of, note_on_bounds
from mlplab.data.table.statistics import count_distinct, row_keys, some_of, unexplained
from mlplab.text import listed, quoted

ID_NAME = re.compile(r"(?i:(^|[\W_])(id|uuid|guid)$|^id[\W_])|[a-z](Id|ID)$")
SUBJECT_NAME = re.compile(
    r"(?i)(patient|subject|subj|participant|person|respondent|individual|customer|client|user|"
    r"student|employee|household|family|animal|account|session|speaker|mrn)"
    r"[\W_]?(?P<suffix>id|no\.?|nr\.?|num|number|code|key|name)?"
)
_STUDY_NAMES = ("id", "patient", "subject", "participant")
_INDEX_NAME = re.compile(r"(?i)unnamed: \d+|index|idx|row[\W_]?(n\w*)?|no\.?|nr\.?|#|__index\w+")
_TIME_NAME = re.compile(r"(?i)(^|[\W_])(year|yr|quarter|month|week|day|hour|time|age)s?($|[\W_])")
_FEW_SUBJECTS = 5  # too few to hold any out
GLANCE = 50_000  # rows to judge a column by: folding a million names is slow


@dataclass(frozen=True)
class Roles:
    """What the user has said about the columns."""

    targets: tuple[str, ...]
    task: Literal["auto", "classification", "regression"] = "auto"
    drop: tuple[str, ...] = ()
    keep: tuple[str, ...] = ()
    categorical: tuple[str, ...] = ()
    group: str | None = None
    time: str | None = None
    duplicates: Literal["together", "anywhere"] = "together"

    def target_names(self, frame: Frame) -> list[str]:
        return [frame.find(name, "data.target") for name in self.targets]

    def named(self, frame: Frame, *roles: str) -> set[str]:
        """The columns in `drop`, `keep` or `categorical`, as this table spells them."""
        return {frame.find(name, f"data.{role}") for role in roles for name in getattr(self, role)}

    def set_aside(self, frame: Frame) -> dict[str, str]:
        """The columns that a setting keeps from being inputs, each with that setting."""
        aside = dict.fromkeys(self.named(frame, "drop"), "data.drop")
        chosen = self.named(frame, "keep", "categorical")
        for role, name in {"data.group": self.group, "data.time": self.time}.items():
            if name and frame.find(name, role) not in chosen:
                aside[frame.find(name, role)] = role
        return aside

    def candidates(self, frame: Frame) -> list[str]:
        others = {*self.target_names(frame), *self.set_aside(frame)}
        return [name for name in frame.columns if name not in others]


def choose_columns(
    frames: list[Frame], roles: Roles, problems: Problems, notes: list[str]
) -> tuple[list[Column], dict[str, str]]:
    """The columns to use, and why each other is left out. Only the main file decides."""
    main, columns, left_out = frames[0], [], roles.set_aside(frames[0])
    categorical, chosen = roles.named(main, "categorical"), roles.named(main, "keep", "categorical")
    distinct_rows = cache(lambda: count_distinct(row_keys(main.columns.values(), len(main))))
    for position, name in enumerate(roles.candidates(main)):
        guess = name not in chosen
        if guess and is_named_identifier(main, name):
            left_out[name] = "identifier"
            continue
        coded = name in categorical or (guess and ID_NAME.search(name))
        kind = "category" if coded else kind_of(main, name)
        if kind == "category" and not coded:
            notes += _note_on_numbers(main, name)
        if kind == "category" and guess:
            glance = Matching().apply(take(main.columns[name], slice(GLANCE)), main.spelling)
            if reason := names_rows(glance):
                left_out[name] = reason
                continue

        matching, guesses = Matching(), note_on_bounds(main, name) if kind == "number" else []
        if kind == "category":
            matching, guesses = choose_matching(name, main.columns[name], main.spelling)
        order = date_order(main, name) if kind == "date" else None
        feature = Feature(
            name=name, kind=kind, position=position, matching=matching, date_order=order
        )
        with problems.collect():
            cells = feature.read(main)
            if reason := says_nothing(cells):
                left_out[name] = reason
            elif kind == "number" and guess and _is_row_number(name, cells, distinct_rows):
                left_out[name] = "row number"
            else:
                columns.append(Column(feature, joined([cells, *map(feature.read, frames[1:])])))
                notes += guesses
    return columns, left_out


def is_named_identifier(frame: Frame, name: str) -> bool:
    """By its name, unless it has so few values that `site_id` or `subject` are categories."""
    subject = SUBJECT_NAME.fullmatch(name)
    if not subject and not ID_NAME.search(name):
        return False
    cells = take(frame.columns[name], slice(None, None, 1 + len(frame) // GLANCE))
    if not ID_NAME.search(name) and not isinstance(cells, Text) and (cells % 1 > 0).any():
        return False
    values = [level for level in Matching().apply(cells, frame.spelling).levels if level]
    numbered = all(any(map(str.isdigit, value)) for value in values[:FEW])
    surely = (subject and subject["suffix"]) or (numbered and name.lower() in _STUDY_NAMES)
    return len(values) > (_FEW_SUBJECTS if surely else FEW)


def may_identify(name: str, cells: Cells) -> bool:
    """Whether a column that is used as an input is named like an identifier all the same."""
    named = ID_NAME.search(name) or SUBJECT_NAME.fullmatch(name)
    return bool(named) and len(as_text(take(cells, slice(GLANCE))).levels) > _FEW_SUBJECTS


def acts_as_identifier(cells: Cells, target: Cells, others: list[Column], rows: int) -> bool:
    """Whether rows that share a category are near copies, in the target and in most numbers."""
    numbers = [other.cells for other in others if not isinstance(other.cells, Text)]
    if not isinstance(cells, Text) or len(numbers) < 2:
        return False
    some = some_of(np.arange(rows))
    if len(cells.take(slice(rows)).levels) <= FEW or unexplained(target, cells, some) > 0.05:
        return False
    return 2 * sum(unexplained(other, cells, some) < 0.1 for other in numbers) > len(numbers)


def says_nothing(cells: Cells) -> str | None:
    if isinstance(cells, Text):
        constant, empty = len(cells.levels) == 1, not any(cells.levels)
    else:
        constant, empty = bool((cells == cells[0]).all()), bool(np.isnan(cells).all())
    if empty:
        return "empty"
    return "constant" if constant else None


def names_rows(cells: Text, named_id: bool = False) -> str | None:
    """Why this text is no set of categories: it differs in most rows, or is whole sentences."""
    counts = [rows for level, rows in zip(cells.levels, cells.counts(), strict=True) if level]
    words = np.mean([level.count(" ") + 1 for level in cells.levels[:1000]])
    many = len(counts) > FEW and (named_id or words >= 6 or 2 * len(counts) > sum(counts))
    if many or len(counts) == sum(counts) > 5:
        return "free text" if words >= 4 else "identifier"
    return None


def _note_on_numbers(frame: Frame, name: str) -> list[str]:
    """Names the words that keep a column of mostly numbers from being read as numbers."""
    cells = as_text(frame.columns[name]).levels[:1000]
    cells = [cell for cell in cells if Matching().key(cell, frame.spelling)]
    words = [cell for cell in cells if not is_number(cell)]
    if not 0 < 2 * len(words) < len(cells):
        return []
    return [
        f"{quoted(name)} is not read as numbers, because of {listed(words, 3)}. "
        "If such cells mean missing, name them in data.missing"
    ]


def _is_row_number(name: str, values: Cells, distinct_rows: Callable[[], int]) -> bool:
    """Years or days are a quantity, even with one row for each."""
    assert not isinstance(values, Text)
    if _TIME_NAME.search(name) or not counts_rows(name, values, distinct_rows):
        return False
    return not 1500 <= np.nanmin(values) <= np.nanmax(values) <= 2100


def counts_rows(name: str, values: Floats, distinct_rows: Callable[[], int]) -> bool:
    """Whole numbers, a new one in nearly every row, that have no gaps or the name of an index."""
    if (values[:1000] % 1 > 0).any() or (values % 1 > 0).any():
        return False
    distinct = np.unique(values[~np.isnan(values)])
    if _INDEX_NAME.fullmatch(name):
        return 2 * len(distinct) > distinct_rows()
    gapless = len(distinct) > 5 and np.ptp(distinct) < 1.1 * len(distinct)
    return bool(gapless and len(distinct) >= 0.95 * distinct_rows())
