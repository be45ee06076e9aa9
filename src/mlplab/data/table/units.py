"""Rows that are not independent of each other, and so must stay on one side of every split."""

import numpy as np

from mlplab.data.splitter import join_units
from mlplab.data.table.features import count_distinct, names_subjects, row_keys
from mlplab.data.table.frame import Cells, Frame, Ints, Mask, Text, fold
from mlplab.data.table.parse.values import labels
from mlplab.text import counted, quoted


def join_copies(inputs: list[Cells], y: np.ndarray, units: Ints) -> tuple[Ints, list[str]]:
    """Join the rows that are copies of each other.

    Equal inputs do not make a copy where chance explains them, as it does among a few columns of
    categories. Holding those rows out together would hide whole combinations from training.
    """
    rows = len(y)
    keys = row_keys(inputs, rows)
    if count_distinct(keys) == rows:
        return units, []
    _, first, pattern, sizes = np.unique(
        keys, return_index=True, return_inverse=True, return_counts=True
    )
    copies = sizes > 1
    copies[copies] = _are_unlikely(inputs, first[copies], sizes[copies], rows)
    # Columns that repeat each other make any combination look unlikely. One that fills much of
    # the table is common all the same, and more surely so if its targets differ.
    differs = np.bincount(pattern, y != y[first][pattern]) > 0
    copies &= sizes <= np.maximum(5, rows * np.where(differs, 0.01, 0.05))

    wider = join_units([units, np.where(copies[pattern], first[pattern], np.arange(rows))], rows)
    notes, duplicates = [], counted(int((sizes[copies] - 1).sum()), "duplicate row")
    if np.bincount(wider).max() > max(rows / 4, 5 * np.bincount(units).max()):
        notes.append(f"{duplicates} would join too many groups into one, so only groups stay whole")
    elif copies.any():
        notes.append(f"{duplicates}, never split from the original")
        units = wider
    if count := int((sizes[~copies] - 1).sum()):
        notes.append(f"{counted(count, 'row')} with a common combination of inputs, split freely")
    return units, notes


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


def group_keys(frames: list[Frame], name: str) -> Ints:
    """Equal for the rows of a group. A row with no group is alone."""
    groups = joined([labels(frame, frame.find(name, "data.group")) for frame in frames])
    assert isinstance(groups, Text)
    return np.where(groups.where(bool), groups.codes, -1 - np.arange(len(groups.codes)))


def join_identified(
    frames: list[Frame], names: list[str], units: Ints, guess: bool
) -> tuple[Ints, list[str]]:
    """Join the rows that share an identifier, if `guess` allows it and they can still be split."""
    names = [name for name in names if _repeats(frames[0].columns[name])]
    names = [name for name in names if all(_has(frame, name) for frame in frames)]
    keys = {name: group_keys(frames, name) for name in names}
    counts = {name: count_distinct(key) for name, key in keys.items()}
    rows, own, notes = len(units), len(frames[0]), []
    for name in sorted(names, key=lambda name: (not names_subjects(name), -counts[name], name)):
        if counts[name] == rows:
            continue
        wider = join_units([units, keys[name]], rows)
        lost = np.isin(wider[:own], wider[own:]).mean()
        if (wider == units).all():
            continue
        if guess and np.bincount(wider).max() <= rows / 4 and lost <= 0.5:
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
    return units, notes


def _repeats(cells: Cells) -> bool:
    if isinstance(cells, Text):
        return any(cells.levels[level].strip() for level in np.flatnonzero(cells.counts() > 1))
    return bool((np.diff(np.sort(cells)) == 0).any())


def _has(frame: Frame, name: str) -> bool:
    return fold(name) in map(fold, frame.columns)


def joined(parts: list[Cells]) -> Cells:
    """A column of the main file, and after it the test file's."""
    if len(parts) == 1:
        return parts[0]
    first, second = parts
    if isinstance(first, Text) and isinstance(second, Text):
        codes = np.concatenate([first.codes, second.codes + len(first.levels)])
        return Text(first.levels + second.levels, codes).map(str)
    return np.concatenate([first, second])
