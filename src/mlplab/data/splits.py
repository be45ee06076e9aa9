"""From a loaded data set to its splits, with statistics from the training rows alone."""

import hashlib
import math
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from mlplab import portable
from mlplab.data.info import QUANTILES, DataInfo, Split
from mlplab.errors import InputError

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
    test: Rows | None  # with None, `test_fraction` of `train` is held out
    classes: list[str] | None  # None for regression
    val: Rows | None = None  # by default `val_fraction` of `train` is held out
    monitor: str | None = None  # by default val/acc, or val/rmse for regression
    moments: tuple[list[float], list[float]] | None = None  # to standardise by, if not train's own
    details: dict[str, Any] = field(default_factory=dict)  # stored with every run
    val_groups: np.ndarray | None = None  # equal for rows of `val` that are not independent
    groups: np.ndarray | None = None  # equal for rows of `train` that must stay in one split

    @property
    def splits(self) -> dict[Split, Rows]:
        """Those that it has."""
        found: dict[Split, Rows | None] = {"train": self.train, "val": self.val, "test": self.test}
        return {split: rows for split, rows in found.items() if rows is not None}


class Splits(NamedTuple):
    rows: dict[Split, Rows]
    info: DataInfo
    val_groups: np.ndarray | None = None

    def with_info(self, **changes: Any) -> "Splits":
        return self._replace(info=self.info.model_copy(update=changes))


def make_splits(name: str, dataset: Dataset, weakened: Rows | None, standardize: bool) -> Splits:
    """`weakened` rows are trained on in place of `dataset.train`.

    The scales still come from `dataset.train`, so that the validation and test rows reach every
    trial as the same numbers.
    """
    rows, train, details = dataset.splits, dataset.train, dataset.details
    identity = digest(rows.values())
    if weakened:
        non_test_rows = len(train.y) + len(rows["val"].y)
        details = {"split": identity, "non_test_rows": non_test_rows} | details
        rows["train"], identity = weakened, digest([weakened], start=identity)

    pixels = train.x.dtype == torch.uint8
    offset, scale = [0.0], [255.0 if pixels else 1.0]
    if standardize:
        offset, scale = dataset.moments or _moments(train.x)
    means, spreads, class_rows = [0.0], [1.0], []
    if dataset.classes is not None:
        class_rows = rows["train"].y.bincount(minlength=len(dataset.classes)).tolist()
    else:
        means, spreads = _moments(train.y.reshape(len(train.y), -1))
        rows = {split: Rows(x, _scaled(y, means, spreads)) for split, (x, y) in rows.items()}
    info = DataInfo(
        name=name,
        hash=identity,
        rows={split: len(y) for split, (_, y) in rows.items()},
        input_shape=list(train.x.shape[1:]),
        pixels=pixels,
        offset=offset,
        scale=scale,
        classes=dataset.classes,
        class_rows=class_rows,
        target_offset=means if len(means) > 1 else means[0],
        target_scale=spreads if len(spreads) > 1 else spreads[0],
        quantiles={} if pixels else _quantiles(train.x, offset, scale),
        monitor=dataset.monitor or ("val/rmse" if dataset.classes is None else "val/acc"),
        details=details,
    )
    return Splits(rows, info, dataset.val_groups)


def is_uneven(y: np.ndarray) -> bool:
    """Whether one class has over twice the rows of another."""
    counts = np.bincount(y)
    return bool(counts.max() > 2 * counts[counts > 0].min())


def baseline(targets: Mapping[Any, np.ndarray], classes: list[str] | None) -> dict[str, Any]:
    """The scores of always answering with the training rows' majority class, or their mean."""
    train = targets["train"]
    metrics: dict[str, float | None] = {}
    for split in ("val", "test"):
        if not len(y := targets[split]):
            continue
        if classes:
            hits = y == np.bincount(train).argmax()
            metrics[f"{split}/acc"] = float(hits.mean())
            metrics[f"{split}/balanced_acc"] = float(hits.any() / len(np.unique(y)))
        else:  # like a model's, each score is the mean over the targets
            error, varies = np.square(y - train.mean(0)).mean(0), np.ptp(y, axis=0).all()
            metrics[f"{split}/rmse"] = float(np.sqrt(error).mean())
            metrics[f"{split}/mae"] = float(abs(y - train.mean(0)).mean())
            metrics[f"{split}/r2"] = float(1 - np.mean(error / y.var(0))) if varies else None
    return {"name": "majority class" if classes else "mean", "metrics": metrics}


def digest(splits: Iterable[Rows], start: str = "") -> str:
    found = hashlib.sha256(start.encode())
    for rows in splits:
        for tensor in rows:
            found.update(tensor.contiguous().numpy().data)
    return found.hexdigest()


def _scaled(y: Tensor, means: list[float], spreads: list[float]) -> Tensor:
    y = y.double()
    scaled = ((y - y.new_tensor(means)) / y.new_tensor(spreads)).float()
    return scaled.squeeze(-1) if scaled.ndim > 1 else scaled


def scaled_inputs(x: Tensor, offset: list[float], scale: list[float]) -> np.ndarray:
    return (x.float().numpy() - np.array(offset, np.float32)) / np.array(scale, np.float32)


def _quantiles(x: Tensor, offset: list[float], scale: list[float]) -> dict[int, list[float]]:
    if x.ndim != 2:
        return {}
    sample = scaled_inputs(x[:: math.ceil(len(x) / _SAMPLED_ROWS)], offset, scale)
    ordered = np.sort(sample.T)
    numbers = np.flatnonzero(np.count_nonzero(np.diff(ordered), axis=1) >= 2)
    most, found = math.ceil(len(sample) / QUANTILES), {}
    for number, values in zip(numbers.tolist(), ordered[numbers], strict=True):
        # No value counts for more than one part, or a column of mostly zeros would get few ramps.
        kept = np.concatenate([values[:most], values[most:][values[most:] != values[:-most]]])
        places = np.arange(QUANTILES + 1) * (len(kept) - 1) // QUANTILES
        found[number] = kept[places].astype(float).round(4).tolist()
    return found


def check_dataset(name: str, dataset: Dataset) -> None:
    """The kernels trust these facts, and would otherwise read and write the wrong memory."""
    shape, classes = list(dataset.train.x.shape[1:]), dataset.classes
    targets = list(dataset.train.y.shape[1:2]) if classes is None else []
    if dataset.groups is not None and np.shape(dataset.groups) != (len(dataset.train.y),):
        raise InputError(
            f"{name}: its groups have the shape {list(np.shape(dataset.groups))}. "
            f"It should be [{len(dataset.train.y)}], a group for each training row."
        )
    for split, (x, y) in dataset.splits.items():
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


def _moments(x: Tensor) -> tuple[list[float], list[float]]:
    """Mean and standard deviation along axis 1."""
    means, deviations = [], []
    for column in _columns(x):
        if column.dtype == torch.uint8:  # far quicker, for millions of pixels
            values, counts = np.arange(256.0), column.flatten().bincount(minlength=256).numpy()
        else:
            values, counts = column.double().numpy(), np.ones(1)
        mean = portable.total(values * counts) / column.numel()
        variance = portable.total(np.square(values - mean) * counts) / column.numel()
        means.append(mean)
        deviations.append(math.sqrt(variance) or 1.0)
    return means, deviations


def _columns(x: Tensor) -> Iterator[Tensor]:
    """Taking one column at a time from a long table would miss the cache at every row."""
    if x.ndim > 2:
        yield from x.unbind(1)
        return
    for block in x.split(16, dim=1):
        yield from torch.cat([tile.T for tile in block.split(1024)], dim=1)
