"""Arithmetic with the same bits on every processor and in every release of NumPy and torch.

Libraries choose their `log`, their `sin` and the order of their sums by the machine. These use only
additions, multiplications and divisions, which IEEE 754 defines exactly.
"""

import math
from typing import Any

import numpy as np

# For dropout's hash. The hash-prospector project found that the last two mix bits well.
MIX = (0x3C6EF373, 0x21F0AAAD, 0x735A2D97)


def sin(x: Any) -> Any:
    """For a number or an array between -pi / 2 and pi / 2."""
    terms = 7 if getattr(x, "dtype", None) == np.float32 else 12
    return x * _series([(-1) ** n / math.factorial(2 * n + 1) for n in range(terms)], x * x)


def on_circle(turns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The cosine and the sine of 2 pi `turns`."""

    def cosine(turns: np.ndarray) -> np.ndarray:
        return sin(math.tau * (0.25 - abs(turns - np.rint(turns))))

    return cosine(turns), cosine(turns - 0.25)


def log(x: np.ndarray) -> np.ndarray:
    """For positive float32 numbers: with x = 2^k m, k ln(2) + 2 atanh((m - 1) / (m + 1))."""
    m, k = np.frexp(x)
    s = (m - 1) / (m + 1)
    atanh = s * _series([2 / (2 * n + 1) for n in range(8)], s * s)
    return k.astype(np.float32) * 0.6931471805599453 + atanh


def total(x: np.ndarray) -> float:
    """The sum in float64, by adding the second half to the first until one number is left."""
    x = x.astype(np.float64).ravel()
    size = len(x)
    while size > 1:
        half = size // 2
        x[:half] += x[size - half : size]
        size -= half
    return float(x[0])


def orthonormal_rows(x: np.ndarray) -> np.ndarray:
    """By Gram-Schmidt, in float64. NumPy sums along a first axis in order, on any machine."""
    columns = np.ascontiguousarray(x.T, np.float64)
    for i in range(len(x)):
        columns[:, i] /= math.sqrt(total(np.square(columns[:, i])))
        unit, later = columns[:, i : i + 1], columns[:, i + 1 :]
        later -= unit * (unit * later).sum(0)
    return columns.T.copy()


def _series(coefficients: list[float], x: Any) -> Any:
    result = coefficients[-1]
    for coefficient in reversed(coefficients[:-1]):
        result *= x
        result += coefficient
    return result
