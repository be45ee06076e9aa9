"""exp, log, cos and the normal distribution, from operations that every processor rounds alike."""

import math
from typing import Any

import numpy as np

from mlplab.training.kernels.language import REAL, TARGET, Vector, inlined
from mlplab.training.kernels.plan import LANES
from mlplab.training.kernels.vectors import (
    fma,
    full,
    lane_numbers,
    magnitude,
    swap_lanes,
    view,
    where,
)

_DOUBLE = TARGET.real == "float64"
_BITS = np.uint64 if _DOUBLE else np.uint32
_MANTISSA, _BIAS = (52, 1023) if _DOUBLE else (23, 127)
_ROUNDER = 1.5 * 2**_MANTISSA  # adding this rounds to a whole number, and leaves it in the low bits
_LN2_HIGH, _LN2_LOW = 0.693359375, -2.1219444005469057e-4  # a whole number times the first is exact
_LOG2_E, _SQRT2, _NORMAL_PEAK = 1.4426950408889634, 1.4142135623730951, 0.3989422804014327
# Below this, exp gives zero. Products of smaller numbers would be subnormal, and those are slow.
_LOWEST = -500.0 if _DOUBLE else -50.0

# Series, lowest power first.
_EXP = tuple(1 / math.factorial(n + 1) for n in range(13 if _DOUBLE else 7))  # (exp(r) - 1) / r
_LOG = tuple(2 / (2 * n + 1) for n in range(11 if _DOUBLE else 5))  # 2 atanh(s) / s, in s * s
TAU = math.tau
# sin(2 pi q) / q, in q * q
_SINE = tuple(
    (-1) ** n * math.prod([TAU] * (2 * n + 1)) / math.factorial(2 * n + 1)
    for n in range(12 if _DOUBLE else 6)
)
# A Chebyshev fit of P(X > a) exp(a * a / 2) / t, in 2t - 1, where t = 1 / (1 + a / 4) and a < 10.
# fmt: off
_TAIL = (
    0.18882128260393785, 0.15197416049297305, 0.09678435018556372, 0.046630464489902254,
    0.015099143722042779, 0.0018850472428780236, -0.0008699230744465227, -0.0004077046561236089,
    3.3335887072615414e-05, 5.777438211857174e-05, -4.763283692244479e-07, -8.79097732814886e-06,
    1.814348106139639e-07, 1.4951201821702325e-06, -1.822506276406065e-07, -2.590453761342305e-07,
    1.1470310813814894e-07, -1.2846022894952395e-08, -1.0862956398214405e-09,
) if _DOUBLE else (
    0.18882128, 0.15197422, 0.0967845486, 0.046628377, 0.0150983864, 0.00190446091,
    -0.000888849243, -0.000452550108, 0.000130125004,
)
# fmt: on


def _series(coefficients: tuple[float, ...]) -> Any:
    highest, *others = reversed(coefficients)
    lower = tuple(others)

    @inlined
    def evaluate(x: Vector) -> Vector:
        result = full(highest, LANES)
        for power in range(len(lower)):
            result = fma(result, x, lower[power])
        return result

    return evaluate


_exp_series, _log_series, _sine_series, _tail_series = map(_series, (_EXP, _LOG, _SINE, _TAIL))


@inlined
def _reduced(x: Vector) -> tuple[Vector, Vector]:
    """2^k and exp(r) - 1, where x = k ln(2) + r and r is small."""
    rounded = fma(x, _LOG2_E, _ROUNDER)
    k = rounded - _ROUNDER
    r = fma(k, -_LN2_LOW, fma(k, -_LN2_HIGH, x))
    return view((view(rounded, _BITS) + _BIAS) << _MANTISSA, REAL), r * _exp_series(r)


@inlined
def exp(x: Vector) -> Vector:
    """For x <= 0."""
    power, rest = _reduced(x)
    return where(x < _LOWEST, 0, fma(power, rest, power))


@inlined
def expm1(x: Vector) -> Vector:
    """exp(x) - 1, for x <= 0."""
    power, rest = _reduced(where(x < _LOWEST, _LOWEST, x))
    return fma(power, rest, power - 1)


@inlined
def log(x: Vector) -> Vector:
    """For x >= 1. With x = 2^k m, where m is near 1, it is k ln(2) + 2 atanh((m - 1) / (m + 1))."""
    exponent = view(x * _SQRT2, _BITS) >> _MANTISSA
    k = view(view(full(_ROUNDER, LANES), _BITS) + exponent, REAL) - (_ROUNDER + _BIAS)
    m = x * view((2 * _BIAS - exponent) << _MANTISSA, REAL)
    s = (m - 1) / (m + 1)
    return fma(k, _LN2_HIGH, fma(k, _LN2_LOW, s * _log_series(s * s)))


@inlined
def cosine(turns: Vector) -> Vector:
    """cos(2 pi turns): the sine of a quarter turn less the way to the nearest whole one."""
    way = magnitude(turns - (turns + _ROUNDER - _ROUNDER))
    quarter = 0.25 - where(way > 0.5, 0, way)  # a huge number is a whole one
    return quarter * _sine_series(quarter * quarter)


@inlined
def sigmoid(x: Vector) -> Vector:
    small = exp(0 - magnitude(x))
    return where(x >= 0, 1, small) / (1 + small)


@inlined
def tanh(x: Vector) -> Vector:
    small = expm1(-2 * magnitude(x))
    return where(x >= 0, 0 - small, small) / (2 + small)


@inlined
def normal(x: Vector) -> tuple[Vector, Vector]:
    """The standard normal distribution's function and its density."""
    bell = exp(-0.5 * x * x)
    t = 1 / fma(magnitude(x), 0.25, 1)
    tail = bell * t * _tail_series(fma(t, 2, -1))
    return where(x > 0, 1 - tail, tail), bell * _NORMAL_PEAK


@inlined
def total(x: Vector) -> Vector:
    """The sum of the lanes, in every lane."""
    x = x + swap_lanes(x, 8)
    x = x + swap_lanes(x, 4)
    x = x + swap_lanes(x, 2)
    return x + swap_lanes(x, 1)


@inlined
def first_lanes(x: Vector, count: int) -> Vector:
    """With zeros after the first `count` lanes. It keeps a strip's padding at zero."""
    return where(lane_numbers() < count, x, 0)
