"""The `mlplab` command. It parses and dispatches; each command imports only what it needs."""

import argparse
import gc
import os
import signal
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NoReturn

from mlplab.errors import InputError, Interrupted
from mlplab.signals import STOP_SIGNALS


def main() -> NoReturn:
    # Until training begins there is nothing to save, and an exception inside torch's import can
    # abort the process.
    for signum in STOP_SIGNALS:
        signal.signal(signum, lambda signum, frame: os._exit(128 + signum))
    gc.set_threshold(200_000)  # importing torch otherwise spends a fifth of its time collecting
    status = run(sys.argv[1:])
    gc.freeze()  # and so would leaving
    sys.exit(status)


def run(arguments: Sequence[str]) -> int:
    try:
        if arguments[:1] == ["train"]:
            return train(arguments[1:])
        if arguments[:1] == ["-sc"]:  # how Hydra's completion scripts call back
            os.environ["COMP_LINE"] = os.environ.get("COMP_LINE", "").replace(" train", "", 1)
            return train(arguments)
        args = parser().parse_args(arguments)
        return args.command(args)
    except InputError as error:
        return _fail(f"Error: {error}", error, 2)
    except Interrupted as error:
        return _fail("Interrupted.", error, 128 + error.signum)
    except BrokenPipeError:
        os._exit(141)
    except OSError as error:
        return _fail(f"Error: {error}", error, 1)


def _fail(message: str, error: BaseException, status: int) -> int:
    print(message, *getattr(error, "__notes__", []), sep="\n", file=sys.stderr)
    return status


def parser() -> argparse.ArgumentParser:
    root = argparse.ArgumentParser(
        prog="mlplab", description="Fast, reproducible sweeps over multilayer perceptrons."
    )
    commands = root.add_subparsers(required=True, metavar="COMMAND")

    def add(command: Callable[..., int], trust: bool = False) -> argparse.ArgumentParser:
        about = command.__doc__
        sub = commands.add_parser(command.__name__, help=about, description=about)
        sub.set_defaults(command=command)
        if trust:
            why = "import the run's own classes, which mlplab does not ship"
            sub.add_argument("--trust", action="store_true", help=why)
        return sub

    add(train)
    add(resume, trust=True).add_argument("folder", metavar="DIR")
    sub = add(reproduce, trust=True)
    sub.add_argument("folder", metavar="TRIAL")
    sub.add_argument("-o", "--output", metavar="DIR", help="default: a new folder in outputs/")
    add(leaderboard).add_argument("folders", metavar="DIR", nargs="+")
    sub = add(board)
    sub.add_argument("folder", metavar="DIR", nargs="?", default="outputs")
    sub.add_argument("--port", type=int, help="default: the first free one from 6006")
    return root


def train(arguments: Sequence[str]) -> int:
    """train one MLP, or with -m a sweep; see `mlplab train --help`"""
    from mlplab.config.app import run_command
    from mlplab.sweeps.tasks import hydra_task, train_jobs

    folder = run_command(arguments, train_jobs, hydra_task)
    return _status(folder) if folder else 0


def resume(args: argparse.Namespace) -> int:
    """finish an interrupted run or sweep"""
    from mlplab.runs.run import Run

    folder = Run.open(args.folder).folder
    from mlplab.sweeps import launch

    launch.resume(args.folder, trust=args.trust)
    return _status(folder)


def reproduce(args: argparse.Namespace) -> int:
    """train a trial again from its record, and compare; exit 0 only if identical"""
    from mlplab.sweeps.reproduce import reproduce

    differences, changes = reproduce(args.folder, args.output, trust=args.trust)
    if not differences:
        print("\nIdentical: the same weights and metrics, bit for bit.")
        return 0
    print("\nNot identical:", *differences, sep="\n  ")
    print("What changed:", *changes or ["no recorded version, data, code or hardware"], sep="\n  ")
    return 1


def leaderboard(args: argparse.Namespace) -> int:
    """print the ranked table"""
    from mlplab.analysis.leaderboard import Leaderboard
    from mlplab.runs.run import find_runs
    from mlplab.terminal import make_console

    trials = [t for folder in args.folders for run in find_runs(folder) for t in run.trials()]
    Leaderboard(trials).show(make_console())
    return 0


def board(args: argparse.Namespace) -> int:
    """start TensorBoard, for this machine only"""
    if not Path(args.folder).is_dir():
        raise InputError(f"{args.folder}: no such folder")
    command = [sys.executable, "-P", "-m", "tensorboard.main", "--host=127.0.0.1"]
    command += [f"--logdir={Path(args.folder).absolute()}"]
    command += [] if args.port is None else [f"--port={args.port}"]
    os.execv(sys.executable, command)


def _status(folder: Path) -> int:
    from mlplab.runs.run import Run, find_runs

    runs = [Run(folder)] if Run(folder).exists else find_runs(folder)
    statuses = {trial.result().status for run in runs for trial in run.trials()}
    return int(bool(statuses & {"failed", "interrupted"}))
