"""What `trainer.logger` is sent. mlplab's own records do not go through Lightning's loggers."""

import weakref
from collections.abc import Callable
from pathlib import Path
from typing import cast

from pytorch_lightning import Callback, LightningModule, Trainer
from pytorch_lightning.loggers import CSVLogger, Logger, TensorBoardLogger

from mlplab.config.settings import flatten
from mlplab.runs.metrics import Metrics
from mlplab.training.engines.base import Engine
from mlplab.training.learner import Learner


class LoggerFeed(Callback):
    """Sends a trial's settings and metrics to the loggers of `trainer.logger`.

    A resumed trial gets new loggers, so these are sent its earlier epochs too.
    """

    def __init__(self, loggers: list[Logger]) -> None:
        self.loggers = loggers
        self._learner: Callable[[], Learner | None] = lambda: None
        self._epochs_sent = 0

    def follow(self, learner: Learner) -> None:
        self._learner = weakref.ref(learner)  # this feed lives as long as the learner's config

    def take_own_folders(self) -> None:
        """Workers that start together would each find the same `version_N` free."""
        for logger in self.loggers:
            numbered = isinstance(logger, CSVLogger | TensorBoardLogger) and logger._version is None
            while numbered and "://" not in str(logger.log_dir):
                try:
                    Path(str(logger.log_dir)).mkdir(parents=True)
                    break
                except FileExistsError:
                    logger._version += 1  # type: ignore[attr-defined]

    def on_fit_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        [config] = cast(Engine, pl_module).configs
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
        self._send(cast(Engine, pl_module).metrics[0])

    def _catch_up(self) -> None:
        history = learner.state.history if (learner := self._learner()) else []
        for epoch, metrics in enumerate(history[self._epochs_sent :], self._epochs_sent):
            self._epochs_sent = epoch + 1
            self._send(metrics | {"epoch": epoch})

    def _send(self, metrics: Metrics) -> None:
        known = {name: value for name, value in metrics.items() if value is not None}
        for logger in self.loggers:
            logger.log_metrics(dict(known), step=self._epochs_sent)
            logger.save()
