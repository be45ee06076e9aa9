"""Initial weights, named as in both models' `state_dict`s."""

import math
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from mlplab.models.layers import Layer, LayerNorm, Linear
from mlplab.seeds import Stream

Weights = dict[str, Tensor]


def initial_weights(layers: Sequence[Layer], seed: int | None) -> Weights:
    """Draw from the seed's own stream. With no seed, torch's global generator chooses one."""
    stream = Stream(int(torch.randint(2**62, [])) if seed is None else seed, "init")
    return {
        f"{layer.name}.{part}": torch.tensor(_draw(layer, part, stream), dtype=torch.float32)
        for layer in layers
        for part in layer.shapes
    }


def _draw(layer: Layer, part: str, stream: Stream) -> np.ndarray:
    shape = layer.shapes[part]
    if isinstance(layer, LayerNorm):
        return np.ones(shape) if part == "weight" else np.zeros(shape)
    assert isinstance(layer, Linear)
    match layer.init if part == "weight" else layer.bias_init:
        case "kaiming":
            return stream.normal(*shape) * math.sqrt(2 / layer.inputs)
        case "normal":
            return stream.normal(*shape) * 0.01
        case "xavier":
            return (2 * stream.uniform(*shape) - 1) * math.sqrt(6 / (layer.inputs + layer.outputs))
        case "uniform":  # as nn.Linear draws its bias
            return (2 * stream.uniform(*shape) - 1) / math.sqrt(layer.inputs)
        case constant:
            return np.full(shape, {"zeros": 0.0, "ones": 1.0}[constant])
