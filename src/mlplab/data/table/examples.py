"""A user's files as rows to learn from: all that is the same for every fold and split."""

from collections import defaultdict
from dataclasses import dataclass
from typing import Literal

import numpy as np

from mlplab.data.splitter import join_units
from mlplab.data.table.association import some_of, unexplained
from mlplab.data.table.encoding import Feature
from mlplab.data.table.extremes import find_bulk
from mlplab.data.table.features import (
    Choice,
    acts_as_identifier,
    choose_features,
    is_named_identifier,
    may_identify,
    row_keys,
)
from mlplab.data.table.frame import Cells, Floats, Frame, Ints, Mask, Text, as_text
from mlplab.data.table.parse.categories import Matching, choose_matching
from mlplab.data.table.parse.values import kind_of, note_on_bounds, quantities
from mlplab.data.table.problems import Problems
from mlplab.data.table.target import Labels, TaskSetting, guess_task, make_labels
from mlplab.data.table.units import group_keys, join_copies, join_identified, joined
from mlplab.errors import InputError
from mlplab.text import counted, listed, quoted


@dataclass(frozen=True)
class Roles:
    target: str
    task: TaskSetting = "auto"
    drop: tuple[str, ...] = ()
    keep: tuple[str, ...] = ()
    categorical: tuple[str, ...] = ()
    group: str | None = None
    time: str | None = None
    duplicates: Literal["together", "anywhere"] = "together"

    def named(self, frame: Frame, role: str) -> set[str]:
        """The columns in `drop`, `keep` or `categorical`, as this table spells them."""
        return {frame.find(name, f"data.{role}") for name in getattr(self, role)}

    def set_aside(self, frame: Frame) -> dict[str, str]:
        """The columns that a setting keeps from being inputs, each with that setting."""
        aside = dict.fromkeys(self.named(frame, "drop"), "data.drop")
        wanted = self.named(frame, "keep") | self.named(frame, "categorical")
        for role, name in {"data.group": self.group, "data.time": self.time}.items():
            if name and frame.find(name, role) not in wanted:
                aside[frame.find(name, role)] = role
        return aside

    def candidates(self, frame: Frame) -> list[str]:
        others = {frame.find(self.target, "data.target"), *self.set_aside(frame)}
        return [name for name in frame.columns if name not in others]


@dataclass(frozen=True)
class Examples:
    """The main file's rows, and after them the test file's."""

    name: str  # of the target
    columns: list[tuple[Feature, Cells]]  # not yet fitted
    target: Labels
    units: Ints
    time: Floats | None
    own_rows: Ints  # the main file's, less any that would leak into the test file's
    test_rows: Ints
    summary: list[str]
    row_numbers: Ints  # in each row's own file
    identifiers: list[str]  # columns left out as identifiers or row numbers


def make_examples(frames: list[Frame], roles: Roles) -> Examples:
    notes = [note for frame in frames for note in frame.notes]
    name = frames[0].find(roles.target, "data.target")
    if frames[0].empty_rows().all():
        raise InputError(f"{frames[0].source} has no rows below its header")

    problems, names = Problems(), roles.candidates(frames[0])
    with problems.collect():
        frames, target = _labelled(frames, roles, notes)
    keep, categorical = (roles.named(frames[0], role) for role in ("keep", "categorical"))
    choice = choose_features(frames[0], names, keep, categorical, problems)
    in_test_file: dict[str, list[Cells]] = {}
    for feature, _ in choice.used:
        with problems.collect():
            in_test_file[feature.name] = [feature.read(frame) for frame in frames[1:]]
    problems.check()

    _leave_out_subjects(choice, target, keep | categorical)
    columns = [(f, joined([own, *in_test_file[f.name]])) for f, own in choice.used]
    task = f"{len(target.classes)} classes, {listed(target.classes)}" if target.classes else ""
    summary = [f"target {quoted(name)}: {task or 'regression'}"]
    summary += _describe(frames[0], choice, roles.set_aside(frames[0])) + notes + choice.notes
    time = np.concatenate([times(frame, roles.time) for frame in frames]) if roles.time else None
    inputs = [cells for _, cells in columns] + ([] if time is None else [time])
    units = _units(frames, roles, choice, inputs, target, summary)
    rows, test = np.split(np.arange(len(units)), [len(frames[0])])
    own = _apart_from(test, rows, inputs, units, time, summary) if len(test) else rows
    summary += _leaks(columns, target, units)
    numbers = np.concatenate([frame.row_numbers for frame in frames])
    named = [n for n in names if choice.left_out.get(n) in ("identifier", "row number")]
    return Examples(name, columns, target, units, time, own, test, summary, numbers, named)


def times(frame: Frame, time: str) -> Floats:
    name = frame.find(time, "data.time")
    if (kind := kind_of(frame, name)) not in ("number", "date"):
        raise InputError(f"data.time: {quoted(name)} holds neither dates nor numbers")
    return quantities(frame, name, kind)


def _labelled(frames: list[Frame], roles: Roles, notes: list[str]) -> tuple[list[Frame], Labels]:
    """The rows that have a usable target, and a time if they need one."""
    main, name = frames[0], frames[0].find(roles.target, "data.target")
    regression = roles.task == "regression"
    if roles.task == "auto":
        regression, guess = guess_task(main, name)
        notes += guess

    def target_cells(frames: list[Frame]) -> Cells:
        named = [(frame, frame.find(name, "data.target")) for frame in frames]
        if regression:
            return joined([quantities(frame, own, "number") for frame, own in named])
        return joined([as_text(frame.columns[own]) for frame, own in named])

    cells, matching = target_cells(frames), Matching()
    if isinstance(cells, Text):
        matching, guess = choose_matching(name, cells, main.spelling)
        unfit = {"with no target": cells.where(lambda c: not matching.key(c, main.spelling))}
        if marks := [c for c in cells.levels if c.strip() and not matching.key(c, main.spelling)]:
            guess.append(
                f"{quoted(name)}: {listed(marks)} means missing. Rename it if it is a class"
            )
        notes += guess
    else:
        unfit = {"with no target": np.isnan(cells)}
        notes += note_on_bounds(main, name)
        if name not in roles.named(main, "keep"):
            unfit["with an extreme target"] = _extreme(name, cells, len(main), notes)

    starts = np.cumsum([0, *map(len, frames)])
    frames = [
        _usable(frame, {why: rows[start:end] for why, rows in unfit.items()}, roles, notes)
        for frame, start, end in zip(frames, starts, starts[1:], strict=False)
    ]
    return frames, make_labels(name, target_cells(frames), matching, main.spelling)


def _extreme(name: str, y: Floats, own_rows: int, notes: list[str]) -> Mask:
    """One such row would outweigh all the others, in the loss and in every score."""
    known = y[:own_rows][~np.isnan(y[:own_rows])]
    if not len(known) or not np.ptp(known):
        return np.zeros(len(y), bool)
    extreme = find_bulk(known, codes=0.05).excludes(y)
    if extreme[own_rows:].sum() > max(1, 0.05 * (len(y) - own_rows)):
        extreme[own_rows:] = False  # no stray cells, but another scale, which is checked later
    if extreme.any():
        values = listed([f"{value:g}" for value in np.unique(y[extreme])], 3, str)
        notes.append(
            f"{quoted(name)} has extreme values, taken for mistakes: {values}. "
            "If they are real, name the target in data.keep"
        )
    return extreme


def _usable(frame: Frame, unfit: dict[str, Mask], roles: Roles, notes: list[str]) -> Frame:
    unfit = {"with nothing in them": frame.empty_rows()} | unfit
    if roles.time:
        labelled = np.flatnonzero(~unfit["with no target"])
        unfit["with no time"] = np.zeros(len(frame), bool)
        if len(labelled):
            unfit["with no time"][labelled] = np.isnan(times(frame.take(labelled), roles.time))
    usable = np.ones(len(frame), bool)
    for reason, rows in unfit.items():
        if count := int((rows & usable).sum()):
            notes.append(f"left out {counted(count, 'row')} of {frame.source} {reason}")
        usable &= ~rows
    if not usable.any():
        needs = "a target and a time" if roles.time else "a target"
        raise InputError(f"{frame.source} has no row with {needs}")
    return frame.take(np.flatnonzero(usable))


def _leave_out_subjects(choice: Choice, target: Labels, by_choice: set[str]) -> None:
    columns = [cells for _, cells in choice.used]
    for feature, cells in choice.used:
        if feature.name not in by_choice and acts_as_identifier(cells, target.cells, columns):
            choice.left_out[feature.name] = "identifier"
    choice.used = [column for column in choice.used if column[0].name not in choice.left_out]


def _describe(frame: Frame, choice: Choice, aside: dict[str, str]) -> list[str]:
    became = defaultdict(list)
    for feature, _ in choice.used:
        became[f"as {feature.kind}"].append(feature.name)
    for name in frame.columns:
        if reason := aside.get(name) or choice.left_out.get(name):
            became[f"left out ({reason})"].append(name)
    lines = [f"{what}: {listed(names, 12)}" for what, names in became.items()]
    if not choice.used:
        found = "; ".join([f"{frame.source} has no column to learn from", *lines])
        raise InputError(f"{found}. data.keep names columns to use all the same.")
    if {*choice.left_out.values()} - {"constant", "empty"}:
        lines.append("to use a column that was left out, name it in data.keep")
    gaps = [(f.name, int(np.isnan(v).sum())) for f, v in choice.used if not isinstance(v, Text)]
    if total := sum(count for _, count in gaps):
        where = listed([name for name, count in gaps if count])
        lines.append(f"{counted(total, 'missing value')} filled with the training mean: {where}")
    return lines


def _units(
    frames: list[Frame],
    roles: Roles,
    choice: Choice,
    inputs: list[Cells],
    target: Labels,
    notes: list[str],
) -> Ints:
    main = frames[0]
    groups = [group_keys(frames, roles.group)] if roles.group else []
    units = join_units(groups, len(target.y))
    # An identifier ties rows together even if the user has dropped it.
    identifiers = [name for name, reason in choice.left_out.items() if reason == "identifier"]
    identifiers += [name for name in roles.named(main, "drop") if is_named_identifier(main, name)]
    guess = roles.duplicates == "together" and not roles.group and not roles.time
    units, found = join_identified(frames, identifiers, units, guess)
    notes += found
    doubtful = [feature.name for feature, cells in choice.used if may_identify(feature.name, cells)]
    notes += join_identified(frames, doubtful, units, guess=False)[1]
    if roles.duplicates == "together":
        units, found = join_copies(inputs, target.y, units)
        notes += found
    return units


def _apart_from(
    test: Ints, own: Ints, inputs: list[Cells], units: Ints, time: Floats | None, notes: list[str]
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


def _leaks(columns: list[tuple[Feature, Cells]], target: Labels, units: Ints) -> list[str]:
    rows = some_of(np.flatnonzero(units == np.arange(len(units))))
    limit = 0.02 if target.classes else 0.003
    names = [f.name for f, cells in columns if unexplained(target.cells, cells, rows) < limit]
    if not names:
        return []
    return [
        f"the target can be read almost exactly from {listed(names)}. "
        "If that is not known when you predict, name it in data.drop"
    ]
