"""The MLP from bare parameters: read it, edit it, train it with `model=scratch`."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from mlplab.models.activations import ACTIVATIONS
from mlplab.models.builder import HiddenSizes, layer_shapes
from mlplab.models.dropout import KeyedDropout
from mlplab.models.layers import (
    Activation,
    BatchNorm,
    Dropout,
    Embedding,
    Layer,
    LayerNorm,
    Linear,
    OwnActivation,
    by_linear,
    mlp_layers,
)
from mlplab.models.modules import NumberEmbedding
from mlplab.models.weights import initial_weights


class ScratchMLP(nn.Module):
    def __init__(
        self,
        in_features: int,
        out_features: int,
        hidden_sizes: HiddenSizes = (256,),
        activation: str | Callable[[], nn.Module] = "relu",
        *more: Any,
        seed: int | None = None,
        **settings: Any,
    ) -> None:
        """The other arguments, such as `init`, `dropout` and `norm`, are those of `mlp_layers`."""
        super().__init__()
        self.layers = mlp_layers(
            in_features, out_features, hidden_sizes, activation, *more, **settings
        )
        # An activation of the user's own is a module in each layer, which takes this one's place.
        name = activation if isinstance(activation, str) else "identity"
        self.activation = ACTIVATIONS[name].by_hand
        self.shapes = layer_shapes(in_features, hidden_sizes, out_features)
        for layer in self.layers:
            if isinstance(layer, Dropout):
                self.add_module(layer.name, KeyedDropout(layer.rate))
            elif isinstance(layer, Embedding):
                self.add_module(layer.name, NumberEmbedding(layer))
            elif isinstance(layer, OwnActivation):
                self.add_module(layer.name, layer.build())
            elif layer.shapes:
                own = nn.ParameterDict([(p, torch.empty(size)) for p, size in layer.shapes.items()])
                for part, size in layer.statistics.items():
                    own.register_buffer(part, torch.empty(size))
                self.add_module(layer.name, own)
        self.load_state_dict(self.state_dict() | initial_weights(self.layers, seed), assign=True)

    def forward(self, x: Tensor) -> Tensor:
        return self.layer_outputs(x)[-1]

    def layer_outputs(self, x: Tensor) -> list[Tensor]:
        """Every layer of neurons' output, [rows, neurons]. The last has no activation."""
        outputs = []
        x = x.flatten(1)
        for neurons in by_linear(self.layers):
            for layer in neurons:
                x = self._through(layer, x)
            outputs.append(x)
        return outputs

    def _through(self, layer: Layer, x: Tensor) -> Tensor:
        own: Any = getattr(self, layer.name, None)
        match layer:
            case Linear():
                return x @ own.weight.T + own.bias
            case LayerNorm():
                centred = x - x.mean(1, keepdim=True)
                variance = (centred**2).mean(1, keepdim=True)
                return centred / torch.sqrt(variance + layer.epsilon) * own.weight + own.bias
            case BatchNorm():
                mean, variance = self._batch_statistics(own, x)
                return (x - mean) / torch.sqrt(variance + layer.epsilon) * own.weight + own.bias
            case Activation():
                return self.activation(x, own.weight) if layer.shapes else self.activation(x)
            case Dropout() | Embedding() | OwnActivation():
                return own(x)
        raise NotImplementedError(layer)

    def _batch_statistics(self, own: Any, x: Tensor) -> tuple[Tensor, Tensor]:
        """Each unit's mean and variance: the batch's while training, or else the running ones."""
        if not self.training or len(x) <= 1:
            return own.running_mean, own.running_var
        mean = x.mean(0)
        variance = ((x - mean) ** 2).mean(0)
        with torch.no_grad():
            unbiased = variance * len(x) / (len(x) - 1)
            own.running_mean += BatchNorm.momentum * (mean - own.running_mean)
            own.running_var += BatchNorm.momentum * (unbiased - own.running_var)
        return mean, variance
