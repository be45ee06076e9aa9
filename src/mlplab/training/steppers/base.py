"""What a stepper is."""

import math
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from functools import cache

import numpy as np
from torch import Tensor

from mlplab.config.schema import ScheduleConfig, TrialConfig
from mlplab.data.info import Split
from mlplab.data.module import TensorDataModule
from mlplab.models.weights import Weights
from mlplab.training.engines.base import OnQuarter, Snapshot
from mlplab.training.schedule import rate_factors


class Stepper(ABC):
    """It holds a stack's weights and optimiser states, and moves them on an epoch at a time.

    Trials that read the same batches are given the same object in `data`. Each subclass also takes
    the trials' `snapshots`, with None for a trial that has not begun.
    """

    def __init__(self, configs: Sequence[TrialConfig], data: Sequence[TensorDataModule]) -> None:
        self.configs, self.data = configs, data
        self.objectives = [d.info.objective.under(c) for c, d in zip(configs, data, strict=True)]

    @abstractmethod
    def train(self, epoch: int, on_quarter: OnQuarter | None = None) -> Tensor:
        """Take the epoch's steps, and return the objective's tallies, [trials, totals]."""

    @abstractmethod
    def evaluate(self, split: Split) -> Tensor:
        """The objective's tallies, [trials, totals]."""

    @abstractmethod
    def outputs(self, split: Split) -> Sequence[Tensor]:
        """Each trial's outputs for the split's rows, [rows, outputs], on the CPU."""

    @abstractmethod
    def weights(self, trial: int) -> Weights:
        """Copies, on the CPU."""

    @abstractmethod
    def set_weights(self, trial: int, weights: Weights) -> None: ...

    @abstractmethod
    def snapshot(self, trial: int) -> Snapshot:
        """Its `training` holds each of the optimiser's averages, by kind and then by parameter."""

    @abstractmethod
    def close(self) -> None: ...


def batch_rows(config: TrialConfig, rows: dict[Split, int]) -> int:
    return min(config.data.batch_size, rows["train"])


def steps_per_epoch(config: TrialConfig, rows: dict[Split, int]) -> int:
    return math.ceil(rows["train"] / config.data.batch_size)


def epoch_rates(configs: Sequence[TrialConfig], epoch: int, steps: int) -> np.ndarray:
    """The learning rates, [trials, steps]."""

    @cache
    def factors(schedule: ScheduleConfig, epochs: int) -> np.ndarray:
        own = range(epoch * steps, (epoch + 1) * steps)
        return rate_factors(schedule, epochs * steps, own, epochs)

    return np.array([c.optimizer.lr * factors(c.schedule, c.trainer.max_epochs) for c in configs])


def grouped(trials: Iterable[int], key: Callable[[int], Hashable]) -> list[list[int]]:
    groups = defaultdict(list)
    for trial in trials:
        groups[key(trial)].append(trial)
    return list(groups.values())
