"""board."""

import argparse
import subprocess
import sys
from pathlib import Path

from mlplab.commands import Commands, add_command
from mlplab.errors import InputError
from mlplab.signals import interruptible


def register(commands: Commands) -> None:
    parser = add_command(commands, board)
    parser.add_argument("folder", metavar="DIR", nargs="?", default="outputs")
    parser.add_argument("--port", type=int, help="default: the first free one from 6006")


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
