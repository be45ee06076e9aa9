"""What a trial's config may hold. Needs no torch, so most mistakes are found at once.

conf/ has the defaults that users get. Those here fill in for keys that a stored config lacks, so
they must never change.
"""

from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PlainSerializer,
    PositiveFloat,
    PositiveInt,
    SerializeAsAny,
    ValidationInfo,
    WrapValidator,
    field_validator,
    model_validator,
)

from mlplab.models.builder import ActivationName, BiasInit, Init, Norm, parse_hidden_sizes

Fraction = Annotated[float, Field(ge=0, lt=1)]
# Absolute, so that a stored config means the same from any working directory. The context of a
# validation is the directory that the command was given in.
PathName = Annotated[
    str,
    AfterValidator(
        lambda path, at: str(Path(at.context or "", Path(path).expanduser()).absolute())
    ),
]
# null in a config, and 0 here, until the number of rows settles it.
ByRows = Annotated[
    PositiveInt,
    WrapValidator(lambda value, check: 0 if value is None else check(value)),
    PlainSerializer(lambda value: value or None),
]
# Hydra reads `2024` as a number, and a single name needs no brackets.
Name = Annotated[str, BeforeValidator(lambda v: str(v) if isinstance(v, int | float) else v)]
Names = Annotated[list[Name], BeforeValidator(lambda v: v if isinstance(v, list) else [v])]


def no_such_key(known: list[str]) -> str:
    hint = ". For a file of your own, add data=table" if "mirror" in known else ""
    return f"no such key; choose from {', '.join(known)}{hint}"


class UnknownKey(ValueError):
    def __init__(self, key: str, value: Any, known: list[str]) -> None:
        super().__init__(no_such_key(known))
        self.key, self.value = key, value


class Section(BaseModel):
    model_config = ConfigDict(
        frozen=True, strict=True, allow_inf_nan=False, serialize_by_alias=True, defer_build=True
    )

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown_keys(cls, values: Any) -> Any:
        if isinstance(values, dict) and cls.model_config.get("extra") != "allow":
            known = [field.alias or name for name, field in cls.model_fields.items()]
            for key in values:
                if key not in known:
                    raise UnknownKey(key, values[key], known)
        return values


class Target(Section):
    """A class to call, and its arguments."""

    target_class: str = Field(alias="_target_")

    def arguments(self) -> dict[str, Any]:
        return self.model_dump(exclude={"target_class"})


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
    encoding: Name | None = None
    delimiter: Literal["comma", "semicolon", "tab", "pipe", "space"] | None = None
    decimal: Literal["point", "comma"] | None = None
    date_order: Literal["dmy", "mdy"] | None = None
    sheet: Name | None = None
    missing: Names = []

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


class MLPConfig(Target):
    hidden_sizes: Annotated[tuple[int, ...], BeforeValidator(parse_hidden_sizes)] = (256,)
    activation: ActivationName = "relu"
    init: Init = "auto"
    bias_init: BiasInit = "auto"
    dropout: Fraction = 0.0
    norm: Norm = "none"


class OwnModel(Target, extra="allow"):
    @model_validator(mode="before")
    @classmethod
    def _spell_sizes_as_a_list(cls, values: dict[str, Any]) -> dict[str, Any]:
        if "hidden_sizes" in values:
            return values | {"hidden_sizes": list(parse_hidden_sizes(values["hidden_sizes"]))}
        return values


API_MLP, SCRATCH_MLP = "mlplab.models.ApiMLP", "mlplab.models.ScratchMLP"
# Everything that mlplab ships. Any other target is the user's own code.
SHIPPED: dict[str, dict[str, type[Target]]] = {
    "model": {API_MLP: MLPConfig, SCRATCH_MLP: MLPConfig},
    "data": {
        "mlplab.data.FashionMNIST": ImageData,
        "mlplab.data.MNIST": ImageData,
        "mlplab.data.KMNIST": ImageData,
        "mlplab.data.CIFAR10": ImageData,
        "mlplab.data.Xor": DataConfig,
        "mlplab.data.Spirals": GeneratedData,
        "mlplab.data.Moons": GeneratedData,
        "mlplab.data.Circles": GeneratedData,
        "mlplab.data.Table": TableData,
    },
}


class OptimizerConfig(Section):
    name: Literal["sgd", "adamw"]
    lr: PositiveFloat
    weight_decay: NonNegativeFloat = 0.0


class SGDConfig(OptimizerConfig):
    momentum: Fraction = 0.0


class AdamWConfig(OptimizerConfig):
    beta1: Fraction = 0.9
    beta2: Fraction = 0.999
    eps: PositiveFloat = 1e-8


OPTIMIZERS: dict[str, type[OptimizerConfig]] = {"sgd": SGDConfig, "adamw": AdamWConfig}


class ScheduleConfig(Section):
    name: Literal["constant", "cosine", "one_cycle"] = "constant"
    warmup: Fraction = 0.0


class LossConfig(Section):
    label_smoothing: Fraction = 0.0


class TrainerConfig(Section, extra="allow"):
    """Lightning checks the arguments that are not named here."""

    accelerator: Literal["auto", "cpu", "gpu"] = "auto"
    max_epochs: ByRows = 10
    precision: str | int | None = None
    gradient_clip_val: NonNegativeFloat | None = None

    @property
    def float64(self) -> bool:
        return str(self.precision).startswith("64")

    @property
    def others(self) -> dict[str, Any]:
        return {key: value for key, value in (self.model_extra or {}).items() if value is not None}


class TrialConfig(Section):
    data: SerializeAsAny[DataConfig]
    model: SerializeAsAny[Target]
    optimizer: SerializeAsAny[OptimizerConfig]
    schedule: ScheduleConfig = Field(default_factory=ScheduleConfig)
    loss: LossConfig = Field(default_factory=LossConfig)
    trainer: TrainerConfig = Field(default_factory=TrainerConfig)
    seed: int = 0
    monitor: Literal["auto", "val/acc", "val/balanced_acc", "val/loss", "val/rmse", "val/r2"] = (
        "auto"
    )
    patience: PositiveInt | None = None
    engine: Literal["auto", "stacked", "autograd"] = "auto"
    watch: bool | Literal["auto"] = False
    workers: PositiveInt | None = None
    save_seconds: NonNegativeFloat = 30.0

    @field_validator("data", "model", mode="before")
    @classmethod
    def _by_target(cls, values: Any, info: ValidationInfo) -> Any:
        group = str(info.field_name)
        own = OwnData if group == "data" else OwnModel
        return _as_one_of(SHIPPED[group], values, "_target_", own, info)

    @field_validator("optimizer", mode="before")
    @classmethod
    def _by_name(cls, values: Any, info: ValidationInfo) -> Any:
        return _as_one_of(OPTIMIZERS, values, "name", OptimizerConfig, info)

    @property
    def mlp(self) -> MLPConfig:
        """The model's settings, where it is known to be a built-in one."""
        assert isinstance(self.model, MLPConfig)
        return self.model


def _as_one_of(
    kinds: dict[str, Any], values: Any, key: str, otherwise: type[Section], info: ValidationInfo
) -> Any:
    if not isinstance(values, dict):
        return values
    return kinds.get(str(values.get(key)), otherwise).model_validate(values, context=info.context)
