"""board."""

import argparse

from mlplab.commands import Commands, add_command
from mlplab.commands.results import add_where
from mlplab.errors import InputError
from mlplab.signals import interruptible


def register(commands: Commands) -> None:
    parser = add_command(commands, board)
    about = "runs, or folders of runs; default: outputs"
    parser.add_argument("folders", metavar="DIR", nargs="*", default=["outputs"], help=about)
    add_where(parser)
    parser.add_argument("--port", type=int, help="default: the first free one from 6006")


def board(args: argparse.Namespace) -> int:
    """start TensorBoard, for this machine only"""
    from mlplab.analysis.board.server import make_server
    from mlplab.analysis.board.snapshot import Folders

    if args.port is not None and not 0 <= args.port <= 65535:
        raise InputError(f"--port {args.port}: a port is a number from 0 to 65535")
    server = make_server(Folders(args.folders, args.where), args.port)
    with interruptible(), server:
        server.print_serving_message()
        server.serve_forever()
    return 0
