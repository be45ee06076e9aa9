"""Initial weights, named as in both models' `state_dict`s."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import TypeVar, get_args

import torch
from torch import Tensor, nn

from mlplab.models.builder import BiasInit, Init, Norm, resolve_init
from mlplab.seeds import stream

Weights = dict[str, Tensor]
T = TypeVar("T")

INITS: dict[str, Callable[..., Tensor]] = {
    "kaiming": partial(nn.init.kaiming_normal_, nonlinearity="relu"),
    "xavier": nn.init.xavier_uniform_,
    "normal": partial(nn.init.normal_, std=0.01),
    "ones": lambda weight, generator: weight.fill_(1),
}


def choose(what: str, name: str, options: Mapping[str, T]) -> T:
    if name not in options:
        raise ValueError(f"unknown {what} {name!r}: choose from {', '.join(options)}")
    return options[name]


def initial_weights(
    shapes: Sequence[tuple[int, int]],
    *,
    activation: str,
    init: Init,
    bias_init: BiasInit,
    norm: Norm,
    seed: int | None,
) -> Weights:
    """Draw from the seed's own stream or, with no seed, from torch's global generator."""
    choose("bias_init", bias_init, dict.fromkeys(get_args(BiasInit)))
    choose("norm", norm, dict.fromkeys(get_args(Norm)))
    init, bias_init = resolve_init(activation, init, bias_init)
    fill = choose("init", init, INITS)
    generator = None if seed is None else stream(seed, "init")
    weights = {}
    for i, (outputs, inputs) in enumerate(shapes):
        weights[f"linear{i}.weight"] = fill(torch.empty(outputs, inputs), generator=generator)
        weights[f"linear{i}.bias"] = bias = torch.full([outputs], float(bias_init == "ones"))
        if bias_init == "uniform":  # nn.Linear's default
            bias.uniform_(-(inputs**-0.5), inputs**-0.5, generator=generator)
        if norm == "layer" and i < len(shapes) - 1:
            weights[f"norm{i}.weight"] = torch.ones(outputs)
            weights[f"norm{i}.bias"] = torch.zeros(outputs)
    return weights
