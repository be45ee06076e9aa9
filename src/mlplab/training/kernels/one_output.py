"""The two products for a layer with one output, as in regression.

Outputs would leave all lanes but one empty, so here the inputs fill them. That adds the inputs up
in another order, which is why such a first layer never shares a bundle.
"""

from mlplab.training.kernels.functions import first_lanes, total
from mlplab.training.kernels.language import kernel
from mlplab.training.kernels.memory import cells, load, store
from mlplab.training.kernels.plan import LANES, Matrix
from mlplab.training.kernels.products import as_operand
from mlplab.training.kernels.vectors import fma, full, lane, lane_numbers, where


@kernel
def multiply(x: Matrix, weights: Matrix, y: Matrix, rows: range) -> None:
    """y[rows, 0] += x[rows, :] @ weights[:, 0]. Until the end, y's padding holds partial sums."""
    for i in range(0, x.columns, LANES):
        own = full(0, LANES)
        for k in range(min(LANES, x.columns - i)):
            own = where(lane_numbers() == k, cells(weights, i + k, 0, 1)[0], own)
        own = as_operand(own)
        for row in rows:
            store(y, row, 0, fma(load(x, row, i, LANES), own, load(y, row, 0, LANES)))
    for row in rows:
        store(y, row, 0, first_lanes(total(load(y, row, 0, LANES)), 1))


@kernel
def correlate(
    x: Matrix, dy: Matrix, gradient: Matrix, rows: range, inputs: range, add: bool
) -> None:
    """gradient[inputs, 0] = x[rows, inputs].T @ dy[rows, 0] or, with `add`, +=."""
    for i in range(inputs.start, inputs.stop, LANES):
        even = odd = full(0, LANES)  # two sums, so that each addition need not wait for the last
        for row in rows:
            even, odd = odd, fma(load(x, row, i, LANES), cells(dy, row, 0, 1)[0], even)
        sums = even + odd
        for k in range(min(LANES, inputs.stop - i)):
            cell = cells(gradient, i + k, 0, 1)
            cell[0] = lane(sums, k) + cell[0] if add else lane(sums, k)
