"""Which engine, stepper and device a trial gets. Needs no torch until it looks for a GPU."""

from typing import TYPE_CHECKING, Literal

from mlplab.config.schema import SCRATCH_MLP, MLPConfig, TrialConfig
from mlplab.config.section import Section
from mlplab.data.info import DataInfo
from mlplab.errors import InputError
from mlplab.runs.trial import EngineName, Record, StepperName

if TYPE_CHECKING:
    from mlplab.training.kernels.target import Precision, Target

STACK_PRECISIONS: dict[str, "Precision"] = {
    **dict.fromkeys(["None", "32", "32-true"], "float32"),
    **dict.fromkeys(["64", "64-true"], "float64"),
    "bf16-mixed": "bfloat16",
}
_TRUE_OF_THE_STACK = {"devices": 1, "deterministic": True, "gradient_clip_algorithm": "norm"}


def choose_engine(config: TrialConfig) -> tuple[EngineName, str | None]:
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
    elif not isinstance(config.model, MLPConfig):
        own = f"model._target_={config.model.target_class}"
        obstacle = obstacle or f"{own} trains one trial at a time unless you set engine=stacked"
    return "autograd" if obstacle else "stacked", obstacle


def _obstacle(config: TrialConfig) -> str | None:
    for key, part in config.own_parts.items():
        if key != "metric":
            return f"the stack cannot run {key}._target_={part.target_class}"
    if str(config.trainer.precision) not in STACK_PRECISIONS:
        return f"the stack cannot honour trainer.precision={config.trainer.precision}"
    for key, value in config.trainer.others.items():
        if (key, value) not in _TRUE_OF_THE_STACK.items():
            return f"the stack cannot honour trainer.{key}"
    return None


def choose_stepper(config: TrialConfig, info: DataInfo, device: str) -> StepperName:
    """`compiled` if every part of the trial has a kernel, and otherwise `batched`."""
    from mlplab.training.kernels import plan

    has_kernels = (
        device == "cpu"
        and isinstance(config.model, MLPConfig)
        and all(layer.kind in plan.LAYERS for layer in config.model.layers(info))
        and info.objective.loss_name in plan.OBJECTIVES
        and _sets_only(config.loss, *plan.LOSS_SETTINGS)
        and config.optimizer.name in plan.OPTIMIZERS
        and _sets_only(config.optimizer, "name", "lr", *plan.OPTIMIZERS[config.optimizer.name])
        and kernel_target(config).has_fma
    )
    return "compiled" if has_kernels else "batched"


def _sets_only(section: Section, *keys: str) -> bool:
    return section.model_dump(exclude_defaults=True).keys() <= set(keys)


def stepper_of(record: Record, config: TrialConfig) -> StepperName | None:
    """None on the autograd engine. A run that 0.2.0 stored names no stepper, and gets today's."""
    if record.engine == "autograd":
        return None
    return (
        "batched"
        if record.stepper == "batched"
        else choose_stepper(config, record.data, record.device)
    )


def kernel_target(config: TrialConfig) -> "Target":
    from mlplab.training.kernels.target import this_machine

    return this_machine(STACK_PRECISIONS[str(config.trainer.precision)])


def choose_device(accelerator: str) -> Literal["cpu", "cuda", "mps"]:
    import torch

    if accelerator != "cpu" and torch.cuda.is_available():
        return "cuda"
    if accelerator != "gpu":
        return "cpu"
    if torch.backends.mps.is_available():
        return "mps"
    raise InputError("trainer=gpu: torch finds no GPU on this machine; choose from auto, cpu")
