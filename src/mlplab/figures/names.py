"""What a figure calls a model's inputs and targets. Needs no matplotlib."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from mlplab.data.info import DataInfo

if TYPE_CHECKING:
    from mlplab.data.table.encoding import Feature


def input_names(info: DataInfo) -> list[str]:
    """x1, x2 and so on. A table's column keeps its name, with a suffix if it was recoded."""
    if "columns" not in info.details:
        return [f"x{i + 1}" for i in range(info.in_features)]
    names = []
    for column in _used(info):
        parts = column.categories or range(1, column.width + 1)
        names += [column.name] if _as_given(column) else [f"{column.name}[{p}]" for p in parts]
    return names


def input_columns(info: DataInfo) -> dict[str, slice]:
    """Which inputs each column became. A category or a date has several."""
    if "columns" not in info.details:
        return {name: slice(i, i + 1) for i, name in enumerate(input_names(info))}
    columns, start = {}, 0
    for column in _used(info):
        columns[column.name] = slice(start, start + column.width)
        start += column.width
    return columns


def plane_names(x: np.ndarray, info: DataInfo) -> tuple[str, str] | None:
    """The names of the two inputs, if there are two and each is a number as the data gives it."""
    if x.shape[1:] != (2,):
        return None
    if "columns" not in info.details:
        return "x1", "x2"
    # A number with two values is a flag, and nothing lies between them.
    if not all(map(_as_given, _used(info))) or any(len(np.unique(v)) <= 2 for v in x.T):
        return None
    across, up = input_names(info)
    return across, up


def target_names(info: DataInfo) -> list[str]:
    """Of a regression with several targets."""
    return info.details.get("targets") or [f"y{i + 1}" for i in range(info.out_features)]


def _used(info: DataInfo) -> Iterator["Feature"]:
    from mlplab.data.table.recorded import Recorded

    return (column for column in Recorded.of(info).features if column.width)


def _as_given(column: "Feature") -> bool:
    return column.kind == "number" and column.width == 1 and not column.origin
