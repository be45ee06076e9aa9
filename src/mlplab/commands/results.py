"""leaderboard and board."""

import argparse
import os
import sys
from pathlib import Path

from mlplab.commands import Commands, add_command
from mlplab.errors import InputError


def register(commands: Commands) -> None:
    add_command(commands, leaderboard).add_argument("folders", metavar="DIR", nargs="+")
    parser = add_command(commands, board)
    parser.add_argument("folder", metavar="DIR", nargs="?", default="outputs")
    parser.add_argument("--port", type=int, help="default: the first free one from 6006")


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
