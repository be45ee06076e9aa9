"""`hydra/sweeper=mlplab`: checks every job before any trains, whatever the launcher."""

from functools import partial
from pathlib import Path
from typing import Any

from hydra.core.config_store import ConfigStore
from hydra.core.plugins import Plugins
from hydra.plugins.sweeper import Sweeper
from hydra.types import HydraContext, TaskFunction
from omegaconf import DictConfig

ConfigStore.instance().store(
    group="hydra/sweeper",
    name="mlplab",
    node={"_target_": f"{__name__}.MlplabSweeper", "params": {}},
    provider="mlplab",
)


class MlplabSweeper(Sweeper):
    def __init__(self, params: dict[str, Any] | None) -> None:
        self.params = params or {}

    def setup(
        self, *, hydra_context: HydraContext, task_function: TaskFunction, config: DictConfig
    ) -> None:
        self.context, self.master = hydra_context, config
        self.launcher = Plugins.instance().instantiate_launcher(
            hydra_context=hydra_context, task_function=task_function, config=config
        )

    def sweep(self, arguments: list[str]) -> Any:
        from mlplab.config.compose import Composer
        from mlplab.config.grid import expand_grid, grid_axes
        from mlplab.sweeps.tasks import train_jobs

        folder = Path(self.master.hydra.sweep.dir).absolute()
        composer = Composer(self.context.config_loader, self.master, folder)
        lines = [*(f"{key}={value}" for key, value in self.params.items()), *arguments]
        grid = expand_grid(grid_axes(map(composer.parse, lines)))
        launcher: Any = self.launcher
        if getattr(launcher, "trains_together", False):
            return launcher.launch(grid, initial_job_idx=0)
        jobs = composer.jobs(grid)
        launch = partial(launcher.launch, [job.overrides for job in jobs], 0)
        return train_jobs(jobs, sweep=folder, elsewhere=launch)
