"""A user's files as rows to learn from: all that is the same for every fold and split."""

from collections import defaultdict
from dataclasses import dataclass
from typing import Literal

import numpy as np

from mlplab.data.table.encoding import Column
from mlplab.data.table.features import choose_features, count_distinct, row_keys
from mlplab.data.table.frame import Cells, Floats, Frame, Ints, Text, take
from mlplab.data.table.split import join_units
from mlplab.data.table.target import Target, Task, is_regression, make_target, target_cells
from mlplab.data.table.values import kind_of, labels, quantities, read_values
from mlplab.errors import InputError
from mlplab.text import counted, listed, quoted


@dataclass(frozen=True)
class Roles:
    target: str
    task: Task = "auto"
    drop: tuple[str, ...] = ()
    keep: tuple[str, ...] = ()
    categorical: tuple[str, ...] = ()
    group: str | None = None
    time: str | None = None
    duplicates: Literal["together", "anywhere"] = "together"


@dataclass(frozen=True)
class Examples:
    """The main file's rows, and after them the test file's."""

    columns: list[Column]  # not yet fitted
    cells: list[Cells]
    target: Target
    units: Ints
    time: Floats | None
    own_rows: Ints  # the main file's, less any that would leak into the test file's
    test_rows: Ints
    summary: list[str]


def make_examples(frames: list[Frame], roles: Roles) -> Examples:
    summary = [note for frame in frames for note in frame.notes]
    main = frames[0]
    name = main.find(roles.target, "data.target")
    if main.empty_rows().all():
        raise InputError(f"{main.source} has no rows below its header")
    regression = is_regression(main, name, roles.task)
    frames, targets = map(
        list, zip(*(_usable(f, roles, regression, summary) for f in frames), strict=True)
    )
    target = make_target(name, _joined(targets))
    features = _features(frames[0], roles, summary)
    cells = [
        _joined([own, *(column_values(frame, column) for frame in frames[1:])])
        for column, own in features
    ]
    time = np.concatenate([_times(frame, roles.time) for frame in frames]) if roles.time else None
    units = _units(frames, roles, cells, time, summary)

    own, test = np.split(np.arange(len(units)), [len(frames[0])])
    if (shared := np.isin(units[own], units[test])).any():
        what = "duplicate or share a group with" if roles.group else "duplicate"
        summary.append(f"left out {counted(shared.sum(), 'row')} that {what} test rows")
    if shared.all():
        raise InputError(f"data.test_path: every row of {main.source} is also among the test rows")
    task = f"{len(target.classes)} classes, {listed(target.classes)}" if target.classes else ""
    summary.insert(0, f"target {quoted(name)}: {task or 'regression'}")
    columns = [column for column, _ in features]
    return Examples(columns, cells, target, units, time, own[~shared], test, summary)


def column_values(frame: Frame, column: Column) -> Cells:
    """A column of the training file, in another file."""
    name = frame.find(column.name, "The model needs every column that it was trained on")
    return read_values(frame, name, column.kind, column.date_order)


def _usable(
    frame: Frame, roles: Roles, regression: bool, summary: list[str]
) -> tuple[Frame, Cells]:
    cells, labelled = target_cells(frame, frame.find(roles.target, "data.target"), regression)
    unfit = {"with nothing in them": frame.empty_rows(), "with no target": ~labelled}
    if roles.time:
        unfit["with no time"] = np.zeros(len(frame), bool)
        times = _times(frame.take(np.flatnonzero(labelled)), roles.time)
        unfit["with no time"][labelled] = np.isnan(times)
    usable = np.ones(len(frame), bool)
    for reason, rows in unfit.items():
        if count := int((rows & usable).sum()):
            summary.append(f"left out {counted(count, 'row')} of {frame.source} {reason}")
        usable &= ~rows
    if not usable.any():
        raise InputError(
            f"{frame.source} has no row with a target{' and a time' * bool(roles.time)}"
        )
    return frame.take(np.flatnonzero(usable)), take(cells, np.flatnonzero(usable))


def _features(frame: Frame, roles: Roles, summary: list[str]) -> list[tuple[Column, Cells]]:
    keep, categorical, drop = (
        {frame.find(name, f"data.{role}") for name in getattr(roles, role)}
        for role in ("keep", "categorical", "drop")
    )
    aside = dict.fromkeys(drop, "data.drop")
    for role, name in {"data.group": roles.group, "data.time": roles.time}.items():
        if name and frame.find(name, role) not in keep | categorical:
            aside[frame.find(name, role)] = role
    target = frame.find(roles.target, "data.target")
    names = [name for name in frame.columns if name != target and name not in aside]
    features, left_out = choose_features(frame, names, keep, categorical)

    became = defaultdict(list)
    for column, _ in features:
        became[f"as {column.kind}"].append(column.name)
    for name in frame.columns:
        if reason := aside.get(name) or left_out.get(name):
            became[f"left out ({reason})"].append(name)
    lines = [f"{what}: {listed(names, 12)}" for what, names in became.items()]
    if not features:
        raise InputError(
            f"{frame.source} has no column to learn from"
            + "".join(f"; {line}" for line in lines)
            + ". data.keep names columns to use all the same."
        )
    summary[:0] = lines
    gaps = [(c.name, int(np.isnan(v).sum())) for c, v in features if not isinstance(v, Text)]
    if total := sum(count for _, count in gaps):
        where = listed([name for name, count in gaps if count])
        summary.append(f"{counted(total, 'missing value')} filled with the training mean: {where}")
    return features


def _times(frame: Frame, time: str) -> Floats:
    name = frame.find(time, "data.time")
    if (kind := kind_of(frame, name)) not in ("number", "date"):
        raise InputError(f"data.time: {quoted(name)} holds neither dates nor numbers")
    return quantities(frame, name, kind)


def _units(
    frames: list[Frame], roles: Roles, cells: list[Cells], time: Floats | None, summary: list[str]
) -> Ints:
    rows = sum(map(len, frames))
    keys = []
    if time is not None and not roles.group and len(frames) == 1:
        keys.append(row_keys([time], rows))  # which keeps duplicates together too
    elif roles.duplicates == "together":
        keys.append(row_keys(cells if time is None else [*cells, time], rows))
        if repeats := rows - count_distinct(keys[0]):
            summary.append(f"{counted(repeats, 'duplicate row')}, never split from the original")
    if roles.group:
        groups = _joined([labels(f, f.find(roles.group, "data.group")) for f in frames])
        assert isinstance(groups, Text)
        keys.append(np.where(groups.where(bool), groups.codes, -1 - np.arange(rows)))
    return join_units(keys, rows)


def _joined(parts: list[Cells]) -> Cells:
    if len(parts) == 1:
        return parts[0]
    first, second = parts
    if isinstance(first, Text) and isinstance(second, Text):
        codes = np.concatenate([first.codes, second.codes + len(first.levels)])
        return Text(first.levels + second.levels, codes).map(str)
    return np.concatenate([first, second])
