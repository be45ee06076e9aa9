"""From stored rows to the first layers' input."""

from typing import Any, NamedTuple

import numpy as np

from mlplab.training.kernels.functions import first_lanes
from mlplab.training.kernels.language import REAL, kernel
from mlplab.training.kernels.memory import cells, load, prefetch, read, read_to_end, store
from mlplab.training.kernels.plan import (
    GROUP,
    LANES,
    WORD,
    Block,
    Bytes,
    Inputs,
    Integers,
    Matrix,
    Singles,
)
from mlplab.training.kernels.products import as_operand
from mlplab.training.kernels.team import pieces
from mlplab.training.kernels.vectors import convert, full, lane, lane_numbers, swap_lanes, where

_TOGETHER = 16  # rows. Shuffled rows lie far apart, so the next as many are asked for meanwhile.


class Pass(NamedTuple):
    """Up to PASS_ROWS rows of a batch, on their way through the networks."""

    rows: int
    start: int  # in the batch
    batch_rows: int
    training: bool
    dropout_key: int


def _gatherer(stored_type: Any) -> Any:
    @kernel
    def gather(stored: stored_type, order: Integers, inputs: Inputs, start: int, rows: int) -> None:
        x, width, based = inputs.x, inputs.x.columns, inputs.base.size > 0
        for top in range(0, rows, _TOGETHER):
            for column in range(0, width, LANES):
                offset, scale = read(inputs.offset, column), read(inputs.scale, column)
                base = read(inputs.base, column) if based else full(0, LANES)
                for row in range(top, min(top + _TOGETHER, rows)):
                    coming = order[min(start + row + _TOGETHER, order.size - 1)]
                    prefetch(stored, coming * width + column)
                    values = read_to_end(stored, order[start + row] * width + column)
                    values = convert((convert(values, np.float32) - offset) / scale, REAL) - base
                    store(x, row, column, as_operand(first_lanes(values, width - column)))
        for column in range(0, width if based else 0, LANES):
            store(x, rows, column, as_operand(read(inputs.base, column)))

    return gather


_gather_pixels, _gather_numbers = _gatherer(Bytes), _gatherer(Singles)


@kernel
def _mark_rows_in_use(x: Matrix, in_use: Integers, rows: int) -> None:
    """Each lane collects a bit for each row in which its input is not zero."""
    for column in range(0, x.columns, LANES):
        for top in range(0, rows, WORD // 2):  # a lane holds half a word
            bits = lane_numbers() & 0
            bit = bits | 1
            for row in range(top, min(top + WORD // 2, rows)):
                bits, bit = where(load(x, row, column, LANES) == 0, bits, bits | bit), bit << 1
            bits = bits | swap_lanes(bits, 1)  # these two merge the lanes of each GROUP
            bits = bits | swap_lanes(bits, 2)
            for i in range(0, min(LANES, x.columns - column), GROUP):
                word = top // WORD * pieces(x.columns, GROUP) + (column + i) // GROUP
                earlier = in_use[word] if top % WORD else 0
                in_use[word] = earlier | np.int64(lane(bits, i)) << top % WORD


@kernel
def gather(block: Block, start: int, rows: int) -> None:
    """Fill `block.inputs` from the rows at block.order[start : start + rows]."""
    inputs = block.inputs
    for row in range(rows):
        for k in range(inputs.targets.rows):
            own = block.order[start + row] * inputs.targets.rows + k
            cells(inputs.targets, k, row, 1)[0] = block.targets[own]
    if block.pixels.size:
        _gather_pixels(block.pixels, block.order, inputs, start, rows)
    else:
        _gather_numbers(block.numbers, block.order, inputs, start, rows)
    if inputs.in_use.size:
        _mark_rows_in_use(inputs.x, inputs.in_use, rows + (inputs.base.size > 0))
