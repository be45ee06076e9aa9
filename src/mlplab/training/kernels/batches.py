"""From stored rows to the first layers' input."""

from typing import NamedTuple

import numpy as np

from mlplab.training.kernels.language import REAL, Vector, inlined, kernel
from mlplab.training.kernels.memory import cells, prefetch, read, read_some, store
from mlplab.training.kernels.plan import GROUP, LANES, WORD, Block
from mlplab.training.kernels.products import as_operand
from mlplab.training.kernels.team import pieces
from mlplab.training.kernels.vectors import convert, full, lane, lane_numbers, swap_lanes, where

_HALF_WORD = 32  # rows, whose bits fit in one lane


class Pass(NamedTuple):
    """Up to PASS_ROWS rows of a batch, on their way through the networks."""

    rows: int
    start: int  # in the batch
    batch_rows: int
    training: bool
    dropout_key: int


@inlined
def _scaled(block: Block, place: int, column: int) -> Vector:
    """A strip of the row at block.order[place]. It also asks early for one that is coming."""
    pixels, numbers, width = block.pixels, block.numbers, block.inputs.x.columns
    at, left = block.order[place] * width + column, width - column
    coming = block.order[min(place + _HALF_WORD, block.order.size - 1)] * width + column
    if pixels.size:
        prefetch(pixels, coming)
        pixel = read(pixels, at) if left >= LANES else read_some(pixels, at, left)
        stored = convert(pixel, np.float32)
    else:
        prefetch(numbers, coming)
        stored = read(numbers, at) if left >= LANES else read_some(numbers, at, left)
    offset, scale = read(block.inputs.offset, column), read(block.inputs.scale, column)
    return convert((stored - offset) / scale, REAL)


@kernel
def gather(block: Block, start: int, rows: int) -> None:
    """Fill `block.inputs` from the rows at block.order[start : start + rows]."""
    inputs = block.inputs
    x, in_use, height = inputs.x, inputs.in_use, rows + (inputs.base.size > 0)
    for row in range(rows):
        cells(inputs.targets, 0, row, 1)[0] = block.targets[block.order[start + row]]
    for top in range(0, height, _HALF_WORD):
        for column in range(0, x.columns, LANES):
            base = read(inputs.base, column) if inputs.base.size else full(0, LANES)
            bits = lane_numbers() & 0  # for each input, the rows in which it is not zero
            for row in range(top, min(top + _HALF_WORD, height)):
                values = _scaled(block, start + row, column) - base if row < rows else base
                store(x, row, column, as_operand(values))
                bits = where(values == 0, bits, bits | 1 << (row - top))
            bits = bits | swap_lanes(bits, 1)
            bits = bits | swap_lanes(bits, 2)
            for i in range(0, min(LANES, x.columns - column) if in_use.size else 0, GROUP):
                word = top // WORD * pieces(x.columns, GROUP) + (column + i) // GROUP
                earlier = in_use[word] if top % WORD else 0
                in_use[word] = earlier | np.int64(lane(bits, i)) << top % WORD
