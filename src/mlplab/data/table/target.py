"""The column to predict: its task, its classes, and the score of a model that learns nothing."""

import math
import re
from typing import Any, Literal, NamedTuple

import numpy as np

from mlplab.data.table.features import ID_NAME, count_distinct
from mlplab.data.table.frame import Cells, Floats, Frame, Ints, Spelling, Text
from mlplab.data.table.parse.categories import Matching
from mlplab.data.table.parse.numbers import parse_number
from mlplab.data.table.parse.values import kind_of, quantities
from mlplab.errors import InputError
from mlplab.text import quoted

TaskSetting = Literal["auto", "classification", "regression"]

MAX_CLASSES = 1000
_WHOLE_CLASSES = 10  # more distinct whole numbers are a quantity, unless they look like codes
_MOST_CODES = 100
_CLASS_NAME = re.compile(r"(?i)(^|[\W_])(class|label|category|type|code|cluster)$")


class Labels(NamedTuple):
    y: np.ndarray  # class numbers, or the quantity
    classes: list[str] | None

    @property
    def cells(self) -> Cells:
        return Text(self.classes, self.y) if self.classes else self.y


def guess_task(frame: Frame, name: str) -> tuple[bool, list[str]]:
    """Whether it is regression, with a note if the numbers could be read either way."""
    if kind_of(frame, name) != "number":
        return False, []
    try:
        values = quantities(frame, name, "number")
    except InputError as error:
        raise InputError(f"{error} If these are labels, give data.task=classification.") from None
    known = values[~np.isnan(values)]
    distinct = np.unique(known)
    if len(distinct) <= 2:
        return False, []
    if (distinct % 1).any() or len(distinct) > min(_MOST_CODES, len(known) / 3):
        return True, []
    named = _CLASS_NAME.search(name) or ID_NAME.search(name)
    codes = len(distinct) <= _WHOLE_CLASSES or named or _is_unordered(frame, name, values)
    guess, other = ("classes", "regression") if codes else ("a quantity", "classification")
    return not codes, [
        f"{quoted(name)} has {len(distinct)} whole numbers, taken for {guess}. "
        f"If that is wrong, give data.task={other}"
    ]


def _is_unordered(frame: Frame, name: str, y: Floats) -> bool:
    """Whether the other columns differ by value, and as much between 3 and 4 as between 3 and 9."""
    rows = np.flatnonzero(~np.isnan(y))[:: 1 + len(y) // 20_000]
    _, group, sizes = np.unique(y[rows], return_inverse=True, return_counts=True)
    if not _WHOLE_CLASSES <= (common := sizes >= 5).sum() <= 30:
        return False
    steps, spreads = [], []
    for other, cells in frame.columns.items():
        if other == name or isinstance(cells, Text):
            continue
        values = cells[rows]
        if count_distinct(values) == len(rows) and not (values % 1).any():
            continue  # it may number the rows of a file that is sorted by class
        ranks = np.searchsorted(np.sort(values), values)
        means = (np.bincount(group, ranks) / sizes)[common]
        by_chance = ranks.var() * np.mean(1 / sizes[common])
        if by_chance and means.var() > max(3 * by_chance, 0.2 * ranks.var()):
            steps.append(np.square(np.diff(means)).mean() / ranks.var())
            spreads.append(2 * means.var() / ranks.var())
    return math.fsum(steps) > 0.45 * math.fsum(spreads)


def make_labels(name: str, cells: Cells, matching: Matching, spelling: Spelling) -> Labels:
    """A class is named by its most common spelling."""
    if not isinstance(cells, Text):
        if not np.ptp(cells):
            raise InputError(f"data.target: {quoted(name)} is {cells[0]:g} in every row")
        return Labels(cells, None)
    keys = [matching.key(level, spelling) for level in cells.levels]
    spellings: dict[str, str] = {}
    for level in np.argsort(-cells.counts(), kind="stable"):
        spellings.setdefault(keys[level], cells.levels[level].strip())
    if len(spellings) < 2:
        raise InputError(f"data.target: {quoted(name)} is {quoted(cells.levels[0])} in every row")
    if len(spellings) > MAX_CLASSES or len(spellings) == len(cells.codes):
        raise InputError(
            f"data.target: {quoted(name)} has {len(spellings):,} classes in {len(cells.codes):,} "
            f"rows. Classes must repeat, and the limit is {MAX_CLASSES:,}. "
            "For a quantity, give data.task=regression."
        )
    numbers = {label: i for i, label in enumerate(sorted(spellings, key=_natural_order))}
    y = np.array([numbers[key] for key in keys], np.int64)[cells.codes]
    return Labels(y, [spellings[label] for label in numbers])


def _natural_order(label: str) -> tuple[float, str]:
    number = parse_number(label, "point")
    return math.inf if math.isnan(number) else number, label


def strata(target: Labels) -> Ints:
    """What splits are balanced on: the class, or the decile."""
    if target.classes:
        return target.y
    return np.searchsorted(np.quantile(target.y, np.arange(1, 10) / 10), target.y)


def is_uneven(y: Ints) -> bool:
    counts = np.bincount(y)
    return bool(counts.max() > 2 * counts[counts > 0].min())


def baseline(target: Labels, rows: dict[str, Ints]) -> dict[str, Any]:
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
