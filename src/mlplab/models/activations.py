"""Every activation in its three forms: by hand, as a torch module, and for the stack."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor, nn

aten = torch.ops.aten
LEAK = 0.01


def relu(x: Tensor) -> Tensor:
    return torch.where(x <= 0, 0, x)  # this way round, NaN stays NaN


def leaky_relu(x: Tensor) -> Tensor:
    return torch.where(x > 0, x, LEAK * x)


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


_MINUS_ONE = torch.tensor(-1.0)


def _stacked_tanh(x: Tensor, out: Tensor) -> Tensor:
    """As 2 sigmoid(2x) - 1, which is within 2e-7. MKL's tanh takes six times as long on AMD."""
    if not x.is_cpu:
        return torch.tanh(x, out=out)
    return torch.add(_MINUS_ONE, torch.add(x, x, out=out).sigmoid_(), alpha=2, out=out)


@dataclass(frozen=True)
class Activation:
    by_hand: Callable[[Tensor], Tensor]
    module: Callable[[], nn.Module]
    # The stack's kernels: `forward(x, out=y)`, and `backward(dy, saved, grad_input=dx)`, where
    # `saved` is x if `needs_input`, and otherwise y, which may then overwrite x.
    forward: Callable[..., Tensor] | None
    backward: Callable[..., Tensor] | None
    needs_input: bool = False


ACTIVATIONS = {
    "relu": Activation(
        relu,
        nn.ReLU,
        partial(torch.clamp_min, min=0),
        partial(aten.threshold_backward.grad_input, threshold=0),
    ),
    "sigmoid": Activation(sigmoid, nn.Sigmoid, torch.sigmoid, aten.sigmoid_backward.grad_input),
    "tanh": Activation(tanh, nn.Tanh, _stacked_tanh, aten.tanh_backward.grad_input),
    "gelu": Activation(
        gelu, nn.GELU, aten.gelu.out, aten.gelu_backward.grad_input, needs_input=True
    ),
    "leaky_relu": Activation(
        leaky_relu,
        partial(nn.LeakyReLU, LEAK),
        partial(aten.leaky_relu.out, negative_slope=LEAK),
        partial(aten.leaky_relu_backward.grad_input, negative_slope=LEAK, self_is_result=True),
    ),
    "silu": Activation(
        silu, nn.SiLU, aten.silu.out, aten.silu_backward.grad_input, needs_input=True
    ),
    "identity": Activation(identity, nn.Identity, None, None),
}
