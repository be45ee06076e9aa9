"""The column to predict: its task, its classes, and the score of a model that learns nothing."""

import math
from typing import Any, Literal, NamedTuple

import numpy as np

from mlplab.data.table.frame import Cells, Frame, Ints, Mask, Text, as_text, fold
from mlplab.data.table.numbers import parse_number
from mlplab.data.table.values import kind_of, labels, quantities
from mlplab.errors import InputError
from mlplab.text import quoted

Task = Literal["auto", "classification", "regression"]

MAX_CLASSES = 1000
_WHOLE_CLASSES = 20  # more distinct whole numbers than this are a quantity


class Target(NamedTuple):
    y: np.ndarray  # class numbers, or the quantity
    classes: list[str] | None


def is_regression(frame: Frame, name: str, task: Task) -> bool:
    if task != "auto" or kind_of(frame, name) != "number":
        return task == "regression"
    try:
        values = quantities(frame, name, "number")
    except InputError as error:
        raise InputError(f"{error} If these are labels, give data.task=classification.") from None
    values = values[~np.isnan(values)]
    distinct = np.unique(values)
    few = len(distinct) <= min(_WHOLE_CLASSES, len(values) / 3) and not (distinct % 1).any()
    return not (few or len(distinct) <= 2)


def target_cells(frame: Frame, name: str, regression: bool) -> tuple[Cells, Mask]:
    """The values, or the labels as spelt; and which rows have one."""
    if regression:
        values = quantities(frame, name, "number")
        return values, ~np.isnan(values)
    return as_text(frame.columns[name]).map(str.strip), labels(frame, name).where(bool)


def make_target(name: str, cells: Cells) -> Target:
    """A class is named by its most common spelling."""
    if not isinstance(cells, Text):
        if not np.ptp(cells):
            raise InputError(f"data.target: {quoted(name)} is {cells[0]:g} in every row")
        return Target(cells, None)
    spellings: dict[str, str] = {}
    for level in np.argsort(-cells.counts(), kind="stable"):
        spellings.setdefault(fold(cells.levels[level]), cells.levels[level])
    if len(spellings) < 2:
        raise InputError(f"data.target: {quoted(name)} is {quoted(cells.levels[0])} in every row")
    if len(spellings) > MAX_CLASSES or len(spellings) == len(cells.codes):
        raise InputError(
            f"data.target: {quoted(name)} has {len(spellings):,} classes in {len(cells.codes):,} "
            f"rows. Classes must repeat, and the limit is {MAX_CLASSES:,}. "
            "For a quantity, give data.task=regression."
        )
    numbers = {label: i for i, label in enumerate(sorted(spellings, key=_natural_order))}
    y = np.array([numbers[fold(level)] for level in cells.levels], np.int64)[cells.codes]
    return Target(y, [spellings[label] for label in numbers])


def _natural_order(label: str) -> tuple[float, str]:
    number = parse_number(label, "point")
    return math.inf if math.isnan(number) else number, label


def strata(target: Target) -> Ints:
    """What splits are balanced on: the class, or the decile."""
    if target.classes:
        return target.y
    return np.searchsorted(np.quantile(target.y, np.arange(1, 10) / 10), target.y)


def is_uneven(y: Ints) -> bool:
    counts = np.bincount(y)
    return bool(counts.max() > 2 * counts[counts > 0].min())


def baseline(target: Target, rows: dict[str, Ints]) -> dict[str, Any]:
    """Always answering with the training rows' majority class, or their mean."""
    train = target.y[rows["train"]]
    metrics: dict[str, float | None] = {}
    for split in ("val", "test"):
        if not len(y := target.y[rows[split]]):
            continue
        if target.classes:
            hits = y == np.bincount(train).argmax()
            metrics[f"{split}/acc"] = float(hits.mean())
            metrics[f"{split}/balanced_acc"] = float(hits.any() / len(np.unique(y)))
        else:
            error = float(np.square(y - train.mean()).mean())
            metrics[f"{split}/rmse"] = math.sqrt(error)
            metrics[f"{split}/r2"] = 1 - error / float(y.var()) if np.ptp(y) else None
    return {"name": "majority class" if target.classes else "mean", "metrics": metrics}
