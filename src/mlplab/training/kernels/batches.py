"""From stored rows to the first layers' input."""

from typing import NamedTuple

import numpy as np

from mlplab.training.kernels.language import REAL, kernel
from mlplab.training.kernels.memory import (
    cells,
    load,
    prefetch,
    read,
    read_some,
    store,
)
from mlplab.training.kernels.plan import GROUP, LANES, WORD, Block, Inputs, Team
from mlplab.training.kernels.team import own_strips, pieces, share, wait
from mlplab.training.kernels.vectors import convert, lane, lane_numbers, swap_lanes, where

_AHEAD = 4  # rows. A shuffled row is far from the last one, so it is asked for early.


class Pass(NamedTuple):
    """Up to PASS_ROWS rows of a batch, on their way through the networks."""

    rows: int
    start: int  # in the batch
    batch_rows: int
    training: bool
    dropout_key: int


@kernel
def _mark_rows_in_use(team: Team, inputs: Inputs, rows: int) -> None:
    x, groups = inputs.x, pieces(inputs.x.columns, GROUP)
    for column in own_strips(team, x):
        for start in range(0, rows, 32):  # a lane holds half a word
            bits = lane_numbers() & 0
            for row in range(start, min(start + 32, rows)):
                bits = where(load(x, row, column, LANES) == 0, bits, bits | 1 << (row - start))
            bits = bits | swap_lanes(bits, 1)
            bits = bits | swap_lanes(bits, 2)
            for i in range(0, min(LANES, x.columns - column), GROUP):
                word = start // WORD * groups + (column + i) // GROUP
                earlier = inputs.in_use[word] if start % WORD else 0
                inputs.in_use[word] = earlier | np.int64(lane(bits, i)) << start % WORD


@kernel
def gather(team: Team, block: Block, start: int, rows: int) -> None:
    """Fill `block.inputs` with the rows at block.order[start : start + rows]."""
    inputs, pixels, numbers = block.inputs, block.pixels, block.numbers
    width = inputs.x.columns
    for row in share(team, rows):
        source = block.order[start + row]
        coming = block.order[min(start + row + _AHEAD, block.order.size - 1)]
        cells(inputs.targets, 0, row, 1)[0] = block.targets[source]
        prefetch(block.targets, coming)
        for i in range(0, width, LANES):
            at, left = source * width + i, width - i
            if pixels.size:
                prefetch(pixels, coming * width + i)
                pixel = read(pixels, at) if left >= LANES else read_some(pixels, at, left)
                stored = convert(pixel, np.float32)
            else:
                prefetch(numbers, coming * width + i)
                stored = read(numbers, at) if left >= LANES else read_some(numbers, at, left)
            scaled = convert((stored - read(inputs.offset, i)) / read(inputs.scale, i), REAL)
            store(inputs.x, row, i, scaled - read(inputs.base, i) if inputs.base.size else scaled)
    if inputs.base.size:
        for i in own_strips(team, inputs.x):
            store(inputs.x, rows, i, read(inputs.base, i))
    wait(team)
    if inputs.in_use.size:
        _mark_rows_in_use(team, inputs, rows + (inputs.base.size > 0))
        wait(team)
