"""The link between a `Trainer` and the trials' folders, for both engines."""

import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any, cast

from pytorch_lightning import LightningModule, Trainer
from pytorch_lightning.callbacks import Checkpoint
from pytorch_lightning.loggers import Logger

from mlplab.runs.curves import Curves
from mlplab.training.engines.base import Engine
from mlplab.training.learner import Learner


class Recorder(Checkpoint):
    """Hands each epoch to its trial, and ends the fit at epoch `until` or when a trial leaves.

    A `Checkpoint`, because Lightning calls those last, after any callback that may stop the fit.
    """

    def __init__(
        self, learners: Sequence[Learner], until: int, on_epoch: Callable[[], None]
    ) -> None:
        self.learners, self.until, self.on_epoch = learners, until, on_epoch
        self.paused = False
        self._saved_at = time.monotonic()

    def on_train_epoch_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        engine = cast(Engine, pl_module)
        stopping = trainer.should_stop and trainer.fit_loop._can_stop_early
        stopping = stopping or 0 <= trainer.max_steps <= trainer.global_step
        last = stopping or trainer.current_epoch + 1 == trainer.max_epochs
        if last and f"{engine.watched}/loss" not in engine.metrics[0]:
            # Lightning skips validation after max_steps, and between check_val_every_n_epoch.
            trainer.validating = True
            trainer.fit_loop.epoch_loop.val_loop.run()
            trainer.training = True
        for trial, learner in enumerate(self.learners):
            learner.add_epoch(engine.metrics[trial], engine.snapshot(trial), stopping)
        if time.monotonic() - self._saved_at >= self.learners[0].config.save_seconds:
            for learner in self.learners:
                learner.save()
            self._saved_at = time.monotonic()
        self.on_epoch()
        if self.learners[0].epoch >= self.until or any(t.outcome for t in self.learners):
            self.paused = trainer.should_stop = True
            trainer.fit_loop.min_epochs, trainer.fit_loop.epoch_loop.min_steps = 0, None


class CurvesLogger(Logger):
    """Sends what users' callbacks log to the trial's TensorBoard file."""

    name = "mlplab"
    version = 0

    def __init__(self, curves: Curves) -> None:
        super().__init__()
        self.curves = curves

    def log_metrics(self, metrics: Mapping[str, float], step: int | None = None) -> None:
        if scalars := {name: value for name, value in metrics.items() if name != "epoch"}:
            self.curves.add_scalars(scalars, step or 0)

    def log_hyperparams(self, *args: Any, **kwargs: Any) -> None:
        """The curves already hold them."""
