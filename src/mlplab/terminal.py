"""Printing for people."""

import os
from pathlib import Path

from rich.console import Console


def make_console(stderr: bool = False) -> Console:
    """Users' text is never read as markup, and lines are never broken."""
    console = Console(stderr=stderr, markup=False, highlight=False, emoji=False, soft_wrap=True)
    if not (console.is_terminal or console.is_jupyter):
        console.width = 10_000  # so that a piped table is never cut
    return console


def short_path(path: Path) -> str:
    """Relative to the working directory, if it lies there."""
    return os.path.relpath(path) if path.is_relative_to(Path.cwd()) else str(path)
