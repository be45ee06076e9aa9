"""Trials that take each step together on the batched stepper, in a group for each architecture.

Axes: T trials, L distinct sources of batches, B rows, C outputs.
"""

import math
from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from typing import Any

import torch
from torch import Tensor, nn

from mlplab.config.schema import MLPConfig
from mlplab.data.info import Split
from mlplab.data.module import Batches
from mlplab.models.dropout import step_keys
from mlplab.seeds import stream_seed
from mlplab.training.choice import STACK_PRECISIONS
from mlplab.training.engines.base import Batch, OnQuarter, quarter_ends, seed_generators
from mlplab.training.steppers.base import Stepper, epoch_rates, steps_per_epoch
from mlplab.training.steppers.probes import layer_on_the_inputs
from mlplab.training.steppers.updater import Averages, Updater
from mlplab.training.steppers.vmapped import Vmapped

ROWS_AT_ONCE = 4096  # are scaled, and later tallied, together
_WIDE_INPUTS = 128  # with fewer, oneDNN takes longer to start than it saves


class Cohort:
    """They have the same loss, and batches of the same shape."""

    def __init__(
        self,
        stepper: Stepper,
        groups: list[list[int]],
        networks: Sequence[nn.Module],
        device: torch.device,
    ) -> None:
        self.trials, self.device = [trial for group in groups for trial in group], device
        self.configs = [stepper.configs[trial] for trial in self.trials]
        self.sources = list(dict.fromkeys(stepper.data[trial] for trial in self.trials))
        config, info = self.configs[0], self.sources[0].info
        self.objective, self.batch_size = stepper.objectives[self.trials[0]], config.data.batch_size
        self.steps = steps_per_epoch(config, info.rows)
        self.precision = STACK_PRECISIONS[str(config.trainer.precision)]
        self.dtype = torch.float64 if config.trainer.float64 else torch.float32
        reads = [self.sources.index(stepper.data[trial]) for trial in self.trials]
        self.reads = torch.tensor(reads, device=device)

        self.groups: list[tuple[Vmapped, slice]] = []
        self.places: dict[int, tuple[Vmapped, int]] = {}
        on_onednn = device.type == "cpu" and torch.backends.mkldnn.is_available()
        widens = on_onednn and self.precision == "float32" and len(self.sources) == 1
        for group in groups:
            wide, own = None, not isinstance(stepper.configs[group[0]].model, MLPConfig)
            if widens and info.in_features >= _WIDE_INPUTS:
                wide = layer_on_the_inputs(networks[group[0]], self.sources[0].sample())
            model = Vmapped([networks[trial] for trial in group], device, own, wide)
            start = len(self.places)
            self.groups.append((model, slice(start, start + len(group))))
            self.places |= {trial: (model, index) for index, trial in enumerate(group)}
        like, models = self.reads.to(self.dtype), [model for model, _ in self.groups]
        self.updater = Updater(self.configs, models, like)
        self._batches: dict[Split, list[Batches]] = {}

    def train(self, epoch: int, on_quarter: OnQuarter | None = None) -> Tensor:
        rates = torch.from_numpy(epoch_rates(self.configs, epoch, self.steps).T.copy())
        keys = torch.stack([step_keys(c.seed, epoch, self.steps) for c in self.configs], 1)
        # Sent once an epoch, because a copy to a GPU waits for all that is queued there.
        steps = zip(
            rates.tolist(), rates.to(self.device, self.dtype), keys.to(self.device), strict=True
        )
        seed_generators(stream_seed(self.configs[0].seed, "dropout", epoch), self.device)
        totals: Any = 0
        done, ends = 0, quarter_ends(self.steps)
        for x, y in self._blocks("train", epoch):
            outputs = []
            for batch in zip(x.split(self.batch_size, 1), y.split(self.batch_size, 1), strict=True):
                outputs.append(self._step(*batch, *next(steps)))
                done += 1
                if on_quarter:
                    for trial in self.trials * ends.count(done):
                        on_quarter(trial)
            totals += self.objective.tally(torch.cat(outputs, 1), y)
        return totals

    def evaluate(self, split: Split) -> Tensor:
        totals: Any = 0
        for outputs, y in self._evaluated(split):
            totals += self.objective.tally(outputs, y)
        return totals

    def outputs(self, split: Split) -> Tensor:
        return torch.cat([outputs for outputs, _ in self._evaluated(split)], 1)

    @torch.no_grad()
    def _evaluated(self, split: Split) -> Iterator[Batch]:
        seed_generators(stream_seed(self.configs[0].seed, split), self.device)
        # Even in evaluation, the answers of a user's model may depend on the batch.
        own = any(model.own for model, _ in self.groups)
        size = self.batch_size if own else max(self.batch_size, 256)
        for x, y in self._blocks(split):
            outputs = [
                torch.cat([self._forward(*group, rows) for group in self.groups])
                for rows in x.split(size, 1)
            ]
            yield torch.cat(outputs, 1), y

    def averages(self, trial: int) -> Averages:
        return self.updater.averages(self.trials.index(trial))

    def resume(self, trial: int, averages: Averages, epoch: int) -> None:
        self.updater.resume(self.trials.index(trial), averages, epoch * self.steps)

    def _blocks(self, split: Split, epoch: int = 0) -> Iterator[Batch]:
        """Several batches at a time: x is [L, rows, ...], and y is [T, rows]."""
        if split not in self._batches:
            size = self.batch_size * math.ceil(ROWS_AT_ONCE / len(self.sources) / self.batch_size)
            distinct = {id(source.splits): source.splits for source in self.sources}  # of seeds
            rows = {key: splits.rows[split].to(self.device) for key, splits in distinct.items()}
            self._batches[split] = [
                Batches(source, split, size, rows=rows[id(source.splits)])
                for source in self.sources
            ]
        for parts in zip(*(batches.at(epoch) for batches in self._batches[split]), strict=True):
            x, y = (torch.stack(p) if len(p) > 1 else p[0][None] for p in zip(*parts, strict=True))
            yield x.to(self.dtype), (y.to(self.dtype) if y.is_floating_point() else y)[self.reads]

    def _forward(
        self, model: Vmapped, place: slice, x: Tensor, keys: Tensor | None = None
    ) -> Tensor:
        """[T, B, C] for one group: in training if it is given dropout's keys."""
        shared, rounding = len(x) == 1, nullcontext()
        if self.precision == "bfloat16":
            rounding = torch.autocast(self.device.type, torch.bfloat16)  # type: ignore[assignment]
        with rounding:
            outputs = model(
                x[0] if shared else x[self.reads[place]], shared, keys, keys is not None
            )
        return outputs.reshape(model.size, x.shape[1], self.objective.outputs).to(self.dtype)

    def _step(
        self, x: Tensor, y: Tensor, host_rates: list[float], rates: Tensor, keys: Tensor
    ) -> Tensor:
        """One step of every trial. It returns their outputs, [T, B, C]."""
        outputs = torch.cat([self._forward(m, place, x, keys[place]) for m, place in self.groups])
        # No weight is in two trials, so the sum's gradient is each trial's own.
        loss = self.objective.loss(outputs, y, y)
        trained = [tensor for model, _ in self.groups for tensor in model.trained.values()]
        found = iter(torch.autograd.grad(loss, trained, allow_unused=True))
        for model, place in self.groups:
            self.updater.receive(model, place, [next(found) for _ in model.trained], rates[place])
        self.updater.step(host_rates)
        return outputs.detach()
