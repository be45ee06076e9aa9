"""The `data` section, for each kind of data. Its defaults never change: see schema.py."""

from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    ValidationInfo,
    field_validator,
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
Shift = Annotated[int, Field(ge=0, le=16)]
# conf/ gives these two as null, because Hydra then takes an override with or without a plus.
TrainFraction = Annotated[
    float, Field(gt=0, le=1), BeforeValidator(lambda v: 1.0 if v is None else v)
]
LabelNoise = Annotated[float, Field(ge=0, le=1), BeforeValidator(lambda v: 0.0 if v is None else v)]


class DataConfig(TargetConfig):
    batch_size: ByRows = 256
    standardize: bool = False
    train_fraction: TrainFraction = 1.0
    label_noise: LabelNoise = 0.0

    def call(self) -> dict[str, Any]:
        """The datamodule's `_target_` and arguments."""
        return self.model_dump()

    def fold_overrides(self) -> list[str]:
        """One override for each fold, if this stands for several trials."""
        return []


class SplitData(DataConfig):
    val_fraction: Fraction = 0.1
    split_seed: int = 0
    folds: Annotated[int, Field(ge=2, le=100)] | None = None
    fold: NonNegativeInt | None = None

    @field_validator("fold")
    @classmethod
    def _one_of_the_folds(cls, fold: int | None, info: ValidationInfo) -> int | None:
        if fold is not None and fold >= (info.data.get("folds") or 0):
            raise ValueError("should be less than data.folds")
        return fold

    def fold_overrides(self) -> list[str]:
        return [f"data.fold={fold}" for fold in range(self.folds or 0) if self.fold is None]


class TensorData(SplitData):
    """Data that has no column of groups, and is stratified only on request."""

    stratify: bool | None = None
    group_path: PathName | None = None


class GeneratedData(TensorData):
    rows: Annotated[int, Field(ge=2, le=10_000_000)] = 1000
    noise: NonNegativeFloat = 0.05
    version: Literal[1, 2] = 1


class ImageData(TensorData):
    shift: Shift = 0
    flip: bool = False
    edges: bool = False
    root: PathName | None = None
    # No user name or password: the config is stored with every run.
    mirror: Annotated[str, Field(pattern=r"^https?://[^@?]+$")] | None = None


class FileData(SplitData):
    path: PathName
    test_fraction: Fraction = 0.2
    stratify: bool = True
    group: Name | None = None
    shift: Shift = 0
    flip: bool = False
    edges: bool = False

    @field_validator("path", mode="before")
    @classmethod
    def _given(cls, value: Any) -> Any:
        if value is None:
            raise ValueError("data=arrays needs a .npz file here, and data=image_folder a folder")
        return value


class ArraysData(FileData):
    inputs: Name | None = None
    target: Name | None = None
    task: Literal["auto", "classification", "regression"] = "auto"


class ImageFolderData(FileData):
    size: Any = None
    channels: Literal[1, 3] | None = None

    @field_validator("size", mode="before")
    @classmethod
    def _height_and_width(cls, size: Any) -> Any:
        sides = size if isinstance(size, list) and len(size) == 2 else [size]
        if size is not None and not all(type(side) is int and side > 0 for side in sides):
            raise ValueError("should be a number of pixels, such as 32, or [height,width]")
        return size


_OPTIONAL = {"folds", "fold", "stratify", "group_path", "train_fraction", "label_noise", "edges"}


class OwnData(TensorData, extra="allow"):
    edges: bool = False

    def call(self) -> dict[str, Any]:
        """Without the optional keys that are not in use, which the class need not accept."""
        return self.model_dump(exclude=_OPTIONAL - self.model_dump(exclude_defaults=True).keys())

    def fold_overrides(self) -> list[str]:
        """With `++`, since the user's YAML file may or may not have the key."""
        return [f"++{line}" for line in super().fold_overrides()]


DATA_SOURCES: dict[str, type[TargetConfig]] = {
    "mlplab.data.FashionMNIST": ImageData,
    "mlplab.data.MNIST": ImageData,
    "mlplab.data.KMNIST": ImageData,
    "mlplab.data.CIFAR10": ImageData,
    "mlplab.data.Xor": DataConfig,
    "mlplab.data.Spirals": GeneratedData,
    "mlplab.data.Moons": GeneratedData,
    "mlplab.data.Circles": GeneratedData,
    "mlplab.data.Arrays": ArraysData,
    "mlplab.data.ImageFolder": ImageFolderData,
}
