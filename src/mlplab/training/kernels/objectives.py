"""Each objective's loss, its gradient and its running totals: the twins of `mlplab.objective`.

They take LANES rows at a time, transposed, so that each lane is a row and each vector an output.
"""

import numpy as np

from mlplab.training.kernels.batches import Pass
from mlplab.training.kernels.functions import exp, log
from mlplab.training.kernels.language import Vector, kernel
from mlplab.training.kernels.memory import cells, load, part, store, transpose
from mlplab.training.kernels.plan import LANES, OBJECTIVES, Block, Doubles, Matrix, Network, Team
from mlplab.training.kernels.team import pieces, share, wait
from mlplab.training.kernels.vectors import fma, full, where

CROSS_ENTROPY = OBJECTIVES.index("cross_entropy")
_LOSS, _RIGHT = 0, 1  # the rows of `Block.scores`


@kernel
def _weighted_gradient(
    outputs: Matrix, classes: int, labels: Vector, network: Network, inverse: Vector, scale: float
) -> None:
    """`outputs` times `inverse` are the probabilities."""
    elsewhere, mass = network.smoothing / classes, full(0, LANES)
    own = 1 - network.smoothing + elsewhere
    for k in range(classes):
        mass = fma(where(labels == k, own, elsewhere), network.class_weight[k], mass)
    for k in range(classes):
        target = where(labels == k, own, elsewhere) * network.class_weight[k]
        store(outputs, k, 0, fma(load(outputs, k, 0, LANES), inverse * mass, 0 - target) * scale)


@kernel
def _divisor(block: Block, network: Network, first: int, batch_rows: int) -> float:
    """Of the batch's summed loss: its number of targets or, as in torch, the sum of its weights."""
    if not (block.training and network.class_weight.size):
        return float(batch_rows * block.inputs.targets.rows)
    weights = 0.0
    for row in range(first, first + batch_rows):
        weights += network.class_weight[int(block.targets[block.order[row]])]
    return weights


@kernel
def _cross_entropy(
    outputs: Matrix, classes: int, labels: Vector, network: Network, scale: float
) -> tuple[Vector, Vector]:
    """The loss, and 1 where the first largest output is the label. Outputs become gradients."""
    top = own = load(outputs, 0, 0, LANES)
    chosen = sums = full(0, LANES)
    for k in range(1, classes):
        output = load(outputs, k, 0, LANES)
        own = where(labels == k, output, own)
        top, chosen = where(output > top, output, top), where(output > top, k, chosen)
    if network.leaning.size:
        best = full(-np.inf, LANES)
        for k in range(classes):
            output = load(outputs, k, 0, LANES) + network.leaning[k]
            best, chosen = where(output > best, output, best), where(output > best, k, chosen)
    for k in range(classes):
        weight = exp(load(outputs, k, 0, LANES) - top)
        store(outputs, k, 0, weight)
        sums = sums + weight
    smoothing = network.smoothing
    inverse, elsewhere = 1 / sums, smoothing / classes
    if network.class_weight.size:
        _weighted_gradient(outputs, classes, labels, network, inverse, scale)
    else:
        for k in range(classes):
            target = where(labels == k, 1 - smoothing + elsewhere, elsewhere)
            store(outputs, k, 0, fma(load(outputs, k, 0, LANES), inverse, 0 - target) * scale)
    return log(sums) + (top - own), where(chosen == labels, 1, 0)


@kernel
def _squared_errors(block: Block, outputs: Matrix, row: int, scale: float) -> None:
    for k in range(block.inputs.targets.rows):
        error = load(outputs, k, 0, LANES) - load(block.inputs.targets, k, row, LANES)
        store(outputs, k, 0, error * (2 * scale))
        store(block.scores, k, row, error * error)


@kernel
def _tally_classes(block: Block, sums: Doubles, rows: int, classes: int) -> None:
    """Add each row to the totals in turn, in float64."""
    loss = sums[0]
    for row in range(rows):
        loss += cells(block.scores, _LOSS, row, 1)[0]
        label = int(cells(block.inputs.targets, 0, row, 1)[0])
        sums[1 + label] += 1
        sums[1 + classes + label] += cells(block.scores, _RIGHT, row, 1)[0]
    sums[0] = loss


@kernel
def _tally_numbers(block: Block, sums: Doubles, rows: int) -> None:
    for k in range(block.inputs.targets.rows):
        loss, values, squares = sums[4 * k], sums[4 * k + 2], sums[4 * k + 3]
        for row in range(rows):
            loss += cells(block.scores, k, row, 1)[0]
            target = np.float64(cells(block.inputs.targets, k, row, 1)[0])
            values, squares = values + target, squares + target * target
        sums[4 * k], sums[4 * k + 2], sums[4 * k + 3] = loss, values, squares
        sums[4 * k + 1] += rows


@kernel
def score(team: Team, block: Block, network: Network, first: int, now: Pass, scale: float) -> None:
    """Measure the last layer's y, and set its dy to `scale` times the loss's gradient.

    `first` is the batch's first row in `block.order`.
    """
    rows, scale = now.rows, scale / _divisor(block, network, first, now.batch_rows)
    last = network.layers[network.layers.size - 1]
    count = last.y.columns
    height = pieces(count, LANES) * LANES
    outputs = Matrix(part(team.scratch.values, 0, height * LANES), height, int(LANES))
    for piece in share(team, pieces(rows, LANES)):
        row = piece * LANES
        for k in range(0, count, LANES):
            transpose(last.y, row, k, outputs, k, 0)
        for k in range(count if block.outputs.rows else 0):
            output = load(outputs, k, 0, LANES)
            store(block.outputs, network.place * count + k, first + row, output)
        if block.objective == CROSS_ENTROPY:
            labels = load(block.inputs.targets, 0, row, LANES)
            loss, right = _cross_entropy(outputs, count, labels, network, scale)
            store(block.scores, _LOSS, row, loss)
            store(block.scores, _RIGHT, row, right)
        else:
            _squared_errors(block, outputs, row, scale)
        for k in range(0, count if block.training else 0, LANES):
            transpose(outputs, k, 0, last.dy, row, k)
    wait(team)
    if team.member == 0 and block.objective == CROSS_ENTROPY:
        _tally_classes(block, network.totals, rows, count)
    elif team.member == 0:
        _tally_numbers(block, network.totals, rows)
    wait(team)
