"""The scratch model, with names for its neurons and whatever comes before and after it."""

import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import torch
from numpy import ndarray
from torch import Tensor

from mlplab.analysis.explain.neurons import HandWritten
from mlplab.errors import InputError
from mlplab.models.activations import ACTIVATIONS
from mlplab.models.scratch import ScratchMLP

_MOST_BITS = 4


@dataclass(frozen=True)
class NamedNetwork:
    model: ScratchMLP
    prepare: Callable[[Tensor], Tensor]
    finish: Callable[[Tensor], Tensor]  # the model leaves its last layer without an activation
    names: list[list[str]]  # of the inputs, and then of each layer's neurons

    @torch.no_grad()
    def outputs(self, x: Tensor) -> list[Tensor]:
        """Every layer's output, [rows, neurons]."""
        *hidden, last = self.model.layer_outputs(self.prepare(x))
        return [*hidden, self.finish(last)]

    @property
    def inputs(self) -> int:
        return self.model.shapes[0][1]


def name_neurons(model: ScratchMLP) -> list[list[str]]:
    """x1 is the first input, h2.3 the third neuron of the second hidden layer, y1 an output."""
    sizes = [model.shapes[0][1], *(neurons for neurons, _ in model.shapes)]
    prefixes = ["x", *(f"h{layer}." for layer in range(1, len(sizes) - 1)), "y"]
    return [[f"{p}{i + 1}" for i in range(n)] for p, n in zip(prefixes, sizes, strict=True)]


def plain(model: ScratchMLP) -> NamedNetwork:
    """In float64, with the same activation on every neuron, the outputs too."""
    return NamedNetwork(model.double().eval(), Tensor.double, model.activation, name_neurons(model))


def hand_set(layers: HandWritten, activation: str = "sigmoid", scale: float = 1.0) -> NamedNetwork:
    *hidden, outputs = map(len, layers)
    model = ScratchMLP(len(layers[0][0]) - 1, outputs, hidden, activation, init="ones").double()
    weights = dict(model.state_dict())  # PReLU keeps its first slopes
    for i, layer in enumerate(layers):
        neurons = torch.tensor(layer, dtype=torch.float64) * scale
        weights |= {f"linear{i}.weight": neurons[:, :-1], f"linear{i}.bias": neurons[:, -1]}
    model.load_state_dict(weights)
    return plain(model)


def input_rows(given: Sequence[Sequence[float]], inputs: int) -> Tensor:
    """Those given, or every combination of 0 and 1. With many inputs, all 0 and all 1."""
    for row in given:
        if len(row) != inputs:
            spelt = ",".join(f"{number:g}" for number in row)
            raise InputError(f"--input {spelt}: the network takes {inputs} inputs, not {len(row)}")
    if not given and inputs <= _MOST_BITS:
        given = list(itertools.product([0, 1], repeat=inputs))
    return torch.tensor(given or [[0] * inputs, [1] * inputs], dtype=torch.float64)


def values_and_gradients(names: Sequence[str], at: ndarray) -> dict[str, tuple[ndarray, ndarray]]:
    """The scratch model's own activations, and what autograd makes of them."""
    x = torch.tensor(at, requires_grad=True)
    curves = {}
    for name in names:
        y = ACTIVATIONS[name].by_hand(x)
        [gradient] = torch.autograd.grad(y.sum(), x)
        curves[name] = y.detach().numpy(), gradient.numpy()
    return curves
