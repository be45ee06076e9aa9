"""predict, evaluate and ensemble."""

import argparse
import json
from pathlib import Path
from typing import TYPE_CHECKING

from mlplab.commands import Commands, add_command
from mlplab.errors import InputError
from mlplab.signals import interruptible
from mlplab.terminal import print_data, say
from mlplab.text import aligned, counted, measurement, printable

if TYPE_CHECKING:
    from mlplab.data.table.frame import Spelling
    from mlplab.inference.winner import Selection

_FILE_OPTIONS = ("invert", "header", "encoding", "delimiter", "decimal", "date_order", "sheet")


def register(commands: Commands) -> None:
    parser = add_command(commands, predict, trust=True)
    add_model_arguments(parser)
    about = "a table, a .npy or .npz file, or images and folders of them"
    # With nargs="*", argparse would miss a FILE that comes after an option.
    files = parser.add_argument("files", metavar="FILE", nargs="+", type=Path, help=about)
    files.required = False
    parser.add_argument("-o", "--output", metavar="OUT", type=Path, help="default: print it")
    about = "copy this column of a table to the output"
    parser.add_argument("--keep", metavar="COLUMN", action="append", default=[], help=about)
    about = "in place of FILE: each row of the training data, from the networks that held it out"
    parser.add_argument("--out-of-fold", action="store_true", help=about)
    _add_file_options(parser)

    parser = add_command(commands, evaluate, trust=True)
    add_model_arguments(parser)
    about = "a table, a .npz file, or a folder of images for each class; default: the test split"
    parser.add_argument("file", metavar="FILE", type=Path, help=about).required = False
    parser.add_argument("--format", choices=["table", "json"])
    _add_file_options(parser)

    parser = add_command(commands, ensemble, trust=True)
    parser.add_argument("folder", metavar="DIR", help="a sweep")


def add_model_arguments(parser: argparse.ArgumentParser) -> None:
    about = "a trial, a sweep for its blend or winner, or a folder of sweeps"
    parser.add_argument("folder", metavar="DIR", help=about)
    about = "use the winner among the trials with this setting"
    parser.add_argument("--where", metavar="KEY=VALUE", action="append", default=[], help=about)
    about = "use the winner, even if the sweep has a blend"
    parser.add_argument("--no-blend", action="store_true", help=about)


def _add_file_options(parser: argparse.ArgumentParser) -> None:
    about = "swap light and dark in image files"
    parser.add_argument("--invert", action="store_true", default=None, help=about)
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


def chosen_model(args: argparse.Namespace) -> "Selection":
    from mlplab.inference.winner import choose_model, choose_winner
    from mlplab.runs.run import find_runs

    if not args.where:
        return choose_model(args.folder, blend=not args.no_blend)
    from mlplab.analysis.leaderboard.where import select

    trials = [trial for run in find_runs(args.folder) for trial in run.trials()]
    return choose_winner(select(trials, args.where))


def predict(args: argparse.Namespace) -> int:
    """write a trained model's predictions as CSV"""
    if bool(args.files) == args.out_of_fold:
        raise InputError("Give either a FILE to predict for, or --out-of-fold")
    selection = chosen_model(args)
    _check_files(args, args.files or [])
    from mlplab.inference.held_out import out_of_fold
    from mlplab.inference.predict import predict_files, to_csv
    from mlplab.inference.predictor import load_selection
    from mlplab.inference.stored_data import StoredData
    from mlplab.runs.output import write_output

    with interruptible():
        model = load_selection(selection, trust=args.trust)
        if args.out_of_fold:
            data = StoredData(trust=args.trust)
            found = out_of_fold(model, data, args.keep)
            _check_output(args.output, data.files())
        else:
            _check_output(args.output, args.files)
            found = predict_files(
                model, args.files, _spelling(args), invert=bool(args.invert), keep=args.keep
            )
        text = to_csv(found, model)
        if selection.blend:
            say(f"Using {selection.describe()}. For the winner alone, add --no-blend.", stderr=True)
        for note in found.notes:
            say(f"Note: {note}", stderr=True)
        if args.output is None or args.output == Path("-"):
            print_data(text)
        elif args.output.exists() and not args.output.is_file():  # a pipe or a device
            args.output.write_bytes(text.encode())
        else:
            write_output(args.output.resolve(), text.encode())
            rows = counted(len(found.outputs), "row")
            say(f"Wrote {rows} to {args.output}, from {selection.describe()}")
    return 0


def evaluate(args: argparse.Namespace) -> int:
    """score a trained model on labelled data"""
    selection = chosen_model(args)
    _check_files(args, [args.file] if args.file else [])
    from mlplab.inference.evaluate import evaluate_file, evaluate_test_split
    from mlplab.inference.predictor import load_selection
    from mlplab.inference.stored_data import StoredData

    with interruptible():
        model = load_selection(selection, trust=args.trust)
        if args.file:
            found = evaluate_file(model, args.file, _spelling(args), bool(args.invert))
        else:
            found = evaluate_test_split(model, StoredData(trust=args.trust))
    if args.format == "json":
        document = {"model": selection.describe(), **found._asdict()}
        print_data(json.dumps(document, indent=1, ensure_ascii=False) + "\n")
        return 0
    table = [["", "mean", *map(printable, found.by_target)]] if found.by_target else []
    for name in found.metrics:
        values = (metrics[name] for metrics in [found.metrics, *found.by_target.values()])
        table.append([name, *("undefined" if v is None else measurement(v) for v in values)])
    say(
        f"Scored {selection.describe()} on {counted(found.rows, 'row')} of "
        f"{args.file or 'the test split'}:",
        *aligned(table),
        *(f"Note: {note}" for note in found.notes),
    )
    return 0


def ensemble(args: argparse.Namespace) -> int:
    """choose a weighted blend of a sweep's configurations, and store it"""
    from mlplab.inference.ensemble import choose_and_store_blend
    from mlplab.runs.run import Run

    run = Run.open(args.folder)
    with interruptible():
        say(*choose_and_store_blend(run, run.trials(), trust=args.trust))
    return 0


def _spelling(args: argparse.Namespace) -> "Spelling":
    from mlplab.data.table.frame import Spelling

    given = {name: getattr(args, name) for name in _FILE_OPTIONS if name != "invert"}
    return Spelling(**given, missing=tuple(args.missing), predicting=True)


def _check_files(args: argparse.Namespace, files: list[Path]) -> None:
    for path in files:
        if not path.exists():
            raise InputError(f"{path}: no such file or folder")
    for name in () if files else (*_FILE_OPTIONS, "missing"):
        if getattr(args, name) not in (None, []):
            raise InputError(
                f"--{name.replace('_', '-')} says how to read a FILE, and none is named"
            )


def _check_output(output: Path | None, inputs: list[Path]) -> None:
    if output is None:
        return
    if output.is_dir() or not output.parent.is_dir():
        raise InputError(f"-o {output}: name a file in a folder that exists")
    if output.suffix.lower() in (".xlsx", ".parquet", ".npy", ".json", ".tsv"):
        raise InputError(f"-o {output}: predictions are written as CSV; name a .csv file")
    if output.exists() and any(map(output.samefile, inputs)):
        raise InputError(f"-o {output}: that is the input, which would be lost")
