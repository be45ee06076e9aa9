"""The fast engine: one LightningModule for many built-in MLPs.

Axes: S steps, T trials, C outputs, W rows of a step (padded), and L, which is T if the trials
read different batches and 1 if they read the same.
"""

from collections.abc import Sequence
from functools import cache

import numpy as np
import torch
from pytorch_lightning import Trainer
from torch import Tensor
from torch.nn.functional import pad

from mlplab.config.schema import MLPConfig, TrainerConfig, TrialConfig
from mlplab.data.info import Split
from mlplab.data.module import TensorDataModule
from mlplab.models.builder import layer_shapes
from mlplab.models.weights import Weights, initial_weights
from mlplab.training.blocks import Blocks
from mlplab.training.choice import STACK_DTYPES
from mlplab.training.engine import Batch, Engine, Snapshot, on_host
from mlplab.training.meter import Meter
from mlplab.training.schedule import rate_factor
from mlplab.training.stack.layout import batch_rows, padded, trains_alone
from mlplab.training.stack.network import Stack, input_buffer
from mlplab.training.stack.optimizer import StackOptimizer, folds

# One of Lightning's steps costs as much as a small batch does, so it is given several batches.
BLOCK_ROWS = 1024


class StackedModule(Engine):
    """Trials that read the same batches are given the same object in `data`."""

    def __init__(
        self, configs: Sequence[TrialConfig], data: Sequence[TensorDataModule], device: torch.device
    ) -> None:
        super().__init__(configs, [source.info for source in data])
        self.automatic_optimization = False
        self.data, info, precision = data, self.info, str(configs[0].trainer.precision)
        self.batch_size = batch_rows(configs[0], info)
        self.steps_per_epoch = -(-info.rows["train"] // self.batch_size)
        alone = len(configs) == 1 and trains_alone(configs[0], info, device.type)
        like = torch.empty(0, dtype=getattr(torch, STACK_DTYPES[precision]), device=device)
        self.stack = Stack(
            [config.mlp for config in configs],
            [config.seed for config in configs],
            input_buffer(like, len(configs), self.batch_size, info.in_features, alone),
            self.batch_size,
            info.out_features,
            folded=all(map(folds, configs)),
            bf16=precision == "bf16-mixed",
            alone=alone,
        )
        self.rows = self.stack.x.shape[1]  # of a step, with any padding
        self.optimizer = StackOptimizer(configs, self.stack.parameters)
        plans = [(c.schedule, c.trainer.max_epochs * self.steps_per_epoch) for c in configs]
        self._plans = list(dict.fromkeys(plans))
        self._plan_of = [self._plans.index(plan) for plan in plans]
        self._peak_rates = np.array([config.optimizer.lr for config in configs])
        smoothing = [config.loss.label_smoothing for config in configs]
        smoothing = smoothing[:1] if len(set(smoothing)) == 1 else smoothing
        smoothed = self.stack.x.new_tensor(smoothing).view(-1, 1, 1)
        self._elsewhere = smoothed / info.out_features  # a class's target probability
        self._at_label = 1 - smoothed + self._elsewhere

        @cache
        def initial(model: MLPConfig, seed: int) -> Weights:
            shapes = layer_shapes(info.in_features, model.hidden_sizes, info.out_features)
            options = model.model_dump(include={"activation", "init", "bias_init", "norm"})
            return initial_weights(shapes, **options, seed=seed)

        for trial, config in enumerate(configs):
            self.restore(trial, Snapshot(initial(config.mlp, config.seed), {}))

    def loader(self, split: Split, trainer: Trainer) -> Blocks:
        size = self.batch_size if split == "train" else self.rows
        return Blocks(self.data, split, size * max(1, BLOCK_ROWS // padded(size)), trainer)

    def configure_optimizers(self) -> None:
        return None

    def on_train_epoch_start(self) -> None:
        super().on_train_epoch_start()
        self.step = self.current_epoch * self.steps_per_epoch
        self._rates = self._rates_this_epoch()
        # Sent once an epoch, because a copy to a GPU waits for all that is queued there.
        self._minus_rates = self.stack.x.new_tensor(-self._rates)[:, :, None, None]
        self.stack.seed_dropout(self.current_epoch)

    def training_step(self, block: Batch) -> None:
        stack, regression = self.stack, self.info.classes is None
        batches, y, real, outputs = self._split(block, self.batch_size)
        start = self.step % self.steps_per_epoch
        coming = slice(start, start + len(batches))
        scales = (real / real.sum(2, keepdim=True))[:, :, None]  # a mean over the real rows
        if stack.folded:
            scales = scales * self._minus_rates[coming]
        if regression:
            targets, scales = y[:, :, None], 2 * scales
        else:
            lanes = max(y.shape[1], len(self._at_label))
            targets = self._elsewhere.expand(len(y), lanes, *outputs.shape[2:]).clone()
            labels = y[:, :, None].expand_as(targets[:, :, :1])
            targets.scatter_(2, labels, self._at_label.expand_as(labels))

        steps = zip(batches, outputs, targets, scales, self._rates[coming].tolist(), strict=True)
        for x, output, target, scale, rate in steps:
            stack.forward(x, training=True)
            output.copy_(stack.outputs)
            # Cross-entropy after softmax, and squared error, have the same gradient up to a factor.
            predicted = output if regression else torch.softmax(output, 1)
            torch.sub(predicted, target, out=stack.output_delta).mul_(scale)
            stack.backward()
            if not stack.folded:
                self.optimizer.step(self.step, rate)
            self.step += 1
        self.meters["train"].add(outputs, y, real)

    def evaluate(self, batch: Batch, meter: Meter) -> None:
        batches, y, real, outputs = self._split(batch, self.rows)
        for x, output in zip(batches, outputs, strict=True):
            self.stack.forward(x, training=False)
            output.copy_(self.stack.outputs)
        meter.add(outputs, y, real)

    def snapshot(self, trial: int) -> Snapshot:
        weights = {name: p.value for name, p in self.stack.parameters[trial].items()}
        state = self.optimizer.state[trial]
        return Snapshot(on_host(weights), {kind: on_host(named) for kind, named in state.items()})

    def restore(self, trial: int, snapshot: Snapshot) -> None:
        for name, parameter in self.stack.parameters[trial].items():
            parameter.value.copy_(snapshot.weights[name])
            for kind, named in snapshot.training.items():
                self.optimizer.state[trial][kind][name].copy_(named[name])

    def _split(self, block: Batch, size: int) -> tuple[Sequence[Tensor], Tensor, Tensor, Tensor]:
        """A block's batches; its targets, [S, L, W]; which rows are real; room for its outputs."""
        x, y = block
        if not self.stack.x.is_contiguous():  # take on its layout once, not at every step
            x = x.mT.contiguous().mT
        batches = x.split(size, 1)

        def by_step(values: Tensor) -> Tensor:
            steps = pad(values, [0, -y.shape[1] % size]).view(len(values), -1, size)
            return pad(steps, [0, self.rows - size]).transpose(0, 1).contiguous()

        outputs = self.stack.x.new_empty(len(batches), *self.stack.outputs.shape)
        return batches, by_step(y), by_step(self.stack.x.new_ones(1, y.shape[1])), outputs

    def _rates_this_epoch(self) -> np.ndarray:
        """The learning rates, [S, T]."""
        coming = range(self.step, self.step + self.steps_per_epoch)
        factors = [[rate_factor(*plan, step) for plan in self._plans] for step in coming]
        return np.array(factors, dtype=float)[:, self._plan_of] * self._peak_rates


def left_to_lightning(config: TrainerConfig) -> TrainerConfig:
    """The stack clips gradients and rounds products itself. Autocast would round its sums too."""
    precision = config.precision if config.float64 else None
    ours = {"gradient_clip_val": None, "gradient_clip_algorithm": None, "precision": precision}
    return config.model_copy(update=ours)
