"""Memory for the kernels' matrices, and the way between those and ordinary tensors."""

import math
from collections.abc import Hashable

import numpy as np
import torch

from mlplab.models.layers import Layer, Linear, Shapes
from mlplab.models.weights import Weights
from mlplab.training.kernels.plan import LANES, Matrix

_LINE = 64  # bytes. A vector that straddles two lines of the cache takes twice as long to load.


def round_up(size: int, multiple: int = LANES) -> int:
    return math.ceil(size / multiple) * multiple


class Memory:
    def __init__(self, dtype: str) -> None:
        self.dtype = np.dtype(dtype)
        self.nothing = Matrix(self.zeros(0), 0, 0)
        self._shared: dict[Hashable, np.ndarray] = {}

    def zeros(self, size: int) -> np.ndarray:
        values = np.zeros(size + _LINE, self.dtype)
        return values[-values.ctypes.data % _LINE // self.dtype.itemsize :][:size]

    def matrix(self, rows: int, columns: int) -> Matrix:
        return Matrix(self.zeros(rows * round_up(columns)), rows, columns)

    def shared(self, role: Hashable, rows: int, columns: int) -> Matrix:
        """For values that do not outlive a trial's turn. Reusing memory keeps it in the cache."""
        size = rows * round_up(columns)
        if role not in self._shared or len(self._shared[role]) < size:
            self._shared[role] = self.zeros(size)
        return Matrix(self._shared[role][:size], rows, columns)


def some_columns(matrix: Matrix, start: int, count: int) -> Matrix:
    """A view. `start` must be the first column of a strip."""
    values = matrix.values[start * matrix.rows : (start + round_up(count)) * matrix.rows]
    return Matrix(values, matrix.rows, count)


def to_array(matrix: Matrix) -> np.ndarray:
    """A copy, [rows, columns]."""
    by_row = matrix.values.reshape(-1, matrix.rows, LANES).transpose(1, 0, 2)
    return by_row.reshape(matrix.rows, -1)[:, : matrix.columns]


def to_tensors(layer: Layer, shapes: Shapes, values: np.ndarray) -> Weights:
    """Copies, named and shaped as in a `state_dict`, from the values of a layer's matrix."""
    tensors = {}
    for part, by_output in _parts(layer, shapes, values).items():
        padded = by_output.copy().reshape(-1, *shapes[part][1:])
        tensors[f"{layer.name}.{part}"] = torch.from_numpy(padded[: shapes[part][0]])
    return tensors


def from_tensors(layer: Layer, shapes: Shapes, values: np.ndarray, tensors: Weights) -> None:
    for part, by_output in _parts(layer, shapes, values).items():
        padded = np.zeros((len(by_output) * LANES, *shapes[part][1:]), values.dtype)
        padded[: shapes[part][0]] = tensors[f"{layer.name}.{part}"].numpy()
        by_output[:] = padded.reshape(by_output.shape)


def _parts(layer: Layer, shapes: Shapes, values: np.ndarray) -> dict[str, np.ndarray]:
    """A view of each tensor, as [strips, LANES, values for each output]."""
    by_output = values.reshape(round_up(layer.outputs) // LANES, -1, LANES).transpose(0, 2, 1)
    if isinstance(layer, Linear):
        return {"weight": by_output[..., : layer.inputs], "bias": by_output[..., -1:]}
    return {part: by_output[..., row : row + 1] for row, part in enumerate(shapes)}
