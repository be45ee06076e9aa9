"""LayerNorm and BatchNorm. Each leaves the standardised values in x, for its backward pass."""

from mlplab.models.layers import BatchNorm
from mlplab.training.kernels.functions import first_lanes, total
from mlplab.training.kernels.language import kernel
from mlplab.training.kernels.linear import set_or_add
from mlplab.training.kernels.memory import load, store
from mlplab.training.kernels.plan import LANES, PlannedLayer, Team
from mlplab.training.kernels.team import own_strips, share, wait
from mlplab.training.kernels.vectors import fma, full, sqrt

_MOMENTUM = BatchNorm.momentum
_MEAN, _VARIANCE, _INVERSE = range(3)  # the rows of BatchNorm's `kept`


@kernel
def layer_forward(team: Team, layer: PlannedLayer, rows: int) -> None:
    """It leaves 1 / each row's deviation in `kept`."""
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
def layer_backward(team: Team, layer: PlannedLayer, rows: int, add: bool) -> None:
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
        set_or_add(gradient, 0, column, gain, add)
        set_or_add(gradient, 1, column, bias, add)


@kernel
def batch_forward(team: Team, layer: PlannedLayer, rows: int, training: bool) -> None:
    x, kept = layer.x, layer.kept
    for column in own_strips(team, x):
        mean, variance = load(kept, _MEAN, column, LANES), load(kept, _VARIANCE, column, LANES)
        if training and rows > 1:
            sums = squares = full(0, LANES)
            for row in range(rows):
                sums = sums + load(x, row, column, LANES)
            own = sums / rows
            for row in range(rows):
                centred = load(x, row, column, LANES) - own
                squares = fma(centred, centred, squares)
            store(kept, _MEAN, column, fma(own - mean, _MOMENTUM, mean))
            store(
                kept, _VARIANCE, column, fma(squares / (rows - 1) - variance, _MOMENTUM, variance)
            )
            mean, variance = own, squares / rows
        inverse = 1 / sqrt(variance + layer.setting)
        store(kept, _INVERSE, column, inverse)
        gain, bias = load(layer.weights, 0, column, LANES), load(layer.weights, 1, column, LANES)
        for row in range(rows):
            standard = (load(x, row, column, LANES) - mean) * inverse
            store(x, row, column, standard)
            store(layer.y, row, column, fma(standard, gain, bias))


@kernel
def batch_backward(team: Team, layer: PlannedLayer, rows: int, add: bool) -> None:
    x, dy = layer.x, layer.dy
    own = 1 / rows if rows > 1 else 0.0  # a lone row has no say in the statistics
    for column in own_strips(team, x):
        gain = bias = full(0, LANES)
        for row in range(rows):
            slope = load(dy, row, column, LANES)
            gain, bias = fma(slope, load(x, row, column, LANES), gain), bias + slope
        factor = load(layer.weights, 0, column, LANES) * load(layer.kept, _INVERSE, column, LANES)
        for row in range(rows):
            through = fma(load(x, row, column, LANES), gain, bias) * own
            store(layer.dx, row, column, (load(dy, row, column, LANES) - through) * factor)
        set_or_add(layer.gradient, 0, column, gain, add)
        set_or_add(layer.gradient, 1, column, bias, add)
