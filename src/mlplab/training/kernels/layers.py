"""Any layer but the first. Each forward kernel reads x and writes y, [rows, units]."""

from mlplab.portable import MIX
from mlplab.training.kernels import activations, linear, norms
from mlplab.training.kernels.activations import IDENTITY, PRELU
from mlplab.training.kernels.batches import Pass
from mlplab.training.kernels.language import kernel
from mlplab.training.kernels.memory import load, no_integers, store
from mlplab.training.kernels.plan import LANES, LAYERS, Matrix, PlannedLayer, Team
from mlplab.training.kernels.team import own_strips, wait
from mlplab.training.kernels.vectors import lane_numbers, where

LINEAR, LAYER_NORM, BATCH_NORM, DROPOUT = map(
    LAYERS.index, ["Linear", "LayerNorm", "BatchNorm", "Dropout"]
)


@kernel
def _drop(team: Team, layer: PlannedLayer, now: Pass, source: Matrix, to: Matrix) -> None:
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
def forward(team: Team, layer: PlannedLayer, now: Pass) -> None:
    if layer.kind == LINEAR:
        linear.round_operand(team, layer.x, now.rows)
        linear.forward(team, layer, layer.x, now.rows, no_integers(), False)
        return
    if layer.kind == LAYER_NORM:
        norms.layer_forward(team, layer, now.rows)
    elif layer.kind == BATCH_NORM:
        norms.batch_forward(team, layer, now.rows, now.training)
    elif layer.kind == PRELU:
        activations.prelu_forward(team, layer, now.rows)
    elif layer.kind == DROPOUT:
        _drop(team, layer, now, layer.x, layer.y)
    elif layer.kind != IDENTITY:
        activations.forward(team, layer, now.rows)
    wait(team)


@kernel
def backward(team: Team, layer: PlannedLayer, now: Pass, add: bool) -> None:
    """From dy to dx, and to the layer's gradient, which is set or, with `add`, added to."""
    if layer.kind == LINEAR:
        linear.round_operand(team, layer.dy, now.rows)
        linear.input_gradient(team, layer, now.rows)
        linear.weight_gradient(team, layer, layer.x, now.rows, no_integers(), False, add)
        return
    if layer.kind == LAYER_NORM:
        norms.layer_backward(team, layer, now.rows, add)
    elif layer.kind == BATCH_NORM:
        norms.batch_backward(team, layer, now.rows, add)
    elif layer.kind == PRELU:
        activations.prelu_backward(team, layer, now.rows, add)
    elif layer.kind == DROPOUT:
        _drop(team, layer, now, layer.dy, layer.dx)
    elif layer.kind != IDENTITY:
        activations.backward(team, layer, now.rows)
    wait(team)
