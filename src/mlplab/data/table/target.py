"""What to predict: the task, and the rows that have an answer."""

import math
import re
from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from mlplab.data.table.features import ID_NAME, Roles
from mlplab.data.table.frame import Cells, Floats, Frame, Mask, Text, as_text, joined
from mlplab.data.table.parse.categories import Matching, choose_matching
from mlplab.data.table.parse.numbers import parse_number
from mlplab.data.table.parse.values import kind_of, note_on_bounds, quantities
from mlplab.data.table.statistics import Bulk, count_distinct, find_bulk
from mlplab.errors import InputError
from mlplab.text import counted, listed, quoted

MAX_CLASSES = 1000
_WHOLE_CLASSES = 10  # more distinct whole numbers are a quantity, unless they look like codes
_MOST_CODES = 100
_CLASS_NAME = re.compile(r"(?i)(^|[\W_])(class|label|category|type|code|cluster)$")


class Labels(NamedTuple):
    y: np.ndarray  # [rows] of class numbers or of one quantity, or [rows, targets]
    classes: list[str] | None
    names: Sequence[str] = ()

    @property
    def columns(self) -> list[Cells]:
        if self.classes:
            return [Text(self.classes, self.y)]
        return list(self.y.reshape(len(self.y), -1).T)


def read_labels(frames: list[Frame], roles: Roles, notes: list[str]) -> tuple[list[Frame], Labels]:
    """The rows that have a usable target, and a time if they need one, with their targets."""
    main, names = frames[0], roles.target_names(frames[0])
    if len(set(names)) < len(names):
        raise InputError(f"data.target names a column twice: {listed(names)}")
    regression = [_is_regression(main, name, roles.task, notes) for name in names]
    if len(names) > 1 and not all(regression):
        raise InputError(
            f"data.target: {quoted(names[regression.index(False)])} is taken for classes, and "
            "several targets must all be quantities. Train on it alone, or give "
            "data.task=regression if it is a quantity."
        )

    def leave_out(why: str, unfit: Callable[[Frame], Mask]) -> None:
        for i, frame in enumerate(frames):
            if (rows := unfit(frame)).all():
                needs = "a target and a time" if roles.time else "a target"
                raise InputError(f"{frame.source} has no row with {needs}")
            if count := int(rows.sum()):
                notes.append(f"left out {counted(count, 'row')} of {frame.source} {why}")
                frames[i] = frame.take(np.flatnonzero(~rows))

    frames, matching = list(frames), None
    leave_out("with nothing in them", Frame.empty_rows)
    if all(regression):
        notes += [note for name in names for note in note_on_bounds(main, name)]
        leave_out("with no target", lambda frame: np.isnan(_amounts(frame, names).sum(axis=0)))
        for name in sorted(set(names) - roles.named(main, "keep")):
            # One such row would outweigh all the others, in the loss and in every score.
            bulk = find_bulk(_amounts(frames[0], [name])[0], codes=0.05)
            leave_out("with an extreme target", partial(_extreme_rows, name, bulk, notes))
    else:
        cells = _class_cells(frames, names[0])
        matching, guesses = choose_matching(names[0], cells, main.spelling)
        missing = [cell for cell in cells.levels if not matching.key(cell, main.spelling)]
        notes += guesses
        if marks := listed([cell for cell in missing if cell.strip()]):
            notes.append(f"{quoted(names[0])}: {marks} means missing. Rename it if it is a class")
        is_missing = set(missing).__contains__
        leave_out("with no target", lambda frame: _class_cells([frame], names[0]).where(is_missing))
    if time := roles.time:
        leave_out("with no time", lambda frame: np.isnan(times(frame, time)))
    return frames, make_labels(frames, names, matching)


def times(frame: Frame, time: str) -> Floats:
    name = frame.find(time, "data.time")
    if (kind := kind_of(frame, name)) not in ("number", "date"):
        raise InputError(f"data.time: {quoted(name)} holds neither dates nor numbers")
    return quantities(frame, name, kind)


def _amounts(frame: Frame, names: list[str]) -> Floats:
    """[targets, rows]"""
    return np.array([quantities(frame, frame.find(n, "data.target"), "number") for n in names])


def _class_cells(frames: list[Frame], name: str) -> Text:
    return as_text(joined([as_text(f.columns[f.find(name, "data.target")]) for f in frames]))


def _is_regression(frame: Frame, name: str, task: str, notes: list[str]) -> bool:
    """With a note if the numbers could be read either way."""
    if task != "auto" or kind_of(frame, name) != "number":
        return task == "regression"
    try:
        values = quantities(frame, name, "number")
    except InputError as error:
        raise InputError(f"{error} If these are labels, give data.task=classification.") from None
    known = values[~np.isnan(values)]
    distinct = np.unique(known)
    if len(distinct) <= 2:
        return False
    if (distinct % 1).any() or len(distinct) > min(_MOST_CODES, len(known) / 3):
        return True
    named = _CLASS_NAME.search(name) or ID_NAME.search(name)
    codes = len(distinct) <= _WHOLE_CLASSES or named or _are_codes(frame, name, values)
    guess, other = ("classes", "regression") if codes else ("a quantity", "classification")
    notes.append(
        f"{quoted(name)} has {len(distinct)} whole numbers, taken for {guess}. "
        f"If that is wrong, give data.task={other}"
    )
    return not codes


def _are_codes(frame: Frame, name: str, y: Floats) -> bool:
    """A quantity has rare values at its ends, or the columns that vary with it follow its order."""
    rows = np.flatnonzero(~np.isnan(y))[:: 1 + len(y) // 20_000]
    _, group, sizes = np.unique(y[rows], return_inverse=True, return_counts=True)
    if sizes.max() > 20 * sizes.min():
        return False
    spreads, trends = [], []
    for other, cells in frame.columns.items():
        if other == name or isinstance(cells, Text):
            continue
        values = cells[rows]
        if count_distinct(values) == len(rows) and not (values % 1).any():
            continue  # it may number the rows of a file that is sorted by class
        ranks = np.searchsorted(np.sort(values), values)
        means = np.bincount(group, ranks) / sizes
        if means.var() > ranks.var() * max(0.2, 3 * np.mean(1 / sizes)):  # more than by chance
            spreads.append(means.var() / ranks.var())
            trends.append(spreads[-1] * np.corrcoef(means, np.arange(len(means)))[0, 1] ** 2)
    return math.fsum(trends) < 0.4 * math.fsum(spreads)


def _extreme_rows(name: str, bulk: Bulk, notes: list[str], frame: Frame) -> Mask:
    [y] = _amounts(frame, [name])
    extreme = bulk.excludes(y)
    # A test file with more than a few is on another scale, which is checked later.
    if not 0 < extreme.sum() <= max(1, 0.05 * len(y)):
        return np.zeros(len(y), bool)
    values = listed([f"{value:g}" for value in np.unique(y[extreme])], 3, str)
    notes.append(
        f"{quoted(name)} has extreme values, taken for mistakes: {values}. "
        "If they are real, name the target in data.keep"
    )
    return extreme


def make_labels(frames: list[Frame], names: list[str], matching: Matching | None) -> Labels:
    """Classes, each named by its most common spelling, or with no `matching`, quantities."""
    if matching is None:
        y = np.hstack([_amounts(frame, names) for frame in frames])
        for name, values in zip(names, y, strict=True):
            if not np.ptp(values):
                raise InputError(f"data.target: {quoted(name)} is {values[0]:g} in every row")
        return Labels(y[0] if len(names) == 1 else y.T.copy(), None, names)
    name, cells = quoted(names[0]), _class_cells(frames, names[0])
    keys = [matching.key(level, frames[0].spelling) for level in cells.levels]
    spellings: dict[str, str] = {}
    for level in np.argsort(-cells.counts(), kind="stable"):
        spellings.setdefault(keys[level], cells.levels[level].strip())
    if len(spellings) < 2:
        raise InputError(f"data.target: {name} is {quoted(cells.levels[0])} in every row")
    if len(spellings) > MAX_CLASSES or len(spellings) == len(cells.codes):
        raise InputError(
            f"data.target: {name} has {len(spellings):,} classes in {len(cells.codes):,} "
            f"rows. Classes must repeat, and the limit is {MAX_CLASSES:,}. "
            "For a quantity, give data.task=regression."
        )
    numbers = {label: i for i, label in enumerate(sorted(spellings, key=_natural_order))}
    classes = np.array([numbers[key] for key in keys], np.int64)[cells.codes]
    return Labels(classes, [spellings[label] for label in numbers], names)


def _natural_order(label: str) -> tuple[float, str]:
    number = parse_number(label, "point")
    return math.inf if math.isnan(number) else number, label
