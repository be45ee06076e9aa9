"""train, resume, extend, refit and reproduce."""

import argparse
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from mlplab.commands import Commands, add_command
from mlplab.errors import InputError
from mlplab.imports import import_lightning_quickly
from mlplab.text import printable

if TYPE_CHECKING:
    from mlplab.runs.run import Run


def register(commands: Commands) -> None:
    add_command(commands, train)
    parser = add_command(commands, resume, trust=True)
    parser.add_argument("folder", metavar="DIR")
    add_new_paths(parser)
    parser = add_command(commands, extend, trust=True)
    parser.add_argument("folder", metavar="DIR")
    about = "such as optimizer.lr=1,3, seed=2, trainer.max_epochs=30 or search.trials=96"
    parser.add_argument("overrides", metavar="KEY=VALUES", nargs="+", help=about)
    parser.add_argument("--top", metavar="N", type=int, help="only for the N best configurations")
    about = "where the run's own configs are now; only a new option of a group needs them"
    parser.add_argument("--config-dir", "-cd", metavar="DIR", help=about)
    parser = add_command(commands, refit, trust=True)
    parser.add_argument("folder", metavar="DIR")
    add_new_paths(parser)
    parser.add_argument("-o", "--output", metavar="DIR", help="default: a new folder in outputs/")
    parser = add_command(commands, reproduce, trust=True)
    parser.add_argument("folder", metavar="TRIAL")
    add_new_paths(parser)
    parser.add_argument("-o", "--output", metavar="DIR", help="default: a new folder in outputs/")


def add_new_paths(parser: argparse.ArgumentParser) -> None:
    about = "only if the run's table has moved: where it is now; likewise data.test_path=FILE"
    paths = parser.add_argument("new_paths", metavar="data.path=FILE", nargs="+", help=about)
    # With nargs="*", Python 3.11 refuses these after an option, as in `DIR --trust data.path=FILE`.
    paths.required, paths.default = False, []


def train(arguments: Sequence[str]) -> int:
    """train one MLP, or with -m a sweep; see `mlplab train --help`"""
    from mlplab.app.application import run_command

    folder = run_command(arguments)
    return _status(folder) if folder else 0


def resume(args: argparse.Namespace) -> int:
    """finish an interrupted run or sweep, or each of those in a folder"""
    from mlplab.runs.run import Run, runs_inside

    if not (inside := runs_inside(args.folder)):
        runs = [Run.open(args.folder)]
    elif not (runs := [run for run in inside if _status(run.folder)]):
        print(printable(f"Every run in {args.folder} is finished."))
    if not args.trust:
        import_lightning_quickly()
    from mlplab.app.launch import resume
    from mlplab.runs.moved import new_paths

    for run in runs:
        with new_paths(args.new_paths):
            resume(run, trust=args.trust)
    return max((_status(run.folder) for run in runs), default=0)


def extend(args: argparse.Namespace) -> int:
    """add values, seeds, epochs or search trials to a sweep, and train only what is new"""
    if args.top is not None and args.top < 1:
        raise InputError(f"--top {args.top}: should be at least 1")
    run = _open(args)
    from mlplab.app.extend import extend

    extend(run, args.overrides, top=args.top, trust=args.trust, config_dir=args.config_dir)
    return _status(run.folder)


def refit(args: argparse.Namespace) -> int:
    """train the winner again on all rows, in a new folder"""
    run = _open(args)
    from mlplab.app.refit import refit
    from mlplab.runs.moved import new_paths

    with new_paths(args.new_paths):
        return _status(refit(run, args.output, trust=args.trust))


def reproduce(args: argparse.Namespace) -> int:
    """train a trial again from its record, and compare; exit 0 only if identical"""
    _open(args)
    from mlplab.runs.moved import new_paths
    from mlplab.sweeps.reproduce import how_results_differ, open_original, what_changed
    from mlplab.sweeps.sweep import Sweep

    with new_paths(args.new_paths):
        original = open_original(args.folder, trust=args.trust)
        with Sweep.reproduced(original, args.output, trust=args.trust) as sweep:
            sweep.train()
            sweep.rank()
    [again] = sweep.trials
    differences = list(map(printable, how_results_differ(original, again)))
    changes = list(map(printable, what_changed(original, again, trust=args.trust)))
    if not differences:
        print("\nIdentical: the same weights and metrics, bit for bit.")
        if changes:
            print("What changed, to no effect:", *changes, sep="\n  ")
        return 0
    print("\nNot identical:", *differences, sep="\n  ")
    print("What changed:", *changes or ["no recorded version, data, code or hardware"], sep="\n  ")
    return 1


def _open(args: argparse.Namespace) -> "Run":
    """Refuse a wrong folder before the slow imports, and then make those."""
    from mlplab.runs.run import Run

    run = Run.open(args.folder)
    if not args.trust:
        import_lightning_quickly()
    return run


def _status(folder: Path) -> int:
    from mlplab.runs.run import find_runs

    problems: list[InputError] = []
    trials = (trial for run in find_runs(folder) for trial in run.open_trials(problems))
    statuses = {trial.result().status for trial in trials}
    return int(bool(problems or statuses & {"failed", "interrupted"}))
