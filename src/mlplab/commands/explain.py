"""explain, and its topics."""

import argparse
import dataclasses
import math
from pathlib import Path
from typing import TYPE_CHECKING, get_args

from mlplab.commands import Commands, add_command
from mlplab.commands.results import add_selection
from mlplab.errors import InputError
from mlplab.models.activations import ACTIVATIONS
from mlplab.models.builder import Init, parse_hidden_sizes
from mlplab.models.layers import count_parameters, mlp_layers

if TYPE_CHECKING:
    from torch import Tensor

    from mlplab.analysis.explain.network import NamedNetwork

_ACTIVATIONS = list(ACTIVATIONS)
_MOST_PARAMETERS = 20_000_000  # to build; any number can be counted
_FEW_ROWS = 16


def register(commands: Commands) -> None:
    about = "show what each layer and neuron computes"
    root = commands.add_parser("explain", help=about, description=about)
    topics = root.add_subparsers(required=True, metavar="TOPIC")
    _xor, _network, _layers = (add_command(topics, topic) for topic in (xor, network, layers))
    _run, _activations = add_command(topics, run, trust=True), add_command(topics, activations)

    _network.add_argument("file", metavar="FILE", type=Path, help="JSON, or a Python literal")
    add_selection(_run)
    _layers.add_argument("sizes", metavar="HIDDEN_SIZES", help="such as 256, 5x3 or []")
    _layers.add_argument("--inputs", metavar="N", type=count, required=True)
    _layers.add_argument("--outputs", metavar="N", type=count, required=True)
    _layers.add_argument("--init", choices=get_args(Init), help="also build it, and run it")
    _layers.add_argument("--seed", type=int, default=0, help="of the initial weights")
    for parser in _xor, _network:
        why = "multiply every weight and bias by this"
        parser.add_argument("--scale", type=number, default=1.0, help=why)
    for parser in _network, _layers:
        why = "of every neuron, the outputs too (default: sigmoid)"
        parser.add_argument("--activation", choices=_ACTIVATIONS, default="sigmoid", help=why)
    for parser in _network, _layers, _run:
        why = "a row to feed in, such as 0.5,1 or --input=-1,2; repeat it for more"
        parser.add_argument("--input", type=numbers, action="append", default=[], help=why)
    for parser in _xor, _network, _layers, _run:
        _add_figure(parser, "--draw", "the network")
        _add_figure(parser, "--responses", "what each neuron responds to, if there are 2 inputs")
    why = f"default: all of {', '.join(_ACTIVATIONS)}"
    _activations.add_argument("names", metavar="NAME", nargs="*", help=why)
    _add_figure(_activations, "--draw", "them from -8 to 8")


def _add_figure(parser: argparse.ArgumentParser, flag: str, what: str) -> None:
    parser.add_argument(flag, metavar="FILE", type=Path, help=f"draw {what}: .svg, .pdf or .png")


def number(text: str) -> float:
    if not math.isfinite(value := float(text)):
        raise ValueError(text)
    return value


def numbers(text: str) -> list[float]:
    return [number(part) for part in text.split(",")]


def count(text: str) -> int:
    if (value := int(text)) < 1:
        raise argparse.ArgumentTypeError(f"must be at least 1, not {value}")
    return value


def xor(args: argparse.Namespace) -> int:
    """a hand-set network that makes XOR from an and and an or"""
    from mlplab.analysis.explain.network import hand_set, input_rows
    from mlplab.analysis.explain.neurons import XOR
    from mlplab.analysis.explain.tables import print_outputs

    names = [["x1", "x2"], ["and", "or"], ["xor"]]
    found = dataclasses.replace(hand_set(XOR, scale=args.scale), names=names)
    x = input_rows([], 2)
    for before, layer, neurons in zip(names, names[1:], XOR, strict=False):
        for name, neuron in zip(layer, neurons, strict=True):
            *weights, bias = (value * args.scale for value in neuron)
            terms = (f"{weight:g}*{source}" for weight, source in zip(weights, before, strict=True))
            print(f"{name:3} = sigmoid({' + '.join(terms)} + {bias:g})".replace("+ -", "- "))
    print()
    print_outputs(found, x)
    answers = (found.outputs(x)[-1][:, 0] > 0.5).int().tolist()
    wanted = [int(one != other) for one, other in x.tolist()]
    verdict = "that is XOR" if answers == wanted else f"it fails, as XOR is {wanted}"
    print(f"\nReading above 0.5 as 1, the answers are {answers}: {verdict}.")
    return _draw(found, x, args)


def network(args: argparse.Namespace) -> int:
    """your own network: a list of layers, of neurons, of weights with the bias last"""
    from mlplab.analysis.explain.neurons import read_layers

    neurons = read_layers(args.file.expanduser())
    from mlplab.analysis.explain.network import hand_set
    from mlplab.analysis.explain.tables import print_layers

    found = hand_set(neurons, args.activation, args.scale)
    print_layers(found.model.layers)
    return _draw(found, _feed(found, args.input), args)


def layers(args: argparse.Namespace) -> int:
    """the shapes and parameter counts that the builder makes of hidden sizes"""
    from mlplab.analysis.explain.tables import print_layers

    try:
        spelt = args.sizes.strip("[]").replace(" ", "").replace(",", "x")
        sizes = parse_hidden_sizes([] if args.sizes == "[]" else spelt)
    except ValueError as error:
        raise InputError(f"{args.sizes}: {error}") from None
    layers = mlp_layers(args.inputs, args.outputs, sizes, args.activation)
    print_layers(layers)
    if not (args.init or args.input or args.draw or args.responses):
        return 0
    if count_parameters(layers) > _MOST_PARAMETERS:
        raise InputError(f"Only up to {_MOST_PARAMETERS:,} parameters can be run or drawn")
    from mlplab.analysis.explain.network import plain
    from mlplab.models.scratch import ScratchMLP

    settings = {"activation": args.activation, "init": args.init or "auto", "seed": args.seed}
    found = plain(ScratchMLP(args.inputs, args.outputs, sizes, **settings))
    return _draw(found, _feed(found, args.input), args)


def run(args: argparse.Namespace) -> int:
    """a trained model's layers, and which of its neurons do distinct work"""
    from mlplab.analysis.leaderboard.board import Leaderboard
    from mlplab.inference.winner import choose_winner
    from mlplab.terminal import short_path

    trial, *repeats = choose_winner(Leaderboard.read(*args.folders, where=args.where).trials).trials
    from mlplab.analysis.explain import trained
    from mlplab.analysis.explain.tables import print_layers
    from mlplab.figures.names import plane_names
    from mlplab.inference.inputs import is_table

    found, info = trained.trained_network(trial, trust=args.trust), trial.record.data
    takes_points = len(info.input_shape) == 1 and not is_table(info)
    if args.input and not takes_points:
        raise InputError("--input takes a row of numbers. For images and tables: mlplab predict")
    which = f", the first of the winner's {len(repeats) + 1} repeats" if repeats else ""
    print(f"{short_path(trial.folder)}{which}")
    try:
        x = trained.training_rows(trial, trust=args.trust)
    except InputError as error:
        if args.responses:
            raise
        print_layers(found.model.layers)
        print(f"\nWithout its data, its neurons cannot be compared. {error}")
        return _draw(found, _feed(found, args.input) if args.input else None, args)
    if args.responses and x.shape[1:] == (2,) and not plane_names(x.numpy(), info):
        inputs = " and ".join(found.names[0])
        raise InputError(f"--responses needs 2 columns of plain numbers, and this has {inputs}")
    print_layers(found.model.layers, trained.count_neurons(found, x))
    print(f"\nThe last two columns compare neurons' outputs on {len(x):,} training rows.")
    if len(found.model.shapes) > 1 and trained.is_linear(found, x):
        print("On these rows the network is linear: it could do the same with no hidden layer.")
    if args.input or (takes_points and len(x) <= _FEW_ROWS):
        _feed(found, args.input or x.tolist())
    return _draw(found, x, args)


def activations(args: argparse.Namespace) -> int:
    """each activation, and its gradient as autograd finds it"""
    if unknown := [name for name in args.names if name not in _ACTIVATIONS]:
        raise InputError(f"{unknown[0]}: no such activation; choose from {', '.join(_ACTIVATIONS)}")
    import numpy as np

    from mlplab.analysis.explain.network import values_and_gradients
    from mlplab.analysis.explain.tables import print_functions

    names = args.names or _ACTIVATIONS
    x = np.array([-8, -2, -0.5, 0, 0.5, 2, 8])
    print_functions(x, values_and_gradients(names, x))
    if args.draw:
        from mlplab.figures.network import activation_curves
        from mlplab.figures.saving import render_for
        from mlplab.runs.output import write_output

        x = np.arange(-800, 800) / 100
        figure = activation_curves(x, values_and_gradients(names, x))
        write_output(args.draw, render_for(figure, args.draw))
        print(f"\nWrote {args.draw}")
    return 0


def _feed(found: "NamedNetwork", given: list[list[float]]) -> "Tensor":
    from mlplab.analysis.explain.network import input_rows
    from mlplab.analysis.explain.tables import print_outputs

    x = input_rows(given, found.inputs)
    print()
    print_outputs(found, x)
    return x


def _draw(found: "NamedNetwork", x: "Tensor | None", args: argparse.Namespace) -> int:
    if paths := [str(path) for path in (args.draw, args.responses) if path]:
        from mlplab.analysis.explain.drawings import draw

        draw(found, x, args.draw, args.responses)
        print(f"\nWrote {' and '.join(paths)}")
    return 0
