"""A user's files as rows to learn from: all that is the same for every fold and split."""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np

from mlplab.data.table.encoding import Column
from mlplab.data.table.features import Roles, acts_as_identifier, choose_columns
from mlplab.data.table.frame import Floats, Frame, Ints, Problems, Text
from mlplab.data.table.statistics import some_of, unexplained
from mlplab.data.table.target import Labels, read_labels, times
from mlplab.data.table.units import apart_from_test_file, find_units, join_copies
from mlplab.errors import InputError
from mlplab.text import counted, listed


@dataclass(frozen=True)
class Examples:
    """The main file's rows, and after them the test file's."""

    columns: list[Column]
    target: Labels
    units: Ints  # equal for rows that must stay on one side of every split
    time: Floats | None
    own_rows: Ints  # the main file's, less any that would leak into the test file's
    test_rows: Ints
    row_numbers: Ints  # in each row's own file
    identifiers: list[str]  # the columns left out as identifiers or row numbers
    summary: list[str]


def make_examples(frames: list[Frame], roles: Roles) -> Examples:
    notes, problems = [note for frame in frames for note in frame.notes], Problems()
    roles.candidates(frames[0])  # a wrong name is reported before any wrong cell
    if frames[0].empty_rows().all():
        raise InputError(f"{frames[0].source} has no rows below its header")
    with problems.collect():
        frames, target = read_labels(frames, roles, notes)
    columns, left_out = choose_columns(frames, roles, problems, notes)
    problems.check()

    main = frames[0]
    chosen = roles.named(main, "keep", "categorical")
    for name, cells in [(f.name, cells) for f, cells in columns if f.name not in chosen]:
        if acts_as_identifier(cells, target.columns[0], columns, len(main)):
            left_out[name] = "identifier"
    columns = [column for column in columns if column.feature.name not in left_out]
    left_out = {name: left_out[name] for name in main.columns if name in left_out}
    summary = _describe(main, target, columns, left_out) + notes

    time = np.concatenate([times(frame, roles.time) for frame in frames]) if roles.time else None
    inputs = [cells for _, cells in columns] + ([] if time is None else [time])
    named = [name for name, why in left_out.items() if why == "identifier"]
    units = find_units(frames, roles, columns, named, summary)
    if roles.duplicates == "together":
        units = join_copies(inputs, target.y, units, summary)
    rows, test = np.split(np.arange(len(units)), [len(main)])
    own = apart_from_test_file(rows, test, inputs, units, time, summary) if len(test) else rows
    summary += _note_on_leaks(columns, target, units)
    numbers = np.concatenate([frame.row_numbers for frame in frames])
    identifiers = [name for name, why in left_out.items() if why in ("identifier", "row number")]
    return Examples(columns, target, units, time, own, test, numbers, identifiers, summary)


def _describe(
    frame: Frame, target: Labels, columns: list[Column], left_out: dict[str, str]
) -> list[str]:
    became = defaultdict(list)
    for feature, _ in columns:
        became[f"as {feature.kind}"].append(feature.name)
    for name, why in left_out.items():
        became[f"left out ({why})"].append(name)
    lines = [f"{what}: {listed(names, 12)}" for what, names in became.items()]
    if not columns:
        found = "; ".join([f"{frame.source} has no column to learn from", *lines])
        raise InputError(f"{found}. data.keep names columns to use all the same.")
    if {*left_out.values()} & {"identifier", "row number", "free text"}:
        lines.append("to use a column that was left out, name it in data.keep")
    gaps = {f.name: int(np.isnan(v).sum()) for f, v in columns if not isinstance(v, Text)}
    if total := sum(gaps.values()):
        where = listed([name for name, count in gaps.items() if count])
        lines.append(f"{counted(total, 'missing value')} filled with the training mean: {where}")
    task = f"{len(target.classes)} classes, {listed(target.classes)}" if target.classes else ""
    return [f"target {listed(target.names)}: {task or 'regression'}", *lines]


def _note_on_leaks(columns: list[Column], target: Labels, units: Ints) -> list[str]:
    rows = some_of(np.flatnonzero(units == np.arange(len(units))))
    limit = 0.02 if target.classes else 0.003
    names = [
        feature.name
        for feature, cells in columns
        if any(unexplained(y, cells, rows) < limit for y in target.columns)
    ]
    advice = "If that is not known when you predict, name it in data.drop"
    return (
        [f"the target can be read almost exactly from {listed(names)}. {advice}"] if names else []
    )
