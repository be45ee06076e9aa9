"""`mlplab init` copies template/ into a folder."""

import argparse
import os
import shlex
import shutil
from pathlib import Path

from mlplab.commands import Commands, add_command
from mlplab.errors import InputError
from mlplab.terminal import say
from mlplab.text import listed

_TEMPLATE = Path(__file__).with_name("template")


def register(commands: Commands) -> None:
    add_command(commands, init).add_argument("folder", metavar="DIR", help="a new or existing one")


def init(args: argparse.Namespace) -> int:
    """start a project of your own, with an experiment and a model to edit"""
    folder = Path(args.folder).expanduser()
    files = [path for path in _TEMPLATE.rglob("*.*") if path.suffix != ".pyc"]
    names = sorted(path.relative_to(_TEMPLATE) for path in files)
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file. Name a folder for the project.")
    if taken := [str(name) for name in names if os.path.lexists(folder / name)]:
        raise InputError(f"{folder} already has {listed(taken)}, so nothing was written.")
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(_TEMPLATE / name, folder / name)
    say(*(f"Wrote {folder / name}" for name in names))
    say("", f"Next: cd {shlex.quote(str(folder))} && mlplab train experiment=first")
    return 0
