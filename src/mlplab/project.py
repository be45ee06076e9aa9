"""A user's own project: a folder with mlplab.toml, a conf/ of its own, and modules to import."""

import os
import sys
from pathlib import Path

MARKER = "mlplab.toml"


def enter_project(start: str | Path = ".") -> Path | None:
    """Let the project around `start` be imported from, and return its folder, if there is one.

    Call this only to train, or where the user has said that they trust a run.
    """
    folder = Path(start).expanduser().resolve()
    root = next((path for path in (folder, *folder.parents) if (path / MARKER).is_file()), None)
    if root and str(root) not in sys.path:
        sys.path.append(str(root))  # last, so that none of its files hides a library
        # For the processes that Hydra's own launchers start.
        paths = [os.environ.get("PYTHONPATH"), str(root)]
        os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, paths))
    return root
