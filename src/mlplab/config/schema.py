"""What a trial's config may hold. Needs no torch, so most mistakes are found at once.

conf/ has the defaults that users get. Those here fill in for keys that a stored config lacks, so
they must never change.
"""

import re
from typing import Annotated, Any, Literal, Self

from pydantic import (
    BeforeValidator,
    Field,
    NonNegativeFloat,
    PositiveFloat,
    PositiveInt,
    SerializeAsAny,
    ValidationInfo,
    field_validator,
    model_validator,
)

from mlplab.config.data import DATA_SOURCES, DataConfig, Name, Names, OwnData, PathName
from mlplab.config.optimizers import OPTIMIZERS, OptimizerConfig, OwnOptimizer
from mlplab.config.section import ByRows, Fraction, OwnPart, Section, TargetConfig, as_one_of
from mlplab.config.table import TableData
from mlplab.data.info import MOST_JUMPS, QUANTILES, DataInfo
from mlplab.models.activations import ACTIVATIONS
from mlplab.models.builder import BiasInit, EmbeddingName, Init, Norm, parse_hidden_sizes
from mlplab.models.layers import Layer, dropout_rates, mlp_layers
from mlplab.monitors import MONITORS, higher_is_better


class MLPConfig(TargetConfig):
    hidden_sizes: Annotated[tuple[int, ...], BeforeValidator(parse_hidden_sizes)] = (256,)
    width: PositiveInt | None = None
    depth: Annotated[int, Field(ge=0, le=1000)] | None = None
    activation: str | OwnPart = "relu"
    init: Init = "auto"
    init_scale: PositiveFloat = 1.0
    bias_init: BiasInit = "auto"
    dropout: float | list[float] = 0.0
    norm: Norm = "none"
    embedding: EmbeddingName = "none"
    embedding_size: Annotated[int, Field(ge=1, le=QUANTILES)] = 8
    embedding_jumps: Annotated[int, Field(ge=0, le=MOST_JUMPS)] = 0
    embedding_dropout: Fraction = 0.0
    embedding_frequency: PositiveFloat = 0.3
    embedding_haste: PositiveFloat | None = 1.0

    @model_validator(mode="after")
    def _sizes_from_width_and_depth(self) -> Self:
        """Either may be left out, and is then that of `hidden_sizes`."""
        sizes = self.hidden_sizes
        if self.width is not None or self.depth is not None:
            if self.width is None and len(set(sizes)) != 1:
                raise ValueError("model.depth needs model.width, or hidden sizes of one width")
            depth = len(sizes) if self.depth is None else self.depth
            vars(self)["hidden_sizes"] = sizes = (self.width or sizes[0],) * depth
        dropout_rates(self.dropout, len(sizes))
        return self

    @field_validator("activation", mode="wrap")
    @classmethod
    def _built_in_or_own(cls, given: Any, _: Any) -> str | OwnPart:
        if isinstance(given, dict):
            return OwnPart.model_validate(given)
        if not (isinstance(given, str) and given in ACTIVATIONS):
            names, own = ", ".join(map(repr, ACTIVATIONS)), "{_target_:torch.nn.Softplus}"
            raise ValueError(f"should be one of {names}, or your own, as in {own}")
        return given

    @field_validator("dropout", mode="wrap")
    @classmethod
    def _rates(cls, given: Any, _: Any) -> float | list[float]:
        rates = given if isinstance(given, list) else [given]
        if not all(type(rate) in (int, float) and 0 <= rate < 1 for rate in rates):
            raise ValueError("should be at least 0 and less than 1, or a list of such rates")
        return list(map(float, given)) if isinstance(given, list) else float(given)

    def for_data(self, info: DataInfo) -> dict[str, Any]:
        """The arguments of either MLP, after its numbers of inputs and outputs."""
        arguments = self.model_dump(exclude={"target_class", "width", "depth"})
        return arguments | {"quantiles": info.quantiles, "jumps": info.jumps or ()}

    def layers(self, info: DataInfo) -> tuple[Layer, ...]:
        return mlp_layers(info.in_features, info.out_features, **self.for_data(info))


class OwnModel(OwnPart):
    @model_validator(mode="before")
    @classmethod
    def _spell_sizes_as_a_list(cls, values: dict[str, Any]) -> dict[str, Any]:
        if "hidden_sizes" in values:
            return values | {"hidden_sizes": list(parse_hidden_sizes(values["hidden_sizes"]))}
        return values


API_MLP, SCRATCH_MLP = "mlplab.models.ApiMLP", "mlplab.models.ScratchMLP"
# Everything that mlplab ships. Any other target is the user's own code.
SHIPPED: dict[str, dict[str, type[TargetConfig]]] = {
    "model": {API_MLP: MLPConfig, SCRATCH_MLP: MLPConfig},
    "data": DATA_SOURCES | {"mlplab.data.Table": TableData},
}


class ScheduleConfig(Section):
    name: Literal["constant", "cosine", "one_cycle", "step"] = "constant"
    warmup: Fraction = 0.0


class StepSchedule(ScheduleConfig):
    step_size: PositiveInt | None = None
    gamma: Annotated[float, Field(gt=0, le=1)] = 0.1


class LossConfig(Section):
    label_smoothing: Fraction = 0.0
    class_weight: Literal["balanced"] | list[float] | dict[str, float] | None = None

    @field_validator("class_weight", mode="wrap")
    @classmethod
    def _positive_weights(cls, given: Any, check: Any) -> Any:
        weights = list(given.values()) if isinstance(given, dict) else given
        if given not in (None, "balanced") and not (
            isinstance(weights, list) and all(type(w) in (int, float) and w > 0 for w in weights)
        ):
            raise ValueError("should be balanced, or weights above 0 such as [1,5] or {yes:5}")
        return check({str(k): w for k, w in given.items()} if isinstance(given, dict) else given)


class OwnLoss(OwnPart, LossConfig):
    @field_validator("class_weight")
    @classmethod
    def _weighs_for_itself(cls, given: Any) -> None:
        if given is not None:
            raise ValueError("a loss of your own must weigh the classes itself")


class OwnMetric(OwnPart):
    direction: Literal["max", "min"]
    takes: Literal["answers", "probabilities"] = "answers"
    name: Annotated[str, Field(pattern=r"^\w+$")]

    @model_validator(mode="before")
    @classmethod
    def _named_after_its_function(cls, values: dict[str, Any]) -> dict[str, Any]:
        name = re.split("[.:]", str(values.get("_target_", "metric")))[-1]
        return {"name": name, "direction": None} | values

    @field_validator("name")
    @classmethod
    def _not_built_in(cls, name: str) -> str:
        if f"val/{name}" in MONITORS:
            raise ValueError(f"a built-in metric has this name, so set metric.name=my_{name}")
        return name

    @property
    def label(self) -> str:
        """Its name in results. Whoever reads those tells from the ending which way is better."""
        if higher_is_better(self.name) == (self.direction == "max"):
            return self.name
        return f"{self.name}_score" if self.direction == "max" else f"{self.name}_error"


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
    model: SerializeAsAny[TargetConfig]
    optimizer: SerializeAsAny[OptimizerConfig]
    schedule: SerializeAsAny[ScheduleConfig] = Field(default_factory=ScheduleConfig)
    loss: SerializeAsAny[LossConfig] = Field(default_factory=LossConfig)
    metric: OwnMetric | None = None
    trainer: TrainerConfig = Field(default_factory=TrainerConfig)
    seed: int = 0
    monitor: str = "auto"
    decision: Literal["auto", "likeliest", "balanced"] = "likeliest"
    checkpoint: Literal["auto", "best", "least_loss", "last"] = "best"
    average: Fraction = 0.0
    init_from: PathName | None = None
    patience: PositiveInt | None = None
    engine: Literal["auto", "stacked", "autograd"] = "auto"
    ensemble: bool = False
    watch: bool | Literal["auto"] = False
    workers: PositiveInt | None = None
    save_seconds: NonNegativeFloat = 30.0
    name: Name | None = None
    tags: Names = []
    notes: Name | None = None

    @field_validator("data", "model", mode="before")
    @classmethod
    def _by_target(cls, values: Any, info: ValidationInfo) -> Any:
        group = str(info.field_name)
        own = OwnData if group == "data" else OwnModel
        return as_one_of(SHIPPED[group], values, "_target_", own, info)

    @field_validator("optimizer", mode="before")
    @classmethod
    def _by_name(cls, values: Any, info: ValidationInfo) -> Any:
        if _names_a_target(values):
            return OwnOptimizer.model_validate(values)
        return as_one_of(OPTIMIZERS, _without_target(values), "name", OptimizerConfig, info)

    @field_validator("loss", mode="before")
    @classmethod
    def _built_in_or_own(cls, values: Any) -> Any:
        return (
            OwnLoss.model_validate(values) if _names_a_target(values) else _without_target(values)
        )

    @field_validator("metric", mode="before")
    @classmethod
    def _unless_all_null(cls, values: Any) -> Any:
        if not isinstance(values, dict):
            return values
        ours = ("_target_", *OwnMetric.model_fields)
        return {k: v for k, v in values.items() if v is not None or k not in ours} or None

    @field_validator("monitor")
    @classmethod
    def _a_known_metric(cls, monitor: str, info: ValidationInfo) -> str:
        if "metric" not in info.data:  # it is wrong, which is reported already
            return monitor
        known = ["auto", *MONITORS]
        if own := info.data["metric"]:
            known.append(f"val/{own.label}")
            if monitor in ("val/metric", f"val/{own.name}"):
                return known[-1]
        if monitor not in known:
            raise ValueError(f"should be one of {', '.join(map(repr, known))}")
        return monitor

    @field_validator("schedule", mode="before")
    @classmethod
    def _schedule_by_name(cls, values: Any, info: ValidationInfo) -> Any:
        return as_one_of({"step": StepSchedule}, values, "name", ScheduleConfig, info)

    @property
    def mlp(self) -> MLPConfig:
        """The model's settings, where it is known to be a built-in one."""
        assert isinstance(self.model, MLPConfig)
        return self.model

    @property
    def needs_jumps(self) -> bool:
        ramps = isinstance(self.model, MLPConfig) and self.model.embedding == "piecewise_linear"
        return ramps and self.mlp.embedding_jumps > 0

    @property
    def own_parts(self) -> dict[str, OwnPart]:
        """The user's own activation, optimiser, loss and metric, by key."""
        activation = self.model.activation if isinstance(self.model, MLPConfig) else None
        parts = {
            "model.activation": activation,
            "optimizer": self.optimizer,
            "loss": self.loss,
            "metric": self.metric,
        }
        return {key: part for key, part in parts.items() if isinstance(part, OwnPart)}


def _names_a_target(values: Any) -> bool:
    return isinstance(values, dict) and values.get("_target_") is not None


def _without_target(values: Any) -> Any:
    """conf/ holds `_target_: null`, so that setting it needs no plus sign."""
    if isinstance(values, dict):
        return {key: value for key, value in values.items() if key != "_target_"}
    return values
