"""`hydra/launcher=stacked` and `stacked_ray` see every job at once, to train them together."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

from hydra.core.config_store import ConfigStore
from hydra.core.utils import JobReturn
from hydra.plugins.launcher import Launcher
from hydra.types import HydraContext, TaskFunction
from omegaconf import DictConfig

ConfigStore.instance().store(
    group="hydra/launcher",
    name="stacked",
    node={"_target_": f"{__name__}.StackedLauncher"},
    provider="mlplab",
)
ConfigStore.instance().store(
    group="hydra/launcher",
    name="stacked_ray",
    node={"_target_": f"{__name__}.StackedRayLauncher", "address": None},
    provider="mlplab",
)


class StackedLauncher(Launcher):
    trains_together = True

    def __init__(self) -> None:
        self.ray: dict[str, str | None] | None = None

    def setup(
        self, *, hydra_context: HydraContext, task_function: TaskFunction, config: DictConfig
    ) -> None:
        self.context, self.master = hydra_context, config

    def launch(
        self, job_overrides: Sequence[Sequence[str]], initial_job_idx: int
    ) -> Sequence[JobReturn]:
        from mlplab.app.compose import Composer, with_folds
        from mlplab.app.hooks import run_jobs
        from mlplab.app.logs import log_jobs_together
        from mlplab.app.tasks import train_jobs

        folder = Path(self.master.hydra.sweep.dir).absolute()
        composer = Composer(self.context.config_loader, self.master, folder)
        jobs = with_folds(composer.job, job_overrides, initial_job_idx)
        log_jobs_together(self.master)
        train = partial(train_jobs, sweep=folder, ray=self.ray)
        return run_jobs(jobs, train, self.context, self.master)


class StackedRayLauncher(StackedLauncher):
    def __init__(self, address: str | None) -> None:
        self.ray = {"address": address}
