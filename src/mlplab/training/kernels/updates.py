"""Clipping, and each optimiser's update: the twins of torch's own."""

from mlplab.training.kernels.functions import total
from mlplab.training.kernels.language import TARGET, Vector, inlined, kernel
from mlplab.training.kernels.memory import read, write
from mlplab.training.kernels.plan import LANES, OPTIMIZERS, Doubles, Network, PlannedLayer, Team
from mlplab.training.kernels.team import own_strips, wait
from mlplab.training.kernels.vectors import fma, full, lane, magnitude, sqrt, where

_NEGLIGIBLE = 1e-300 if TARGET.real == "float64" else 1e-30
SGD, ADAM, RMSPROP = map(list(OPTIMIZERS).index, ["sgd", "adam", "rmsprop"])


@inlined
def _flushed(average: Vector, least: float) -> Vector:
    """With no gradient, an average decays to subnormal numbers, which are slow."""
    return where(magnitude(average) < least, 0, average)


@kernel
def _power(base: float, exponent: int) -> float:
    """By squaring, since each system's `pow` rounds in its own way."""
    result = 1.0
    while exponent and result > 1e-30:
        result *= base if exponent & 1 else 1
        base, exponent = base * base if base > 1e-30 else 0.0, exponent >> 1
    return result


@kernel
def _sgd(layer: PlannedLayer, own: range, settings: Doubles, rate: float, clip: float) -> None:
    weights, decay, momentum = layer.weights.values, settings[0], settings[1]
    nesterov = settings[2]
    for i in range(own.start, own.stop, LANES):
        weight = read(weights, i)
        change = fma(weight, decay, read(layer.gradient.values, i) * clip)
        if momentum:
            average = _flushed(fma(read(layer.averages, i), momentum, change), _NEGLIGIBLE)
            write(layer.averages, i, average)
            change = fma(average, momentum, change) if nesterov else average
        write(weights, i, fma(change, -rate, weight))


@kernel
def _adam(
    layer: PlannedLayer,
    own: range,
    settings: Doubles,
    rate: float,
    clip: float,
    step: int,
    coupled: bool,
) -> None:
    """Adam's weight decay is `coupled`: a part of the gradient. AdamW's is not."""
    weights, averages = layer.weights.values, layer.averages
    decay, beta1, beta2, eps = settings[0], settings[1], settings[2], max(settings[3], 1e-37)
    least = min(_NEGLIGIBLE, eps * eps * 1e-14)  # its root must be nothing beside eps
    size, spread = rate / (1 - _power(beta1, step)), 1 / sqrt(full(1 - _power(beta2, step), LANES))
    kept, pull = (1.0, 0.0) if coupled else (1 - rate * decay, rate * settings[4])
    for i in range(own.start, own.stop, LANES):
        gradient = read(layer.gradient.values, i) * clip
        if coupled:
            gradient = fma(read(weights, i), decay, gradient)
        mean = _flushed(fma(read(averages, i), beta1, gradient * (1 - beta1)), least)
        square = read(averages, weights.size + i)
        square = _flushed(fma(square, beta2, gradient * gradient * (1 - beta2)), least)
        write(averages, i, mean)
        write(averages, weights.size + i, square)
        change = mean / fma(sqrt(square), spread, eps)
        weight = fma(change, -size, read(weights, i) * kept)
        if pull:
            weight = weight - where(weight > pull, pull, where(weight < -pull, -pull, weight))
        write(weights, i, weight)


@kernel
def _rmsprop(layer: PlannedLayer, own: range, settings: Doubles, rate: float, clip: float) -> None:
    weights, averages = layer.weights.values, layer.averages
    decay, momentum, alpha, eps = settings[0], settings[1], settings[2], max(settings[3], 1e-37)
    least = min(_NEGLIGIBLE, eps * eps * 1e-14)
    for i in range(own.start, own.stop, LANES):
        gradient = fma(read(weights, i), decay, read(layer.gradient.values, i) * clip)
        square = _flushed(fma(read(averages, i), alpha, gradient * gradient * (1 - alpha)), least)
        write(averages, i, square)
        change = gradient / (sqrt(square) + eps)
        if momentum:
            change = _flushed(fma(read(averages, weights.size + i), momentum, change), _NEGLIGIBLE)
            write(averages, weights.size + i, change)
        write(weights, i, fma(change, -rate, read(weights, i)))


@kernel
def _clipping(network: Network) -> float:
    """What to multiply the gradients by. Each thread works all of it out, in the same order."""
    squares = 0.0
    for index in range(network.layers.size):
        gradient = network.layers[index].gradient
        strip = gradient.rows * LANES
        start = 0
        while start < gradient.values.size:
            sums = full(0, LANES)
            for i in range(start, start + strip, LANES):
                sums = fma(read(gradient.values, i), read(gradient.values, i), sums)
            squares += lane(total(sums), 0)
            start += strip
    factor = network.clip / (lane(sqrt(full(squares, LANES)), 0) + 1e-6)
    return 1.0 if factor > 1 else factor


@kernel
def update(team: Team, network: Network, rate: float, step: int) -> None:
    """Take step number `step`, counted from 1."""
    clip = _clipping(network) if network.clip else 1.0
    for index in range(network.layers.size):
        layer = network.layers[index]
        strips = own_strips(team, layer.weights)
        own = range(strips.start * layer.weights.rows, strips.stop * layer.weights.rows)
        if not layer.weights.values.size:
            continue
        if network.optimizer == SGD:
            _sgd(layer, own, network.settings, rate, clip)
        elif network.optimizer == RMSPROP:
            _rmsprop(layer, own, network.settings, rate, clip)
        else:
            _adam(layer, own, network.settings, rate, clip, step, network.optimizer == ADAM)
    wait(team)
