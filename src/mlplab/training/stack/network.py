"""Many MLPs that read the same batch, as two lists of operations on fixed buffers.

Axes: T trials, W rows of a batch (padded), I inputs, C outputs. Units come before rows, as in
[T, units, W], so that any run of trials is one contiguous block.
"""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from mlplab.config.schema import MLPConfig
from mlplab.training.stack.kernels import Op, batched_product, wide_product
from mlplab.training.stack.layers import Activate, Drop, Normalize, Parameter, runs_of

# torch's element-wise loops take 32 floats at a time and finish with scalar code that rounds
# differently. With rows a multiple of that, no trial ever meets the scalar code.
ROW_MULTIPLE = 32
# Products with fewer rows than this take other kernels, with other rounding.
MIN_WIDE_ROWS = 4


def padded(rows: int) -> int:
    return -(-rows // ROW_MULTIPLE) * ROW_MULTIPLE


def architecture(model: MLPConfig) -> tuple[tuple[int, ...], str, bool]:
    """Neighbours with equal architectures share each product after the first."""
    return model.hidden_sizes, model.norm, model.dropout > 0


class Units(NamedTuple):
    """Some of the stack's neurons: their weighted sums, the gradients of those, and biases."""

    z: Tensor
    delta: Tensor
    bias: Tensor
    bias_grad: Tensor

    def take(self, start: int, trials: int, units: int) -> "Units":
        return Units(*(t[start : start + trials * units].view(trials, units, -1) for t in self))


class Stack:
    """`forward`, fill `output_delta`, `backward`.

    If `folded`, `backward` adds the gradients to the weights as it computes them. Given an
    `output_delta` scaled by minus each trial's learning rate, that is a whole step of plain SGD.
    """

    def __init__(
        self,
        models: Sequence[MLPConfig],
        in_features: int,
        out_features: int,
        rows: int,
        *,
        folded: bool,
        dtype: torch.dtype,
        device: torch.device,
    ) -> None:
        self.folded = folded
        self.x = torch.zeros(padded(rows), in_features, dtype=dtype, device=device)
        self.parameters: list[dict[str, Parameter]] = [{} for _ in models]
        self._forward: list[Op] = []
        self._backward: list[Op] = []  # built in reverse
        self._drops: list[Drop] = []

        # All neurons lie in one table: first layers, then output layers, then the rest.
        sizes = [(*model.hidden_sizes, out_features) for model in models]
        wide = max(sum(layers[0] for layers in sizes), MIN_WIDE_ROWS)
        self._free = wide + len(models) * out_features
        total = self._free + sum(sum(layers[1:-1]) for layers in sizes)
        z, delta = self.x.new_zeros(2, total, len(self.x))
        bias = self._parameter(total, 1)
        self._units = Units(z, delta, *bias)
        self.outputs, self.output_delta, _, _ = self._units.take(wide, len(models), out_features)

        first = self._parameter(wide, in_features)
        self._forward += wide_product(z[:wide], first.value, self.x.T, bias.value[:wide])
        self._backward += wide_product(first.grad, delta[:wide], self.x, self._addend(first))
        self._backward.append(lambda: bias.receive(delta.sum(1, keepdim=True)))

        start = 0
        for _, trials in runs_of([architecture(model) for model in models]):
            count, width = trials.stop - trials.start, sizes[trials.start][0]
            weight = Parameter(
                *(t[start : start + count * width].view(count, width, -1) for t in first)
            )
            outputs = self._units.take(wide + trials.start * out_features, count, out_features)
            self._add_trials(models, trials, weight, self._units.take(start, count, width), outputs)
            start += count * width
        self._backward.reverse()

    def forward(self, x: Tensor, training: bool) -> None:
        rows = x.shape[0]
        if rows == self.x.shape[0]:
            self.x.copy_(x)
        else:
            self.x[:rows], self.x[rows:] = x, 0
        for drop in self._drops:
            drop.training = training
            if training:
                drop.draw(rows)
        for op in self._forward:
            op()

    def backward(self) -> None:
        for op in self._backward:
            op()

    def seed_dropout(self, seed: int) -> None:
        for drop in self._drops:
            for generator in drop.generators.values():
                generator.manual_seed(seed)

    def _add_trials(
        self,
        models: Sequence[MLPConfig],
        trials: slice,
        weight: Parameter,
        units: Units,
        outputs: Units,
    ) -> None:
        """Everything after the first product, for trials of one architecture."""
        models = models[trials]
        hidden = models[0].hidden_sizes
        generators = {model.dropout: torch.Generator(self.x.device) for model in models}
        self._name(trials, "linear0", weight, Parameter(units.bias, units.bias_grad))
        if not hidden:
            self._forward.append(lambda: outputs.z.copy_(units.z))
            self._backward.append(lambda: units.delta.copy_(outputs.delta))
        for i, width in enumerate(hidden):
            y = self._add_hidden(models, trials, i, units, generators)
            after = outputs if i == len(hidden) - 1 else self._allocate(len(models), hidden[i + 1])
            weight = self._parameter(len(models), after.z.shape[1], width)
            self._name(trials, f"linear{i + 1}", weight, Parameter(after.bias, after.bias_grad))
            self._forward += batched_product(after.z, weight.value, y, after.bias)
            self._backward += batched_product(weight.grad, after.delta, y.mT, self._addend(weight))
            self._backward += batched_product(units.delta, weight.value.mT, after.delta, None)
            units = after

    def _add_hidden(
        self,
        models: Sequence[MLPConfig],
        trials: slice,
        layer: int,
        units: Units,
        generators: dict[float, torch.Generator],
    ) -> Tensor:
        y, delta = units.z, units.delta
        if models[0].norm == "layer":
            weight, bias = (self._parameter(*y.shape[:2], 1) for _ in range(2))
            self._name(trials, f"norm{layer}", Parameter(*(t[..., 0] for t in weight)), bias)
            norm = Normalize(y, delta, weight, bias)
            self._forward.append(norm.forward)
            self._backward.append(norm.backward)
            y = norm.y
        activate = Activate(y, delta, [model.activation for model in models])
        self._forward += activate.forward
        self._backward += activate.backward
        if not models[0].dropout:
            return activate.y
        drop = Drop(activate.y, delta, [model.dropout for model in models], generators)
        self._drops.append(drop)
        self._forward.append(drop.forward)
        self._backward.append(drop.backward)
        return drop.y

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
