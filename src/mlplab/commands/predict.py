"""predict."""

import argparse
from pathlib import Path
from typing import TYPE_CHECKING

from mlplab.commands import Commands, add_command
from mlplab.errors import InputError
from mlplab.signals import interruptible
from mlplab.terminal import print_data, say

if TYPE_CHECKING:
    from mlplab.inference.winner import Choice


def register(commands: Commands) -> None:
    parser = add_command(commands, predict, trust=True)
    add_model_arguments(parser)
    about = "a table, a .npy array, or images and folders of them"
    parser.add_argument("files", metavar="FILE", nargs="+", type=Path, help=about)
    parser.add_argument("-o", "--output", metavar="OUT", type=Path, help="default: print it")
    parser.add_argument("--invert", action="store_true", help="swap light and dark in image files")
    table = parser.add_argument_group("tables", "for what the file itself leaves open")
    about = "whether the first row holds the columns' names"
    table.add_argument("--header", action=argparse.BooleanOptionalAction, help=about)
    table.add_argument("--encoding", metavar="NAME")
    table.add_argument("--delimiter", choices=["comma", "semicolon", "tab", "pipe", "space"])
    table.add_argument("--decimal", choices=["point", "comma"])
    table.add_argument("--date-order", choices=["dmy", "mdy"])
    table.add_argument("--sheet", metavar="NAME")
    about = "another spelling of a missing value"
    table.add_argument("--missing", metavar="TEXT", action="append", default=[], help=about)

    parser = add_command(commands, ensemble, trust=True)
    parser.add_argument("folder", metavar="DIR", help="a sweep")


def add_model_arguments(parser: argparse.ArgumentParser) -> None:
    about = "a trial, a sweep for its blend or winner, or a folder of sweeps"
    parser.add_argument("folder", metavar="DIR", help=about)
    about = "use the winner among the trials with this setting"
    parser.add_argument("--where", metavar="KEY=VALUE", action="append", default=[], help=about)
    about = "use the winner, even if the sweep has a blend"
    parser.add_argument("--no-blend", action="store_true", help=about)


def chosen_model(args: argparse.Namespace) -> "Choice":
    from mlplab.inference.winner import choose_model, choose_winner
    from mlplab.runs.run import find_runs

    if not args.where:
        return choose_model(args.folder, blend=not args.no_blend)
    from mlplab.analysis.leaderboard.where import select

    trials = [trial for run in find_runs(args.folder) for trial in run.trials()]
    return choose_winner(select(trials, args.where))


def predict(args: argparse.Namespace) -> int:
    """write a trained model's predictions as CSV"""
    from mlplab.runs.output import write_output

    choice = chosen_model(args)
    _check_paths(args.files, args.output)
    from mlplab.data.table.frame import Spelling
    from mlplab.inference.predict import predict_files, to_csv
    from mlplab.inference.predictor import load_choice
    from mlplab.text import counted

    spelling = Spelling(
        args.encoding,
        args.delimiter,
        args.sheet,
        args.decimal,
        args.date_order,
        tuple(args.missing),
        predicting=True,
        header=args.header,
    )
    with interruptible():
        model = load_choice(choice, trust=args.trust)
        found = predict_files(model, args.files, spelling, invert=args.invert)
        text = to_csv(found, model.objective)
        if choice.blend:
            say(f"Using {choice.describe()}. For the winner alone, add --no-blend.", stderr=True)
        for note in found.notes:
            say(f"Note: {note}", stderr=True)
        if args.output is None or args.output == Path("-"):
            print_data(text)
        elif args.output.exists() and not args.output.is_file():  # a pipe or a device
            args.output.write_bytes(text.encode())
        else:
            write_output(args.output.resolve(), text.encode())
            members = len(model.members)
            mean = f", the mean of {members} models," if members > 1 and not choice.blend else ""
            print(f"Wrote {counted(len(found.outputs), 'row')}{mean} to {args.output}")
    return 0


def ensemble(args: argparse.Namespace) -> int:
    """choose a weighted blend of a sweep's configurations, and store it"""
    from mlplab.inference.ensemble import choose_and_store_blend
    from mlplab.runs.run import Run

    run = Run.open(args.folder)
    with interruptible():
        say(*choose_and_store_blend(run, run.trials(), trust=args.trust))
    return 0


def _check_paths(files: list[Path], output: Path | None) -> None:
    for path in files:
        if not path.exists():
            raise InputError(f"{path}: no such file or folder")
    if output is None:
        return
    if output.is_dir() or not output.parent.is_dir():
        raise InputError(f"-o {output}: name a file in a folder that exists")
    if output.suffix.lower() in (".xlsx", ".parquet", ".npy", ".json", ".tsv"):
        raise InputError(f"-o {output}: predictions are written as CSV; name a .csv file")
    if output.exists() and any(map(output.samefile, files)):
        raise InputError(f"-o {output}: that is the input, which would be lost")
