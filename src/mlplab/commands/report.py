"""report and plot."""

import argparse
from pathlib import Path

from mlplab.commands import Commands, add_command
from mlplab.commands.results import add_selection
from mlplab.commands.training import add_new_paths
from mlplab.errors import InputError


def register(commands: Commands) -> None:
    parser = add_command(commands, report, trust=True)
    add_selection(parser)
    add_new_paths(parser)
    default = "default: DIR/report.html, or report.html here if there are several folders"
    parser.add_argument("-o", "--output", metavar="FILE", help=default)
    beside = "also save each figure in this format, in figures/ beside the page"
    parser.add_argument("--figures", choices=["svg", "pdf", "png"], help=beside)

    parser = add_command(commands, plot)
    add_selection(parser)
    across = "a setting such as optimizer.lr or model.width; or epoch, or parameters"
    parser.add_argument("--x", metavar="KEY", required=True, help=across)
    parser.add_argument("--y", metavar="METRIC", help="default: the metric that ranks the trials")
    parser.add_argument("--hue", metavar="KEY", help="draw a line for each value of this setting")
    parser.add_argument("--col", metavar="KEY", help="draw a panel for each value of this setting")
    kinds = "a .pdf, .svg or .png file to write"
    parser.add_argument("-o", "--output", metavar="FILE", type=Path, required=True, help=kinds)


def plot(args: argparse.Namespace) -> int:
    """draw a metric against a setting or the epoch, with bands over seeds and folds"""
    from mlplab.analysis.leaderboard.board import Leaderboard
    from mlplab.analysis.report.plot import Plot
    from mlplab.figures.saving import render_for
    from mlplab.runs.output import write_output
    from mlplab.terminal import say

    board = Leaderboard.read(*args.folders, where=args.where)
    drawn = Plot(board, args.x, args.y, args.hue, args.col)
    write_output(args.output, render_for(drawn.figure(), args.output, dpi=300))
    say(*drawn.notes, f"Wrote {args.output}")
    return 0


def report(args: argparse.Namespace) -> int:
    """write one page of figures and tables that works offline"""
    from mlplab.analysis.report.page import ReportPage
    from mlplab.runs.files import remove_unless_plain
    from mlplab.runs.moved import check_new_paths_matched, new_paths
    from mlplab.text import printable

    # argparse cannot tell a folder from data.path=FILE, and a folder's name may hold `=`.
    first, *words = args.folders + args.new_paths
    moved = [word for word in words if "=" in word and not Path(word).expanduser().is_dir()]
    folders = [Path(word).expanduser() for word in (first, *words) if word not in moved]
    default = Path(folders[0] if len(folders) == 1 else "", "report.html")
    path = Path(args.output or default).expanduser()
    if path.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"-o {path}: the report is a page, so its name must end in .html")
    with new_paths(moved):
        built = ReportPage(*folders, where=args.where, trust=args.trust)
        check_new_paths_matched()
    if not args.output:
        remove_unless_plain(path)
    built.write(path)
    for section in built.sections:
        for reason in section.left_out:
            print(printable(reason))
    if args.figures:
        for folder in folders:
            _clear_links(path.parent / "figures", folder, args.figures)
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
