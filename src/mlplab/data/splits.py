"""From a loaded data set to its splits, with statistics from the training rows alone."""

import hashlib
import math
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from mlplab import portable
from mlplab.data.info import QUANTILES, DataInfo, Split
from mlplab.errors import InputError
from mlplab.seeds import split_order

_SAMPLED_ROWS = 4096


class Rows(NamedTuple):
    x: Tensor  # [rows, ...]: float32, or uint8 pixels
    y: Tensor  # [rows] of int64 class numbers or real numbers, or [rows, targets] of the latter

    def to(self, device: torch.device) -> "Rows":
        return Rows(self.x.to(device), self.y.to(device))

    def take(self, index: Tensor) -> "Rows":
        return Rows(self.x.index_select(0, index), self.y.index_select(0, index))


@dataclass(frozen=True)
class Dataset:
    train: Rows
    test: Rows
    classes: list[str] | None  # None for regression
    val: Rows | None = None  # by default `val_fraction` of `train` is held out
    monitor: str | None = None  # by default val/acc, or val/rmse for regression
    moments: tuple[list[float], list[float]] | None = None  # to standardise by, if not train's own
    details: dict[str, Any] = field(default_factory=dict)  # stored with every run
    val_groups: np.ndarray | None = None  # equal for rows of `val` that are not independent


class Splits(NamedTuple):
    rows: dict[Split, Rows]
    info: DataInfo
    val_groups: np.ndarray | None = None


def make_splits(
    name: str, dataset: Dataset, *, val_fraction: float, split_seed: int, standardize: bool
) -> Splits:
    _check(name, dataset)
    train, val = dataset.train, dataset.val
    if val is None:
        train, val = _hold_out(train, val_fraction, split_seed)
    rows: dict[Split, Rows] = {"train": train, "val": val, "test": dataset.test}
    digest = hashlib.sha256()
    for x, y in rows.values():
        digest.update(x.contiguous().numpy().data)
        digest.update(y.contiguous().numpy().data)

    pixels = train.x.dtype == torch.uint8
    offset, scale = [0.0], [255.0 if pixels else 1.0]
    if standardize:
        offset, scale = dataset.moments or _moments(train.x)
    regression = dataset.classes is None
    means, spreads = _moments(train.y.reshape(len(train.y), -1)) if regression else ([0.0], [1.0])
    if regression:
        for split, (x, y) in rows.items():
            centred = y.double() - torch.tensor(means, dtype=torch.float64)
            scaled = centred / torch.tensor(spreads, dtype=torch.float64)
            rows[split] = Rows(x, scaled.float().squeeze(-1) if scaled.ndim > 1 else scaled.float())
    info = DataInfo(
        name=name,
        hash=digest.hexdigest(),
        rows={split: len(y) for split, (_, y) in rows.items()},
        input_shape=list(train.x.shape[1:]),
        pixels=pixels,
        offset=offset,
        scale=scale,
        classes=dataset.classes,
        class_rows=_class_rows(train.y, dataset.classes),
        target_offset=means if len(means) > 1 else means[0],
        target_scale=spreads if len(spreads) > 1 else spreads[0],
        quantiles={} if pixels else _quantiles(train.x, offset, scale),
        monitor=dataset.monitor or ("val/rmse" if regression else "val/acc"),
        details=dataset.details,
    )
    return Splits(rows, info, dataset.val_groups)


def _quantiles(x: Tensor, offset: list[float], scale: list[float]) -> dict[int, list[float]]:
    if x.ndim != 2:
        return {}
    sample = x[:: math.ceil(len(x) / _SAMPLED_ROWS)].float().numpy()
    scaled = (sample - np.float32(offset)) / np.float32(scale)
    ordered = np.sort(scaled.T)
    numbers = np.flatnonzero(np.count_nonzero(np.diff(ordered), axis=1) >= 2)
    found = ordered[numbers][:, np.arange(QUANTILES + 1) * (len(sample) - 1) // QUANTILES]
    return dict(zip(numbers.tolist(), found.astype(float).round(4).tolist(), strict=True))


def _class_rows(y: Tensor, classes: list[str] | None) -> list[int]:
    return [] if classes is None else y.bincount(minlength=len(classes)).tolist()


def _check(name: str, dataset: Dataset) -> None:
    """The kernels trust these facts, and would otherwise read and write the wrong memory."""
    shape, classes = list(dataset.train.x.shape[1:]), dataset.classes
    targets = list(dataset.train.y.shape[1:2]) if classes is None else []
    for split in ("train", "val", "test"):
        if (rows := getattr(dataset, split)) is None:
            continue
        x, y = rows
        if list(y.shape[1:]) != targets or (len(y) and list(x.shape) != [len(y), *shape]):
            raise InputError(
                f"{name}: its {split} rows have x of shape {list(x.shape)} and y of shape "
                f"{list(y.shape)}. They should be {[len(x), *shape]} and {[len(x), *targets]}."
            )
        if classes is not None and len(y) and not 0 <= y.min() <= y.max() < len(classes):
            raise InputError(
                f"{name}: its {split} rows have labels from {y.min()} to {y.max()}. "
                f"With {len(classes)} classes, they should be from 0 to {len(classes) - 1}."
            )


def _hold_out(rows: Rows, fraction: float, seed: int) -> tuple[Rows, Rows]:
    total = len(rows.y)
    held = round(total * fraction)
    if fraction and not 0 < held < total:
        raise InputError(
            f"data.val_fraction={fraction}: of {total} rows, that leaves {held} for validation "
            f"and {total - held} for training; each needs at least one"
        )
    order = torch.from_numpy(split_order(seed, "split", total))
    return rows.take(order[held:]), rows.take(order[:held])


def _moments(x: Tensor) -> tuple[list[float], list[float]]:
    """Mean and standard deviation along axis 1."""
    means, deviations = [], []
    for column in x.unbind(1):
        if column.dtype == torch.uint8:  # far quicker, for millions of pixels
            values, counts = np.arange(256.0), column.flatten().bincount(minlength=256).numpy()
        else:
            values, counts = column.double().numpy(), np.ones(1)
        mean = portable.total(values * counts) / column.numel()
        variance = portable.total(np.square(values - mean) * counts) / column.numel()
        means.append(mean)
        deviations.append(math.sqrt(variance) or 1.0)
    return means, deviations
