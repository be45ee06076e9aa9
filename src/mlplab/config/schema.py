"""What a trial's config may hold. Needs no torch, so most mistakes are found at once.

conf/ has the defaults that users get. Those here fill in for keys that a stored config lacks, so
they must never change.
"""

from typing import Annotated, Any, Literal

from pydantic import (
    BeforeValidator,
    Field,
    NonNegativeFloat,
    PositiveInt,
    SerializeAsAny,
    ValidationInfo,
    field_validator,
    model_validator,
)

from mlplab.config.data import DataConfig, GeneratedData, ImageData, OwnData, TableData
from mlplab.config.optimizers import OPTIMIZERS, OptimizerConfig
from mlplab.config.section import ByRows, Fraction, Section, Target, as_one_of
from mlplab.data.info import DataInfo
from mlplab.models.builder import ActivationName, BiasInit, Init, Norm, parse_hidden_sizes
from mlplab.models.layers import Layer, mlp_layers


class MLPConfig(Target):
    hidden_sizes: Annotated[tuple[int, ...], BeforeValidator(parse_hidden_sizes)] = (256,)
    activation: ActivationName = "relu"
    init: Init = "auto"
    bias_init: BiasInit = "auto"
    dropout: Fraction = 0.0
    norm: Norm = "none"

    def layers(self, info: DataInfo) -> tuple[Layer, ...]:
        return mlp_layers(info.in_features, info.out_features, **self.arguments())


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
    decision: Literal["auto", "likeliest", "balanced"] = "likeliest"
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
        return as_one_of(SHIPPED[group], values, "_target_", own, info)

    @field_validator("optimizer", mode="before")
    @classmethod
    def _by_name(cls, values: Any, info: ValidationInfo) -> Any:
        return as_one_of(OPTIMIZERS, values, "name", OptimizerConfig, info)

    @property
    def mlp(self) -> MLPConfig:
        """The model's settings, where it is known to be a built-in one."""
        assert isinstance(self.model, MLPConfig)
        return self.model
