"""What follows a hidden layer's product, for trials of one shape. Tensors are [T, units, W].

Each reads `x` and writes `y`. Going backward it turns `delta`, in place, from the loss's gradient
with respect to `y` into that with respect to `x`.
"""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import groupby
from typing import NamedTuple, TypeVar

import torch
from torch import Tensor

from mlplab.models.activations import ACTIVATIONS
from mlplab.models.scratch import NORM_EPSILON
from mlplab.training.stack.kernels import Op

T = TypeVar("T")
Stream = tuple[float, int]  # a dropout rate and a seed: trials with both equal drop alike


class Parameter(NamedTuple):
    """In a folded stack `grad` is `value` itself: the backward pass adds the update to it."""

    value: Tensor
    grad: Tensor

    @property
    def folded(self) -> bool:
        return self.grad.data_ptr() == self.value.data_ptr()

    def receive(self, gradient: Tensor) -> None:
        (self.grad.add_ if self.folded else self.grad.copy_)(gradient)


def runs_of(values: Sequence[T]) -> Iterator[tuple[T, slice]]:
    """Each run of equal neighbours: its value and where it lies."""
    start = 0
    for value, run in groupby(values):
        stop = start + len(list(run))
        yield value, slice(start, stop)
        start = stop


class Activate:
    def __init__(self, x: Tensor, delta: Tensor, names: Sequence[str]) -> None:
        keeps_input = any(ACTIVATIONS[name].needs_input for name in names)
        self.y = torch.empty_like(x) if keeps_input else x
        self.forward: list[Op] = []
        self.backward: list[Op] = []
        for name, trials in runs_of(names):
            kernels = ACTIVATIONS[name]
            z, y, dz = x[trials], self.y[trials], delta[trials]
            if kernels.forward and kernels.backward:
                saved = z if kernels.needs_input else y
                self.forward.append(partial(kernels.forward, z, out=y))
                self.backward.append(partial(kernels.backward, dz, saved, grad_input=dz))
            elif keeps_input:
                self.forward.append(partial(y.copy_, z))


class Normalize:
    """LayerNorm. It leaves the standardised values in `x`."""

    def __init__(self, x: Tensor, delta: Tensor, weight: Parameter, bias: Parameter) -> None:
        self.x, self.delta, self.weight, self.bias = x, delta, weight, bias
        self.y = torch.empty_like(x)
        self.scratch = torch.empty_like(x)
        self.inverse_std = torch.empty_like(x[:, :1])

    def forward(self) -> None:
        x = self.x.sub_(self.x.mean(1, keepdim=True))
        variance = torch.mul(x, x, out=self.scratch).mean(1, keepdim=True)
        x.mul_(torch.rsqrt(variance.add_(NORM_EPSILON), out=self.inverse_std))
        torch.addcmul(self.bias.value, x, self.weight.value, out=self.y)

    def backward(self) -> None:
        x, delta = self.x, self.delta
        along_x = torch.mul(delta, x, out=self.scratch)
        weight_grad, bias_grad = along_x.sum(2, keepdim=True), delta.sum(2, keepdim=True)
        along_x = along_x.mul_(self.weight.value).mean(1, keepdim=True)
        delta.mul_(self.weight.value)
        delta.sub_(delta.mean(1, keepdim=True)).addcmul_(x, along_x, value=-1)
        delta.mul_(self.inverse_std)
        self.weight.receive(weight_grad)
        self.bias.receive(bias_grad)


class Drop:
    """Dropout. On the CPU it draws exactly what `nn.Dropout` would from an equal generator."""

    def __init__(
        self,
        x: Tensor,
        delta: Tensor,
        streams: Sequence[Stream],
        generators: dict[Stream, torch.Generator],
    ) -> None:
        self.x, self.y, self.generators = x, torch.empty_like(x), generators
        self.masks = {stream: torch.zeros_like(x[0]) for stream in streams}
        self.parts = [(x[t], self.y[t], delta[t], self.masks[s]) for s, t in runs_of(streams)]
        self.training = False

    def draw(self, rows: int) -> None:
        for (rate, seed), mask in self.masks.items():
            kept = mask.new_empty(rows, len(mask))
            kept.bernoulli_(1 - rate, generator=self.generators[rate, seed])
            mask[:, :rows] = kept.div_(1 - rate).T

    def forward(self) -> None:
        if not self.training:
            self.y.copy_(self.x)
            return
        for x, y, _, mask in self.parts:
            torch.mul(x, mask, out=y)

    def backward(self) -> None:
        for _, _, delta, mask in self.parts:
            delta.mul_(mask)
