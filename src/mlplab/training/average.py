"""The running average of a trial's weights, which is what gets validated and kept."""

from collections.abc import Sequence
from typing import cast

from pytorch_lightning import Callback, LightningModule, Trainer

from mlplab.models.weights import Weights
from mlplab.training.engines.base import QUARTERS, EngineModule


class RunningAverage:
    """It covers about the latest `share` of the training so far.

    It takes the weights after each quarter of an epoch, since on a noisy table the best epoch is
    often one of the first few.
    """

    def __init__(self, share: float, weights: Weights, epochs: int) -> None:
        self.share, self.weights, self._count = share, weights, epochs * QUARTERS

    def add(self, weights: Weights) -> None:
        self._count += 1
        old, span = self.weights, self.share * self._count
        if span > 1:
            # Not `lerp`, which rounds differently from one processor to the next.
            weights = {
                name: old[name] + (new - old[name]) * (1 / span) if new.is_floating_point() else new
                for name, new in weights.items()
            }
        self.weights = weights


class Averager(Callback):
    """Keeps the trials' averages up to date, and swaps them in for each validation."""

    def __init__(self, averages: Sequence[RunningAverage]) -> None:
        self.averages = {trial: average for trial, average in enumerate(averages) if average.share}
        self._trained: dict[int, Weights] = {}

    def on_train_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        engine = cast(EngineModule, pl_module)

        def add(trial: int) -> None:
            if trial in self.averages:
                self.averages[trial].add(engine.weights(trial))

        engine.on_quarter = add if self.averages else None

    def on_validation_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        engine = cast(EngineModule, pl_module)
        for trial, average in self.averages.items():
            if average.weights:  # Lightning may validate before the first quarter ends
                self._trained[trial] = engine.weights(trial)
                engine.set_weights(trial, average.weights)

    def on_validation_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        while self._trained:
            cast(EngineModule, pl_module).set_weights(*self._trained.popitem())
