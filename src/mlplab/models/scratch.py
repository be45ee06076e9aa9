"""The MLP from bare parameters: read it, edit it, train it with `model=scratch`."""

from typing import Any

import torch
from torch import Tensor, nn

from mlplab.models.activations import ACTIVATIONS
from mlplab.models.builder import BiasInit, HiddenSizes, Init, Norm, layer_shapes
from mlplab.models.dropout import KeyedDropout
from mlplab.models.layers import (
    Activation,
    Dropout,
    Layer,
    LayerNorm,
    Linear,
    by_linear,
    mlp_layers,
)
from mlplab.models.weights import initial_weights


class ScratchMLP(nn.Module):
    def __init__(
        self,
        in_features: int,
        out_features: int,
        hidden_sizes: HiddenSizes = (256,),
        activation: str = "relu",
        init: Init = "auto",
        bias_init: BiasInit = "auto",
        dropout: float = 0.0,
        norm: Norm = "none",
        seed: int | None = None,
    ) -> None:
        super().__init__()
        self.layers = mlp_layers(
            in_features, out_features, hidden_sizes, activation, init, bias_init, dropout, norm
        )
        self.activation = ACTIVATIONS[activation].by_hand
        self.shapes = layer_shapes(in_features, hidden_sizes, out_features)
        weights = initial_weights(self.layers, seed)
        for layer in self.layers:
            if isinstance(layer, Dropout):
                self.add_module(layer.name, KeyedDropout(layer.rate))
            elif layer.shapes:
                parts = [(part, weights[f"{layer.name}.{part}"]) for part in layer.shapes]
                self.add_module(layer.name, nn.ParameterDict(parts))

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
            case Activation():
                return self.activation(x)
            case Dropout():
                return own(x)
        raise NotImplementedError(layer)
