"""The twins of `models.activations`."""

from mlplab.models.activations import SELU_ALPHA, SELU_SCALE
from mlplab.training.kernels.functions import exp, expm1, first_lanes, normal, sigmoid, tanh
from mlplab.training.kernels.language import Vector, inlined, kernel
from mlplab.training.kernels.linear import set_or_add
from mlplab.training.kernels.memory import load, store
from mlplab.training.kernels.plan import ACTIVATIONS, LANES, LAYERS, PlannedLayer, Team
from mlplab.training.kernels.team import own_strips
from mlplab.training.kernels.vectors import fma, full, magnitude, where

RELU, LEAKY_RELU, SIGMOID, TANH, GELU, SILU, IDENTITY, ELU, SELU, MISH, PRELU = map(
    LAYERS.index, ACTIVATIONS
)


@inlined
def _tanh_of_softplus(x: Vector) -> tuple[Vector, Vector]:
    """It, and 1 less it."""
    small = exp(0 - magnitude(x))
    top = where(x >= 0, fma(small, 2, 1), small * (small + 2))
    rest = where(x >= 0, 2 * small * small, 2)
    return top / (top + rest), rest / (top + rest)


@inlined
def _value(kind: int, x: Vector, leak: float) -> Vector:
    if kind == RELU:
        return where(x <= 0, 0, x)  # this way round, NaN stays NaN
    if kind == LEAKY_RELU:
        return where(x > 0, x, x * leak)
    if kind == SIGMOID:
        return sigmoid(x)
    if kind == TANH:
        return tanh(x)
    if kind == GELU:
        return x * normal(x)[0]
    if kind == SILU:
        return x * sigmoid(x)
    if kind == MISH:
        return x * _tanh_of_softplus(x)[0]
    below = expm1(where(x > 0, 0, x))
    if kind == ELU:
        return where(x > 0, x, below)
    return SELU_SCALE * where(x > 0, x, SELU_ALPHA * below)


@inlined
def _times_slope(kind: int, dy: Vector, x: Vector, leak: float) -> Vector:
    """Where the activation has overwritten its input, `x` is its output."""
    if kind == RELU:
        return where(x <= 0, 0, dy)
    if kind == LEAKY_RELU:
        return where(x > 0, dy, dy * leak)
    if kind == SIGMOID:
        return dy * x * (1 - x)
    if kind == TANH:
        return dy * fma(0 - x, x, 1)
    if kind == GELU:
        below, density = normal(x)
        return dy * fma(x, density, below)
    if kind == SILU:
        gate = sigmoid(x)
        return dy * gate * fma(x, 1 - gate, 1)
    if kind == MISH:
        gate, rest = _tanh_of_softplus(x)
        return dy * fma(x * sigmoid(x), rest * (1 + gate), gate)
    below = exp(where(x > 0, 0, x))
    if kind == ELU:
        return dy * below
    return dy * SELU_SCALE * where(x > 0, 1, SELU_ALPHA * below)


@kernel
def forward(team: Team, layer: PlannedLayer, rows: int) -> None:
    x, y = layer.x, layer.y
    for column in own_strips(team, x):
        for row in range(rows):
            value = _value(layer.kind, load(x, row, column, LANES), layer.setting)
            store(y, row, column, first_lanes(value, x.columns - column))


@kernel
def backward(team: Team, layer: PlannedLayer, rows: int) -> None:
    for column in own_strips(team, layer.x):
        for row in range(rows):
            dy, x = load(layer.dy, row, column, LANES), load(layer.x, row, column, LANES)
            store(layer.dx, row, column, _times_slope(layer.kind, dy, x, layer.setting))


@kernel
def prelu_forward(team: Team, layer: PlannedLayer, rows: int) -> None:
    for column in own_strips(team, layer.x):
        slope = load(layer.weights, 0, column, LANES)
        for row in range(rows):
            x = load(layer.x, row, column, LANES)
            store(layer.y, row, column, where(x > 0, x, x * slope))


@kernel
def prelu_backward(team: Team, layer: PlannedLayer, rows: int, add: bool) -> None:
    for column in own_strips(team, layer.x):
        slope, sums = load(layer.weights, 0, column, LANES), full(0, LANES)
        for row in range(rows):
            dy, x = load(layer.dy, row, column, LANES), load(layer.x, row, column, LANES)
            store(layer.dx, row, column, where(x > 0, dy, dy * slope))
            sums = fma(dy, where(x > 0, 0, x), sums)
        set_or_add(layer.gradient, 0, column, sums, add)
