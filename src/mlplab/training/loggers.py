"""What `trainer.logger` is sent. mlplab's own records do not go through Lightning's loggers."""

import weakref
from collections.abc import Callable, Mapping
from typing import Any, cast

from pytorch_lightning import Callback, LightningModule, Trainer
from pytorch_lightning.loggers import Logger

from mlplab.config.keys import flatten
from mlplab.runs.curves import EventFile
from mlplab.runs.metrics import Metrics
from mlplab.training.engines.base import EngineModule
from mlplab.training.state import TrialState


class LoggerFeed(Callback):
    """Sends a trial's settings and metrics to the loggers of `trainer.logger`.

    A resumed trial gets new loggers, so these are sent its earlier epochs too.
    """

    def __init__(self, loggers: list[Logger]) -> None:
        self.loggers = loggers
        self._state: Callable[[], TrialState | None] = lambda: None
        self._epochs_sent = 0

    def follow(self, state: TrialState) -> None:
        self._state = weakref.ref(state)  # this feed lives as long as the state's config

    def on_fit_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        [config] = cast(EngineModule, pl_module).configs
        # A logger's own arguments may hold a key to its service.
        settings = config.model_dump(mode="json", exclude={"trainer": {"logger"}})
        given = {key: value for key, value in flatten(settings).items() if value is not None}
        for logger in self.loggers:
            logger.log_hyperparams(given)

    def on_train_epoch_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self._catch_up()

    def on_train_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self._catch_up()

    def on_exception(
        self, trainer: Trainer, pl_module: LightningModule, exception: BaseException
    ) -> None:
        self._catch_up()

    def on_test_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self._send(cast(EngineModule, pl_module).metrics[0])

    def _catch_up(self) -> None:
        history = state.progress.history if (state := self._state()) else []
        for epoch, metrics in enumerate(history[self._epochs_sent :], self._epochs_sent):
            self._epochs_sent = epoch + 1
            self._send(metrics | {"epoch": epoch})

    def _send(self, metrics: Metrics) -> None:
        known = {name: value for name, value in metrics.items() if value is not None}
        for logger in self.loggers:
            logger.log_metrics(dict(known), step=self._epochs_sent)
            logger.save()


class CurvesLogger(Logger):
    """Sends what users' callbacks log to the trial's TensorBoard file."""

    name = "mlplab"
    version = 0

    def __init__(self, curves: EventFile) -> None:
        super().__init__()
        self.curves = curves

    def log_metrics(self, metrics: Mapping[str, float], step: int | None = None) -> None:
        if scalars := {name: value for name, value in metrics.items() if name != "epoch"}:
            self.curves.add_scalars(scalars, step or 0)

    def log_hyperparams(self, *args: Any, **kwargs: Any) -> None:
        """The curves already hold them."""
