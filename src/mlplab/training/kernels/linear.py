"""A linear layer: y = x @ weights + bias. Its products are cut into pieces that stay in the cache.

A first layer passes its thread's own x, with `in_use`. If it is `based`, x has had a row of numbers
called the base taken off every row, to bring its zeros back, and the base follows as one extra row:

    inputs @ weights = x @ weights + base @ weights
    inputs.T @ dy = x.T @ dy + base.T @ (the sum of dy's rows)

So both products simply run over `rows + based` rows.
"""

from mlplab.training.kernels import one_output
from mlplab.training.kernels.language import Vector, inlined, kernel
from mlplab.training.kernels.memory import load, no_integers, part, store, transpose
from mlplab.training.kernels.plan import LANES, PANEL, WORD, Integers, Matrix, PlannedLayer, Team
from mlplab.training.kernels.products import BFLOAT16, as_operand, correlate, multiply
from mlplab.training.kernels.team import own_strips, pieces, share, stopped, wait
from mlplab.training.kernels.vectors import full

_CHUNK = 128  # rows of a panel that fit in the first-level cache


@inlined
def _chunk_end(start: int, stop: int) -> int:
    """A few rows that are left over join the last chunk."""
    return stop if stop - start < _CHUNK + LANES else start + _CHUNK


@kernel
def _cuts(team: Team, columns: int) -> int:
    """Into how many tasks each panel is cut, so that every thread gets as many."""
    cuts = 1
    while team.size > 1 and pieces(columns, PANEL) * cuts % team.size:
        cuts += 1
    return cuts


@kernel
def _task(task: int, cuts: int, columns: int, length: int, unit: int) -> tuple[range, range]:
    """A panel's columns, and a part of range(length) that starts at a multiple of `unit`."""
    if cuts == 1:
        return range(task * PANEL, min((task + 1) * PANEL, columns)), range(length)
    first, units, own = task // cuts * PANEL, pieces(length, unit), task % cuts
    along = range(units * own // cuts * unit, min(units * (own + 1) // cuts * unit, length))
    return range(first, min(first + PANEL, columns)), along


@inlined
def set_or_add(gradient: Matrix, row: int, column: int, sums: Vector, add: bool) -> None:
    store(gradient, row, column, sums + load(gradient, row, column, LANES) if add else sums)


@kernel
def round_operand(team: Team, matrix: Matrix, rows: int) -> None:
    if BFLOAT16:
        for column in own_strips(team, matrix):
            for row in range(rows):
                store(matrix, row, column, as_operand(load(matrix, row, column, LANES)))
        wait(team)


@kernel
def forward(
    team: Team, layer: PlannedLayer, x: Matrix, rows: int, in_use: Integers, based: bool
) -> None:
    y, weights = layer.y, layer.weights
    cuts = _cuts(team, y.columns)
    for task in share(team, pieces(y.columns, PANEL) * cuts):
        columns, own = _task(task, cuts, y.columns, rows + based, WORD)
        start = own.start
        while start < own.stop and not stopped(team):
            chunk = range(start, _chunk_end(start, own.stop))
            for column in range(columns.start, columns.stop, LANES):
                bias = load(weights, weights.rows - 1, column, LANES)
                for row in chunk:
                    store(y, row, column, bias)
                if chunk.stop > rows:  # the base's row must not add a second bias
                    store(y, rows, column, full(0, LANES))
            if y.columns == 1:
                one_output.multiply(x, weights, y, chunk)
            else:
                multiply(x, weights, y, columns, chunk, in_use)
            start = chunk.stop
    wait(team)
    if based:
        for column in own_strips(team, y):
            common = load(y, rows, column, LANES)
            for row in range(rows):
                store(y, row, column, load(y, row, column, LANES) + common)
        wait(team)


@kernel
def input_gradient(team: Team, layer: PlannedLayer, rows: int) -> None:
    """dx = dy @ weights.T"""
    dx, dy = layer.dx, layer.dy
    height = pieces(dy.columns, LANES) * LANES + 1
    transposed = Matrix(part(team.scratch.values, 0, height * PANEL), height, int(PANEL))
    cuts = _cuts(team, dx.columns)
    for task in share(team, pieces(dx.columns, PANEL) * cuts):
        columns, own = _task(task, cuts, dx.columns, rows, WORD)
        width = columns.stop - columns.start
        size = pieces(width, LANES) * LANES * dx.rows
        panel = Matrix(part(dx.values, columns.start * dx.rows, size), dx.rows, width)
        for output in range(0, dy.columns, LANES):
            for i in range(0, width, LANES):
                transpose(layer.weights, columns.start + i, output, transposed, output, i)
        start = own.start
        while start < own.stop and not stopped(team):
            chunk = range(start, _chunk_end(start, own.stop))
            for i in range(0, width, LANES):
                for row in chunk:
                    store(panel, row, i, full(0, LANES))
            multiply(dy, transposed, panel, range(width), chunk, no_integers())
            start = chunk.stop
    wait(team)


@kernel
def weight_gradient(
    team: Team, layer: PlannedLayer, x: Matrix, rows: int, in_use: Integers, based: bool, add: bool
) -> None:
    """Set the gradient to x.T @ dy and, for the bias, dy's sum over rows. Or `add` those to it."""
    dy, gradient = layer.dy, layer.gradient
    for column in own_strips(team, dy):
        even = odd = full(0, LANES)  # two sums, so that each addition need not wait for the last
        for row in range(0, rows - 1, 2):
            even, odd = even + load(dy, row, column, LANES), odd + load(dy, row + 1, column, LANES)
        sums = (even + load(dy, rows - 1, column, LANES) if rows % 2 else even) + odd
        if based:
            store(dy, rows, column, sums)
        set_or_add(gradient, gradient.rows - 1, column, sums, add)
    if based:
        wait(team)
    cuts = _cuts(team, dy.columns)
    for task in share(team, pieces(dy.columns, PANEL) * cuts):
        columns, inputs = _task(task, cuts, dy.columns, gradient.rows - 1, LANES)
        start = 0
        while start < rows + based and not stopped(team):
            chunk = range(start, _chunk_end(start, rows + based))
            if dy.columns == 1:
                one_output.correlate(x, dy, gradient, chunk, inputs, add or start > 0)
            else:
                correlate(x, dy, gradient, columns, chunk, inputs, in_use, add or start > 0)
            start = chunk.stop
    wait(team)
