"""The two matrix products. Each keeps a tile of the weights in registers, and runs over the rows.

`in_use` says in which rows a tile's inputs are all zero, and those are skipped. See `plan.Inputs`.
"""

from functools import cache
from typing import Any

import numpy as np
from numba.extending import intrinsic

from mlplab.training.kernels.language import TARGET, inlined, kernel
from mlplab.training.kernels.memory import cells, load, registers, store
from mlplab.training.kernels.plan import GROUP, WORD, Integers, Matrix
from mlplab.training.kernels.team import pieces
from mlplab.training.kernels.vectors import fma, full, lowest_bit, view

BFLOAT16 = TARGET.precision == "bfloat16"


@intrinsic
def as_operand(typing: Any, x: Any) -> Any:
    """Unchanged or, for bf16-mixed, rounded to the nearest bfloat16 and to even on a tie."""

    def rounded(x: Any) -> Any:
        bits = view(x, np.uint32)
        return view((bits + 0x7FFF + (bits >> 16 & 1)) & 0xFFFF0000, np.float32)

    def lower(context: Any, builder: Any, call: Any, values: Any) -> Any:
        return context.compile_internal(builder, rounded, call, values) if BFLOAT16 else values[0]

    return x(x), lower


@inlined
def _rows_to_visit(in_use: Integers, x: Matrix, first_input: int, start: int, stop: int) -> int:
    """A bit for each of the WORD rows from `start`."""
    wanted = -1 if stop - start >= WORD else (1 << (stop - start)) - 1
    if in_use.size:
        return wanted & in_use[start // WORD * pieces(x.columns, GROUP) + first_input // GROUP]
    return wanted


@cache
def _for_tile(depth: int, width: int) -> tuple[Any, Any]:
    """Both products, for a tile of `depth` inputs by `width` outputs."""

    @kernel
    def multiply(
        x: Matrix, weights: Matrix, y: Matrix, column: int, rows: range, in_use: Integers
    ) -> None:
        tile = registers(depth, width)
        for i in range(0, x.columns, depth):
            for k in range(depth):
                tile[k] = as_operand(load(weights, i + k, column, width))
            for start in range(rows.start, rows.stop, WORD):
                left = _rows_to_visit(in_use, x, i, start, rows.stop)
                while left:
                    row = start + lowest_bit(left)
                    left &= left - 1
                    inputs, sums = cells(x, row, i, depth), load(y, row, column, width)
                    for k in range(depth):
                        sums = fma(inputs[k], tile[k], sums)
                    store(y, row, column, sums)

    @kernel
    def correlate(
        x: Matrix,
        dy: Matrix,
        gradient: Matrix,
        column: int,
        rows: range,
        inputs: range,
        in_use: Integers,
        add: bool,
    ) -> None:
        tile = registers(depth, width)
        for i in range(inputs.start, inputs.stop, depth):
            for k in range(depth):
                tile[k] = full(0, width)
            for start in range(rows.start, rows.stop, WORD):
                left = _rows_to_visit(in_use, x, i, start, rows.stop)
                while left:
                    row = start + lowest_bit(left)
                    left &= left - 1
                    values, slopes = cells(x, row, i, depth), load(dy, row, column, width)
                    for k in range(depth):
                        tile[k] = fma(values[k], slopes, tile[k])
            if add:
                for k in range(depth):
                    tile[k] = tile[k] + load(gradient, i + k, column, width)
            for k in range(depth):
                store(gradient, i + k, column, tile[k])

    return multiply, correlate


# A panel is covered by the widest tiles that fit. A narrow tile has too few sums to keep the
# processor busy, so where nothing is skipped it is made deeper. No choice here changes a bit.
_LINE = 8 if TARGET.real == "float64" else 16  # numbers in 64 bytes
_WIDE, _HALF, _NARROW = (min(TARGET.tile_width, lines * _LINE) for lines in (4, 2, 1))
_DEEP = 2 * GROUP if _NARROW < _WIDE else GROUP
_multiply_wide, _correlate_wide = _for_tile(GROUP, _WIDE)
_multiply_half, _correlate_half = _for_tile(GROUP, _HALF)
_multiply_narrow, _correlate_narrow = _for_tile(GROUP, _NARROW)
_multiply_deep, _correlate_deep = _for_tile(_DEEP, _NARROW)


@inlined
def _may_go_deep(x: Matrix, in_use: Integers) -> bool:
    return in_use.size == 0 and pieces(x.columns, GROUP) * GROUP % _DEEP == 0


@kernel
def multiply(
    x: Matrix, weights: Matrix, y: Matrix, columns: range, rows: range, in_use: Integers
) -> None:
    """y[rows, columns] += x[rows, :] @ weights[:, columns], adding the inputs in order."""
    column = columns.start
    while column < columns.stop:
        if columns.stop - column > _WIDE - _NARROW:
            _multiply_wide(x, weights, y, column, rows, in_use)
            column += _WIDE
        elif columns.stop - column > _HALF - _NARROW:
            _multiply_half(x, weights, y, column, rows, in_use)
            column += _HALF
        elif _may_go_deep(x, in_use):
            _multiply_deep(x, weights, y, column, rows, in_use)
            column += _NARROW
        else:
            _multiply_narrow(x, weights, y, column, rows, in_use)
            column += _NARROW


@kernel
def correlate(
    x: Matrix,
    dy: Matrix,
    gradient: Matrix,
    columns: range,
    rows: range,
    inputs: range,
    in_use: Integers,
    add: bool,
) -> None:
    """gradient[inputs, columns] = x[rows, inputs].T @ dy[rows, columns] or, with `add`, +=."""
    column = columns.start
    while column < columns.stop:
        if columns.stop - column > _WIDE - _NARROW:
            _correlate_wide(x, dy, gradient, column, rows, inputs, in_use, add)
            column += _WIDE
        elif columns.stop - column > _HALF - _NARROW:
            _correlate_half(x, dy, gradient, column, rows, inputs, in_use, add)
            column += _HALF
        elif _may_go_deep(x, in_use):
            _correlate_deep(x, dy, gradient, column, rows, inputs, in_use, add)
            column += _NARROW
        else:
            _correlate_narrow(x, dy, gradient, column, rows, inputs, in_use, add)
            column += _NARROW
