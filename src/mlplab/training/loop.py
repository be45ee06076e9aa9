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
from pytorch_lightning import Callback, Trainer

from mlplab.config.build import build_network
from mlplab.config.schema import TrialConfig
from mlplab.data.info import Split
from mlplab.data.module import Batches, TensorDataModule
from mlplab.objective import Objective
from mlplab.runs.datasets import Datasets
from mlplab.runs.metrics import Metrics
from mlplab.runs.trial import Status, Trial
from mlplab.runs.validation import MAX_OUTPUTS, Validation, write_validation
from mlplab.training import lightning_private
from mlplab.training.average import Averager
from mlplab.training.callbacks import Recorder
from mlplab.training.choice import stepper_of
from mlplab.training.engines.autograd import AutogradModule
from mlplab.training.engines.base import EngineModule, Snapshot
from mlplab.training.engines.stacked import StackedModule, left_to_lightning
from mlplab.training.init_from import load_recorded_weights
from mlplab.training.loggers import CurvesLogger
from mlplab.training.state import TrialState
from mlplab.training.steppers.base import Stepper
from mlplab.training.steppers.batched import BatchedStepper
from mlplab.training.steppers.compiled import CompiledStepper
from mlplab.training.trainer import make_trainer, quiet_lightning, torch_settings

# In parameters. A smaller stack trains in less time than it takes to collect garbage first.
_LARGE_STACK = 100_000


class Update(NamedTuple):
    trial: str
    epoch: int
    metrics: Metrics
    status: Status | None  # None while there is more to do


OnProgress = Callable[[list[Update]], None]


def train_together(
    trials: Sequence[Trial],
    datasets: Datasets,
    report: OnProgress,
    until: int | None = None,
    gpu: int | None = None,
) -> None:
    """Train trials that can share a stack to their end, or pause them at epoch `until`."""
    record = trials[0].record
    device = torch.device(f"cuda:{gpu or 0}" if record.device == "cuda" else record.device)
    with torch_settings(record.threads), quiet_lightning():
        states = [TrialState(trial, datasets) for trial in trials]
        try:
            _Training(states, datasets, device, report).run(states, until)
        finally:  # paused, interrupted or failed: whoever goes on starts from the last whole epoch
            for state in states:
                state.save()


def batches_of(config: TrialConfig) -> tuple[str, int, bool]:
    """Equal for trials that can share a datamodule, and so read the same batches."""
    return config.data.model_dump_json(), config.seed, config.needs_jumps


def _starting_point(state: TrialState) -> Snapshot | None:
    if state.epoch:
        return Snapshot(state.progress.weights, state.progress.training)
    stored = state.trial.record.init_from
    return Snapshot(load_recorded_weights(stored), {}) if stored else None


def _outputs(state: TrialState) -> int:
    info = state.trial.record.data
    return info.rows["val"] * info.out_features


class _Training:
    def __init__(
        self, states: list[TrialState], datasets: Datasets, device: torch.device, report: OnProgress
    ) -> None:
        self.device, self.report = device, report
        self.data: dict[TrialState, TensorDataModule] = {}
        shared = {}
        for state in states:
            if (key := batches_of(state.config)) not in shared:
                shared[key] = datasets.load_recorded(state.config, state.trial.record)
            self.data[state] = shared[key]

    def run(self, states: list[TrialState], until: int | None) -> None:
        until = until or max(state.config.trainer.max_epochs for state in states)
        while True:
            self._conclude([state for state in states if state.outcome])
            states = [state for state in states if not state.outcome]
            # After a kill some trials may be an epoch behind. They catch up, and the rest rejoin.
            epochs = sorted({state.epoch for state in states if state.epoch < until})
            if not epochs:
                break
            behind = [state for state in states if state.epoch == epochs[0]]
            self._fit(behind, until=[*epochs, until][1])

    def _fit(self, states: list[TrialState], until: int) -> None:
        snapshots = list(map(_starting_point, states))
        recorder = Recorder(states, until, lambda: self._tell(states, concluded=False))
        trainer = self._trainer(states, Averager([state.average for state in states]), recorder)
        lightning_private.start_at_epoch(trainer, states[0].epoch)
        with self._engine(states, snapshots) as engine:
            watched = self._batches(engine, engine.watched, trainer)
            trainer.fit(engine, self._batches(engine, "train", trainer), watched)
        if not recorder.paused:
            for state in states:
                state.stop()

    def _conclude(self, states: list[TrialState]) -> None:
        # The one look at the test split, with the best weights. With no validation split those
        # are the last weights, which have been tested already.
        tested = [t for t in states if t.outcome == "finished" and t.progress.best_epoch]
        results: dict[TrialState, Metrics] = {}
        if tested and tested[0].trial.record.monitor:
            most = max(_outputs(state) for state in tested)
            at_once = max(1, 8 * MAX_OUTPUTS // min(most, MAX_OUTPUTS))
            for start in range(0, len(tested), at_once):
                results |= self._test(tested[start : start + at_once])
        for state in states:
            state.conclude(state.outcome or "finished", results.get(state))
        self._tell(states, concluded=True)

    def _test(self, states: list[TrialState]) -> dict[TrialState, Metrics]:
        """Test the best weights, and store what they say of the validation rows."""
        best = [Snapshot(state.progress.best_weights, {}) for state in states]
        with self._engine(states, best) as engine:
            trainer = self._trainer(states)
            trainer.test(engine, self._batches(engine, "test", trainer), verbose=False)
            if min(map(_outputs, states)) <= MAX_OUTPUTS:
                engine.to(self.device)
                found = engine.outputs(self._batches(engine, "val", trainer), "val")
                for state, objective, own in zip(states, engine.objectives, found, strict=True):
                    self._store(state, objective, own.float().numpy())
        return dict(zip(states, engine.metrics, strict=True))

    def _store(self, state: TrialState, objective: Objective, outputs: np.ndarray) -> None:
        if outputs.size <= MAX_OUTPUTS:
            splits = self.data[state].splits
            y, answers = splits.rows["val"].y.numpy(), objective.choose(outputs)
            write_validation(state.trial, Validation(outputs, y, answers, splits.val_groups))

    @contextmanager
    def _engine(
        self, states: list[TrialState], snapshots: Sequence[Snapshot | None]
    ) -> Iterator[EngineModule]:
        if sum(state.trial.record.parameters for state in states) >= _LARGE_STACK:
            gc.collect()  # the last stack is still here: it and its Trainer refer to each other
        record, data = states[0].trial.record, [self.data[state] for state in states]
        configs, info = [state.config for state in states], data[0].info
        stepper: Stepper
        match stepper_of(record, configs[0]):
            case "compiled":
                stepper = CompiledStepper(configs, data, snapshots, record.threads)
            case "batched":
                stepper = BatchedStepper(configs, data, snapshots, self.device)
            case None:
                [config], [snapshot] = configs, snapshots
                network = build_network(config, info)
                engine = AutogradModule(record.config, info.model_dump(), network)
                engine.trusted = True  # whoever began the training has checked that
                if snapshot:
                    engine.restore(snapshot)
                yield engine
                return
        with closing(stepper):
            yield StackedModule(stepper)

    def _trainer(self, states: list[TrialState], *callbacks: Callback) -> Trainer:
        longest = max(states, key=lambda state: state.config.trainer.max_epochs)
        config, logger = longest.config.trainer, None
        if longest.trial.record.engine == "stacked":
            config = left_to_lightning(config)
        elif "callbacks" in config.others:
            logger = CurvesLogger(longest.curves)
        return make_trainer(config, self.device, longest.trial.folder, callbacks, logger)

    def _batches(self, engine: EngineModule, split: Split, trainer: Trainer) -> Iterable[object]:
        if isinstance(engine, StackedModule):
            return engine.loader(split)
        [data] = self.data.values()
        return Batches(data, split, data.batch_size, trainer)

    def _tell(self, states: list[TrialState], concluded: bool) -> None:
        updates = []
        for state in states:
            if history := state.progress.history:
                status = state.outcome if concluded else None
                updates.append(Update(state.trial.name, state.epoch, history[-1], status))
        self.report(updates)
