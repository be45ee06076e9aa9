"""`mlplab train` and `mlplab train -m`, called from Python."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.machinery import ModuleSpec
from pathlib import Path
from typing import Any

from mlplab.analysis.results import Results
from mlplab.app.application import App
from mlplab.app.python_overrides import Overrides, keeping_hydra_state, override_lines
from mlplab.app.spelling import FOLDERS
from mlplab.config.keys import by_key
from mlplab.errors import InputError, Interrupted
from mlplab.project import enter_projects


def train(
    overrides: Overrides = (), *, data: Any = None, config_dir: str | Path | None = None
) -> Results:
    """`mlplab train`, given its overrides as a list, as one string or as a dict.

    `data` may be `(x, y)`, a DataFrame or a dict of arrays, and is stored in the run's folder.
    Raises InputError before anything trains if these are unusable, and RuntimeError if the run
    fails.
    """
    results = _run(override_lines(overrides, sweep=False), data, config_dir, multirun=False)
    if all(trial.status == "failed" for trial in results.trials):
        raise RuntimeError(f"The run in {results.folder} failed: {results.trials[0].error}")
    return results


def sweep(
    overrides: Overrides = (), *, data: Any = None, config_dir: str | Path | None = None
) -> Results:
    """`mlplab train -m`. In a dict, a list holds the values to try. `data` is as in `train`.

    A trial that fails does not stop the others: see its `status` and `error`.
    """
    return _run(override_lines(overrides, sweep=True), data, config_dir, multirun=True)


def _run(overrides: list[str], data: Any, config_dir: str | Path | None, multirun: bool) -> Results:
    enter_projects()
    try:
        with keeping_hydra_state(), _as_a_fresh_process(overrides):
            app = App(config_dir)
            with _with_data(data, overrides, app, multirun) as lines:
                folder = app.run(lines, multirun=multirun)
    except Interrupted as stop:
        raise KeyboardInterrupt(*getattr(stop, "__notes__", [])) from None
    return Results(folder)


@contextmanager
def _with_data(data: Any, overrides: list[str], app: App, multirun: bool) -> Iterator[list[str]]:
    """Store the data in the folder that the run will have, and give overrides that read it."""
    if data is None:
        yield overrides
        return
    from mlplab.runs.given_data import as_file

    file = as_file(data)
    settings, given = {"data": file.source, **file.settings}, by_key(overrides)
    for key in ("data.path", *settings):
        if key in given and given[key] != settings.get(key):
            raise InputError(f"{key}={given[key]}: the argument data= already sets this")
    lines = [line for line in overrides if line.partition("=")[0] not in settings]
    lines = override_lines(settings, sweep=False) + lines
    folder = app.folder_for(lines, multirun=multirun)
    with file.stored_in(folder) as path:
        lines = [line for line in lines if line.partition("=")[0].lstrip("+") not in FOLDERS]
        yield lines + override_lines({"data.path": path, FOLDERS[0]: folder}, sweep=False)


@contextmanager
def _as_a_fresh_process(overrides: list[str]) -> Iterator[None]:
    """Keep the caller's program from changing the numbers, or from being run again."""
    import torch

    main = sys.modules["__main__"]
    dtype, spec = torch.get_default_dtype(), getattr(main, "__spec__", None)
    torch.set_default_dtype(torch.float32)
    # A spawned worker first runs its parent's script, main guard or not, unless that has this
    # name. Only a class that the script defines needs it run.
    if not any("__main__." in line for line in overrides):
        main.__spec__ = ModuleSpec("__main__", None)
    try:
        with torch.inference_mode(False), torch.enable_grad():
            yield
    finally:
        torch.set_default_dtype(dtype)
        main.__spec__ = spec
