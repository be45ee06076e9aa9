"""What a run that was stored without a backup can still tell of a damaged manifest."""

from contextlib import suppress
from pathlib import Path
from typing import Any

import yaml

from mlplab.runs.files import exists, read_bytes


def salvage_manifest(folder: Path) -> dict[str, Any] | None:
    """The trials that are there, and the search that made them. A search's space is lost."""
    trials = [p for p in folder.iterdir() if not p.is_symlink() and exists(p / ".hydra")]
    trials.sort(key=lambda path: (len(path.name), path.name))  # so that 10 follows 9
    for trial in trials:
        with suppress(ValueError, yaml.YAMLError, KeyError, TypeError):
            search = dict(read_hydra_file(trial, "config.yaml")["search"])
            return {"trials": [path.name for path in trials], "search": search}
    return None


def read_hydra_file(folder: Path, name: str) -> Any:
    """As plain values: no `${...}` is resolved."""
    return yaml.safe_load(read_bytes(folder / ".hydra" / name, nested=True))
