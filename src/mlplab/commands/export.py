"""export."""

import argparse

from mlplab.commands import Commands, add_command


def register(commands: Commands) -> None:
    parser = add_command(commands, export, trust=True)
    parser.add_argument("folder", metavar="DIR", help="a run, a sweep or one trial")
    parser.add_argument("-o", "--output", metavar="OUT.onnx", required=True)


def export(args: argparse.Namespace) -> int:
    """write the model as ONNX, for use without mlplab"""
    from mlplab.inference.winner import trials_to_use

    trials = trials_to_use(args.folder)
    from mlplab.inference.export import export_onnx
    from mlplab.inference.predictor import Predictor

    exported = export_onnx(Predictor(trials, trust=args.trust), args.output)
    names = ", ".join(trial.name for trial in trials)
    print(f"Wrote {args.output}" + (f", the mean of trials {names}" if len(trials) > 1 else ""))
    print(f"  {exported.input}\n  {exported.output}")
    print(f"On random inputs, onnxruntime agrees with torch to within {exported.difference:.1e}.")
    return 0
