"""code.diff: the uncommitted changes to the code and config that a run used, and to no other file.

A checkout may track keys or patients' data, and a run's folder gets passed on.
"""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from mlplab.runs.files import write_atomically
from mlplab.runs.provenance import git, own_source_files
from mlplab.runs.run import CODE_DIFF, Run
from mlplab.runs.sources import source_of
from mlplab.text import some

MAX_DIFF = 2**18
_PLAIN = ["--no-color", "--no-ext-diff", "--no-textconv", "--no-renames", "--no-relative"]


def keep_code(run: Run, targets: Iterable[str], hydras: Iterable[Mapping[str, Any]]) -> str | None:
    """Write the run's code.diff, if it needs one. Returns what to tell the user of it."""
    if not (top := os.fsdecode(git("rev-parse", "--show-toplevel").strip())):
        return None
    files = [path for target in targets for path in source_of(target).files]
    used = {path.resolve() for path in [*files, *_config_files(hydras), *own_source_files()]}
    changed = git("-C", top, "diff", "HEAD", "--name-only", "-z", *_PLAIN).split(b"\0")
    diff, kept, too_large = b"", [], []
    for name in map(os.fsdecode, changed):
        if Path(top, name) not in used:
            continue
        part = git("-C", top, "diff", "HEAD", *_PLAIN, "--", name)
        if len(diff) + len(part) > MAX_DIFF:
            too_large.append(name)
        else:
            diff += part
            kept.append(name)
    notes = []
    if kept:
        write_atomically(run.folder / CODE_DIFF, diff)
        notes.append(f"{CODE_DIFF} keeps your uncommitted changes to {some(kept)}.")
    if too_large:
        limit = f"{MAX_DIFF // 2**10} KiB"
        notes.append(f"Changes to {some(too_large)} are not kept: {CODE_DIFF} holds {limit}.")
    return " ".join(notes) or None


def _config_files(hydras: Iterable[Mapping[str, Any]]) -> list[Path]:
    """The primary config and each group's chosen option, in every folder that Hydra searched."""
    folders, names = set(), set()
    for hydra in hydras:
        runtime = hydra["runtime"]
        folders |= {s["path"] for s in runtime["config_sources"] if s["schema"] == "file"}
        names.add(hydra["job"]["config_name"] or "config")
        names |= {f"{key.partition('@')[0]}/{option}" for key, option in runtime["choices"].items()}
    files = [f"{name.removesuffix('.yaml')}.yaml" for name in names]
    return [Path(folder, file) for folder in folders for file in files]
