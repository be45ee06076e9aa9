"""`mlplab train` and `mlplab train -m`, called from Python."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.machinery import ModuleSpec
from pathlib import Path

from mlplab.analysis.results import Results
from mlplab.app.application import App
from mlplab.app.python_overrides import Overrides, keeping_hydra_state, override_lines
from mlplab.errors import Interrupted


def train(overrides: Overrides = (), *, config_dir: str | Path | None = None) -> Results:
    """`mlplab train`, given its overrides as a list, as one string or as a dict.

    Raises InputError before anything trains if they are unusable, and RuntimeError if the run
    fails.
    """
    results = _run(override_lines(overrides, sweep=False), config_dir, multirun=False)
    if all(trial.status == "failed" for trial in results.trials):
        raise RuntimeError(f"The run in {results.folder} failed: {results.trials[0].error}")
    return results


def sweep(overrides: Overrides = (), *, config_dir: str | Path | None = None) -> Results:
    """`mlplab train -m`. In a dict, a list holds the values to try.

    A trial that fails does not stop the others: see its `status` and `error`.
    """
    return _run(override_lines(overrides, sweep=True), config_dir, multirun=True)


def _run(overrides: list[str], config_dir: str | Path | None, multirun: bool) -> Results:
    try:
        with keeping_hydra_state(), _as_a_fresh_process(overrides):
            folder = App(config_dir).run(overrides, multirun=multirun)
    except Interrupted as stop:
        raise KeyboardInterrupt(*getattr(stop, "__notes__", [])) from None
    return Results(folder)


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
