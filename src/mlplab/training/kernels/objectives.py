"""Each objective's loss, its gradient and its running totals: the twins of `mlplab.objective`.

They take LANES rows at a time, transposed, so that each lane is a row and each vector an output.
"""

import numpy as np

from mlplab.training.kernels.functions import exp, log
from mlplab.training.kernels.language import Vector, kernel
from mlplab.training.kernels.memory import cells, load, part, store, transpose
from mlplab.training.kernels.plan import LANES, OBJECTIVES, Block, Matrix, Network, Team
from mlplab.training.kernels.team import pieces, share, wait
from mlplab.training.kernels.vectors import fma, full, where

CROSS_ENTROPY = OBJECTIVES.index("cross_entropy")
_LOSS, _RIGHT = 0, 1  # the rows of `Block.scores`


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
    for k in range(classes):
        target = where(labels == k, 1 - smoothing + elsewhere, elsewhere)
        store(outputs, k, 0, fma(load(outputs, k, 0, LANES), inverse, 0 - target) * scale)
    return log(sums) + (top - own), where(chosen == labels, 1, 0)


@kernel
def _squared_error(outputs: Matrix, targets: Vector, scale: float) -> Vector:
    error = load(outputs, 0, 0, LANES) - targets
    store(outputs, 0, 0, error * (2 * scale))
    return error * error


@kernel
def _tally(block: Block, network: Network, rows: int, classes: int) -> None:
    """Add each row to the totals in turn, in float64."""
    sums, loss = network.totals, network.totals[0]
    for row in range(rows):
        loss += cells(block.scores, _LOSS, row, 1)[0]
        target = np.float64(cells(block.inputs.targets, 0, row, 1)[0])
        if block.objective == CROSS_ENTROPY:
            sums[1 + int(target)] += 1
            sums[1 + classes + int(target)] += cells(block.scores, _RIGHT, row, 1)[0]
        else:
            sums[1] += 1
            sums[2] += target
            sums[3] += target * target
    sums[0] = loss


@kernel
def score(team: Team, block: Block, network: Network, first: int, rows: int, scale: float) -> None:
    """Measure the last layer's y, and set its dy to `scale` times the loss's gradient."""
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
        targets = load(block.inputs.targets, 0, row, LANES)
        if block.objective == CROSS_ENTROPY:
            loss, right = _cross_entropy(outputs, count, targets, network, scale)
            store(block.scores, _RIGHT, row, right)
        else:
            loss = _squared_error(outputs, targets, scale)
        store(block.scores, _LOSS, row, loss)
        for k in range(0, count if block.training else 0, LANES):
            transpose(outputs, k, 0, last.dy, row, k)
    wait(team)
    if team.member == 0:
        _tally(block, network, rows, count)
    wait(team)
