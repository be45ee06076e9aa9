"""The base of every datamodule: subclasses say how to load, and this does the rest."""

import itertools
import math
from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterator
from dataclasses import fields
from functools import cached_property
from typing import Any

import numpy as np
import torch
from pytorch_lightning import LightningDataModule, Trainer
from torch import Tensor
from torch.nn.functional import pad

from mlplab.data.holdout import Holdout
from mlplab.data.info import DataInfo, Split
from mlplab.data.preprocess import Preprocess
from mlplab.data.splits import Dataset, Rows, Splits, check_dataset, make_splits
from mlplab.errors import InputError
from mlplab.machine import free_host_memory
from mlplab.seeds import Stream


class TensorDataModule(LightningDataModule, ABC):
    """Batches of preprocessed `(x, y)`, in an order set by `seed` and the epoch alone."""

    def __init__(
        self,
        batch_size: int = 256,
        val_fraction: float = 0.1,
        split_seed: int = 0,
        standardize: bool = False,
        seed: int = 0,
        **holdout: Any,
    ) -> None:
        """`holdout` takes the other keys that choose rows, such as `folds`: see `Holdout`."""
        super().__init__()
        if unknown := sorted(holdout.keys() - {field.name for field in fields(Holdout)}):
            raise InputError(f"data.{unknown[0]}: {type(self).__name__} has no such key")
        self._holdout_keys = holdout
        self.batch_size = batch_size
        self.val_fraction = val_fraction
        self.split_seed = split_seed
        self.standardize = standardize
        self.seed = seed
        self.parsed: dict[Hashable, Any] = {}  # what has been read from files: a sweep shares it
        self.read_only = False  # if so, nothing is downloaded or cached

    @abstractmethod
    def load(self) -> Dataset: ...

    def augment(self, x: Tensor, draws: Tensor) -> Tensor:
        """Vary training rows, given three uniform numbers for each: `draws` is [rows, 3]."""
        return x

    @property
    def augments(self) -> bool:
        return type(self).augment is not TensorDataModule.augment

    def order(self, epoch: int) -> np.ndarray:
        """Of the training rows."""
        return Stream(self.seed, "shuffle", epoch).permutation(self.info.rows["train"])

    def training_rows(self, rows: Rows, epoch: int, size: int) -> Iterator[Rows]:
        """The training split, on whichever device, shuffled and augmented but not yet scaled."""
        indices = torch.from_numpy(self.order(epoch)).to(rows.y.device).split(size)
        if not self.augments:
            yield from map(rows.take, indices)
            return
        draws = torch.from_numpy(Stream(self.seed, "augment", epoch).uniform(len(rows.y), 3))
        for index, draw in zip(indices, draws.to(rows.y.device).split(size), strict=True):
            x, y = rows.take(index)
            if (varied := self.augment(x, draw)).shape != x.shape:
                raise InputError(f"augment turned {list(x.shape)} into {list(varied.shape)}")
            yield Rows(varied, y)

    @property
    def holdout(self) -> Holdout:
        return Holdout(self.val_fraction, self.split_seed, **self._holdout_keys)

    @cached_property
    def splits(self) -> Splits:
        name, dataset = type(self).__name__, self.load()
        check_dataset(name, dataset)
        dataset = self._divide(dataset, self.holdout)
        weakened = self.holdout.weaken(dataset.train, dataset.classes)
        return make_splits(name, dataset, weakened, self.standardize)

    def _divide(self, dataset: Dataset, holdout: Holdout) -> Dataset:
        return holdout.divide(dataset)

    @property
    def info(self) -> DataInfo:
        return self.splits.info

    def sample(self) -> Tensor:
        """A few training rows, scaled, to try a model on."""
        return Preprocess(self.info)(self.splits.rows["train"].x[:16])

    def train_dataloader(self) -> "Batches":
        return Batches(self, "train", self.batch_size, self.trainer)

    def val_dataloader(self) -> "Batches":
        return Batches(self, "val", self.batch_size, self.trainer)

    def test_dataloader(self) -> "Batches":
        return Batches(self, "test", self.batch_size, self.trainer)


class ShiftAndFlip(TensorDataModule):
    """A source whose rows may be images, [channels, height, width]."""

    def __init__(
        self, shift: int = 0, flip: bool = False, edges: bool = False, **options: Any
    ) -> None:
        super().__init__(**options)
        self.shift = shift
        self.flip = flip
        self.edges = edges

    @cached_property
    def splits(self) -> Splits:
        splits = super().splits
        if self.edges and not (splits.info.pixels and len(splits.info.input_shape) == 3):
            raise InputError("data.edges=true: this needs images whose pixels are uint8")
        return splits.with_info(edges=self.edges)

    @property
    def augments(self) -> bool:
        return bool(self.shift or self.flip) or type(self).augment is not ShiftAndFlip.augment

    def augment(self, x: Tensor, draws: Tensor) -> Tensor:
        if self.shift:
            height, width = x.shape[2:]
            windows = pad(x, [self.shift] * 4).unfold(2, height, 1).unfold(3, width, 1)
            top, left = (draws[:, :2] * (2 * self.shift + 1)).long().T
            x = windows[torch.arange(len(x), device=x.device), :, top, left]
        if self.flip:
            x = torch.where(draws[:, 2, None, None, None] < 0.5, x.flip(3), x)
        return x


def check_memory(what: str, needed: int, advice: str) -> None:
    if needed > (free := free_host_memory()):
        raise InputError(
            f"{what} need about {needed / 2**30:,.1f} GiB of memory, and "
            f"{free / 2**30:,.1f} GiB is free. {advice}"
        )


class Batches:
    """One split, `size` rows at a time. Which rows come in what order does not depend on `size`."""

    def __init__(
        self,
        data: TensorDataModule,
        split: Split,
        size: int,
        trainer: Trainer | None = None,
        rows: Rows | None = None,
    ) -> None:
        """`rows` is the split, if it is already on a device. Or else it goes to the trainer's."""
        self.data, self.split, self.size, self.trainer = data, split, size, trainer
        device = trainer.strategy.root_device if trainer else torch.device("cpu")
        self.rows = data.splits.rows[split].to(device) if rows is None else rows
        self.preprocess = Preprocess(data.info).to(self.rows.y.device)
        self._passes = itertools.count()

    def __len__(self) -> int:
        return math.ceil(len(self.rows.y) / self.size)

    def __iter__(self) -> Iterator[tuple[Tensor, Tensor]]:
        # Read at the first batch: on resuming, Lightning calls iter() before it sets the epoch.
        yield from self.at(self.trainer.current_epoch if self.trainer else next(self._passes))

    def at(self, epoch: int) -> Iterator[tuple[Tensor, Tensor]]:
        if self.split == "train":
            batches = self.data.training_rows(self.rows, epoch, self.size)
        else:
            batches = map(Rows, *(tensor.split(self.size) for tensor in self.rows))
        return ((self.preprocess(x), y) for x, y in batches if len(y))
