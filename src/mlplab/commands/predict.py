"""predict."""

import argparse
from pathlib import Path

from mlplab.commands import Commands, add_command
from mlplab.errors import InputError
from mlplab.signals import interruptible
from mlplab.terminal import print_data, say


def register(commands: Commands) -> None:
    parser = add_command(commands, predict, trust=True)
    parser.add_argument("folder", metavar="DIR", help="a trial, or a sweep for its winner")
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


def predict(args: argparse.Namespace) -> int:
    """write a trained model's predictions as CSV"""
    from mlplab.runs.output import write_output
    from mlplab.runs.run import Run

    Run.open(args.folder)
    _check_paths(args.files, args.output)
    from mlplab.data.table.frame import Spelling
    from mlplab.inference.predict import predict_files, to_csv
    from mlplab.inference.predictor import load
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
        model = load(args.folder, trust=args.trust)
        found = predict_files(model, args.files, spelling, invert=args.invert)
        text = to_csv(found, model.objective)
        for note in found.notes:
            say(f"Note: {note}", stderr=True)
        if args.output is None or args.output == Path("-"):
            print_data(text)
        elif args.output.exists() and not args.output.is_file():  # a pipe or a device
            args.output.write_bytes(text.encode())
        else:
            write_output(args.output.resolve(), text.encode())
            members = len(model.members)
            mean = f", the mean of {members} models," if members > 1 else ""
            print(f"Wrote {counted(len(found.outputs), 'row')}{mean} to {args.output}")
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
