"""The way through a sweep, and through a single or a resumed run.

sweeps/sweep.py imports torch, so it is imported only once the config has proved sound.
"""

import os
import sys
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from hydra.core.utils import JobReturn, env_override
from hydra.plugins.launcher import Launcher
from hydra.types import HydraContext
from omegaconf import DictConfig

from mlplab import imports
from mlplab.app.axes import SpaceComposer
from mlplab.app.compose import Composer, current_job
from mlplab.app.hooks import end_jobs, jobs_started, log_jobs_together, value_of
from mlplab.app.sweeper import compose_sweep
from mlplab.config.data import ImageData
from mlplab.config.validate import foreign_targets
from mlplab.data.idx import read_ahead
from mlplab.runs.run import Run
from mlplab.runs.trial import Trial
from mlplab.sweeps.job import Job, check_jobs

if TYPE_CHECKING:
    from mlplab.sweeps.sweep import Sweep

# Tells the processes of Hydra's own launchers to import Lightning as the command did.
_QUICK_IMPORT = "MLPLAB_QUICK_IMPORT"


def run_sweep(
    params: Mapping[str, Any],
    arguments: Sequence[str],
    launcher: Launcher,
    context: HydraContext,
    master: DictConfig,
) -> Sequence[JobReturn]:
    """`mlplab train -m`: compose, check, create, train, rank."""
    composer = Composer(context.config_loader, master)
    jobs, space = compose_sweep(params, arguments, launcher, composer)
    check_jobs(jobs)
    if not getattr(launcher, "trains_together", False):
        return _hand_over(jobs, composer.folder, launcher)
    log_jobs_together(master)
    with (
        jobs_started(jobs, train_job, context, master) as configs,
        create(jobs, composer.folder, space, getattr(launcher, "ray", None)) as sweep,
    ):
        train(sweep, space)
        sweep.rank()
    return end_jobs(configs, sweep.trials, context, master)


def run_jobs(
    jobs: Sequence[Job],
    context: HydraContext,
    master: DictConfig,
    folder: Path | None = None,
    ray: str | None = None,
) -> list[JobReturn]:
    """Jobs that are already composed: a single run's, or another sweeper's in `folder`."""
    check_jobs(jobs)
    with (
        jobs_started(jobs, train_job, context, master) as configs,
        create(jobs, folder, ray=ray) as sweep,
    ):
        sweep.train()
        sweep.rank()
    return end_jobs(configs, sweep.trials, context, master)


def resume(run: Run, *, trust: bool) -> None:
    """`mlplab resume`. It is here because a random or TPE search has more jobs to compose."""
    from mlplab.sweeps.sweep import Sweep, stored_space

    stored = stored_space(run)
    space = SpaceComposer(stored, run.folder, trust=trust) if stored else None
    with Sweep.resumed(run, trust=trust) as sweep:
        train(sweep, space)
        sweep.rank()


def create(
    jobs: Sequence[Job],
    folder: Path | None,
    space: SpaceComposer | None = None,
    ray: str | None = None,
) -> AbstractContextManager["Sweep"]:
    """A new sweep in `folder` or, with no folder, a single run in its job's own."""
    if isinstance(data := jobs[0].config.data, ImageData) and "torch" not in sys.modules:
        read_ahead(data.root, data.target_class.rpartition(".")[2])
    if not any(foreign_targets(job.config) for job in jobs):
        imports.import_lightning_quickly()
    from mlplab.sweeps.search import make_search
    from mlplab.sweeps.sweep import Sweep

    run = Run(folder or jobs[0].folder)
    search = make_search(jobs[0].search, space.space if space else None)
    if space:
        first = space.jobs(search.propose([]), 0)
        return Sweep.new(run, first, search, probes=space.probes, ray=ray)
    return Sweep.new(run, jobs, search, single=folder is None, ray=ray)


def train(sweep: "Sweep", space: SpaceComposer | None) -> None:
    """Train the sweep's trials, and then each batch that its search proposes."""
    sweep.train()
    while space and (grid := sweep.search.propose(sweep.searched)):
        sweep.add(space.jobs(grid, len(sweep.trials)), space.probes)
        sweep.train()


def _hand_over(jobs: Sequence[Job], folder: Path, launcher: Launcher) -> Sequence[JobReturn]:
    """One of Hydra's own launchers does the training. It calls `train_job` for each trial."""
    with create(jobs, folder) as sweep:
        sweep.start()
        with env_override({_QUICK_IMPORT: "1"} if imports.was_quick else {}):
            returns = launcher.launch([job.overrides for job in jobs], 0)
        sweep.rank()
    return returns


def train_job(config: DictConfig) -> float | None:
    """Hydra's task function. Returns the monitored metric."""
    if _QUICK_IMPORT in os.environ:
        imports.allowed = True
        imports.import_lightning_quickly()
    from mlplab.sweeps.sweep import train_alone

    job = current_job(config)
    if Run(job.folder.parent).is_sweep:
        trial = Trial.open(job.folder)
        train_alone(trial)
        value = value_of(trial)
        return None if isinstance(value, Exception) else value  # the leaderboard names a failure
    check_jobs([job])  # another sweeper sent this job, and has created nothing
    with create([job], None) as sweep:
        sweep.train()
        sweep.rank()
    if isinstance(value := value_of(sweep.trials[0]), Exception):
        raise value
    return value
