"""leaderboard."""

import argparse
from pathlib import Path

from mlplab.commands import Commands, add_command
from mlplab.errors import InputError
from mlplab.terminal import print_data

_FORMATS = {".csv": "csv", ".json": "json", ".md": "markdown"}


def register(commands: Commands) -> None:
    parser = add_command(commands, leaderboard)
    add_selection(parser)
    parser.add_argument("--format", choices=["table", *_FORMATS.values()])
    parser.add_argument("-o", "--output", metavar="FILE", help="a .csv, .json or .md file to write")
    length = parser.add_mutually_exclusive_group()
    length.add_argument("--top", type=_positive, metavar="N", help="lines in a table; default: 10")
    length.add_argument("--all", action="store_true", help="every line")
    length.add_argument("--trials", action="store_true", help="CSV with a row for each trial")
    length.add_argument("--epochs", action="store_true", help="CSV with a row per trial and epoch")


def add_selection(parser: argparse.ArgumentParser) -> None:
    """The arguments of `Leaderboard.read(*args.folders, where=args.where)`."""
    parser.add_argument("folders", metavar="DIR", nargs="+", help="runs, or folders of runs")
    about = "only trials with this setting, or one of several: optimizer.lr=0.1,0.3; repeatable"
    parser.add_argument("--where", action="append", default=[], metavar="KEY=VALUE", help=about)


def _positive(text: str) -> int:
    if not text.isdecimal() or not int(text):
        raise argparse.ArgumentTypeError(f"{text} is not a whole number of at least 1")
    return int(text)


def leaderboard(args: argparse.Namespace) -> int:
    """print the ranked table"""
    from mlplab.analysis.leaderboard import formats
    from mlplab.analysis.leaderboard.board import TOP, Leaderboard
    from mlplab.runs.output import write_output
    from mlplab.terminal import make_console

    raw = args.trials or args.epochs
    kind = args.format or ("csv" if raw else "table")
    if args.output and not args.format:
        kind = _FORMATS.get(Path(args.output).suffix.lower(), kind)
    if kind == "table" and (raw or args.output):
        raise InputError("-o, --trials and --epochs need --format csv, json or markdown")
    ranked = Leaderboard.read(*args.folders, where=args.where)
    if kind == "table":
        ranked.show(make_console(), None if args.all else args.top or TOP)
        return 0
    if kind == "markdown" and not raw:
        text = ranked.markdown(args.top)
    else:
        write = {"csv": formats.to_csv, "json": formats.to_json, "markdown": formats.to_markdown}
        rows = ranked.epoch_rows() if args.epochs else ranked.trial_rows() if raw else None
        text = write[kind](ranked.rows(args.top) if rows is None else rows)
    if args.output:
        write_output(Path(args.output), text.encode())
        print(f"Wrote {args.output}")
    else:
        print_data(text)
    return 0
