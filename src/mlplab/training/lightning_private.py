"""Every use of Lightning's private API. tests/training/test_lightning_private.py pins each."""

from pathlib import Path

from pytorch_lightning import Trainer
from pytorch_lightning.loggers import CSVLogger, Logger, TensorBoardLogger


def leave_signals_alone(trainer: Trainer) -> None:
    """Lightning's handler of SIGTERM exits with status 0 and, under DDP, can deadlock."""
    trainer._signal_connector.register_signal_handlers = lambda: None  # type: ignore[method-assign]


def start_at_epoch(trainer: Trainer, epoch: int) -> None:
    for counter in ("ready", "started", "processed", "completed"):
        setattr(trainer.fit_loop.epoch_progress.current, counter, epoch)


def step_counts(trainer: Trainer) -> list[int]:
    """The steps that `max_steps` counts, and those that loggers count."""
    return [trainer.global_step, trainer.fit_loop.epoch_loop._batches_that_stepped]


def set_step_counts(trainer: Trainer, counts: list[int]) -> None:
    epoch_loop = trainer.fit_loop.epoch_loop
    stepped = epoch_loop.automatic_optimization.optim_progress.optimizer.step.total
    stepped.completed, epoch_loop._batches_that_stepped = counts


def is_stopping_early(trainer: Trainer) -> bool:
    asked = trainer.should_stop and trainer.fit_loop._can_stop_early
    return asked or 0 <= trainer.max_steps <= trainer.global_step


def stop_now(trainer: Trainer) -> None:
    """End the fit, even before `min_epochs` or `min_steps`."""
    trainer.should_stop = True
    trainer.fit_loop.min_epochs, trainer.fit_loop.epoch_loop.min_steps = 0, None


def validate_now(trainer: Trainer) -> None:
    trainer.validating = True
    trainer.fit_loop.epoch_loop.val_loop.run()
    trainer.training = True


def take_own_folder(logger: Logger) -> None:
    """Workers that start together would each find the same `version_N` free."""
    numbered = isinstance(logger, CSVLogger | TensorBoardLogger) and logger._version is None
    while numbered and "://" not in str(logger.log_dir):
        try:
            Path(str(logger.log_dir)).mkdir(parents=True)
            return
        except FileExistsError:
            logger._version += 1  # type: ignore[attr-defined]
