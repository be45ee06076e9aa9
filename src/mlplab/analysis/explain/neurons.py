"""Networks written by hand: a list of layers, of neurons, of weights with the bias last."""

import ast
import re
import reprlib
import sys
from pathlib import Path
from statistics import mode
from typing import Any

from mlplab.errors import InputError

HandWritten = list[list[list[float]]]

# After Joel Grus, Data Science from Scratch: an and, an or, and then "or, but not and".
XOR: HandWritten = [[[20, 20, -30], [20, 20, -10]], [[-60, 60, -30]]]
MOST_BYTES = 2**20


def read_layers(path: Path) -> HandWritten:
    """From JSON or a Python literal, which is parsed and never run."""
    try:
        with path.open(encoding="utf-8-sig") as file:
            text = file.read(MOST_BYTES + 1)
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}") from None
    except UnicodeError:
        raise InputError(f"{path} is not UTF-8 text: save it as that") from None
    if len(text) > MOST_BYTES:
        raise InputError(f"{path} is over 1 MiB, the limit for a network written by hand")
    try:
        layers = ast.literal_eval(text.rstrip())
    except (SyntaxError, ValueError, TypeError, MemoryError, RecursionError) as error:
        line = re.search(r"line \d+", str(error))
        raise InputError(
            f"{path}{f', {line[0]}' if line else ''}: expected only a nested list of numbers, "
            f"such as {XOR}"
        ) from None
    _check(layers, str(path))
    return layers


def _check(layers: Any, name: str) -> None:
    inputs = 0
    for i, layer in enumerate(_listed(layers, f"{name}: the network", "layers"), 1):
        for j, neuron in enumerate(_listed(layer, f"{name}: layer {i}", "neurons"), 1):
            where = f"{name}: layer {i}, neuron {j}"
            for number in _listed(neuron, where, "weights with the bias last"):
                if type(number) not in (int, float) or not abs(number) <= sys.float_info.max:
                    raise InputError(f"{where} holds {reprlib.repr(number)}: not a finite number")
        # The first layer alone says how many inputs there are, so there the majority is right.
        inputs = inputs or max(1, mode(map(len, layer)) - 1)
        source = "input" if i == 1 else f"neuron of layer {i - 1}"
        for j, neuron in enumerate(layer, 1):
            if len(neuron) != inputs + 1:
                raise InputError(
                    f"{name}: layer {i}, neuron {j} has length {len(neuron)}, and must have length "
                    f"{inputs + 1}: a weight for each {source} ({inputs}), then the bias"
                )
        inputs = len(layer)


def _listed(value: Any, where: str, parts: str) -> list[Any] | tuple[Any, ...]:
    if not isinstance(value, list | tuple) or not value:
        raise InputError(f"{where} must be a list of {parts}, not {reprlib.repr(value)}")
    return value
