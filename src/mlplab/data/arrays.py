"""The datamodule for the arrays in a .npz file."""

from collections.abc import Hashable
from pathlib import Path
from typing import Any

import numpy as np

from mlplab.data.image_files import natural_order
from mlplab.data.info import DataInfo, Split
from mlplab.data.labelled import Contents, LabelledFiles, Part
from mlplab.data.module import check_memory
from mlplab.data.npz import GROUPS, INPUTS, LABELS, NAMES, Npz
from mlplab.errors import InputError
from mlplab.text import counted, listed

_CHANNELS = (1, 3, 4)
_LARGEST = np.array([np.finfo(np.float32).max])  # an array, so that float16 is compared as float32
_FEW_CLASSES, _MOST_CLASSES = 10, 10_000


class Arrays(LabelledFiles):
    """Takes the keys of conf/data/arrays.yaml as arguments."""

    def __init__(
        self,
        path: str | Path,
        inputs: str | None = None,
        target: str | None = None,
        task: str = "auto",
        **options: Any,
    ) -> None:
        super().__init__(path, **options)
        self.inputs, self.target, self.task = inputs, target, task

    @property
    def info(self) -> DataInfo:
        """The check is here, since trials that differ in `shift` or `flip` share one reading."""
        info = super().info
        if (self.shift or self.flip) and len(info.input_shape) != 3:
            raise InputError(
                f"data.shift and data.flip need images, and the rows of {self.path} have the "
                f"shape {info.input_shape}"
            )
        return info

    def reading(self) -> tuple[Hashable, ...]:
        return self.inputs, self.target, self.task

    def read(self) -> Contents:
        file = Npz(self.path)
        inputs = self._find(file, "inputs", self.inputs, INPUTS)
        labels = self._find(file, "target", self.target, LABELS)
        groups = self._find(file, "group", self.group, GROUPS)
        names = file.find(NAMES)
        self._check_shapes(file, inputs, labels, groups)
        self._check_size(file, list(inputs.values()), [*labels.values(), *groups.values(), names])

        notes: list[str] = []
        x, details = self._inputs({name: file.read(name) for name in inputs.values()}, notes)
        y = np.concatenate([self._labels(name, file.read(name)) for name in labels.values()])
        known = file.label_names()
        y, classes = self._targets(labels["train"], y, known, notes)
        if y.ndim == 2:
            numbered = [f"{labels['train']}_{i}" for i in range(y.shape[1])]
            details["targets"] = known if len(known) == y.shape[1] else numbered

        ys = np.split(y, np.cumsum([len(rows) for rows in x])[:-1])
        parts = {
            split: Part(rows, own, file.read(groups[split]).ravel() if split in groups else None)
            for split, rows, own in zip(inputs, x, ys, strict=True)
        }
        if groups:
            notes.append(f"rows with equal {groups['train']} stay in one split")
        if file.unused:
            notes.append(f"arrays that are not used: {listed(file.unused)}")
        return Contents(parts, classes, notes, details)

    def _find(self, file: Npz, key: str, given: str | None, usual: list[str]) -> dict[Split, str]:
        found = file.find_by_split([given] if given else usual)
        if "train" not in found and (given or found or key != "group"):
            wanted = given or f"{', '.join(usual[:2])}, {usual[0]}_train or the like"
            raise InputError(
                f"{self.path} has no array named {wanted}. {file.contents()} "
                f"Name the right one with data.{key}=NAME."
            )
        return found

    def _check_shapes(
        self,
        file: Npz,
        inputs: dict[Split, str],
        labels: dict[Split, str],
        groups: dict[Split, str],
    ) -> None:
        """Inputs that have no labels, such as a competition's test set, are left out."""
        for split in inputs.keys() - labels.keys():
            del inputs[split]
        for arrays in (inputs, labels, groups):
            for split, name in arrays.items():
                shape, like = file.header(name).shape, file.header(arrays["train"]).shape
                if split not in inputs:
                    problem = f"there are no {split} inputs and labels to go with it"
                elif not shape or 0 in shape:
                    problem = "it is empty"
                elif shape[0] != (rows := file.header(inputs[split]).shape[0]):
                    problem = f"{inputs[split]} has {counted(rows, 'row')}. Rows come first in both"
                elif shape[1:] != like[1:]:
                    problem = f"{arrays['train']} has {list(like)}. Their rows must be alike"
                elif arrays is labels and len(shape) > 2:
                    problem = "labels should be [rows], or [rows, targets]"
                elif arrays is groups and shape[1:] not in [(), (1,)]:
                    problem = "groups should be [rows]"
                else:
                    continue
                raise InputError(f"{self.path}: {name} has the shape {list(shape)}, but {problem}.")

    def _check_size(self, file: Npz, inputs: list[str], others: list[str | None]) -> None:
        """At the peak there are two copies: as read and as converted, or as converted and split."""
        needed = 0
        for name in filter(None, [*inputs, *others]):
            shape, dtype = header = file.header(name)
            pixels = dtype == np.uint8 and len(shape) > 2
            kept = 8 if name not in inputs else 1 if pixels else 4
            needed += header.size * (kept + max(kept, dtype.itemsize))
        check_memory(f"{self.path}: its arrays", needed, "Save fewer rows, or smaller ones.")

    def _inputs(
        self, arrays: dict[str, np.ndarray], notes: list[str]
    ) -> tuple[list[np.ndarray], dict[str, Any]]:
        """float32 rows, or uint8 pixels. An image's channels come first."""
        for name, x in arrays.items():
            if x.dtype.kind not in "buif":
                raise InputError(
                    f"{self.path}: {name} holds {x.dtype}, and inputs must be real numbers. "
                    "data=table takes text and dates."
                )
        shape = next(iter(arrays.values())).shape[1:]
        channels_last = len(shape) == 3 and shape[2] in _CHANNELS and shape[0] not in (1, 3)
        pixels = len(shape) in (2, 3) and all(
            x.dtype.kind in "ui" and x.min() >= 0 and x.max() <= 255 for x in arrays.values()
        )
        converted = []
        for name, x in arrays.items():
            if len(shape) in (0, 2):
                x = x[:, None]
            elif channels_last:
                x = np.moveaxis(x, 3, 1)
            with np.errstate(over="ignore"):
                converted.append(np.ascontiguousarray(x, np.uint8 if pixels else np.float32))
            if not (pixels or np.isfinite([converted[-1].min(), converted[-1].max()]).all()):
                self._check_finite(name, arrays[name])
        notes += _doubts(arrays)
        return converted, {"channels_last": True} if channels_last else {}

    def _check_finite(self, name: str, array: np.ndarray) -> None:
        bad = ~(abs(array) <= _LARGEST)
        if count := int(bad.sum()):
            first = np.unravel_index(bad.argmax(), bad.shape)
            raise InputError(
                f"{self.path}: {name}[{', '.join(map(str, first))}] is {array[first]}. It has "
                f"{counted(count, 'value')} that cannot be trained on: NaN, infinite or too large."
            )

    def _labels(self, name: str, y: np.ndarray) -> np.ndarray:
        if y.dtype.kind not in "buifUS":
            raise InputError(f"{self.path}: {name} holds {y.dtype}, not real numbers or text")
        if y.dtype.kind == "f":
            self._check_finite(name, y)
        if y.dtype.kind == "S":
            y = np.char.decode(y, errors="replace")
        return y[:, 0] if y.shape[1:] == (1,) else y

    def _targets(
        self, name: str, y: np.ndarray, known: list[str], notes: list[str]
    ) -> tuple[np.ndarray, list[str] | None]:
        """Class numbers and the classes' names, or quantities and None."""
        text, task = y.dtype.kind == "U", self.task
        if y.ndim == 2 and not text and task != "regression" and _is_one_hot(y):
            y, task = y.argmax(1), "classification"
        if text and (y.ndim == 2 or task == "regression"):
            raise InputError(f"{self.path}: {name} holds text, so it must be one class a row")
        if y.ndim == 2 and task == "classification":
            raise InputError(
                f"data.task=classification: {name} has {y.shape[1]} columns and is not one-hot. "
                "A row can have only one class."
            )
        if y.ndim == 2 and task == "auto" and np.isin(y, [0, 1]).all():
            notes.append(f"{name} is not one-hot, so each of its columns is learnt as a quantity")
        if y.ndim == 2 or task == "regression":
            return self._quantities(name, y), None
        values, numbers = np.unique(y, return_inverse=True)
        if text and (gaps := [label for label in values.tolist() if label in ("", "nan", "None")]):
            notes.append(
                f"{name} has the class {listed(gaps)}. If that means missing, drop its rows"
            )
        whole = not text and bool((values.astype(float) % 1 == 0).all())
        named = known if whole and values[0] >= 0 and values[-1] < len(known) else None
        if task == "auto" and not (text or named or len(values) <= 2):
            are_classes = whole and _look_like_classes(name, values, len(y))
            if whole:
                guess = ("classes", "regression") if are_classes else ("amounts", "classification")
                notes.append(
                    f"{name} has {len(values):,} different whole numbers, taken for {guess[0]}. "
                    f"If that is wrong, give data.task={guess[1]}"
                )
            if not are_classes:
                return self._quantities(name, y), None
        if len(values) > _MOST_CLASSES or len(values) == len(y):
            raise InputError(
                f"{self.path}: {name} has {len(values):,} classes in {len(y):,} rows. Classes must "
                f"repeat, and the limit is {_MOST_CLASSES:,}."
            )
        if named:
            return numbers.astype(np.int64), [named[int(value)] for value in values]
        spelt = [str(value).removesuffix(".0") if whole else str(value) for value in values]
        order = sorted(range(len(spelt)), key=lambda i: natural_order(spelt[i]) if text else [i])
        return np.argsort(order).astype(np.int64)[numbers], [spelt[i] for i in order]

    def _quantities(self, name: str, y: np.ndarray) -> np.ndarray:
        y = np.ascontiguousarray(y, np.float64)
        if not np.ptp(y, axis=0).any():
            raise InputError(f"{self.path}: {name} is the same in every row")
        return y


def _doubts(inputs: dict[str, np.ndarray]) -> list[str]:
    """What may spoil a run, though it could be meant. The training inputs come first."""
    samples = (x[:: 1 + x.size // 1_000_000].astype(float) for x in inputs.values())
    (name, *others), (train, *rest), notes = inputs, samples, []
    spread = np.ptp(train, axis=0)
    if (lost := (spread > 0) & (spread < 1e-5 * abs(train[0]))).any():
        place = "".join(f", {i}" for i in np.unravel_index(lost.argmax(), lost.shape))
        notes.append(f"{name}[:{place}] varies too little for float32 to hold. Subtract its mean")
    for other, x in zip(others, rest, strict=True):
        if np.array_equal(x, train):
            notes.append(f"{other} is the same as {name}, so its scores flatter the model")
        elif not abs(x).mean() / 10 <= abs(train).mean() <= 10 * abs(x).mean():
            notes.append(
                f"{other} is on another scale than {name}: from {x.min():g} to {x.max():g}, and "
                f"not from {train.min():g} to {train.max():g}"
            )
    return notes


def _is_one_hot(y: np.ndarray) -> bool:
    return bool(((y == 0) | (y == 1)).all() and (y.sum(1) == 1).all())


def _look_like_classes(name: str, values: np.ndarray, rows: int) -> bool:
    """Whole numbers that repeat, and are few, or count up from 0 or 1, or are called labels."""
    counts_up = values[0] in (0, 1) and values[-1] - values[0] == len(values) - 1
    plausible = len(values) <= _FEW_CLASSES or counts_up or "label" in name.lower()
    return bool(plausible and len(values) <= min(rows / 3, _MOST_CLASSES))
