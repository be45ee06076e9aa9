"""From a list of hidden sizes to the shape of every layer. Needs no torch."""

import re
from collections.abc import Sequence
from itertools import pairwise
from typing import Literal, cast

from mlplab.models.activations import ACTIVATIONS

HiddenSizes = int | str | Sequence[int]
Init = Literal["auto", "kaiming", "xavier", "lecun", "orthogonal", "normal", "ones"]
BiasInit = Literal["auto", "zeros", "uniform", "ones"]
Norm = Literal["none", "layer", "batch"]
EmbeddingName = Literal["none", "scale", "piecewise_linear", "periodic"]


def parse_hidden_sizes(value: HiddenSizes) -> tuple[int, ...]:
    """Accept `[256, 128]`, `"256x128"`, `256` or `[]`."""
    if isinstance(value, str) and re.fullmatch(r"\d+([xX]\d+)*", value):
        value = [int(size) for size in value.lower().split("x")]
    sizes = value if isinstance(value, Sequence) and not isinstance(value, str) else [value]
    if not all(type(size) is int and size > 0 for size in sizes):
        raise ValueError(
            "hidden sizes are whole numbers of at least 1, such as 256, 256x128 or [256,128]; "
            "[] means no hidden layer"
        )
    return tuple(map(int, sizes))


def format_hidden_sizes(sizes: Sequence[int]) -> str:
    return "x".join(map(str, sizes)) or "[]"


def layer_shapes(
    in_features: int, hidden_sizes: HiddenSizes, out_features: int
) -> list[tuple[int, int]]:
    """Each layer's (neurons, inputs per neuron): the shape of its weight matrix."""
    sizes = [in_features, *parse_hidden_sizes(hidden_sizes), out_features]
    return [(outputs, inputs) for inputs, outputs in pairwise(sizes)]


def resolve_init(activation: object, init: Init, bias_init: BiasInit) -> tuple[Init, BiasInit]:
    """Replace `auto`. An activation of the user's own is taken for a rectifier."""
    if init == "auto":
        init = cast(
            Init, ACTIVATIONS[activation].init if isinstance(activation, str) else "kaiming"
        )
    if bias_init == "auto":
        bias_init = "ones" if init == "ones" else "zeros"
    return init, bias_init
