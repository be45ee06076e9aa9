"""`hydra/sweeper=mlplab`: checks every job before any trains, whatever the launcher."""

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
    searches = True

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
        from mlplab.app.launch import run_sweep

        assert self.launcher is not None
        return run_sweep(self.params, arguments, self.launcher, self.context, self.master)
