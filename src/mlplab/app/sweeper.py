"""The sweeper plugin's entry point: from sweep syntax to a grid or a search."""

from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from hydra.core.config_loader import ConfigLoader
from hydra.core.override_parser.types import Override
from hydra.plugins.launcher import Launcher
from omegaconf import DictConfig

from mlplab.app.compose import Composer, with_folds
from mlplab.app.logs import log_jobs_together
from mlplab.app.subsweeps import check_shared_settings, subsweeps
from mlplab.app.tasks import train_jobs
from mlplab.config.grid import check_size, expand_grid, grid_axes
from mlplab.config.search import Sampling
from mlplab.config.space import Space
from mlplab.errors import InputError


def sweep(
    params: Mapping[str, Any],
    arguments: list[str],
    launcher: Launcher,
    loader: ConfigLoader,
    master: DictConfig,
) -> Any:
    folder = Path(master.hydra.sweep.dir).absolute()
    composer = Composer(loader, master, folder)
    search, stacked = master.search.name, getattr(launcher, "trains_together", False)
    ray = getattr(launcher, "ray", None)
    if search != "grid" and not stacked:
        raise InputError(
            f"search={search}: hydra/launcher={master.hydra.runtime.choices['hydra/launcher']} "
            "can only run a grid; a search needs hydra/launcher=stacked or stacked_ray"
        )
    if ray and ray["address"] and master.hydra.job.env_set:
        raise InputError("hydra.job.env_set: set the variables where the Ray cluster is started")
    parts = subsweeps(params, arguments, composer)
    if search in ("random", "tpe"):
        if master.hydra.callbacks or master.hydra.job.env_set:
            raise InputError(f"search={search} takes no hydra.callbacks and no hydra.job.env_set")
        if len(parts) > 1:
            raise InputError(
                f"search={search} draws from one space, and these choices each have their own "
                "hydra.sweeper.params. Search them one at a time."
            )
        space = Space.from_overrides(parts[0], composer)
        _check_search_size(space, folder)
        probes = with_folds(partial(space.job, folder), space.probes())
        log_jobs_together(master)
        return train_jobs(probes, sweep=folder, space=space, ray=ray)
    grid = _grid(parts, composer, stacked)
    if stacked:
        return launcher.launch(grid, initial_job_idx=0)
    jobs = with_folds(composer.job, grid)
    launch = partial(launcher.launch, [job.overrides for job in jobs], 0)
    return train_jobs(jobs, sweep=folder, elsewhere=launch)


def _grid(parts: Sequence[list[Override]], composer: Composer, stacked: bool) -> list[list[str]]:
    grid: list[list[str]] = []
    for overrides in parts:
        grid += expand_grid(grid_axes(overrides))
        check_size(len(grid))
    check_shared_settings(grid, composer, stacked)
    return grid


def _check_search_size(space: Space, folder: Path) -> None:
    jobs = [space.job(folder, overrides, 0) for overrides in space.probes()]
    if isinstance(search := jobs[0].search, Sampling):
        folds = max(len(job.config.data.fold_overrides()) or 1 for job in jobs)
        check_size(int(min(search.trials, space.size)) * space.repeats * folds)
