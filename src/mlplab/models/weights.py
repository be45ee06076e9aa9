"""Initial weights, named as in both models' `state_dict`s."""

import math
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from mlplab import portable
from mlplab.models.activations import FIRST_SLOPE
from mlplab.models.layers import Activation, Embedding, Layer, Linear
from mlplab.seeds import Stream

Weights = dict[str, Tensor]


def initial_weights(layers: Sequence[Layer], seed: int | None) -> Weights:
    """Draw from the seed's own stream. With no seed, torch's global generator chooses one."""
    stream = Stream(int(torch.randint(2**62, [])) if seed is None else seed, "init")
    return {
        f"{layer.name}.{part}": torch.tensor(_draw(layer, part, stream), dtype=torch.float32)
        for layer in layers
        for part in layer.shapes | layer.statistics
    }


def _draw(layer: Layer, part: str, stream: Stream) -> np.ndarray:
    shape = (layer.shapes | layer.statistics)[part]
    if isinstance(layer, Linear):
        if part == "weight":
            return _by_rule(layer.init, layer, shape, stream) * layer.init_scale
        return _by_rule(layer.bias_init, layer, shape, stream)
    if isinstance(layer, Embedding):
        return _for_embedding(layer, part, stream)
    if isinstance(layer, Activation):
        return np.full(shape, FIRST_SLOPE)
    return np.ones(shape) if part in ("weight", "running_var") else np.zeros(shape)


def _for_embedding(layer: Embedding, part: str, stream: Stream) -> np.ndarray:
    count = len(layer.sources)
    if part == "gain":
        gain = np.full(layer.outputs, 1 / layer.haste)
        gain[:count] *= layer.first_gain
        return gain
    if layer.function == "periodic":
        return stream.normal(count) * layer.frequency if part == "slope" else stream.uniform(count)
    start, end = np.array(layer.ramps).T
    return 2 / (end - start) if part == "slope" else (start + end) / (start - end)


def _by_rule(rule: str, layer: Linear, shape: tuple[int, ...], stream: Stream) -> np.ndarray:
    match rule:
        case "kaiming":  # its variance makes up for the half that a rectifier cuts off
            return stream.normal(*shape) * math.sqrt(2 / layer.inputs)
        case "lecun":
            return stream.normal(*shape) * math.sqrt(1 / layer.inputs)
        case "orthogonal":
            rows = portable.orthonormal_rows(stream.normal(min(shape), max(shape)))
            return rows if rows.shape == shape else rows.T.copy()
        case "normal":
            return stream.normal(*shape) * 0.01
        case "xavier":
            return (2 * stream.uniform(*shape) - 1) * math.sqrt(6 / (layer.inputs + layer.outputs))
        case "uniform":  # as nn.Linear draws its bias
            return (2 * stream.uniform(*shape) - 1) / math.sqrt(layer.inputs)
        case constant:
            return np.full(shape, {"zeros": 0.0, "ones": 1.0}[constant])
