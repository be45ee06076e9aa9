"""Every activation, by hand and as a torch module. Importing this needs no torch.

To add one, write its function here under `@activation`. It then trains on every engine and device.
A kernel, in training/kernels/activations.py, only makes it faster.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

if TYPE_CHECKING:
    from torch import Tensor, nn

LEAK, FIRST_SLOPE = 0.01, 0.25  # below zero: leaky_relu's slope, and where prelu's starts
SELU_SCALE, SELU_ALPHA = 1.0507009873554805, 1.6732632423543772


@dataclass(frozen=True)
class Forms:
    by_hand: Callable[..., Tensor]
    torch_class: str  # its name in torch.nn
    init: str  # what `model.init=auto` means with it
    stuck: Literal["dead", "saturated"] | None  # how its units can stop learning
    learns: bool  # whether it has a weight for each unit

    def module(self, units: int = 1) -> nn.Module:
        from torch import nn

        kind = getattr(nn, self.torch_class)
        return kind(units) if self.learns else kind()


ACTIVATIONS: dict[str, Forms] = {}


def activation(
    torch_class: str,
    init: str,
    stuck: Literal["dead", "saturated"] | None = None,
    learns: bool = False,
) -> Callable[[Callable[..., Tensor]], Callable[..., Tensor]]:
    def register(by_hand: Callable[..., Tensor]) -> Callable[..., Tensor]:
        ACTIVATIONS[by_hand.__name__] = Forms(by_hand, torch_class, init, stuck, learns)
        return by_hand

    return register


def _negative_magnitude(x: Tensor) -> Tensor:
    """-|x|, whose exponential cannot overflow. Unlike abs, it keeps a gradient at zero."""
    return x.where(x < 0, -x)


@activation("ReLU", init="kaiming", stuck="dead")
def relu(x: Tensor) -> Tensor:
    return x.masked_fill(x <= 0, 0)  # this way round, NaN stays NaN


@activation("Sigmoid", init="xavier", stuck="saturated")
def sigmoid(x: Tensor) -> Tensor:
    small = _negative_magnitude(x).exp()
    return small.masked_fill(x >= 0, 1) / (1 + small)


@activation("Tanh", init="xavier", stuck="saturated")
def tanh(x: Tensor) -> Tensor:
    small = (2 * _negative_magnitude(x)).expm1()
    return small.where(x < 0, -small) / (2 + small)


@activation("GELU", init="kaiming", stuck="dead")
def gelu(x: Tensor) -> Tensor:
    return x * (0.5 * (-x / math.sqrt(2)).erfc())


@activation("LeakyReLU", init="kaiming", stuck="dead")
def leaky_relu(x: Tensor) -> Tensor:
    return x.where(x > 0, LEAK * x)


@activation("SiLU", init="kaiming", stuck="dead")
def silu(x: Tensor) -> Tensor:
    return x * sigmoid(x)


@activation("Identity", init="xavier")
def identity(x: Tensor) -> Tensor:
    return x


@activation("PReLU", init="kaiming", learns=True)
def prelu(x: Tensor, weight: Tensor | float = FIRST_SLOPE) -> Tensor:
    return x.where(x > 0, weight * x)


@activation("ELU", init="kaiming", stuck="dead")
def elu(x: Tensor) -> Tensor:
    return x.where(x > 0, x.masked_fill(x > 0, 0).expm1())


@activation("SELU", init="lecun", stuck="dead")
def selu(x: Tensor) -> Tensor:
    return SELU_SCALE * x.where(x > 0, SELU_ALPHA * elu(x))


@activation("Mish", init="kaiming", stuck="dead")
def mish(x: Tensor) -> Tensor:
    softplus = x.masked_fill(x < 0, 0) + _negative_magnitude(x).exp().log1p()
    return x * tanh(softplus)
