"""Every activation in its two forms: by hand, and as a torch module."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor, nn

from mlplab.models.layers import Activation


def relu(x: Tensor) -> Tensor:
    return torch.where(x <= 0, 0, x)  # this way round, NaN stays NaN


def leaky_relu(x: Tensor) -> Tensor:
    return torch.where(x > 0, x, Activation.leak * x)


def _negative_magnitude(x: Tensor) -> Tensor:
    """-|x|, whose exponential cannot overflow. Unlike abs, it keeps a gradient at zero."""
    return torch.where(x >= 0, -x, x)


def sigmoid(x: Tensor) -> Tensor:
    small = torch.exp(_negative_magnitude(x))
    return torch.where(x >= 0, 1, small) / (1 + small)


def tanh(x: Tensor) -> Tensor:
    small = torch.expm1(2 * _negative_magnitude(x))
    return torch.where(x >= 0, -small, small) / (2 + small)


def gelu(x: Tensor) -> Tensor:
    return x * (0.5 * torch.erfc(-x / math.sqrt(2)))


def silu(x: Tensor) -> Tensor:
    return x * sigmoid(x)


def identity(x: Tensor) -> Tensor:
    return x


@dataclass(frozen=True)
class Forms:
    by_hand: Callable[[Tensor], Tensor]
    module: Callable[[], nn.Module]


ACTIVATIONS = {
    "relu": Forms(relu, nn.ReLU),
    "sigmoid": Forms(sigmoid, nn.Sigmoid),
    "tanh": Forms(tanh, nn.Tanh),
    "gelu": Forms(gelu, nn.GELU),
    "leaky_relu": Forms(leaky_relu, partial(nn.LeakyReLU, Activation.leak)),
    "silu": Forms(silu, nn.SiLU),
    "identity": Forms(identity, nn.Identity),
}
