"""`hydra/launcher=stacked` and `stacked_ray` see every job at once, to train them together."""

from collections.abc import Sequence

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
    ray: str | None = None

    def setup(
        self, *, hydra_context: HydraContext, task_function: TaskFunction, config: DictConfig
    ) -> None:
        self.context, self.master = hydra_context, config

    def launch(
        self, job_overrides: Sequence[Sequence[str]], initial_job_idx: int
    ) -> Sequence[JobReturn]:
        """Only other sweepers call this. mlplab's own composes and trains the jobs itself."""
        from mlplab.app.compose import Composer, with_folds
        from mlplab.app.hooks import log_jobs_together
        from mlplab.app.launch import run_jobs

        composer = Composer(self.context.config_loader, self.master)
        jobs = with_folds(composer.job, job_overrides, initial_job_idx)
        log_jobs_together(self.master)
        return run_jobs(jobs, self.context, self.master, composer.folder, self.ray)


class StackedRayLauncher(StackedLauncher):
    def __init__(self, address: str | None) -> None:
        self.ray = str(address or "local")
