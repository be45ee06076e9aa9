"""The layers between the linear ones. Each forward kernel reads x and writes y, [rows, units]."""

from mlplab.portable import MIX
from mlplab.training.kernels import linear
from mlplab.training.kernels.batches import Pass
from mlplab.training.kernels.functions import first_lanes, normal, sigmoid, tanh, total
from mlplab.training.kernels.language import Vector, inlined, kernel
from mlplab.training.kernels.memory import load, no_integers, store
from mlplab.training.kernels.plan import LANES, LAYERS, Layer, Matrix, Team
from mlplab.training.kernels.team import own_strips, share, wait
from mlplab.training.kernels.vectors import fma, full, lane_numbers, sqrt, where

LINEAR, LAYER_NORM, DROPOUT = map(LAYERS.index, ["Linear", "LayerNorm", "Dropout"])
RELU, LEAKY_RELU, SIGMOID, TANH, GELU, SILU, IDENTITY = map(
    LAYERS.index, ["relu", "leaky_relu", "sigmoid", "tanh", "gelu", "silu", "identity"]
)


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
    return x * sigmoid(x)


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
    gate = sigmoid(x)
    return dy * gate * fma(x, 1 - gate, 1)


@kernel
def _activate(team: Team, layer: Layer, rows: int) -> None:
    x, y = layer.x, layer.y
    for column in own_strips(team, x):
        for row in range(rows):
            value = _value(layer.kind, load(x, row, column, LANES), layer.setting)
            store(y, row, column, first_lanes(value, x.columns - column))


@kernel
def _activate_backward(team: Team, layer: Layer, rows: int) -> None:
    for column in own_strips(team, layer.x):
        for row in range(rows):
            dy, x = load(layer.dy, row, column, LANES), load(layer.x, row, column, LANES)
            store(layer.dx, row, column, _times_slope(layer.kind, dy, x, layer.setting))


@kernel
def _drop(team: Team, layer: Layer, now: Pass, source: Matrix, to: Matrix) -> None:
    """The twin of `models.dropout.kept_units`. The backward pass works the same mask out again."""
    rate = layer.setting if now.training else 0.0
    threshold, scale = int(rate * 2**24), 1 / (1 - rate)
    key = now.dropout_key + layer.number * MIX[0]
    for column in own_strips(team, source):
        for row in range(now.rows):
            bits = lane_numbers() + (key + (now.start + row) * source.columns + column)
            bits = (bits ^ bits >> 16) * MIX[1]
            bits = (bits ^ bits >> 15) * MIX[2]
            kept = where(bits >> 8 >= threshold, scale, 0)
            store(to, row, column, load(source, row, column, LANES) * kept)


@kernel
def _normalize(team: Team, layer: Layer, rows: int) -> None:
    """LayerNorm. It leaves the standardised values in x, and 1 / their deviation in `kept`."""
    x, weights, units = layer.x, layer.weights, layer.x.columns
    for row in share(team, rows):
        sums = squares = full(0, LANES)
        for column in range(0, units, LANES):
            sums = sums + load(x, row, column, LANES)
        mean = total(sums) / units
        for column in range(0, units, LANES):
            centred = first_lanes(load(x, row, column, LANES) - mean, units - column)
            squares = fma(centred, centred, squares)
        inverse = 1 / sqrt(total(squares) / units + layer.setting)
        store(layer.kept, row, 0, inverse)
        for column in range(0, units, LANES):
            standard = first_lanes((load(x, row, column, LANES) - mean) * inverse, units - column)
            gain, bias = load(weights, 0, column, LANES), load(weights, 1, column, LANES)
            store(x, row, column, standard)
            store(layer.y, row, column, fma(standard, gain, bias))


@kernel
def _normalize_backward(team: Team, layer: Layer, rows: int, add: bool) -> None:
    x, dy, gradient, units = layer.x, layer.dy, layer.gradient, layer.x.columns
    for row in share(team, rows):
        sums = along_x = full(0, LANES)
        for column in range(0, units, LANES):
            slope = load(dy, row, column, LANES) * load(layer.weights, 0, column, LANES)
            sums, along_x = sums + slope, fma(slope, load(x, row, column, LANES), along_x)
        mean, along_x = total(sums) / units, total(along_x) / units
        inverse = load(layer.kept, row, 0, LANES)
        for column in range(0, units, LANES):
            slope = load(dy, row, column, LANES) * load(layer.weights, 0, column, LANES)
            slope = (slope - fma(load(x, row, column, LANES), along_x, mean)) * inverse
            store(layer.dx, row, column, first_lanes(slope, units - column))
    wait(team)  # in a folded step, what follows changes the weights
    for column in own_strips(team, x):
        gain = bias = full(0, LANES)
        for row in range(rows):
            slope = load(dy, row, column, LANES)
            gain, bias = fma(slope, load(x, row, column, LANES), gain), bias + slope
        store(gradient, 0, column, gain + load(gradient, 0, column, LANES) if add else gain)
        store(gradient, 1, column, bias + load(gradient, 1, column, LANES) if add else bias)


@kernel
def forward(team: Team, layer: Layer, now: Pass) -> None:
    if layer.kind == LINEAR:
        linear.round_operand(team, layer.x, now.rows)
        linear.forward(team, layer, layer.x, now.rows, no_integers(), False)
        return
    if layer.kind == LAYER_NORM:
        _normalize(team, layer, now.rows)
    elif layer.kind == DROPOUT:
        _drop(team, layer, now, layer.x, layer.y)
    elif layer.kind != IDENTITY:
        _activate(team, layer, now.rows)
    wait(team)


@kernel
def backward(team: Team, layer: Layer, now: Pass, add: bool) -> None:
    """From dy to dx, and to the layer's gradient, which is set or, with `add`, added to."""
    if layer.kind == LINEAR:
        linear.round_operand(team, layer.dy, now.rows)
        linear.input_gradient(team, layer, now.rows)
        linear.weight_gradient(team, layer, layer.x, now.rows, no_integers(), False, add)
        return
    if layer.kind == LAYER_NORM:
        _normalize_backward(team, layer, now.rows, add)
    elif layer.kind == DROPOUT:
        _drop(team, layer, now, layer.dy, layer.dx)
    elif layer.kind != IDENTITY:
        _activate_backward(team, layer, now.rows)
    wait(team)
