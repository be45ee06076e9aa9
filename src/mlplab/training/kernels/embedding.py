"""The twin of `models.modules.NumberEmbedding`. It is a first layer, so it has no dx."""

from mlplab.training.kernels.functions import TAU, cosine
from mlplab.training.kernels.language import REAL, Vector, inlined, kernel
from mlplab.training.kernels.linear import set_or_add
from mlplab.training.kernels.memory import load, part, store
from mlplab.training.kernels.plan import LANES, LAYERS, Inputs, Matrix, PlannedLayer, Reals, Team
from mlplab.training.kernels.team import own_strips, wait
from mlplab.training.kernels.vectors import fma, full, lane_numbers, magnitude, where

_PERIODIC = LAYERS.index("periodic")
_GAIN, _SLOPE, _OFFSET = range(3)  # the rows of its weights


@inlined
def _function(kind: int, t: Vector) -> Vector:
    if kind == _PERIODIC:
        return cosine(t)
    return where(t < -1, -1, where(t > 1, 1, t))


@inlined
def _derivative(kind: int, t: Vector) -> Vector:
    if kind == _PERIODIC:
        return cosine(t + 0.25) * TAU
    return where(magnitude(t) < 1, 1, 0)


@inlined
def _down(matrix: Matrix, column: int) -> Reals:
    """A column's values, which lie LANES apart."""
    start = column // LANES * matrix.rows * LANES + column % LANES
    return part(matrix.values, start, (matrix.rows - 1) * LANES + 1)


@kernel
def _spread(layer: PlannedLayer, inputs: Inputs, column: int, rows: int) -> None:
    """Into each column of a strip of `kept`, copy the input that the column reads."""
    x, functions = inputs.x, layer.sources.size
    for own in range(column, min(column + LANES, layer.y.columns)):
        source = layer.sources[own] if own < functions else own - functions
        source_values, values = _down(x, source), _down(layer.kept, own)
        base = source_values[rows * LANES] if inputs.base.size else REAL(0)
        for row in range(rows):
            values[row * LANES] = source_values[row * LANES] + base


@kernel
def forward(team: Team, layer: PlannedLayer, inputs: Inputs, rows: int) -> None:
    weights = layer.weights
    for column in own_strips(team, layer.y):
        _spread(layer, inputs, column, rows)
        functions = max(0, layer.sources.size - column)
        gain = load(weights, _GAIN, column, LANES) * layer.setting
        slope, offset = load(weights, _SLOPE, column, LANES), load(weights, _OFFSET, column, LANES)
        for row in range(rows):
            x = load(layer.kept, row, column, LANES)
            if functions:
                x = where(
                    lane_numbers() < functions, _function(layer.kind, fma(x, slope, offset)), x
                )
            store(layer.y, row, column, x * gain)
    wait(team)


@kernel
def backward(team: Team, layer: PlannedLayer, rows: int, add: bool) -> None:
    weights = layer.weights
    for column in own_strips(team, layer.y):
        functions = max(0, layer.sources.size - column)
        embedded = lane_numbers() < functions
        gain = where(embedded, load(weights, _GAIN, column, LANES) * layer.setting, 0)
        slope, offset = load(weights, _SLOPE, column, LANES), load(weights, _OFFSET, column, LANES)
        by_gain = by_slope = by_offset = full(0, LANES)
        for row in range(rows):
            x, dy = load(layer.kept, row, column, LANES), load(layer.dy, row, column, LANES)
            if functions:
                t = fma(x, slope, offset)
                dt = dy * _derivative(layer.kind, t)
                by_slope, by_offset = fma(dt, x, by_slope), by_offset + dt
                x = where(embedded, _function(layer.kind, t), x)
            by_gain = fma(dy, x, by_gain)
        set_or_add(layer.gradient, _GAIN, column, by_gain * layer.setting, add)
        set_or_add(layer.gradient, _SLOPE, column, by_slope * gain, add)
        set_or_add(layer.gradient, _OFFSET, column, by_offset * gain, add)
    wait(team)
