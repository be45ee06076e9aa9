"""Printing. No character stops a command or steers the terminal, and nor does a closed pipe."""

import codecs
import io
import os
import sys
from pathlib import Path
from typing import Any

from rich.console import Console
from rich.text import Text

from mlplab.text import harmless

_IN_ASCII = {"≈": "~", "±": "+/-", "→": "->", "×": "x", "…": "..."}  # noqa: RUF001


class _Console(Console):
    def render_str(self, text: str, **options: Any) -> Text:
        return super().render_str(harmless(text), **options)

    def on_broken_pipe(self) -> None:
        """Whoever was reading has seen enough, as with `| head`. That is no reason to stop."""
        os.dup2(os.open(os.devnull, os.O_WRONLY), self.file.fileno())
        self.quiet = True


def make_console(stderr: bool = False) -> Console:
    """Users' text is never read as markup, and lines are never broken."""
    console = _Console(stderr=stderr, markup=False, highlight=False, emoji=False, soft_wrap=True)
    if not (console.is_terminal or console.is_jupyter):
        console.width = 10_000  # so that a piped table is never cut
    return console


def say(*lines: str, stderr: bool = False) -> None:
    make_console(stderr).print("\n".join(lines))


def print_data(text: str) -> None:
    """CSV, JSON and Markdown are UTF-8, in a pipe as in a file."""
    sys.stdout.flush()
    sys.stdout.buffer.write(harmless(text).encode(errors="backslashreplace"))


def survive_any_encoding() -> None:
    """Where the terminal's encoding lacks a character, print another spelling of it."""

    def respell(error: UnicodeError) -> tuple[str, int]:
        assert isinstance(error, UnicodeEncodeError)
        missing = error.object[error.start : error.end]
        return "".join(_IN_ASCII.get(c) or ascii(c)[1:-1] for c in missing), error.end

    codecs.register_error("mlplab", respell)
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="mlplab")


def short_path(path: Path) -> str:
    """Relative to the working directory, if it lies there."""
    return os.path.relpath(path) if path.is_relative_to(Path.cwd()) else str(path)
