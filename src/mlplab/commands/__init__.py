"""The subcommands. Each imports what it needs when it is called, so that `--help` is instant."""

import argparse
from collections.abc import Callable
from typing import TypeAlias

Commands: TypeAlias = "argparse._SubParsersAction[argparse.ArgumentParser]"


def add_command(
    commands: Commands, command: Callable[..., int], *, trust: bool = False
) -> argparse.ArgumentParser:
    """Named after the function, and described by its docstring."""
    about = command.__doc__
    parser = commands.add_parser(command.__name__, help=about, description=about)
    parser.set_defaults(command=command)
    if trust:
        why = "import the run's own classes, which mlplab does not ship"
        parser.add_argument("--trust", action="store_true", help=why)
    return parser
