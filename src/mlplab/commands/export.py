"""export."""

import argparse

from mlplab.commands import Commands, add_command
from mlplab.commands.predict import add_model_arguments, chosen_model


def register(commands: Commands) -> None:
    parser = add_command(commands, export, trust=True)
    add_model_arguments(parser)
    parser.add_argument("-o", "--output", metavar="OUT.onnx", required=True)


def export(args: argparse.Namespace) -> int:
    """write the model as ONNX, for use without mlplab"""
    choice = chosen_model(args)
    from mlplab.inference.export import export_onnx
    from mlplab.inference.predictor import load_choice

    exported = export_onnx(load_choice(choice, trust=args.trust), args.output)
    print(f"Wrote {args.output}, {choice.describe()}")
    print(f"  {exported.input}\n  {exported.output}")
    print(f"On random inputs, onnxruntime agrees with torch to within {exported.difference:.1e}.")
    return 0
