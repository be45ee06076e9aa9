"""Layers and their outputs as text. Needs no torch."""

from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING

from rich.console import JustifyMethod
from rich.table import Table

from mlplab.models.layers import (
    BatchNorm,
    Embedding,
    Layer,
    LayerNorm,
    Linear,
    by_linear,
    count_parameters,
)
from mlplab.terminal import make_console
from mlplab.text import printable

if TYPE_CHECKING:
    from numpy import ndarray
    from torch import Tensor

    from mlplab.analysis.explain.network import NamedNetwork

MOST_SHOWN = 16  # neurons of each layer


def print_layers(layers: Sequence[Layer], more: Mapping[str, Sequence[int]] | None = None) -> None:
    """`more` has further columns, with a count for each layer."""
    more, groups = more or {}, by_linear(layers)
    shapes = [layer.shapes["weight"] for layer in layers if isinstance(layer, Linear)]
    sizes = [shapes[0][1], *(neurons for neurons, _ in shapes)]
    print(f"{'-'.join(map(str, sizes))}, with {count_parameters(layers):,} parameters\n")
    rows = []
    for i, (neurons, inputs) in enumerate(shapes):
        own = count_parameters(groups[i])
        counts = [neurons, inputs + 1, own, *(column[i] for column in more.values())]
        name = "output" if i == len(shapes) - 1 else f"hidden {i + 1}"
        rows.append([name, *(f"{count:,}" for count in counts)])
    _print(["layer", "neurons", "weights with bias", "parameters", *more], rows)
    if isinstance(first := layers[0], Embedding):
        given = first.outputs - len(first.sources)
        print(
            f"\nAn embedding makes {first.outputs:,} inputs of {given:,}. "
            "Its parameters count with the first layer."
        )
    if any(isinstance(layer, BatchNorm | LayerNorm) for layer in layers):
        print("\nA norm follows each hidden layer's sums. Its parameters count with that layer.")


def print_outputs(network: "NamedNetwork", x: "Tensor") -> None:
    """Each neuron's output for each row of `x`, in as many digits as identify the number."""
    inputs, *names = network.names
    points = [[f"{number:.15g}" for number in row] for row in x.flatten(1).tolist()]
    columns = [
        [name, *map(str, values)]
        for layer, outputs in zip(names, network.outputs(x), strict=True)
        for name, values in zip(layer[:MOST_SHOWN], outputs.T.numpy(), strict=False)
    ]
    if len(columns) <= len(points):
        header, *rows = (list(row) for row in zip(*columns, strict=True))
        _print([*inputs, *header], ([*p, *row] for p, row in zip(points, rows, strict=True)))
    else:  # a row for each neuron is narrower
        _print(["neuron", *map(_spell, points)], columns)
    if any(len(layer) > MOST_SHOWN for layer in names):
        print(f"Only the first {MOST_SHOWN} neurons of each layer are shown.")


def print_functions(x: "ndarray", curves: Mapping[str, tuple["ndarray", "ndarray"]]) -> None:
    rows = [
        [label, *(f"{number:.4f}" for number in numbers.tolist())]
        for name, pair in curves.items()
        for label, numbers in zip([name, "  gradient"], pair, strict=True)
    ]
    _print(["x", *(f"{number:g}" for number in x.tolist())], rows, justify="right")


def _spell(point: list[str]) -> str:
    return f"({', '.join(point if len(point) <= 6 else [*point[:3], '...'])})"


def _print(
    header: Sequence[str], rows: Iterable[Sequence[str]], justify: JustifyMethod = "left"
) -> None:
    table = Table(*map(printable, header), box=None, pad_edge=False)
    for column in table.columns[1:]:
        column.justify = justify
    for row in rows:
        table.add_row(*map(printable, row))
    console = make_console()
    console.width = 10_000  # a narrow terminal may wrap a number, but must not cut it short
    console.print(table)
