"""leaderboard and ls."""

import argparse
import os
from pathlib import Path

from mlplab.commands import Commands, add_command
from mlplab.errors import InputError
from mlplab.terminal import print_data
from mlplab.text import printable

_FORMATS = {".csv": "csv", ".json": "json", ".md": "markdown", ".tex": "latex"}


def register(commands: Commands) -> None:
    parser = add_command(commands, leaderboard)
    add_selection(parser)
    parser.add_argument("--format", choices=["table", *_FORMATS.values()])
    parser.add_argument("-o", "--output", metavar="FILE", help="a .csv, .json, .md or .tex file")
    length = parser.add_mutually_exclusive_group()
    length.add_argument("--top", type=_positive, metavar="N", help="lines in a table; default: 10")
    length.add_argument("--all", action="store_true", help="every line")
    length.add_argument("--trials", action="store_true", help="CSV with a row for each trial")
    length.add_argument("--epochs", action="store_true", help="CSV with a row per trial and epoch")

    parser = add_command(commands, ls)
    parser.add_argument("folders", metavar="DIR", nargs="*", help="default: outputs, or else here")
    about = "only runs with this tag, or one of several: a,b; repeatable"
    parser.add_argument("--tag", action="append", default=[], help=about)
    add_where(parser)
    parser.add_argument("--format", choices=["table", "json"], default="table")


def add_selection(parser: argparse.ArgumentParser) -> None:
    """The arguments of `Leaderboard.read(*args.folders, where=args.where)`."""
    parser.add_argument("folders", metavar="DIR", nargs="+", help="runs, or folders of runs")
    add_where(parser)


def add_where(parser: argparse.ArgumentParser) -> None:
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
        raise InputError("-o, --trials and --epochs need --format csv, json, markdown or latex")
    ranked = Leaderboard.read(*args.folders, where=args.where)
    if kind == "table":
        ranked.show(make_console(), None if args.all else args.top or TOP)
        return 0
    if kind in ("markdown", "latex") and not raw:
        text = ranked.markdown(args.top) if kind == "markdown" else ranked.latex(args.top)
    elif raw:
        rows = ranked.epoch_rows() if args.epochs else ranked.trial_rows(timed=True)
        text = formats.WRITERS[kind](rows)
    else:
        text = formats.WRITERS[kind](ranked.rows(args.top))
    if args.output:
        write_output(Path(args.output), text.encode())
        print(f"Wrote {args.output}")
    else:
        print_data(text)
    return 0


def ls(args: argparse.Namespace) -> int:
    """list runs and sweeps, one to a line"""
    from mlplab.analysis.leaderboard.formats import to_json
    from mlplab.analysis.listing import list_runs, table

    folders = args.folders or ["outputs" if Path("outputs").is_dir() else "."]
    here = os.path.join(os.getcwd(), "")
    found = list_runs(folders, args.tag, args.where)
    listings = {str(folder).removeprefix(here): listing for folder, listing in found.items()}
    if args.format == "json":
        rows = [{"folder": f} | listing.model_dump(mode="json") for f, listing in listings.items()]
        print_data(to_json(rows))
    else:
        print(table(listings) if listings else printable(f"No runs in {', '.join(folders)}"))
    return 0
