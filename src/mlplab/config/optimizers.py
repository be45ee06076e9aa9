"""The table of optimisers. An entry here trains on every engine and device.

Its defaults never change: see schema.py. A kernel, in training/kernels/updates.py, only makes it
faster.
"""

from typing import Any, ClassVar

from pydantic import NonNegativeFloat, PositiveFloat, field_validator

from mlplab.config.section import Fraction, Section


class OptimizerConfig(Section):
    torch_class: ClassVar[str]  # its name in torch.optim

    name: str
    lr: PositiveFloat
    weight_decay: NonNegativeFloat = 0.0

    @field_validator("name")
    @classmethod
    def _in_the_table(cls, name: str) -> str:
        if name not in OPTIMIZERS:
            raise ValueError(f"should be {' or '.join(map(repr, OPTIMIZERS))}")
        return name

    def arguments(self) -> dict[str, Any]:
        """For the torch class."""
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

    @property
    def averages(self) -> list[str]:
        return ["momentum_buffer"] if self.momentum else []

    @property
    def is_plain(self) -> bool:
        return not any(self.model_dump(exclude={"name", "lr"}).values())


class AdamWConfig(OptimizerConfig):
    torch_class = "AdamW"

    beta1: Fraction = 0.9
    beta2: Fraction = 0.999
    eps: PositiveFloat = 1e-8

    def arguments(self) -> dict[str, Any]:
        arguments = super().arguments()
        return {"betas": (arguments.pop("beta1"), arguments.pop("beta2")), **arguments}

    @property
    def averages(self) -> list[str]:
        return ["exp_avg", "exp_avg_sq"]


OPTIMIZERS: dict[str, type[OptimizerConfig]] = {"sgd": SGDConfig, "adamw": AdamWConfig}
