"""What the Hydra app calls. Nothing here imports torch until the config has proved sound."""

import sys
from collections.abc import Sequence
from importlib.util import find_spec
from typing import Any

from mlplab.app.application import current_job
from mlplab.app.compose import Job
from mlplab.config.data import ImageData
from mlplab.config.search import Sampling
from mlplab.config.validate import foreign_targets
from mlplab.data.idx import read_ahead
from mlplab.errors import InputError
from mlplab.imports import import_lightning_quickly
from mlplab.runs.run import Run
from mlplab.runs.trial import Trial
from mlplab.training.choice import choose_engine


def train_jobs(jobs: Sequence[Job], **options: Any) -> list[float | Exception | None]:
    for job in jobs:
        choose_engine(job.config)
        if job.search != jobs[0].search:
            raise InputError("search: its settings belong to the whole sweep, and cannot be swept")
        if job.config.workers != jobs[0].config.workers:
            raise InputError("workers: it belongs to the whole sweep, and cannot be swept")
    if isinstance(jobs[0].search, Sampling) and not find_spec("optuna"):
        raise InputError(f"search={jobs[0].search.name} needs Optuna: pip install optuna")
    if isinstance(data := jobs[0].config.data, ImageData) and "torch" not in sys.modules:
        read_ahead(data.root, data.target_class.rpartition(".")[2])
    if not any(foreign_targets(job.config) for job in jobs):
        import_lightning_quickly()
    from mlplab.sweeps.launch import start

    return start(jobs, **options)


def hydra_task(config: Any) -> float | None:
    """One job under one of Hydra's own launchers. Returns the monitored metric."""
    from mlplab.sweeps.launch import train_here

    job = current_job(config)
    if Run(job.folder.parent).is_sweep:
        return train_here(Trial.open(job.folder))
    [value] = train_jobs([job])  # another sweeper, which has prepared nothing
    if isinstance(value, Exception):
        raise value
    return value
