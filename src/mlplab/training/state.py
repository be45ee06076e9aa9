"""A trial's state in training. Stacks are built from these, and taken apart into them."""

import dataclasses
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

import pytorch_lightning

from mlplab.config.validate import validate
from mlplab.models.weights import Weights
from mlplab.runs.checkpoints import load_checkpoint, save_checkpoint
from mlplab.runs.curves import EventFile
from mlplab.runs.datasets import Datasets
from mlplab.runs.metrics import Metrics, diverged, score
from mlplab.runs.ranking import epoch_chooser
from mlplab.runs.trial import Status, Trial
from mlplab.training.average import RunningAverage
from mlplab.training.engines.base import Snapshot
from mlplab.training.watch.watcher import Watcher, is_watched


@dataclass(frozen=True)
class Progress:
    """Replaced whole, so that an interrupt never finds half an epoch in it."""

    history: list[Metrics] = field(default_factory=list)
    weights: Weights = field(default_factory=dict)
    training: dict[str, Any] = field(default_factory=dict)
    best_epoch: int | None = None  # the one that counts, which checkpoint=last makes the latest
    peak_epoch: int | None = None  # the best by the monitor
    best_weights: Weights = field(default_factory=dict)
    average: Weights = field(default_factory=dict)  # of the weights, if the trial keeps one
    curves_size: int = 0
    stopped: bool = False  # by the Trainer, as with max_steps or an EarlyStopping callback


class TrialState:
    def __init__(self, trial: Trial, datasets: Datasets) -> None:
        """Pick the trial up from its last saved epoch, or from the start."""
        self.trial = trial
        self.config = validate(trial.record.config)
        last = trial.checkpoint("last")
        self.progress = Progress(**load_checkpoint(last)["state"]) if last.exists() else Progress()
        self._saved: Progress | None = None
        self.curves = EventFile(trial)
        self.curves.rewind(self.progress.curves_size, self.progress.history)
        # A file that had to be written anew need not have its old size.
        self.progress = dataclasses.replace(self.progress, curves_size=self.curves.size)
        self.average = RunningAverage(self.config.average, self.progress.average, self.epoch)
        before = trial.result() if self.epoch else None
        self.started = before.started if before else _now()
        self.seconds = (before.seconds or 0.0) if before else 0.0
        self.watcher = None
        if is_watched(trial, self.config):
            self.watcher = Watcher(self.curves, self.config, datasets)

    @property
    def epoch(self) -> int:
        return len(self.progress.history)

    @property
    def outcome(self) -> Status | None:
        """How training ended, or None if there is more to do."""
        progress, config = self.progress, self.config
        if progress.history and diverged(progress.history[-1]):
            return "diverged"
        waited = self.epoch - (progress.peak_epoch or progress.best_epoch or 0)
        gave_up = config.patience is not None and waited >= config.patience
        least, [steps, *_] = config.trainer.others, progress.training.get("steps", [0])
        gave_up &= self.epoch >= least.get("min_epochs", 0) and steps >= least.get("min_steps", 0)
        done = progress.stopped or gave_up or self.epoch >= config.trainer.max_epochs
        return "finished" if done else None

    def add_epoch(self, metrics: Metrics, snapshot: Snapshot, stopped: bool) -> None:
        progress, record = self.progress, self.trial.record
        monitor = epoch_chooser(record) or record.monitor
        self.curves.add_scalars(metrics, self.epoch + 1)
        if self.watcher:
            self.watcher.after_epoch(self.epoch + 1, snapshot.weights)
        peak = progress.peak_epoch or progress.best_epoch  # older checkpoints hold only the second
        best = progress.history[peak - 1] if peak else {}
        # Without validation, the latest epoch counts.
        improved = not diverged(metrics) and (
            monitor is None or monitor not in best or score(metrics, monitor) > score(best, monitor)
        )
        counts = improved or (self.config.checkpoint == "last" and not diverged(metrics))
        validated = snapshot.validated or self.average.weights or snapshot.weights
        self.progress = Progress(
            [*progress.history, metrics],
            snapshot.weights,
            snapshot.training,
            best_epoch=self.epoch + 1 if counts else progress.best_epoch,
            peak_epoch=self.epoch + 1 if improved else peak,
            best_weights=validated if counts else progress.best_weights,
            average=self.average.weights,
            curves_size=self.curves.size,
            stopped=stopped,
        )

    def stop(self) -> None:
        self.progress = dataclasses.replace(self.progress, stopped=True)

    def save(self) -> None:
        """Store what it takes to go on from here."""
        if self.progress is not self._saved and self.epoch:
            self._write("interrupted", self._best_metrics())

    def conclude(self, status: Status, test: Metrics | None = None) -> None:
        metrics = self._best_metrics() | (test or {})
        if best_epoch := self.progress.best_epoch:
            if self.watcher:
                last, best = self.progress.weights, self.progress.best_weights
                self.watcher.after_training(self.epoch, last, best_epoch, best)
            self.curves.add_result(metrics, best_epoch)
        self.trial.traceback.unlink(missing_ok=True)
        self._write(status, metrics)

    def _best_metrics(self) -> Metrics:
        return (
            self.progress.history[self.progress.best_epoch - 1] if self.progress.best_epoch else {}
        )

    def _write(self, status: Status, metrics: Metrics) -> None:
        # last.ckpt alone is enough to resume from, and the result is written last of all.
        progress, trial = self.progress, self.trial
        if progress is not self._saved and self.epoch:
            if progress.best_epoch:
                best = self._checkpoint(progress.best_weights, progress.best_epoch)
                save_checkpoint(trial.checkpoint("best"), best)
            last = self._checkpoint(progress.weights, self.epoch) | {"state": vars(progress)}
            save_checkpoint(trial.checkpoint("last"), last)
        trial.write_result(
            status=status,
            history=progress.history,
            best_epoch=progress.best_epoch,
            metrics=metrics,
            error=None,
            started=self.started,
            ended=_now(),
            seconds=round(self.seconds, 3),
        )
        self._saved = progress

    def _checkpoint(self, weights: Weights, epoch: int) -> dict[str, Any]:
        record = self.trial.record
        return {
            "format": record.format,
            "pytorch-lightning_version": pytorch_lightning.__version__,
            "epoch": epoch - 1,  # Lightning counts from 0
            "hyper_parameters": {"config": record.config, "data": record.data.model_dump()},
            "state_dict": {f"network.{name}": tensor for name, tensor in weights.items()},
        }


def _now() -> str:
    return datetime.now().astimezone().isoformat(timespec="seconds")
