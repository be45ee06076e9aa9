"""The `mlplab` command. It parses and dispatches; each command imports only what it needs."""

import argparse
import atexit
import contextlib
import gc
import os
import sys
from collections.abc import Sequence
from typing import NoReturn

from mlplab import imports
from mlplab.commands import board, explain, export, init, predict, report, results, training
from mlplab.errors import InputError, Interrupted
from mlplab.project import enter_projects
from mlplab.signals import exit_on_signals
from mlplab.terminal import say, survive_any_encoding


def main() -> NoReturn:
    exit_on_signals()
    gc.set_threshold(1_000_000)  # importing torch otherwise spends a fifth of its time collecting
    # OpenMP's threads normally spin for milliseconds, which starves each other on a busy machine.
    os.environ.setdefault("GOMP_SPINCOUNT", "1000")
    imports.allowed = True
    status, arguments = None, sys.argv[1:]
    may_run_own_code = arguments[:1] == ["train"] or "--trust" in arguments

    @atexit.register  # before anyone else's, so it runs after theirs
    def leave_quickly() -> None:
        """Taking torch apart costs a fifth of a second. Only a user's own code could need it."""
        if status is not None and (imports.was_quick or not may_run_own_code):
            with contextlib.suppress(OSError):  # Python's own exit will report it
                sys.stdout.flush()
                sys.stderr.flush()
                os._exit(status)

    survive_any_encoding()
    status = run(arguments)
    sys.exit(status)


def run(arguments: Sequence[str]) -> int:
    try:
        if arguments[:1] == ["train"]:
            return training.train(arguments[1:])
        if arguments[:1] == ["-sc"]:  # how Hydra's completion scripts call back
            os.environ["COMP_LINE"] = os.environ.get("COMP_LINE", "").replace(" train", "", 1)
            return training.train(arguments)
        args = parser().parse_args(arguments)
        if getattr(args, "trust", False):
            enter_projects(*(args.folders if "folders" in args else [args.folder]))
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
    with contextlib.suppress(OSError):  # after a hang-up there is no terminal
        say(message, *getattr(error, "__notes__", []), stderr=True)
    return status


def parser() -> argparse.ArgumentParser:
    root = argparse.ArgumentParser(
        prog="mlplab", description="Fast, reproducible sweeps over multilayer perceptrons."
    )
    commands = root.add_subparsers(required=True, metavar="COMMAND")
    for module in (training, results, report, board, predict, export, explain, init):
        module.register(commands)
    return root
