"""Build a stack from trials at the same epoch, run it, take it apart, and repeat.

Resuming, pausing, divergence and early stopping are all that one loop. To it, a trial on the
autograd engine is a stack of one.
"""

import gc
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from typing import NamedTuple

import numpy as np
import torch
from pytorch_lightning import Trainer

from mlplab.config.build import build_network, materialize
from mlplab.config.schema import TrialConfig
from mlplab.data.info import Split
from mlplab.data.module import Batches, TensorDataModule
from mlplab.objective import Objective
from mlplab.runs.datasets import Datasets
from mlplab.runs.metrics import Metrics
from mlplab.runs.trial import Status, Trial
from mlplab.runs.validation import MAX_OUTPUTS, Validation, write_validation
from mlplab.training.callbacks import CurvesLogger, Recorder
from mlplab.training.choice import stepper_of
from mlplab.training.engines.autograd import AutogradModule
from mlplab.training.engines.base import Engine, Snapshot
from mlplab.training.engines.stacked import StackedModule, left_to_lightning
from mlplab.training.learner import Learner
from mlplab.training.steppers.base import Stepper
from mlplab.training.steppers.batched import BatchedStepper
from mlplab.training.steppers.compiled import CompiledStepper
from mlplab.training.trainer import make_trainer, quiet_lightning, torch_settings


class Update(NamedTuple):
    trial: str
    epoch: int
    metrics: Metrics
    status: Status | None  # None while there is more to do


Report = Callable[[list[Update]], None]


def train_together(
    trials: Sequence[Trial],
    datasets: Datasets,
    report: Report,
    until: int | None = None,
    gpu: int | None = None,
) -> None:
    """Train trials that can share a stack to their end, or pause them at epoch `until`."""
    record = trials[0].record
    device = torch.device(f"cuda:{gpu or 0}" if record.device == "cuda" else record.device)
    with torch_settings(record.threads), quiet_lightning():
        learners = [Learner(trial, datasets) for trial in trials]
        try:
            _Training(learners, datasets, device, report).run(learners, until)
        finally:  # paused, interrupted or failed: whoever goes on starts from the last whole epoch
            for learner in learners:
                learner.save()


def batches_of(config: TrialConfig) -> tuple[str, int]:
    """Equal for trials that read the same batches."""
    return config.data.model_dump_json(), config.seed


def _outputs(learner: Learner) -> int:
    info = learner.trial.record.data
    return info.rows["val"] * info.out_features


class _Training:
    def __init__(
        self, learners: list[Learner], datasets: Datasets, device: torch.device, report: Report
    ) -> None:
        self.device, self.report = device, report
        self.data: dict[Learner, TensorDataModule] = {}
        shared = {}
        for learner in learners:
            if (key := batches_of(learner.config)) not in shared:
                shared[key] = datasets.load_recorded(learner.config, learner.trial.record)
            self.data[learner] = shared[key]

    def run(self, learners: list[Learner], until: int | None) -> None:
        until = until or max(learner.config.trainer.max_epochs for learner in learners)
        while True:
            self._conclude([learner for learner in learners if learner.outcome])
            learners = [learner for learner in learners if not learner.outcome]
            # After a kill some trials may be an epoch behind. They catch up, and the rest rejoin.
            epochs = sorted({learner.epoch for learner in learners if learner.epoch < until})
            if not epochs:
                break
            behind = [learner for learner in learners if learner.epoch == epochs[0]]
            self._fit(behind, until=[*epochs, until][1])

    def _fit(self, learners: list[Learner], until: int) -> None:
        snapshots = [
            Snapshot(t.state.weights, t.state.training) if t.epoch else None for t in learners
        ]
        recorder = Recorder(learners, until, lambda: self._tell(learners, concluded=False))
        trainer = self._trainer(learners, recorder)
        for counter in ("ready", "started", "processed", "completed"):
            setattr(trainer.fit_loop.epoch_progress.current, counter, learners[0].epoch)
        with self._engine(learners, snapshots) as engine:
            watched = self._batches(engine, engine.watched, trainer)
            trainer.fit(engine, self._batches(engine, "train", trainer), watched)
        if not recorder.paused:
            for learner in learners:
                learner.stop()

    def _conclude(self, learners: list[Learner]) -> None:
        # The one look at the test split, with the best weights. With no validation split those
        # are the last weights, which have been tested already.
        tested = [t for t in learners if t.outcome == "finished" and t.state.best_epoch]
        results: dict[Learner, Metrics] = {}
        if tested and tested[0].trial.record.monitor:
            most = max(_outputs(learner) for learner in tested)
            at_once = max(1, 8 * MAX_OUTPUTS // min(most, MAX_OUTPUTS))
            for start in range(0, len(tested), at_once):
                results |= self._test(tested[start : start + at_once])
        for learner in learners:
            learner.conclude(learner.outcome or "finished", results.get(learner))
        self._tell(learners, concluded=True)

    def _test(self, learners: list[Learner]) -> dict[Learner, Metrics]:
        """Test the best weights, and store what they say of the validation rows."""
        best = [Snapshot(learner.state.best_weights, {}) for learner in learners]
        with self._engine(learners, best) as engine:
            trainer = self._trainer(learners)
            trainer.test(engine, self._batches(engine, "test", trainer), verbose=False)
            if min(map(_outputs, learners)) <= MAX_OUTPUTS:
                engine.to(self.device)
                found = engine.outputs(self._batches(engine, "val", trainer), "val")
                for learner, objective, own in zip(learners, engine.objectives, found, strict=True):
                    self._store(learner, objective, own.float().numpy())
        return dict(zip(learners, engine.metrics, strict=True))

    def _store(self, learner: Learner, objective: Objective, outputs: np.ndarray) -> None:
        if outputs.size <= MAX_OUTPUTS:
            splits = self.data[learner].splits
            y, answers = splits.rows["val"].y.numpy(), objective.choose(outputs)
            write_validation(learner.trial, Validation(outputs, y, answers, splits.val_groups))

    @contextmanager
    def _engine(
        self, learners: list[Learner], snapshots: Sequence[Snapshot | None]
    ) -> Iterator[Engine]:
        gc.collect()  # the last stack is still here: it and its Trainer refer to each other
        record, data = learners[0].trial.record, [self.data[learner] for learner in learners]
        configs, info = [learner.config for learner in learners], data[0].info
        stepper: Stepper
        match stepper_of(record, configs[0]):
            case "compiled":
                stepper = CompiledStepper(configs, data, snapshots, record.threads)
            case "batched":
                stepper = BatchedStepper(configs, data, snapshots, self.device)
            case None:
                [config], [snapshot] = configs, snapshots
                network = materialize(build_network(config, info), config, info)
                engine = AutogradModule(record.config, info.model_dump(), network)
                if snapshot:
                    engine.restore(snapshot)
                yield engine
                return
        with closing(stepper):
            yield StackedModule(stepper)

    def _trainer(self, learners: list[Learner], *callbacks: Recorder) -> Trainer:
        longest = max(learners, key=lambda learner: learner.config.trainer.max_epochs)
        config, logger = longest.config.trainer, None
        if longest.trial.record.engine == "stacked":
            config = left_to_lightning(config)
        elif "callbacks" in config.others:
            logger = CurvesLogger(longest.curves)
        return make_trainer(config, self.device, longest.trial.folder, callbacks, logger)

    def _batches(self, engine: Engine, split: Split, trainer: Trainer) -> Iterable[object]:
        if isinstance(engine, StackedModule):
            return engine.loader(split)
        [data] = self.data.values()
        return Batches(data, split, data.batch_size, trainer)

    def _tell(self, learners: list[Learner], concluded: bool) -> None:
        self.report(
            [
                Update(t.trial.name, t.epoch, t.state.history[-1], t.outcome if concluded else None)
                for t in learners
                if t.epoch
            ]
        )
