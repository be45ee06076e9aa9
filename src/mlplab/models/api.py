"""The MLP from torch's own layers."""

from collections.abc import Callable
from typing import Any

from torch import nn

from mlplab.models.activations import ACTIVATIONS
from mlplab.models.builder import HiddenSizes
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
    mlp_layers,
)
from mlplab.models.modules import AnyBatchNorm, NumberEmbedding
from mlplab.models.weights import initial_weights


class ApiMLP(nn.Sequential):
    """Flatten, then Linear, a norm, activation and Dropout per hidden layer, then Linear."""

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
        layers = mlp_layers(in_features, out_features, hidden_sizes, activation, *more, **settings)
        self.add_module("flatten", nn.Flatten())
        for layer in layers:
            self.add_module(layer.name, _module(layer))
        self.load_state_dict(self.state_dict() | initial_weights(layers, seed), assign=True)

    def __getitem__(self, index: int | slice) -> nn.Module:  # type: ignore[override]
        # nn.Sequential would build a slice by calling this class with other arguments.
        return nn.Sequential(*self)[index]


def _module(layer: Layer) -> nn.Module:
    match layer:
        case Linear():
            return nn.Linear(layer.inputs, layer.outputs, device="meta")
        case LayerNorm():
            return nn.LayerNorm(layer.outputs, layer.epsilon)
        case BatchNorm():
            return AnyBatchNorm(layer.outputs)
        case Embedding():
            return NumberEmbedding(layer)
        case Activation():
            return ACTIVATIONS[layer.function].module(layer.outputs)
        case OwnActivation():
            return layer.build()
        case Dropout():
            return KeyedDropout(layer.rate)
    raise NotImplementedError(layer)
