"""The link between a `Trainer` and the trials' states, for both engines."""

import time
from collections.abc import Callable, Sequence
from typing import cast

from pytorch_lightning import LightningModule, Trainer
from pytorch_lightning.callbacks import Checkpoint

from mlplab.training import lightning_private
from mlplab.training.engines.base import EngineModule
from mlplab.training.state import TrialState


class Recorder(Checkpoint):
    """Hands each epoch to its trial, and ends the fit at epoch `until` or when a trial leaves.

    A `Checkpoint`, because Lightning calls those last, after any callback that may stop the fit.
    """

    def __init__(
        self, states: Sequence[TrialState], until: int, on_epoch: Callable[[], None]
    ) -> None:
        self.states, self.until, self.on_epoch = states, until, on_epoch
        self.paused = False
        self._saved_at = self._epoch_began = time.monotonic()

    def on_train_epoch_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        engine = cast(EngineModule, pl_module)
        stopping = lightning_private.is_stopping_early(trainer)
        last = stopping or trainer.current_epoch + 1 == trainer.max_epochs
        if last and f"{engine.watched}/loss" not in engine.metrics[0]:
            # Lightning skips validation after max_steps, and between check_val_every_n_epoch.
            lightning_private.validate_now(trainer)
        began, self._epoch_began = self._epoch_began, time.monotonic()
        for trial, state in enumerate(self.states):
            state.seconds += self._epoch_began - began
            state.add_epoch(engine.metrics[trial], engine.snapshot(trial), stopping)
        if time.monotonic() - self._saved_at >= self.states[0].config.save_seconds:
            for state in self.states:
                state.save()
            self._saved_at = time.monotonic()
        self.on_epoch()
        if self.states[0].epoch >= self.until or any(t.outcome for t in self.states):
            self.paused = True
            lightning_private.stop_now(trainer)
