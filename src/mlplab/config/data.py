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

from mlplab.config.section import ByRows, Fraction, Target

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


class DataConfig(Target):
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


class TableData(SplitData):
    path: PathName
    target: Name
    task: Literal["auto", "classification", "regression"] = "auto"
    drop: Names = []
    keep: Names = []
    categorical: Names = []
    test_path: PathName | None = None
    test_fraction: Annotated[float, Field(gt=0, lt=1)] = 0.2
    folds: Annotated[int, Field(ge=2, le=100)] | None = None
    fold: NonNegativeInt | None = None
    group: Name | None = None
    time: Name | None = None
    duplicates: Literal["together", "anywhere"] = "together"
    header: bool | None = None
    encoding: Name | None = None
    delimiter: Literal["comma", "semicolon", "tab", "pipe", "space"] | None = None
    decimal: Literal["point", "comma"] | None = None
    date_order: Literal["dmy", "mdy"] | None = None
    sheet: Name | None = None
    missing: Names = []
    version: Literal[1, 2] = 1

    @field_validator("path", "target", mode="before")
    @classmethod
    def _given(cls, value: Any) -> Any:
        if value is None:
            raise ValueError("data=table needs data.path=FILE and data.target=COLUMN")
        return value

    @field_validator("fold")
    @classmethod
    def _one_of_the_folds(cls, fold: int | None, info: ValidationInfo) -> int | None:
        if fold is not None and fold >= (info.data.get("folds") or 0):
            raise ValueError("should be less than data.folds")
        return fold

    def fold_overrides(self) -> list[str]:
        return [f"data.fold={fold}" for fold in range(self.folds or 0) if self.fold is None]


class OwnData(SplitData, extra="allow"):
    pass


DATA_SOURCES: dict[str, type[Target]] = {
    "mlplab.data.FashionMNIST": ImageData,
    "mlplab.data.MNIST": ImageData,
    "mlplab.data.KMNIST": ImageData,
    "mlplab.data.CIFAR10": ImageData,
    "mlplab.data.Xor": DataConfig,
    "mlplab.data.Spirals": GeneratedData,
    "mlplab.data.Moons": GeneratedData,
    "mlplab.data.Circles": GeneratedData,
    "mlplab.data.Table": TableData,
}
