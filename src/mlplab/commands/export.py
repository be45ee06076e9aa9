"""export."""

import argparse

from mlplab.commands import Commands, add_command
from mlplab.commands.predict import add_model_arguments, chosen_model
from mlplab.terminal import say


def register(commands: Commands) -> None:
    parser = add_command(commands, export, trust=True)
    add_model_arguments(parser)
    parser.add_argument("-o", "--output", metavar="OUT.onnx", required=True)


def export(args: argparse.Namespace) -> int:
    """write the model as ONNX, for use without mlplab"""
    selection = chosen_model(args)
    from mlplab.inference.export import export_onnx
    from mlplab.inference.predictor import load_selection

    exported = export_onnx(load_selection(selection, trust=args.trust), args.output)
    say(
        f"Wrote {args.output}, from {selection.describe()}",
        *(f"  in   {end}" for end in exported.inputs),
        f"  out  {exported.output}",
        *(f"Note: {note}" for note in exported.notes),
        f"On random inputs, onnxruntime agrees with torch to within {exported.difference:.1e}.",
    )
    return 0
