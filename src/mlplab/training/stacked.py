"""The fast engine: one LightningModule for many built-in MLPs that read the same batches.

Axes: S steps, T trials, C outputs, W rows of a step (padded).
"""

from collections.abc import Sequence
from functools import cache

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from mlplab.config.schema import MLPConfig, TrialConfig
from mlplab.data.info import DataInfo
from mlplab.models.builder import layer_shapes
from mlplab.models.weights import Weights, initial_weights
from mlplab.seeds import stream_seed
from mlplab.training.choice import STACK_DTYPES
from mlplab.training.engine import Batch, Engine, Snapshot
from mlplab.training.meter import Meter
from mlplab.training.schedule import rate_factor
from mlplab.training.stack.network import Stack, padded
from mlplab.training.stack.optimizer import StackOptimizer, folds

# One of Lightning's steps costs as much as a small batch does, so it is given several batches.
BLOCK_ROWS = 1024


class StackedModule(Engine):
    def __init__(
        self, configs: Sequence[TrialConfig], info: DataInfo, device: torch.device
    ) -> None:
        super().__init__(configs, info)
        self.automatic_optimization = False
        first = configs[0]
        self.batch_size = min(first.data.batch_size, info.rows["train"])
        self.steps_per_epoch = -(-info.rows["train"] // self.batch_size)
        self.stack = Stack(
            [config.mlp for config in configs],
            info.in_features,
            info.out_features,
            self.batch_size,
            folded=all(map(folds, configs)),
            dtype=getattr(torch, STACK_DTYPES[str(first.trainer.precision)]),
            device=device,
        )
        self.optimizer = StackOptimizer(configs, self.stack.parameters)
        plans = [(c.schedule, c.trainer.max_epochs * self.steps_per_epoch) for c in configs]
        self._plans = list(dict.fromkeys(plans))
        self._plan_of = [self._plans.index(plan) for plan in plans]
        self._peak_rates = np.array([config.optimizer.lr for config in configs])
        smoothing = [config.loss.label_smoothing for config in configs]
        smoothing = smoothing[:1] if len(set(smoothing)) == 1 else smoothing
        self.smoothing = self.stack.x.new_tensor(smoothing).view(-1, 1, 1)

        @cache
        def initial(model: MLPConfig) -> Weights:
            shapes = layer_shapes(info.in_features, model.hidden_sizes, info.out_features)
            options = model.model_dump(include={"activation", "init", "bias_init", "norm"})
            return initial_weights(shapes, **options, seed=first.seed)

        for trial, config in enumerate(configs):
            self.restore(trial, Snapshot(initial(config.mlp), {}))

    def rows_per_step(self, batch_size: int) -> int:
        return self.batch_size * max(1, BLOCK_ROWS // padded(self.batch_size))

    def configure_optimizers(self) -> None:
        return None

    def on_train_epoch_start(self) -> None:
        super().on_train_epoch_start()
        self.step = self.current_epoch * self.steps_per_epoch
        self.stack.seed_dropout(stream_seed(self.configs[0].seed, "dropout", self.current_epoch))

    def training_step(self, block: Batch) -> None:
        stack = self.stack
        batches, y, real, outputs = self._split(block, self.batch_size)
        rates = self._rates(len(batches))
        scales = (real / real.sum(1, keepdim=True))[:, None, None]  # a mean over the real rows
        if stack.folded:
            scales = scales * -real.new_tensor(rates)[:, :, None, None]
        if self.info.classes is None:
            targets, scales = y[:, None, None], 2 * scales
        else:
            one_hot = real.new_zeros(len(y), 1, *stack.outputs.shape[1:])
            one_hot.scatter_(2, y[:, None, None], 1)
            targets = one_hot * (1 - self.smoothing) + self.smoothing / self.info.out_features

        delta = stack.output_delta
        for x, output, target, scale, rate in zip(
            batches, outputs, targets, scales, rates.tolist(), strict=True
        ):
            stack.forward(x, training=True)
            output.copy_(stack.outputs)
            # Cross-entropy after softmax, and squared error, have the same gradient up to a factor.
            predicted = output if self.info.classes is None else torch.softmax(output, 1)
            torch.sub(predicted, target, out=delta).mul_(scale)
            stack.backward()
            if not stack.folded:
                self.optimizer.step(self.step, rate)
            self.step += 1
        self.meters["train"].add(outputs, y, real)

    def evaluate(self, batch: Batch, meter: Meter) -> None:
        batches, y, real, outputs = self._split(batch, padded(self.batch_size))
        for x, output in zip(batches, outputs, strict=True):
            self.stack.forward(x, training=False)
            output.copy_(self.stack.outputs)
        meter.add(outputs, y, real)

    def snapshot(self, trial: int) -> Snapshot:
        weights = {name: p.value for name, p in self.stack.parameters[trial].items()}
        state = self.optimizer.state[trial]
        return Snapshot(_copies(weights), {kind: _copies(named) for kind, named in state.items()})

    def restore(self, trial: int, snapshot: Snapshot) -> None:
        for name, parameter in self.stack.parameters[trial].items():
            parameter.value.copy_(snapshot.weights[name])
            for kind, named in snapshot.training.items():
                self.optimizer.state[trial][kind][name].copy_(named[name])

    def _split(self, block: Batch, size: int) -> tuple[Sequence[Tensor], Tensor, Tensor, Tensor]:
        """The block's batches; its targets and which rows are real, [S, W]; room for outputs."""
        x, y = block
        batches = x.flatten(1).split(size)

        def by_step(values: Tensor) -> Tensor:
            steps = pad(values, [0, -len(values) % size]).view(-1, size)
            return pad(steps, [0, len(self.stack.x) - size])

        outputs = self.stack.x.new_empty(len(batches), *self.stack.outputs.shape)
        return batches, by_step(y), by_step(self.stack.x.new_ones(len(y))), outputs

    def _rates(self, steps: int) -> np.ndarray:
        """The next steps' learning rates, [S, T]."""
        coming = range(self.step, self.step + steps)
        factors = [[rate_factor(*plan, step) for plan in self._plans] for step in coming]
        return np.array(factors, dtype=float)[:, self._plan_of] * self._peak_rates


def _copies(tensors: Weights) -> Weights:
    # Copies, not views: saving a view would write the whole stack.
    return {name: tensor.to("cpu", copy=True) for name, tensor in tensors.items()}
