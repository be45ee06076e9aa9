"""Rows that are not independent of each other, and so must stay on one side of every split."""

import numpy as np

from mlplab.data.splitter import join_units
from mlplab.data.table.encoding import Column
from mlplab.data.table.features import SUBJECT_NAME, Roles, is_named_identifier, may_identify
from mlplab.data.table.frame import Cells, Floats, Frame, Ints, Mask, Text, as_text, fold, joined
from mlplab.data.table.parse.values import labels
from mlplab.data.table.statistics import count_distinct, row_keys
from mlplab.errors import InputError
from mlplab.text import counted, quoted


def find_units(
    frames: list[Frame], roles: Roles, columns: list[Column], left_out: list[str], notes: list[str]
) -> Ints:
    """Join the rows of each group, and then those that share an identifier."""
    main, rows = frames[0], sum(map(len, frames))
    units = join_units([group_keys(frames, roles.group)] if roles.group else [], rows)
    # An identifier ties rows together even if the user has dropped it.
    dropped = [name for name in roles.named(main, "drop") if is_named_identifier(main, name)]
    doubtful = [feature.name for feature, cells in columns if may_identify(feature.name, cells)]
    may_join = roles.duplicates == "together" and not roles.group and not roles.time
    names = [name for name in left_out + dropped + doubtful if _repeats(frames, name)]
    keys = {name: group_keys(frames, name) for name in names}
    # Subjects come first, and then whichever column makes the smallest units.
    names.sort(key=lambda n: (not SUBJECT_NAME.fullmatch(n), -count_distinct(keys[n]), n))
    for name in sorted(names, key=lambda name: name in doubtful):
        wider = join_units([units, keys[name]], rows)
        if (wider == units).all():
            continue
        lost = np.isin(wider[: len(main)], wider[len(main) :]).mean()  # to a test file
        splittable = np.bincount(wider).max() <= rows / 4 and lost <= 0.5
        if may_join and name not in doubtful and splittable:
            units = wider
            notes.append(
                f"{quoted(name)} repeats, so rows that share it stay on one side of every split. "
                "data.duplicates=anywhere splits them freely"
            )
        else:
            notes.append(
                f"{quoted(name)} repeats, and rows that share it may be on both sides of a split. "
                "To score on new ones only, name it in data.group"
            )
    return units


def group_keys(frames: list[Frame], name: str) -> Ints:
    """Equal for the rows of a group. A row with no group is alone."""
    groups = as_text(joined([labels(frame, frame.find(name, "data.group")) for frame in frames]))
    return np.where(groups.where(bool), groups.codes, -1 - np.arange(len(groups.codes)))


def _repeats(frames: list[Frame], name: str) -> bool:
    """Whether every file has this column, and a value of it recurs in the main one."""
    if not all(fold(name) in map(fold, frame.columns) for frame in frames):
        return False
    if isinstance(cells := frames[0].columns[name], Text):
        return any(cells.levels[level].strip() for level in np.flatnonzero(cells.counts() > 1))
    return bool((np.diff(np.sort(cells)) == 0).any())


def join_copies(inputs: list[Cells], y: np.ndarray, units: Ints, notes: list[str]) -> Ints:
    """Join the rows that are copies of each other.

    Equal inputs do not make a copy where chance explains them, as it does among a few columns of
    categories. Holding those rows out together would hide whole combinations from training.
    """
    rows = len(y)
    keys = row_keys(inputs, rows)
    if count_distinct(keys) == rows:
        return units
    _, first, pattern, sizes = np.unique(
        keys, return_index=True, return_inverse=True, return_counts=True
    )
    copies = sizes > 1
    copies[copies] = _are_unlikely(inputs, first[copies], sizes[copies], rows)
    # Columns that repeat each other make any combination look unlikely. One that fills much of
    # the table is common all the same, and more surely so if its targets differ.
    differs = np.bincount(pattern, (y != y[first][pattern]).reshape(rows, -1).any(axis=1)) > 0
    copies &= sizes <= np.maximum(5, rows * np.where(differs, 0.01, 0.05))

    wider = join_units([units, np.where(copies[pattern], first[pattern], np.arange(rows))], rows)
    duplicates = counted(int((sizes[copies] - 1).sum()), "duplicate row")
    if np.bincount(wider).max() > max(rows / 4, 5 * np.bincount(units).max()):
        notes.append(f"{duplicates} would join too many groups into one, so only groups stay whole")
    elif copies.any():
        notes.append(f"{duplicates}, never split from the original")
        units = wider
    if count := int((sizes[~copies] - 1).sum()):
        notes.append(f"{counted(count, 'row')} with a common combination of inputs, split freely")
    return units


def _are_unlikely(inputs: list[Cells], first: Ints, sizes: Ints, rows: int) -> Mask:
    """Whether independent columns would give fewer than half a row like each of these."""
    shares = []
    for cells in inputs:
        if isinstance(cells, Text):
            alike = cells.counts()[cells.codes[first]]
        else:  # a measurement's own repeats are no evidence that its value is common
            ordered, own = np.sort(cells), cells[first]
            alike = np.searchsorted(ordered, own, "right") - np.searchsorted(ordered, own) - sizes
        shares.append((alike / rows).astype(np.float32))
    return rows * np.sort(shares, axis=0).prod(axis=0) < 0.5


def apart_from_test_file(
    own: Ints, test: Ints, inputs: list[Cells], units: Ints, time: Floats | None, notes: list[str]
) -> Ints:
    """The main file's rows that tell nothing about the test file's."""
    keys = row_keys(inputs, len(units))
    if np.array_equal(keys[own], keys[test]):
        raise InputError("data.test_path: every training row is also among the test rows")
    what = "duplicate test rows"
    if not np.isin(keys[own][np.isin(units[own], units[test])], keys[test]).all():
        what = "duplicate or share a group with test rows"
    leaks = {what: np.isin(units, units[test])}
    if time is not None:
        leaks["are no earlier than the first test row"] = time >= time[test].min()
    for what, leaking in leaks.items():
        if leaking[own].all():
            raise InputError(f"data.test_path: all the training rows {what}")
        if count := int(leaking[own].sum()):
            notes.append(f"left out {counted(count, 'row')} that {what}")
        own = own[~leaking[own]]
    return own
