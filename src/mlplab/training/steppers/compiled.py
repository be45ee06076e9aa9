"""The stepper for built-in MLPs on a CPU. Each call into the kernels runs many whole steps."""

import math
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from functools import cache
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor

from mlplab.config.schema import TrialConfig
from mlplab.data.info import DataInfo, Split
from mlplab.data.module import TensorDataModule
from mlplab.models.dropout import step_keys
from mlplab.models.layers import count_parameters
from mlplab.models.weights import Weights, initial_weights
from mlplab.training.choice import kernel_target
from mlplab.training.engines.base import OnQuarter, Snapshot, quarter_ends
from mlplab.training.kernels import plan
from mlplab.training.kernels.library import load_kernels
from mlplab.training.kernels.plan import PANEL, PASS_ROWS, Block, Inputs, Team, pack
from mlplab.training.steppers.base import Stepper, batch_rows, epoch_rates, grouped, steps_per_epoch
from mlplab.training.steppers.bundles import CompiledTrial, plan_bundles
from mlplab.training.steppers.inputs import Stored, plan_inputs, stored
from mlplab.training.steppers.matrices import Memory, round_up, to_array

_AUGMENTED_ROWS = 1024  # at a time. torch augments them, and the kernels then take them as stored.
_BRIEF = 1e9  # rows times parameters. Less is over before anyone could miss Ctrl-C.


class CompiledStepper(Stepper):
    def __init__(
        self,
        configs: Sequence[TrialConfig],
        data: Sequence[TensorDataModule],
        snapshots: Sequence[Snapshot | None],
        threads: int,
    ) -> None:
        super().__init__(configs, data)
        target = kernel_target(configs[0])
        memory, self._kernels = Memory(target.real), load_kernels(target)
        self._totals = np.zeros((len(configs), data[0].info.objective.totals))
        self._trials = [
            CompiledTrial(
                config,
                config.mlp.layers(source.info),
                self.objectives[i].scoring,
                np.zeros(steps_per_epoch(config, source.info.rows)),
                self._totals[i],
            )
            for i, (config, source) in enumerate(zip(configs, data, strict=True))
        ]
        self._readers = []
        # Seeds read the same rows, in other orders.
        inputs: dict[tuple[int, int, int], list[Inputs]] = {}
        self._groups = grouped(
            range(len(configs)), lambda t: (data[t], pass_rows(configs[t], data[t].info))
        )
        for group in self._groups:
            source = data[group[0]]
            rows = batch_rows(configs[group[0]], source.info.rows)
            at_once = pass_rows(configs[group[0]], source.info)
            if (key := (id(source.splits), rows, at_once)) not in inputs:
                inputs[key] = plan_inputs(source.splits, rows, at_once, memory, threads)
            trials = [self._trials[trial] for trial in group]
            self._readers.append(_Readers(source, trials, inputs[key], rows, memory))
        initial = cache(initial_weights)
        for trial, snapshot in zip(self._trials, snapshots, strict=True):
            trial.restore(snapshot or Snapshot(initial(trial.layers, trial.config.seed), {}))

        widest = max(layer.outputs for trial in self._trials for layer in trial.layers)
        # Far apart, or every arrival would cost each thread its copy of the flag.
        arrivals, self._stop = np.zeros((2, 16), np.int64)
        self._teams = [
            pack(
                [Team(i, threads, arrivals, self._stop, memory.matrix(round_up(widest) + 1, PANEL))]
            )
            for i in range(threads)
        ]
        self._threads = ThreadPoolExecutor(threads)

    def train(self, epoch: int, on_quarter: OnQuarter | None = None) -> Tensor:
        self._totals[:] = 0
        for readers, group in zip(self._readers, self._groups, strict=True):
            ends = quarter_ends(readers.steps) if on_quarter else []
            for block, done in readers.training_blocks(epoch, ends):
                self._run(readers, block)
                if on_quarter:
                    for trial in group * ends.count(done):
                        on_quarter(trial)
        return torch.tensor(self._totals)

    def evaluate(self, split: Split) -> Tensor:
        self._totals[:] = 0
        for readers in self._readers:
            self._run(readers, readers.evaluation(split))
        return torch.tensor(self._totals)

    def outputs(self, split: Split) -> list[Tensor]:
        found: dict[int, Tensor] = {}
        for readers in self._readers:
            block, count = readers.evaluation(split), readers.source.info.out_features
            kept = readers.memory.matrix(len(readers.trials) * count, len(block.order))
            self._run(readers, block._replace(outputs=kept))
            by_trial = torch.from_numpy(to_array(kept)).unflatten(0, (-1, count))
            found |= {id(trial): by_trial[trial.place].T for trial in readers.trials}
        return [found[id(trial)] for trial in self._trials]

    def weights(self, trial: int) -> Weights:
        return self._trials[trial].weights()

    def set_weights(self, trial: int, weights: Weights) -> None:
        self._trials[trial].restore(Snapshot(weights, {}))

    def snapshot(self, trial: int) -> Snapshot:
        return self._trials[trial].snapshot()

    def close(self) -> None:
        self._threads.shutdown()

    def _run(self, readers: "_Readers", block: Block) -> None:
        blocks = [pack([block._replace(inputs=own)]) for own in readers.inputs]
        if len(self._teams) == 1 and len(block.order) * readers.parameters < _BRIEF:
            self._kernels(blocks[0], self._teams[0])
            return
        # Only the main thread hears signals, and only in Python, so it stays out of the kernels.
        try:
            pairs = zip(blocks, self._teams, strict=True)
            running = [self._threads.submit(self._kernels, *pair) for pair in pairs]
            while wait(running, timeout=0.2).not_done:
                pass
            for thread in running:
                thread.result()
        except BaseException:
            self._stop[0] = 1
            raise


def pass_rows(config: TrialConfig, info: DataInfo) -> int:
    """How many rows go through the network at a time."""
    rows = batch_rows(config, info.rows)
    return rows if config.mlp.norm == "batch" else min(rows, PASS_ROWS)


class _Readers:
    """The trials that read one datamodule's batches."""

    def __init__(
        self,
        source: TensorDataModule,
        trials: list[CompiledTrial],
        inputs: list[Inputs],
        batch_rows: int,
        memory: Memory,
    ) -> None:
        self.source, self.trials, self.inputs, self.batch_rows = source, trials, inputs, batch_rows
        # The smallest network takes about as long as a thousand parameters would.
        self.parameters = sum(count_parameters(trial.layers) + 1000 for trial in trials)
        self.memory, self.steps = memory, len(trials[0].rates)
        self._stored = cache(lambda split: stored(source.splits.rows[split], source.info))
        for place, trial in enumerate(trials):
            trial.place = place
        self.bundles = pack(plan_bundles(trials, inputs[0].x, batch_rows, memory))
        self.scores = memory.shared("scores", max(2, inputs[0].targets.rows), inputs[0].x.rows)

    def training_blocks(self, epoch: int, pauses: list[int]) -> Iterator[tuple[Block, int]]:
        """Each with the number of steps done by its end. No block runs past one of `pauses`.

        Run each before taking the next, for which the trials' rates are then set.
        """
        source, steps, size = self.source, self.steps, self.batch_rows
        rows = source.splits.rows["train"]
        keys = step_keys(source.seed, epoch, steps).long().numpy()
        rates = epoch_rates([trial.config for trial in self.trials], epoch, steps)
        at_once = math.ceil(_AUGMENTED_ROWS / size) if source.augments else steps
        augmented = source.training_rows(rows, epoch, at_once * size)
        if source.augments:  # each lot of augmented rows is in order already
            order = np.arange(len(rows.y)) % (at_once * size)
        else:
            order, now = source.order(epoch), self._stored("train")
        for first, end in pairwise(sorted({*range(0, steps, at_once), *pauses, steps})):
            for trial, own in zip(self.trials, rates[:, first:end], strict=True):
                trial.rates[: len(own)] = own
            if source.augments and first % at_once == 0:
                now = stored(next(augmented), source.info)
            taken = order[first * size : end * size]
            yield self._block(now, taken, epoch * steps + first, keys[first:]), end

    def evaluation(self, split: Split) -> Block:
        return self._block(self._stored(split), np.arange(self.source.info.rows[split]))

    def _block(
        self, rows: Stored, order: np.ndarray, first_step: int = 0, keys: np.ndarray | None = None
    ) -> Block:
        """Steps of training or, with no dropout keys, an evaluation."""
        info = self.source.info
        return Block(
            *rows,
            order=order,
            batch_size=self.inputs[0].x.rows - 1 if keys is None else self.batch_rows,
            training=keys is not None,
            first_step=first_step,
            dropout_keys=np.empty(0) if keys is None else keys,
            objective=plan.OBJECTIVES.index(info.objective.loss_name),
            inputs=self.inputs[0],
            scores=self.scores,
            bundles=self.bundles,
            outputs=self.memory.nothing,
        )
