"""A report is made to be passed on, so it does not say where things lie on its maker's machine."""

import re
from pathlib import Path, PurePath, PurePosixPath, PureWindowsPath

# From a root to the end of the last name. Folders may have spaces and apostrophes in theirs.
_ABSOLUTE = re.compile(
    r"""(?:(?<=file:)/+|(?<![\w./\\<])(?!(?<=:)//)(?:[A-Za-z]:[\\/]|\\\\|/))(?=\S)"""
    r"""(?:(?:[^/\\"':=,]|'(?=\w)|,(?!\s*[/'"]))+[/\\]+)*"""
    r"""[^/\\\s"':,\]})]+"""
)


def without_absolute_paths(text: str) -> str:
    """Each becomes relative to the working directory if it lies there, and else `.../name`."""
    return _ABSOLUTE.sub(lambda found: _shortened(found[0]), text)


def _shortened(text: str) -> str:
    path: PurePath = PurePosixPath(text) if text.startswith("/") else PureWindowsPath(text)
    here = Path.cwd()
    if here != here.parent and path.is_relative_to(here):
        return str(path.relative_to(here))
    return f".../{path.name}"
