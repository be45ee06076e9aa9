"""The base of every datamodule: subclasses say how to load, and this does the rest."""

import itertools
from abc import ABC, abstractmethod
from collections.abc import Iterator
from functools import cached_property

import torch
from pytorch_lightning import LightningDataModule, Trainer
from torch import Tensor

from mlplab.data.info import DataInfo, Split
from mlplab.data.preprocess import Preprocess
from mlplab.data.splits import Dataset, Rows, Splits, make_splits
from mlplab.seeds import stream


class TensorDataModule(LightningDataModule, ABC):
    """Batches of preprocessed `(x, y)`, in an order set by `seed` and the epoch alone."""

    def __init__(
        self,
        batch_size: int = 256,
        val_fraction: float = 0.1,
        split_seed: int = 0,
        standardize: bool = False,
        seed: int = 0,
    ) -> None:
        super().__init__()
        self.batch_size = batch_size
        self.val_fraction = val_fraction
        self.split_seed = split_seed
        self.standardize = standardize
        self.seed = seed

    @abstractmethod
    def load(self) -> Dataset: ...

    def augment(self, x: Tensor, draws: Tensor) -> Tensor:
        """Vary training rows, given three uniform numbers for each: `draws` is [rows, 3]."""
        return x

    @cached_property
    def splits(self) -> Splits:
        return make_splits(
            type(self).__name__,
            self.load(),
            val_fraction=self.val_fraction,
            split_seed=self.split_seed,
            standardize=self.standardize,
        )

    @property
    def info(self) -> DataInfo:
        return self.splits.info

    def train_dataloader(self) -> "Batches":
        return Batches(self, "train", self.batch_size, self.trainer)

    def val_dataloader(self) -> "Batches":
        return Batches(self, "val", self.batch_size, self.trainer)

    def test_dataloader(self) -> "Batches":
        return Batches(self, "test", self.batch_size, self.trainer)


class Batches:
    """One split, `size` rows at a time. Which rows come in what order does not depend on `size`."""

    def __init__(
        self, data: TensorDataModule, split: Split, size: int, trainer: Trainer | None
    ) -> None:
        self.data, self.split, self.size, self.trainer = data, split, size, trainer
        device = trainer.strategy.root_device if trainer else torch.device("cpu")
        self.rows = Rows(*(tensor.to(device) for tensor in data.splits.rows[split]))
        self.preprocess = Preprocess(data.info).to(device)
        self._passes = itertools.count()

    def __len__(self) -> int:
        return -(-len(self.rows.y) // self.size)

    def __iter__(self) -> Iterator[tuple[Tensor, Tensor]]:
        if self.split != "train":
            for x, y in zip(*(tensor.split(self.size) for tensor in self.rows), strict=True):
                if len(y):
                    yield self.preprocess(x), y
            return
        # Read at the first batch: on resuming, Lightning calls iter() before it sets the epoch.
        epoch = self.trainer.current_epoch if self.trainer else next(self._passes)
        count, device, seed = len(self.rows.y), self.rows.y.device, self.data.seed
        order = torch.randperm(count, generator=stream(seed, "shuffle", epoch)).to(device)
        draws = torch.rand(count, 3, generator=stream(seed, "augment", epoch)).to(device)
        for index, draw in zip(order.split(self.size), draws.split(self.size), strict=True):
            x, y = self.rows.take(index)
            yield self.preprocess(self.data.augment(x, draw)), y
