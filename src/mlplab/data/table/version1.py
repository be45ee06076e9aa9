"""The rules of mlplab 0.2 and 0.3, by which the runs that they stored rebuild their data.

Those runs compare a hash of the result, so what this file computes must never change.
"""

from collections.abc import Iterable
from dataclasses import replace
from functools import cache

import numpy as np

from mlplab.data import splitter
from mlplab.data.table.encoding import Column, Feature, Fitted, date_cycles, fit_categories
from mlplab.data.table.examples import Examples
from mlplab.data.table.features import GLANCE, ID_NAME, Roles, counts_rows, names_rows, says_nothing
from mlplab.data.table.frame import Floats, Frame, Ints, Mask, Text, as_text, joined, take
from mlplab.data.table.parse.categories import Matching
from mlplab.data.table.parse.numbers import parse_number
from mlplab.data.table.parse.values import date_order, labels, majority_kind, quantities
from mlplab.data.table.statistics import count_distinct, row_keys
from mlplab.data.table.target import make_labels, times
from mlplab.data.table.units import group_keys
from mlplab.errors import InputError


def make_examples(frames: list[Frame], roles: Roles) -> Examples:
    if len(names := roles.target_names(frames[0])) > 1:
        raise InputError("data.version=1 takes only one data.target")
    regression = _is_regression(frames[0], names[0], roles)
    frames = [_usable(frame, roles, regression) for frame in frames]
    target = make_labels(frames, names, None if regression else Matching())
    columns = [Column(f, joined(list(map(f.read, frames)))) for f in _features(frames[0], roles)]
    time = np.concatenate([times(frame, roles.time) for frame in frames]) if roles.time else None

    rows, keys = len(target.y), []
    if time is not None and not roles.group and len(frames) == 1:
        keys.append(row_keys([time], rows))
    elif roles.duplicates == "together":
        inputs = [cells for _, cells in columns]
        keys.append(row_keys(inputs if time is None else [*inputs, time], rows))
    if roles.group:
        keys.append(group_keys(frames, roles.group))
    units = splitter.join_units(keys, rows)
    own, test = np.split(np.arange(rows), [len(frames[0])])
    own = own[~np.isin(units[own], units[test])]
    summary = ["data.version=1: prepared as mlplab 0.3 did, without the later checks and notes"]
    numbers = np.concatenate([frame.row_numbers for frame in frames])
    return Examples(columns, target, units, time, own, test, numbers, [], summary)


def _is_regression(frame: Frame, name: str, roles: Roles) -> bool:
    if roles.task != "auto" or majority_kind(frame, name, parse_number) != "number":
        return roles.task == "regression"
    values = quantities(frame, name, "number")
    values = values[~np.isnan(values)]
    distinct = np.unique(values)
    few = len(distinct) <= min(20, len(values) / 3) and not (distinct % 1).any()
    return not (few or len(distinct) <= 2)


def _usable(frame: Frame, roles: Roles, regression: bool) -> Frame:
    [name] = roles.target_names(frame)
    if regression:  # parsed now: a row that is left out may be the one to show the decimal mark
        y = quantities(frame, name, "number")
        frame = replace(frame, columns=frame.columns | {name: y})
    rows = np.flatnonzero(~np.isnan(y) if regression else labels(frame, name).where(bool))
    if not len(rows):
        raise InputError(f"{frame.source} has no row with a target")
    if roles.time:
        rows = rows[~np.isnan(times(frame.take(rows), roles.time))]
    return frame.take(rows)


def _features(frame: Frame, roles: Roles) -> Iterable[Feature]:
    distinct_rows = cache(lambda: count_distinct(row_keys(frame.columns.values(), len(frame))))
    keep, categorical = roles.named(frame, "keep"), roles.named(frame, "categorical")
    for name in roles.candidates(frame):
        by_choice = name in keep | categorical
        named_id = bool(ID_NAME.search(name)) and not by_choice
        coded = name in categorical or named_id
        kind = "category" if coded else majority_kind(frame, name, parse_number)
        glance = kind == "category" and not by_choice and len(frame) > GLANCE
        if glance and names_rows(as_text(take(frame.columns[name], slice(GLANCE))), named_id):
            continue
        order = date_order(frame, name) if kind == "date" else None
        feature = Feature(name=name, kind=kind, date_order=order)
        cells = feature.read(frame)
        if isinstance(cells, Text):
            memorised = bool(names_rows(cells, named_id))
        else:
            memorised = kind == "number" and counts_rows(name, cells, distinct_rows)
        if not says_nothing(cells) and (by_choice or not memorised):
            yield feature


class OldSplitter(splitter.Splitter):
    """No class is sure of a held-out row, and a group is as late as its first row."""

    def _for_absent_classes(self, rest: Ints, held: Ints, spare: int) -> Mask:
        return np.zeros(len(rest), bool)

    def _up_to(self, rows: Ints, shares: Floats, last: int, setting: str) -> tuple[Ints, Ints]:
        block = replace(self, grouped=True)._blocks(rows, shares, setting)
        return rows[block < last], rows[block == last]

    def _in_time(self, order: Ints, unit: Ints, times: Floats) -> Ints:
        starts = np.full(len(order), np.inf)
        np.minimum.at(starts, unit, times)
        return np.argsort(starts, kind="stable")


def fit_all(columns: list[Column], rows: Ints, max_categories: int) -> list[Fitted]:
    return [
        fit_categories(feature, cells, rows, max_categories)
        if isinstance(cells, Text)
        else _standardise(feature, cells, rows)
        for feature, cells in columns
    ]


def _standardise(feature: Feature, cells: Floats, rows: Ints) -> Fitted:
    missing = np.isnan(cells[rows])
    values, flag = cells[rows][~missing], bool(missing.any())
    mean, std = (float(values.mean()), float(values.std())) if len(values) else (0.0, 0.0)
    std = std if std > max(1e-12 * abs(mean), 1e-30) else 1.0
    origin = mean if abs(mean) > 1e3 * std else 0.0
    cycles = date_cycles(values) if feature.kind == "date" else []
    changes = {"fill": mean, "origin": origin, "flag": flag, "cycles": cycles}
    offset = [mean - origin] + [0.0, 0.0] * len(cycles) + ([float(missing.mean())] if flag else [])
    scale = [std] + [1.0] * (len(offset) - 1)
    return Fitted(feature.model_copy(update=changes), cells, offset, scale)
