"""train, resume and reproduce."""

import argparse
from collections.abc import Sequence
from pathlib import Path

from mlplab.commands import Commands, add_command
from mlplab.imports import import_lightning_quickly


def register(commands: Commands) -> None:
    add_command(commands, train)
    add_command(commands, resume, trust=True).add_argument("folder", metavar="DIR")
    parser = add_command(commands, reproduce, trust=True)
    parser.add_argument("folder", metavar="TRIAL")
    parser.add_argument("-o", "--output", metavar="DIR", help="default: a new folder in outputs/")


def train(arguments: Sequence[str]) -> int:
    """train one MLP, or with -m a sweep; see `mlplab train --help`"""
    from mlplab.config.app import run_command
    from mlplab.sweeps.tasks import hydra_task, train_jobs

    folder = run_command(arguments, train_jobs, hydra_task)
    return _status(folder) if folder else 0


def resume(args: argparse.Namespace) -> int:
    """finish an interrupted run or sweep"""
    folder = _open(args)
    from mlplab.sweeps.resume import resume

    resume(args.folder, trust=args.trust)
    return _status(folder)


def reproduce(args: argparse.Namespace) -> int:
    """train a trial again from its record, and compare; exit 0 only if identical"""
    _open(args)
    from mlplab.sweeps.reproduce import reproduce

    differences, changes = reproduce(args.folder, args.output, trust=args.trust)
    if not differences:
        print("\nIdentical: the same weights and metrics, bit for bit.")
        return 0
    print("\nNot identical:", *differences, sep="\n  ")
    print("What changed:", *changes or ["no recorded version, data, code or hardware"], sep="\n  ")
    return 1


def _open(args: argparse.Namespace) -> Path:
    """Refuse a wrong folder before the slow imports, and then make those."""
    from mlplab.runs.run import Run

    folder = Run.open(args.folder).folder
    if not args.trust:
        import_lightning_quickly()
    return folder


def _status(folder: Path) -> int:
    from mlplab.runs.run import find_runs

    statuses = {trial.result().status for run in find_runs(folder) for trial in run.trials()}
    return int(bool(statuses & {"failed", "interrupted"}))
