"""An MLP as a list of layers, made once from its settings. Needs no torch.

Both models, the initial weights, the parameter count and the compiled stepper walk this list.
"""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import ClassVar, get_args

from mlplab.models.builder import (
    ActivationName,
    BiasInit,
    HiddenSizes,
    Init,
    Norm,
    layer_shapes,
    resolve_init,
)


@dataclass(frozen=True)
class Layer:
    name: str  # in the model's `state_dict`
    outputs: int

    @property
    def kind(self) -> str:
        """Which kernel is its twin, if there is one of that name."""
        return type(self).__name__

    @property
    def setting(self) -> float:
        """The one number that its kernel takes."""
        return 0.0

    @property
    def shapes(self) -> dict[str, tuple[int, ...]]:
        """Of its parameters."""
        return {}


@dataclass(frozen=True)
class Linear(Layer):
    inputs: int
    init: Init
    bias_init: BiasInit

    @property
    def shapes(self) -> dict[str, tuple[int, ...]]:
        return {"weight": (self.outputs, self.inputs), "bias": (self.outputs,)}


@dataclass(frozen=True)
class LayerNorm(Layer):
    epsilon: ClassVar[float] = 1e-5

    @property
    def setting(self) -> float:
        return self.epsilon

    @property
    def shapes(self) -> dict[str, tuple[int, ...]]:
        return {"weight": (self.outputs,), "bias": (self.outputs,)}


@dataclass(frozen=True)
class Activation(Layer):
    function: str
    leak: ClassVar[float] = 0.01  # leaky_relu's

    @property
    def kind(self) -> str:
        return self.function

    @property
    def setting(self) -> float:
        return self.leak


@dataclass(frozen=True)
class Dropout(Layer):
    rate: float

    @property
    def setting(self) -> float:
        return float(self.rate)


def mlp_layers(
    in_features: int,
    out_features: int,
    hidden_sizes: HiddenSizes = (256,),
    activation: str = "relu",
    init: Init = "auto",
    bias_init: BiasInit = "auto",
    dropout: float = 0.0,
    norm: Norm = "none",
) -> tuple[Layer, ...]:
    """Linear, LayerNorm, activation and Dropout for each hidden size, and then Linear."""
    _check("activation", activation, get_args(ActivationName))
    _check("init", init, get_args(Init))
    _check("bias_init", bias_init, get_args(BiasInit))
    _check("norm", norm, get_args(Norm))
    init, bias_init = resolve_init(activation, init, bias_init)
    shapes = layer_shapes(in_features, hidden_sizes, out_features)
    layers: list[Layer] = []
    for i, (outputs, inputs) in enumerate(shapes):
        layers.append(Linear(f"linear{i}", outputs, inputs, init, bias_init))
        if i == len(shapes) - 1:
            break
        if norm == "layer":
            layers.append(LayerNorm(f"norm{i}", outputs))
        layers.append(Activation(f"activation{i}", outputs, activation))
        if dropout:
            layers.append(Dropout(f"dropout{i}", outputs, dropout))
    return tuple(layers)


def by_linear(layers: Sequence[Layer]) -> list[list[Layer]]:
    """Each linear layer, with those that follow it: what the docs call one layer of neurons."""
    starts = [i for i, layer in enumerate(layers) if isinstance(layer, Linear)]
    return [list(layers[a:b]) for a, b in zip(starts, [*starts[1:], None], strict=True)]


def count_parameters(layers: Sequence[Layer]) -> int:
    return sum(math.prod(shape) for layer in layers for shape in layer.shapes.values())


def _check(what: str, name: str, options: Collection[str]) -> None:
    if name not in options:
        raise ValueError(f"unknown {what} {name!r}: choose from {', '.join(options)}")
