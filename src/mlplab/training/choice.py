"""Which engine and device a trial gets. Needs no torch until it looks for a GPU."""

from typing import Literal

from mlplab.config.schema import SCRATCH_MLP, MLPConfig, TrialConfig
from mlplab.errors import InputError
from mlplab.runs.trial import Engine

STACK_DTYPES = {"None": "float32", "32": "float32", "32-true": "float32"}
STACK_DTYPES |= {"bf16-mixed": "float32"}  # of the weights; products round their operands
STACK_DTYPES |= {"64": "float64", "64-true": "float64"}
_TRUE_OF_THE_STACK = {"devices": 1, "deterministic": True, "gradient_clip_algorithm": "norm"}


def choose_engine(config: TrialConfig) -> tuple[Engine, str | None]:
    """The engine and, where `auto` passes over the stack, why."""
    if config.engine == "autograd":
        return "autograd", None
    obstacle = _obstacle(config)
    if config.engine == "stacked":
        if obstacle:
            raise InputError(f"engine=stacked: {obstacle}; choose from auto, autograd")
        return "stacked", None
    if config.model.target_class == SCRATCH_MLP:
        obstacle = obstacle or "model=scratch runs its own code unless you set engine=stacked"
    return "autograd" if obstacle else "stacked", obstacle


def _obstacle(config: TrialConfig) -> str | None:
    if not isinstance(config.model, MLPConfig):
        return f"the stack cannot run model._target_={config.model.target_class}"
    if str(config.trainer.precision) not in STACK_DTYPES:
        return f"the stack cannot honour trainer.precision={config.trainer.precision}"
    for key, value in config.trainer.others.items():
        if (key, value) not in _TRUE_OF_THE_STACK.items():
            return f"the stack cannot honour trainer.{key}"
    return None


def choose_device(accelerator: str) -> Literal["cpu", "cuda", "mps"]:
    import torch

    if accelerator != "cpu" and torch.cuda.is_available():
        return "cuda"
    if accelerator != "gpu":
        return "cpu"
    if torch.backends.mps.is_available():
        return "mps"
    raise InputError("trainer=gpu: torch finds no GPU on this machine; choose from auto, cpu")
