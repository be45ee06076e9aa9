"""Which columns a network can learn from, and which it would only memorise."""

import re
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, field
from functools import cache

import numpy as np

from mlplab.data.table.association import some_of, unexplained
from mlplab.data.table.encoding import Feature
from mlplab.data.table.frame import Cells, Floats, Frame, Ints, Text, as_text, take
from mlplab.data.table.parse.categories import Matching, choose_matching
from mlplab.data.table.parse.values import FEW, date_order, is_number, kind_of, note_on_bounds
from mlplab.data.table.problems import Problems
from mlplab.text import listed, quoted

ID_NAME = re.compile(r"(?i:(^|[\W_])(id|uuid|guid)$|^id[\W_])|[a-z](Id|ID)$")
_SUBJECT_NAME = re.compile(
    r"(?i)(patient|subject|subj|participant|person|respondent|individual|customer|client|user|"
    r"student|employee|household|family|animal|account|session|speaker|mrn)"
    r"[\W_]?(?P<suffix>id|no\.?|nr\.?|num|number|code|key|name)?"
)
_STUDY_NAMES = ("id", "patient", "subject", "participant")
_ROW_NUMBER = re.compile(r"(?i)unnamed: \d+|index|idx|row[\W_]?(n\w*)?|no\.?|nr\.?|#|__index\w+")
_TIME_NAME = re.compile(r"(?i)(^|[\W_])(year|yr|quarter|month|week|day|hour|time|age)s?($|[\W_])")
FEW_SUBJECTS = 5  # too few to hold any out
GLANCE = 50_000  # rows: folding a million names is slow


@dataclass
class Choice:
    used: list[tuple[Feature, Cells]] = field(default_factory=list)
    left_out: dict[str, str] = field(default_factory=dict)  # with the reason
    notes: list[str] = field(default_factory=list)


def choose_features(
    frame: Frame,
    names: Iterable[str],
    keep: Collection[str],
    categorical: Collection[str],
    problems: Problems,
) -> Choice:
    distinct_rows = cache(lambda: count_distinct(row_keys(frame.columns.values(), len(frame))))
    choice = Choice()
    for position, name in enumerate(names):
        with problems.collect():
            by_choice = name in keep or name in categorical
            if not by_choice and is_named_identifier(frame, name):
                choice.left_out[name] = "identifier"
                continue
            coded = name in categorical or (ID_NAME.search(name) and not by_choice)
            kind = "category" if coded else kind_of(frame, name)
            if kind == "category" and not by_choice and (reason := _is_no_category(frame, name)):
                choice.left_out[name] = reason
                choice.notes += _note_on_numbers(frame, name)
                continue

            matching, notes = Matching(), note_on_bounds(frame, name) if kind == "number" else []
            if kind == "category":
                matching, notes = choose_matching(name, frame.columns[name], frame.spelling)
                notes += [] if coded else _note_on_numbers(frame, name)
            order = date_order(frame, name) if kind == "date" else None
            feature = Feature(
                name=name, kind=kind, position=position, matching=matching, date_order=order
            )
            cells = feature.read(frame)
            if reason := says_nothing(cells):
                choice.left_out[name] = reason
            elif kind == "number" and not by_choice and _is_row_number(name, cells, distinct_rows):
                choice.left_out[name] = "row number"
            else:
                choice.used.append((feature, cells))
                choice.notes += notes
    return choice


def is_named_identifier(frame: Frame, name: str) -> bool:
    """By its name, unless it has so few values that `site_id` or `subject` are categories."""
    subject = _SUBJECT_NAME.fullmatch(name)
    if not subject and not ID_NAME.search(name):
        return False
    cells = take(frame.columns[name], slice(None, None, 1 + len(frame) // GLANCE))
    if not ID_NAME.search(name) and not isinstance(cells, Text) and (cells % 1 > 0).any():
        return False
    values = [level for level in Matching().apply(cells, frame.spelling).levels if level]
    numbered = all(any(map(str.isdigit, value)) for value in values[:FEW])
    surely = (subject and subject["suffix"]) or (numbered and name.lower() in _STUDY_NAMES)
    return len(values) > (FEW_SUBJECTS if surely else FEW)


def may_identify(name: str, cells: Cells) -> bool:
    """For a column that is used as an input."""
    named = ID_NAME.search(name) or names_subjects(name)
    return bool(named) and len(as_text(take(cells, slice(GLANCE))).levels) > FEW_SUBJECTS


def names_subjects(name: str) -> bool:
    return bool(_SUBJECT_NAME.fullmatch(name))


def acts_as_identifier(cells: Cells, target: Cells, others: list[Cells]) -> bool:
    """Whether rows that share a category are near copies, in the target and in most numbers."""
    numbers = [other for other in others if not isinstance(other, Text)]
    if not isinstance(cells, Text) or len(cells.levels) <= FEW or len(numbers) < 2:
        return False
    rows = some_of(np.arange(len(cells.codes)))
    if unexplained(target, cells, rows) > 0.05:
        return False
    return 2 * sum(unexplained(other, cells, rows) < 0.1 for other in numbers) > len(numbers)


def says_nothing(cells: Cells) -> str | None:
    if isinstance(cells, Text):
        return None if len(cells.levels) > 1 else "constant" if cells.levels[0] else "empty"
    return "constant" if (cells == cells[0]).all() else "empty" if np.isnan(cells).all() else None


def _is_no_category(frame: Frame, name: str) -> str | None:
    cells = as_text(take(frame.columns[name], slice(GLANCE)))
    return names_rows(Matching().apply(cells, frame.spelling), named_id=False)


def names_rows(cells: Text, named_id: bool) -> str | None:
    counts = [rows for level, rows in zip(cells.levels, cells.counts(), strict=True) if level]
    words = np.mean([level.count(" ") + 1 for level in cells.levels[:1000]])
    many = len(counts) > FEW and (named_id or words >= 6 or 2 * len(counts) > sum(counts))
    if many or len(counts) == sum(counts) > 5:
        return "free text" if words >= 4 else "identifier"
    return None


def _note_on_numbers(frame: Frame, name: str) -> list[str]:
    """For a column that was not read as numbers."""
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
    """A count of years or days is a quantity, though it has one row for each."""
    assert not isinstance(values, Text)
    if _TIME_NAME.search(name) or not counts_rows(name, values, distinct_rows):
        return False
    return not 1500 <= np.nanmin(values) <= np.nanmax(values) <= 2100


def counts_rows(name: str, values: Floats, distinct_rows: Callable[[], int]) -> bool:
    """Whole numbers, a new one in nearly every row, that have no gaps or the name of an index."""
    if (values[:1000] % 1 > 0).any() or (values % 1 > 0).any():
        return False
    distinct = np.unique(values[~np.isnan(values)])
    if _ROW_NUMBER.fullmatch(name):
        return 2 * len(distinct) > distinct_rows()
    gapless = len(distinct) > 5 and np.ptp(distinct) < 1.1 * len(distinct)
    return bool(gapless and len(distinct) >= 0.95 * distinct_rows())


def count_distinct(keys: np.ndarray) -> int:
    return 1 + int(np.count_nonzero(np.diff(np.sort(keys))))  # 30 times as fast as np.unique


def row_keys(columns: Iterable[Cells], rows: int) -> Ints:
    """A 64-bit hash of each row's cells."""
    keys = np.zeros(rows, np.uint64)
    for cells in columns:
        # Adding zero makes -0.0 and 0.0 the same bits.
        values = cells.codes + 0.0 if isinstance(cells, Text) else cells + 0.0
        values[np.isnan(values)] = np.inf
        keys ^= values.view(np.uint64)
        keys ^= keys >> np.uint64(32)
        keys *= np.uint64(0x9E3779B97F4A7C15)
        keys ^= keys >> np.uint64(29)
    return keys
