"""The sweeper plugin's entry point: from sweep syntax to a grid or a search."""

from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

from hydra.core.config_loader import ConfigLoader
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.plugins.launcher import Launcher
from omegaconf import DictConfig, ListConfig

from mlplab.config.compose import Composer, with_folds
from mlplab.config.grid import expand_grid, grid_axes, join_overrides
from mlplab.config.space import Space
from mlplab.errors import InputError
from mlplab.sweeps.tasks import train_jobs


def sweep(
    params: Mapping[str, Any],
    arguments: list[str],
    launcher: Launcher,
    loader: ConfigLoader,
    master: DictConfig,
) -> Any:
    for key, value in params.items():
        if isinstance(value, ListConfig):
            raise InputError(
                f"hydra.sweeper.params, {key}: {value} could mean two things. "
                "Write a,b for values to try, or '[a,b]' in quotes for one list."
            )
    lines = [*join_overrides(params), *arguments]
    folder = Path(master.hydra.sweep.dir).absolute()
    composer = Composer(loader, master, folder)
    overrides = OverridesParser.create(config_loader=loader).parse_overrides(lines)
    search, stacked = master.search.name, getattr(launcher, "trains_together", False)
    if search != "grid" and not stacked:
        raise InputError(
            f"search={search}: hydra/launcher={master.hydra.runtime.choices['hydra/launcher']} "
            "can only run a grid; a search needs hydra/launcher=stacked or stacked_ray"
        )
    if search in ("random", "tpe"):
        if master.hydra.callbacks or master.hydra.job.env_set:
            raise InputError(f"search={search} takes no hydra.callbacks and no hydra.job.env_set")
        space = Space.from_overrides(overrides, composer)
        probes = with_folds(partial(space.job, folder), space.probes())
        return train_jobs(probes, sweep=folder, space=space, ray=getattr(launcher, "ray", None))
    grid = expand_grid(grid_axes(overrides))
    if stacked:
        return launcher.launch(grid, initial_job_idx=0)
    jobs = with_folds(composer.job, grid)
    launch = partial(launcher.launch, [job.overrides for job in jobs], 0)
    return train_jobs(jobs, sweep=folder, elsewhere=launch)
