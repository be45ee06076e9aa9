"""Where configs and code come from: mlplab's own conf/, and a user's project with mlplab.toml."""

import os
import sys
from pathlib import Path

# A checkout has conf/ at its top; a wheel has it inside the package.
_PACKAGE = Path(__file__).resolve().parent
CONF = _PACKAGE / "conf" if (_PACKAGE / "conf").is_dir() else _PACKAGE.parents[1] / "conf"
MARKER = "mlplab.toml"


def find_project(start: str | Path = ".") -> Path | None:
    """The folder with mlplab.toml that is `start` or holds it."""
    folder = Path(start).expanduser().resolve()
    return next((path for path in (folder, *folder.parents) if (path / MARKER).is_file()), None)


def enter_projects(*runs: str | Path) -> None:
    """Allow imports from the project around the working directory, and those around `runs`.

    Call this only to train, or for runs that the user trusts: Hydra imports any plugin found there.
    """
    for root in map(find_project, (".", *runs)):
        if root and str(root) not in sys.path:
            sys.path.append(str(root))  # last, so that none of its files hides a library
            # For the processes that Hydra's own launchers start.
            paths = [os.environ.get("PYTHONPATH"), str(root)]
            os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, paths))
