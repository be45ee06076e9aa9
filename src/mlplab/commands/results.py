"""leaderboard, report and board."""

import argparse
import subprocess
import sys
from pathlib import Path

from mlplab.commands import Commands, add_command
from mlplab.commands.training import add_new_paths
from mlplab.errors import InputError
from mlplab.signals import interruptible
from mlplab.terminal import print_data

_FORMATS = {".csv": "csv", ".json": "json", ".md": "markdown"}


def register(commands: Commands) -> None:
    parser = add_command(commands, leaderboard)
    parser.add_argument("folders", metavar="DIR", nargs="+", help="runs, or folders of runs")
    parser.add_argument("--format", choices=["table", *_FORMATS.values()])
    parser.add_argument("-o", "--output", metavar="FILE", help="a .csv, .json or .md file to write")
    length = parser.add_mutually_exclusive_group()
    length.add_argument("--top", type=_positive, metavar="N", help="lines in a table; default: 10")
    length.add_argument("--all", action="store_true", help="every line")
    length.add_argument("--trials", action="store_true", help="CSV with a row for each trial")
    length.add_argument("--epochs", action="store_true", help="CSV with a row per trial and epoch")

    parser = add_command(commands, report, trust=True)
    parser.add_argument("folder", metavar="DIR", help="a run, or a folder of runs")
    add_new_paths(parser)
    parser.add_argument("-o", "--output", metavar="FILE", help="default: DIR/report.html")
    beside = "also save each figure in this format, in figures/ beside the page"
    parser.add_argument("--figures", choices=["svg", "pdf", "png"], help=beside)

    parser = add_command(commands, board)
    parser.add_argument("folder", metavar="DIR", nargs="?", default="outputs")
    parser.add_argument("--port", type=int, help="default: the first free one from 6006")


def _positive(text: str) -> int:
    if not text.isdecimal() or not int(text):
        raise argparse.ArgumentTypeError(f"{text} is not a whole number of at least 1")
    return int(text)


def leaderboard(args: argparse.Namespace) -> int:
    """print the ranked table"""
    from mlplab.analysis.leaderboard import formats
    from mlplab.analysis.leaderboard.board import TOP, Leaderboard
    from mlplab.runs.output import write_output
    from mlplab.runs.run import find_runs
    from mlplab.terminal import make_console

    raw = args.trials or args.epochs
    kind = args.format or ("csv" if raw else "table")
    if args.output and not args.format:
        kind = _FORMATS.get(Path(args.output).suffix.lower(), kind)
    if kind == "table" and (raw or args.output):
        raise InputError("-o, --trials and --epochs need --format csv, json or markdown")
    ranked = Leaderboard.read(*(run.folder for run in find_runs(*args.folders)))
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


def report(args: argparse.Namespace) -> int:
    """write one page of figures and tables that works offline"""
    from mlplab.analysis.report.page import Report
    from mlplab.runs.files import remove_unless_plain
    from mlplab.runs.moved import check_new_paths_matched, new_paths
    from mlplab.text import printable

    path = Path(args.output or Path(args.folder, "report.html")).expanduser()
    if path.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"-o {path}: the report is a page, so its name must end in .html")
    with new_paths(args.new_paths):
        built = Report(args.folder, trust=args.trust)
        check_new_paths_matched()
    if not args.output:
        remove_unless_plain(path)
    built.write(path)
    for section in built.sections:
        for reason in section.left_out:
            print(printable(reason))
    if args.figures:
        _clear_links(path.parent / "figures", Path(args.folder).expanduser(), args.figures)
        saved = built.save_figures(path.parent / "figures", args.figures)
        print(f"Saved {len(saved)} {args.figures.upper()} figures in {path.parent / 'figures'}")
    print(f"Wrote {path}")
    return 0


def _clear_links(figures: Path, runs: Path, kind: str) -> None:
    """Among runs a link may be a stranger's, since the user did not name it."""
    from mlplab.runs.files import make_folder, remove_unless_plain

    if figures.parent.resolve().is_relative_to(runs.resolve()):
        make_folder(figures)
        for path in list(figures.iterdir()):
            if path.suffix == f".{kind}":
                remove_unless_plain(path)


def board(args: argparse.Namespace) -> int:
    """start TensorBoard, for this machine only"""
    if not Path(args.folder).is_dir():
        raise InputError(f"{args.folder}: no such folder")
    command = [sys.executable, "-P", "-m", "tensorboard.main", "--host=127.0.0.1"]
    command += [f"--logdir={Path(args.folder).absolute()}"]
    command += [] if args.port is None else [f"--port={args.port}"]
    with interruptible(), subprocess.Popen(command) as tensorboard:
        try:
            return tensorboard.wait()
        finally:
            tensorboard.terminate()
