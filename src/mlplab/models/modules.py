"""The layers that torch does not have, or not quite in the form that is needed."""

import math
from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn import functional

from mlplab.models.layers import BatchNorm, Embedding


class FunctionModule(nn.Module):
    def __init__(self, function: Callable[[Tensor], Tensor]) -> None:
        super().__init__()
        self.function = function

    def forward(self, x: Tensor) -> Tensor:
        return self.function(x)


class NumberEmbedding(nn.Module):
    """See `layers.Embedding`."""

    sources: Tensor
    gain: Tensor
    slope: Tensor
    offset: Tensor

    def __init__(self, layer: Embedding) -> None:
        super().__init__()
        self.layer = layer
        self.register_buffer("sources", torch.tensor(layer.sources).long(), persistent=False)
        for name, shape in layer.shapes.items():
            self.register_parameter(name, nn.Parameter(torch.zeros(shape)))

    def forward(self, x: Tensor) -> Tensor:
        if self.layer.sources:
            t = x.index_select(1, self.sources) * self.slope + self.offset
            periodic = self.layer.function == "periodic"
            x = torch.cat([torch.cos(math.tau * t) if periodic else functional.hardtanh(t), x], 1)
        return x * (self.gain * self.layer.haste)


class AnyBatchNorm(nn.Module):
    """`nn.BatchNorm1d`, which also trains on a batch of one row, with its running statistics."""

    running_mean: Tensor
    running_var: Tensor

    def __init__(self, units: int) -> None:
        super().__init__()
        self.weight, self.bias = nn.Parameter(torch.ones(units)), nn.Parameter(torch.zeros(units))
        self.register_buffer("running_mean", torch.zeros(units))
        self.register_buffer("running_var", torch.ones(units))

    def forward(self, x: Tensor) -> Tensor:
        return functional.batch_norm(
            x.to(self.weight.dtype),
            self.running_mean,
            self.running_var,
            self.weight,
            self.bias,
            training=self.training and len(x) > 1,
            momentum=BatchNorm.momentum,
            eps=BatchNorm.epsilon,
        )
