"""report."""

import argparse
from pathlib import Path

from mlplab.commands import Commands, add_command
from mlplab.commands.training import add_new_paths
from mlplab.errors import InputError


def register(commands: Commands) -> None:
    parser = add_command(commands, report, trust=True)
    parser.add_argument("folder", metavar="DIR", help="a run, or a folder of runs")
    add_new_paths(parser)
    parser.add_argument("-o", "--output", metavar="FILE", help="default: DIR/report.html")
    beside = "also save each figure in this format, in figures/ beside the page"
    parser.add_argument("--figures", choices=["svg", "pdf", "png"], help=beside)


def report(args: argparse.Namespace) -> int:
    """write one page of figures and tables that works offline"""
    from mlplab.analysis.report.page import ReportPage
    from mlplab.runs.files import remove_unless_plain
    from mlplab.runs.moved import check_new_paths_matched, new_paths
    from mlplab.text import printable

    path = Path(args.output or Path(args.folder, "report.html")).expanduser()
    if path.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"-o {path}: the report is a page, so its name must end in .html")
    with new_paths(args.new_paths):
        built = ReportPage(args.folder, trust=args.trust)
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
