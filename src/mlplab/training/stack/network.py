"""Many MLPs, as two lists of operations on fixed buffers.

Axes: T trials, W rows of a batch (padded), I inputs, C outputs, and L, which is T with
few inputs and otherwise 1. Units come before rows, as in [T, units, W],
so that any run of trials is one contiguous block. For a trial that trains alone the axes are the
same, but in memory a row's units lie together, as in `nn.Linear`, and there is no padding.
"""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from mlplab.config.schema import MLPConfig
from mlplab.seeds import stream_seed
from mlplab.training.stack.kernels import Op, Products
from mlplab.training.stack.layers import Activate, Drop, Normalize, Parameter, runs_of
from mlplab.training.stack.layout import FEW_INPUTS, padded

# Products with fewer rows than this take other kernels, with other rounding.
_MIN_WIDE_ROWS = 4


def input_buffer(like: Tensor, trials: int, rows: int, inputs: int, alone: bool) -> Tensor:
    if alone:
        return like.new_zeros(1, rows, inputs)
    if inputs > FEW_INPUTS:
        return like.new_zeros(1, padded(rows), inputs)
    # Laid out like any other layer's input. The other way round, MKL's rounding depends on where
    # in memory a trial's weights lie.
    return like.new_zeros(trials, inputs, padded(rows)).mT


def architecture(model: MLPConfig) -> tuple[tuple[int, ...], str, bool]:
    """Neighbours with equal architectures share their operations."""
    return model.hidden_sizes, model.norm, model.dropout > 0


class Units(NamedTuple):
    """Some of the stack's neurons: their weighted sums, the gradients of those, and biases."""

    z: Tensor
    delta: Tensor
    bias: Tensor
    bias_grad: Tensor

    def take(self, start: int, trials: int, units: int) -> "Units":
        return Units(*(_block(table, start, trials, units) for table in self))


def _block(table: Tensor, start: int, trials: int, units: int) -> Tensor:
    return table[start : start + trials * units].view(trials, units, -1)


class Stack:
    """`forward`, fill `output_delta`, `backward`. `x` is from `input_buffer`, [L, W, I].

    If `folded`, `backward` adds the gradients to the weights as it computes them. Given an
    `output_delta` scaled by minus each trial's learning rate, that is a whole step of plain SGD.
    """

    def __init__(
        self,
        models: Sequence[MLPConfig],
        seeds: Sequence[int],
        x: Tensor,
        batch_size: int,
        out_features: int,
        *,
        folded: bool,
        bf16: bool,
        alone: bool,
    ) -> None:
        self.models, self.seeds, self.x, self.folded = models, seeds, x, folded
        self.parameters: list[dict[str, Parameter]] = [{} for _ in models]
        self._products = Products(x, bf16, alone)
        self._shares_inputs = x.shape[2] > FEW_INPUTS and not alone
        self._forward: list[Op] = []
        self._backward: list[Op] = []  # from the outputs back, so each layer goes in at the front
        self._drops: list[Drop] = []

        # All neurons lie in one table: first layers, then output layers, then the rest.
        sizes = [(*model.hidden_sizes, out_features) for model in models]
        wide = max(sum(layers[0] for layers in sizes), _MIN_WIDE_ROWS)
        self._free = wide + len(models) * out_features
        total = self._free + sum(sum(layers[1:-1]) for layers in sizes)
        rows = x.shape[1]
        z, delta = x.new_zeros(2, rows, total).mT if alone else x.new_zeros(2, total, rows)
        bias = self._parameter(total, 1)
        self._units = Units(z, delta, *bias)
        self.outputs, self.output_delta, _, _ = self._units.take(wide, len(models), out_features)
        self._add([], [lambda: bias.receive(delta.sum(1, keepdim=True))])

        first = self._parameter(wide, x.shape[2])
        if self._shares_inputs:
            [shared], real = x, slice(batch_size)
            self._columns, self._rows = shared.T, shared[real]  # `forward` points them at a batch
            self._add(
                self._products.wide(z[:wide], first.value, self._columns, bias.value[:wide]),
                self._products.wide(
                    first.grad, delta[:wide, real], self._rows, self._addend(first)
                ),
            )
        start = 0
        for _, trials in runs_of([architecture(model) for model in models]):
            count, width = trials.stop - trials.start, sizes[trials.start][0]
            weight = Parameter(*(_block(table, start, count, width) for table in first))
            outputs = self._units.take(wide + trials.start * out_features, count, out_features)
            self._add_trials(trials, weight, self._units.take(start, count, width), outputs)
            start += count * width

    def forward(self, x: Tensor, training: bool) -> None:
        rows = x.shape[1]
        if rows < self.x.shape[1]:
            self.x[:, :rows], self.x[:, rows:] = x, 0
            x = self.x
        elif not self._shares_inputs:
            self.x.copy_(x)
        if self._shares_inputs:  # copying a large batch takes a quarter of a narrow stack's step
            self._columns.set_(x[0].T)
            self._rows.set_(x[0, : len(self._rows)])
        for drop in self._drops:
            drop.training = training
            if training:
                drop.draw(rows)
        for op in self._forward:
            op()

    def backward(self) -> None:
        for op in self._backward:
            op()

    def seed_dropout(self, epoch: int) -> None:
        for drop in self._drops:
            for (_, seed), generator in drop.generators.items():
                generator.manual_seed(stream_seed(seed, "dropout", epoch))

    def _add_trials(self, trials: slice, weight: Parameter, units: Units, outputs: Units) -> None:
        """All but the wide product, for trials of one architecture."""
        hidden, count = self.models[trials.start].hidden_sizes, len(units.z)
        self._name(trials, "linear0", weight, Parameter(units.bias, units.bias_grad))
        if not self._shares_inputs:
            self._add_linear(self.x[trials].mT, weight, units)
        if not hidden:
            first = units
            self._add(
                [lambda: outputs.z.copy_(first.z)], [lambda: first.delta.copy_(outputs.delta)]
            )
        streams = [
            (m.dropout, s) for m, s in zip(self.models[trials], self.seeds[trials], strict=True)
        ]
        generators = {stream: torch.Generator(self.x.device) for stream in streams if stream[0]}
        for i, width in enumerate(hidden):
            y = self._add_hidden(trials, i, units)
            if generators:
                self._drops.append(drop := Drop(y, units.delta, streams, generators))
                self._add([drop.forward], [drop.backward])
                y = drop.y
            after = outputs if i == len(hidden) - 1 else self._allocate(count, hidden[i + 1])
            weight = self._parameter(count, after.z.shape[1], width)
            self._name(trials, f"linear{i + 1}", weight, Parameter(after.bias, after.bias_grad))
            self._add_linear(y, weight, after)
            # Added last so that it runs first, before a folded update changes the weights.
            self._add([], self._products.batched(units.delta, weight.value.mT, after.delta, None))
            units = after

    def _add_linear(self, x: Tensor, weight: Parameter, units: Units) -> None:
        self._add(
            self._products.batched(units.z, weight.value, x, units.bias),
            self._products.batched(weight.grad, units.delta, x.mT, self._addend(weight)),
        )

    def _add_hidden(self, trials: slice, layer: int, units: Units) -> Tensor:
        y, models = units.z, self.models[trials]
        if models[0].norm == "layer":
            weight, bias = (self._parameter(*y.shape[:2], 1) for _ in range(2))
            self._name(trials, f"norm{layer}", Parameter(*(t[..., 0] for t in weight)), bias)
            norm = Normalize(y, units.delta, weight, bias)
            self._add([norm.forward], [norm.backward])
            y = norm.y
        activate = Activate(y, units.delta, [model.activation for model in models])
        self._add(activate.forward, activate.backward)
        return activate.y

    def _add(self, forward: list[Op], backward: list[Op]) -> None:
        self._forward += forward
        self._backward[:0] = backward

    def _allocate(self, trials: int, units: int) -> Units:
        self._free += trials * units
        return self._units.take(self._free - trials * units, trials, units)

    def _parameter(self, *shape: int) -> Parameter:
        value = self.x.new_zeros(shape)
        return Parameter(value, value if self.folded else torch.zeros_like(value))

    def _addend(self, weight: Parameter) -> Tensor | None:
        return weight.value if self.folded else None

    def _name(self, trials: slice, layer: str, weight: Parameter, bias: Parameter) -> None:
        """Give each trial views of its own part, named and shaped as in its `state_dict`."""
        for t, named in enumerate(self.parameters[trials]):
            named[f"{layer}.weight"] = Parameter(weight.value[t], weight.grad[t])
            named[f"{layer}.bias"] = Parameter(bias.value[t, :, 0], bias.grad[t, :, 0])
