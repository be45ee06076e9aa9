"""What a run remembers about its data. Needs no torch."""

import math
from typing import TYPE_CHECKING, Any, Literal

from pydantic import BaseModel

if TYPE_CHECKING:
    from mlplab.objective import Objective

Split = Literal["train", "val", "test"]
# What a file or a folder may call each split.
SPLIT_NAMES: dict[Split, list[str]] = {
    "train": ["train", "training", "tr"],
    "val": ["val", "valid", "validation", "dev"],
    "test": ["test", "testing", "te"],
}
QUANTILES = 32  # equal parts
MOST_JUMPS = 128
Jump = tuple[int, float, float]  # an input, and its scaled values just before and after the jump


class DataInfo(BaseModel, frozen=True):
    name: str
    hash: str  # of every split's inputs and targets, in order
    rows: dict[Split, int]
    input_shape: list[int]
    pixels: bool  # inputs are stored as uint8, not as floats
    edges: bool = False  # each channel of an image gains a second one, which shows its edges
    # The network sees (x - offset) / scale: one value in all, or one per channel or column.
    offset: list[float]
    scale: list[float]
    classes: list[str] | None  # None for regression
    class_rows: list[int] = []  # each class's training rows
    # A regression network predicts (y - target_offset) / target_scale.
    target_offset: float | list[float] = 0.0  # a list where there are several targets
    target_scale: float | list[float] = 1.0
    # For each input that is a number and not a flag: evenly spaced quantiles of it, once scaled.
    quantiles: dict[int, list[float]] = {}
    jumps: list[Jump] | None = None  # of the target; they are looked for only if a model asks
    monitor: str = "val/acc"  # what `monitor=auto` means on this data
    details: dict[str, Any] = {}  # plain values that only this kind of data understands

    @property
    def stored_inputs(self) -> int:
        return math.prod(self.input_shape)

    @property
    def network_shape(self) -> list[int]:
        """Of a row once it is preprocessed. `input_shape` is that of a row as it is stored."""
        return [2 * self.input_shape[0], *self.input_shape[1:]] if self.edges else self.input_shape

    @property
    def in_features(self) -> int:
        return math.prod(self.network_shape)

    @property
    def out_features(self) -> int:
        return self.objective.outputs

    @property
    def objective(self) -> "Objective":
        from mlplab.objective import Classification, Regression  # it imports NumPy

        if self.classes is None:
            return Regression(_each(self.target_offset), _each(self.target_scale))
        return Classification(self.classes, self.class_rows)


def _each(values: float | list[float]) -> tuple[float, ...]:
    return tuple(values) if isinstance(values, list) else (values,)
