"""A stack's loader. L is the number of trials if they read different batches, and otherwise 1."""

from collections.abc import Iterator, Sequence

import torch
from pytorch_lightning import Trainer

from mlplab.data.info import Split
from mlplab.data.module import Batches, TensorDataModule
from mlplab.training.engine import Batch


class Blocks:
    """The same number of rows for each trial: x is [L, rows, inputs], and y is [L, rows]."""

    def __init__(
        self, data: Sequence[TensorDataModule], split: Split, size: int, trainer: Trainer
    ) -> None:
        distinct = list(dict.fromkeys(data))
        self.sources = [Batches(source, split, size, trainer) for source in distinct]
        self.of_trial = torch.tensor([distinct.index(source) for source in data])
        self.of_trial = self.of_trial.to(trainer.strategy.root_device)

    def __len__(self) -> int:
        return len(self.sources[0])

    def __iter__(self) -> Iterator[Batch]:
        for batches in zip(*self.sources, strict=True):
            if len(batches) == 1:
                x, y = (tensor[None] for tensor in batches[0])
            else:
                x, y = (torch.stack(parts)[self.of_trial] for parts in zip(*batches, strict=True))
            yield x.flatten(2), y
