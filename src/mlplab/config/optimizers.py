"""The table of optimisers. An entry here trains on every engine and device.

Its defaults never change: see schema.py. A kernel, in training/kernels/updates.py, only makes it
faster.
"""

from typing import Any, ClassVar

from pydantic import (
    NonNegativeFloat,
    PositiveFloat,
    ValidationInfo,
    field_validator,
    model_validator,
)

from mlplab.config.section import Fraction, OwnPart, Section


class OptimizerConfig(Section):
    torch_class: ClassVar[str]  # its name in torch.optim
    adaptive: ClassVar[bool] = False  # whether a step's size is free of the gradient's

    name: str
    lr: PositiveFloat
    weight_decay: NonNegativeFloat = 0.0

    @field_validator("name")
    @classmethod
    def _in_the_table(cls, name: str) -> str:
        if name not in OPTIMIZERS:
            raise ValueError(f"should be one of {', '.join(map(repr, OPTIMIZERS))}")
        return name

    def arguments(self) -> dict[str, Any]:
        """For a parameter group of the torch class."""
        return self.model_dump(exclude={"name"})

    @property
    def averages(self) -> list[str]:
        """Its state for each parameter, as torch names it. Each is as large as the parameter."""
        raise NotImplementedError

    @property
    def is_plain(self) -> bool:
        """Whether a step only takes the gradient, times the rate, off the weights."""
        return False


class SGDConfig(OptimizerConfig):
    torch_class = "SGD"

    momentum: Fraction = 0.0
    nesterov: bool = False

    @field_validator("nesterov")
    @classmethod
    def _has_momentum(cls, nesterov: bool, info: ValidationInfo) -> bool:
        if nesterov and not info.data.get("momentum"):
            raise ValueError("this needs momentum, such as optimizer.momentum=0.9")
        return nesterov

    @property
    def averages(self) -> list[str]:
        return ["momentum_buffer"] if self.momentum else []

    @property
    def is_plain(self) -> bool:
        return not any(self.model_dump(exclude={"name", "lr"}).values())


class AdamConfig(OptimizerConfig):
    torch_class = "Adam"
    adaptive = True

    beta1: Fraction = 0.9
    beta2: Fraction = 0.999
    eps: PositiveFloat = 1e-8

    def arguments(self) -> dict[str, Any]:
        arguments = super().arguments()
        return {"betas": (arguments.pop("beta1"), arguments.pop("beta2")), **arguments}

    @property
    def averages(self) -> list[str]:
        return ["exp_avg", "exp_avg_sq"]


class AdamWConfig(AdamConfig):
    torch_class = "AdamW"

    l1: NonNegativeFloat = 0.0


class RMSpropConfig(OptimizerConfig):
    torch_class = "RMSprop"
    adaptive = True

    alpha: Fraction = 0.99
    momentum: Fraction = 0.0
    eps: PositiveFloat = 1e-8

    @property
    def averages(self) -> list[str]:
        return ["square_avg", "momentum_buffer"] if self.momentum else ["square_avg"]


class OwnOptimizer(OwnPart, OptimizerConfig):
    weight_decay: NonNegativeFloat | None = None  # type: ignore[assignment]

    @model_validator(mode="before")
    @classmethod
    def _named_after_its_class(cls, values: dict[str, Any]) -> dict[str, Any]:
        return values | {"name": values["_target_"]}

    @field_validator("name")
    @classmethod
    def _in_the_table(cls, name: str) -> str:
        return name

    def arguments(self) -> dict[str, Any]:
        return self.model_dump(exclude={"name"}, exclude_defaults=True)

    @property
    def averages(self) -> list[str]:
        return ["first", "second"]  # a guess, for the estimate of memory


OPTIMIZERS: dict[str, type[OptimizerConfig]] = {
    "sgd": SGDConfig,
    "adam": AdamConfig,
    "adamw": AdamWConfig,
    "rmsprop": RMSpropConfig,
}
