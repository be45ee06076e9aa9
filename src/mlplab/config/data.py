"""The `data` section, for each kind of data. Its defaults never change: see schema.py."""

from pathlib import Path
from typing import Annotated, Literal

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    NonNegativeFloat,
)

from mlplab.config.section import ByRows, Fraction, TargetConfig

# Absolute, so that a stored config means the same from any working directory. The context of a
# validation is the directory that the command was given in.
PathName = Annotated[
    str,
    AfterValidator(
        lambda path, at: str(Path(at.context or "", Path(path).expanduser()).absolute())
    ),
]
# Hydra reads `2024` as a number, and a single name needs no brackets.
Name = Annotated[str, BeforeValidator(lambda v: str(v) if isinstance(v, int | float) else v)]
Names = Annotated[list[Name], BeforeValidator(lambda v: v if isinstance(v, list) else [v])]


class DataConfig(TargetConfig):
    batch_size: ByRows = 256
    standardize: bool = False

    def fold_overrides(self) -> list[str]:
        """One override for each fold, if this stands for several trials."""
        return []


class SplitData(DataConfig):
    val_fraction: Fraction = 0.1
    split_seed: int = 0


class GeneratedData(SplitData):
    rows: Annotated[int, Field(ge=2, le=10_000_000)] = 1000
    noise: NonNegativeFloat = 0.05
    version: Literal[1, 2] = 1


class ImageData(SplitData):
    shift: Annotated[int, Field(ge=0, le=16)] = 0
    flip: bool = False
    root: PathName | None = None
    # No user name or password: the config is stored with every run.
    mirror: Annotated[str, Field(pattern=r"^https?://[^@?]+$")] | None = None


class OwnData(SplitData, extra="allow"):
    pass


DATA_SOURCES: dict[str, type[TargetConfig]] = {
    "mlplab.data.FashionMNIST": ImageData,
    "mlplab.data.MNIST": ImageData,
    "mlplab.data.KMNIST": ImageData,
    "mlplab.data.CIFAR10": ImageData,
    "mlplab.data.Xor": DataConfig,
    "mlplab.data.Spirals": GeneratedData,
    "mlplab.data.Moons": GeneratedData,
    "mlplab.data.Circles": GeneratedData,
}
