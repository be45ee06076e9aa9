"""An MLP as a list of layers, made once from its settings. Needs no torch.

Both models, the initial weights, the parameter count and the compiled stepper walk this list.
"""

import math
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, ClassVar, get_args

from mlplab.models.activations import ACTIVATIONS, LEAK
from mlplab.models.builder import (
    BiasInit,
    EmbeddingName,
    HiddenSizes,
    Init,
    Norm,
    parse_hidden_sizes,
    resolve_init,
)

Shapes = dict[str, tuple[int, ...]]
MOST_FUNCTIONS = 512  # of an embedding, apart from its ramps across jumps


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
    def shapes(self) -> Shapes:
        """Of its parameters."""
        return {}

    @property
    def statistics(self) -> Shapes:
        """The shapes of what it keeps in its `state_dict` without learning it."""
        return {}


@dataclass(frozen=True)
class Embedding(Layer):
    """Several functions of each number among the inputs, then the inputs. All have a learned gain.

    Each function is f(slope * x + offset). For `periodic`, f(t) is cos(2 pi t). For
    `piecewise_linear` it is t, held between -1 and 1: a ramp from one quantile to the next, or
    across a jump of the target.
    """

    function: EmbeddingName
    sources: tuple[int, ...]  # the input that each function reads
    ramps: tuple[tuple[float, float], ...]  # where each starts and ends at first
    frequency: float  # the standard deviation of the cosines' first slopes
    # The gains are stored divided by this, so that Adam changes them this many times as fast.
    haste: float
    first_gain: ClassVar[float] = 0.2  # of each function. That of an input is 1.

    @property
    def kind(self) -> str:
        return self.function

    @property
    def setting(self) -> float:
        return self.haste

    @property
    def shapes(self) -> Shapes:
        each = (len(self.sources),)
        return {"gain": (self.outputs,)} | ({"slope": each, "offset": each} if self.sources else {})


@dataclass(frozen=True)
class Linear(Layer):
    inputs: int
    init: Init
    bias_init: BiasInit
    init_scale: float = 1.0

    @property
    def shapes(self) -> Shapes:
        return {"weight": (self.outputs, self.inputs), "bias": (self.outputs,)}


@dataclass(frozen=True)
class LayerNorm(Layer):
    epsilon: ClassVar[float] = 1e-5

    @property
    def setting(self) -> float:
        return self.epsilon

    @property
    def shapes(self) -> Shapes:
        return {"weight": (self.outputs,), "bias": (self.outputs,)}


@dataclass(frozen=True)
class BatchNorm(Layer):
    epsilon: ClassVar[float] = 1e-5
    momentum: ClassVar[float] = 0.1  # how far each batch moves the running statistics

    @property
    def setting(self) -> float:
        return self.epsilon

    @property
    def shapes(self) -> Shapes:
        return {"weight": (self.outputs,), "bias": (self.outputs,)}

    @property
    def statistics(self) -> Shapes:
        return {"running_mean": (self.outputs,), "running_var": (self.outputs,)}


@dataclass(frozen=True)
class Activation(Layer):
    function: str

    @property
    def kind(self) -> str:
        return self.function

    @property
    def setting(self) -> float:
        return LEAK

    @property
    def shapes(self) -> Shapes:
        return {"weight": (self.outputs,)} if ACTIVATIONS[self.function].learns else {}


@dataclass(frozen=True)
class OwnActivation(Layer):
    build: Callable[[], Any]  # returns a new nn.Module, which draws any weights of its own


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
    activation: str | Callable[[], Any] = "relu",
    init: Init = "auto",
    bias_init: BiasInit = "auto",
    dropout: float | Sequence[float] = 0.0,
    norm: Norm = "none",
    *,
    init_scale: float = 1.0,
    embedding: EmbeddingName = "none",
    embedding_size: int = 8,
    embedding_jumps: int = 0,
    embedding_dropout: float = 0.0,
    embedding_frequency: float = 0.3,
    embedding_haste: float = 1.0,
    quantiles: Mapping[int, Sequence[float]] | None = None,
    jumps: Sequence[tuple[int, float, float]] = (),
) -> tuple[Layer, ...]:
    """Any embedding; Linear, norm, activation and Dropout for each hidden size; and then Linear.

    `quantiles` says which inputs are numbers to embed, and gives evenly spaced quantiles of each.
    `jumps` gives the input, the start and the end of each further ramp that may be added.
    """
    if isinstance(activation, str):
        _check("activation", activation, ACTIVATIONS)
    _check("init", init, get_args(Init))
    _check("bias_init", bias_init, get_args(BiasInit))
    _check("norm", norm, get_args(Norm))
    _check("embedding", embedding, get_args(EmbeddingName))
    init, bias_init = resolve_init(activation, init, bias_init)
    sizes = parse_hidden_sizes(hidden_sizes)
    layers: list[Layer] = []

    def add_linear(number: int, outputs: int) -> None:
        inputs = layers[-1].outputs if layers else in_features
        layers.append(Linear(f"linear{number}", outputs, inputs, init, bias_init, init_scale))

    if embedding != "none":
        sources, ramps = _functions(embedding, quantiles or {}, embedding_size)
        if embedding == "piecewise_linear":
            sources += tuple(source for source, _, _ in jumps[:embedding_jumps])
            ramps += tuple((start, end) for _, start, end in jumps[:embedding_jumps])
        settings = embedding, sources, ramps, embedding_frequency, embedding_haste
        layers.append(Embedding("embedding", len(sources) + in_features, *settings))
        if embedding_dropout:
            layers.append(Dropout("embedding_dropout", layers[0].outputs, embedding_dropout))
    for i, (units, rate) in enumerate(zip(sizes, dropout_rates(dropout, len(sizes)), strict=True)):
        add_linear(i, units)
        if norm != "none":
            layers.append({"layer": LayerNorm, "batch": BatchNorm}[norm](f"norm{i}", units))
        if isinstance(activation, str):
            layers.append(Activation(f"activation{i}", units, activation))
        else:
            layers.append(OwnActivation(f"activation{i}", units, activation))
        if rate:
            layers.append(Dropout(f"dropout{i}", units, rate))
    add_linear(len(sizes), out_features)
    return tuple(layers)


def dropout_rates(dropout: float | Sequence[float], depth: int) -> Sequence[float]:
    if not isinstance(dropout, Sequence):
        return [dropout] * depth
    if len(dropout) != depth:
        raise ValueError(
            f"model.dropout={dropout} should be one rate, or a list of {depth}: "
            "one for each hidden layer"
        )
    return dropout


def functions_each(size: int, numbers: int) -> int:
    """An embedding's size, made smaller on a wide table so that its cost has a limit."""
    return min(size, MOST_FUNCTIONS // max(1, numbers))


def _functions(
    function: EmbeddingName, quantiles: Mapping[int, Sequence[float]], size: int
) -> tuple[tuple[int, ...], tuple[tuple[float, float], ...]]:
    """An embedding's `sources` and `ramps`."""
    size = functions_each(size, len(quantiles))
    if size == 0:  # the numbers then only get their gains
        return (), ()
    sources: list[int] = []
    ramps: list[tuple[float, float]] = []
    for source, values in quantiles.items():
        if function == "periodic":
            sources += [source] * size
        elif function == "piecewise_linear":
            ends = sorted({values[round(i * (len(values) - 1) / size)] for i in range(size + 1)})
            sources += [source] * (len(ends) - 1)
            ramps += pairwise(ends)
    return tuple(sources), tuple(ramps)


def by_linear(layers: Sequence[Layer]) -> list[list[Layer]]:
    """Each linear layer, with those that follow it: what the docs call one layer of neurons.

    An embedding counts as part of the first.
    """
    later = [i for i, layer in enumerate(layers) if isinstance(layer, Linear)][1:]
    return [list(layers[a:b]) for a, b in pairwise([0, *later, len(layers)])]


def count_parameters(layers: Sequence[Layer]) -> int:
    return sum(math.prod(shape) for layer in layers for shape in layer.shapes.values())


def _check(what: str, name: str, options: Collection[str]) -> None:
    if name not in options:
        raise ValueError(f"unknown {what} {name!r}: choose from {', '.join(options)}")
