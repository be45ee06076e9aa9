"""The `search` section. It belongs to a sweep as a whole, not to a trial."""

from typing import Annotated, Any, Literal

from pydantic import Field, PositiveInt, SerializeAsAny, ValidationInfo, field_validator

from mlplab.config.section import Section, as_one_of

MAX_TRIALS = 20_000


class SearchConfig(Section):
    name: Literal["grid", "halving", "random", "tpe"] = "grid"


class HalvingConfig(SearchConfig):
    first_epoch: PositiveInt | None = None
    factor: Annotated[float, Field(gt=1)] = 3


class SamplingConfig(SearchConfig):
    trials: Annotated[int, Field(ge=1, le=MAX_TRIALS)] = 48
    batch: PositiveInt = 16
    seed: int = 0


_KINDS: dict[str, type[SearchConfig]] = {
    "halving": HalvingConfig,
    "random": SamplingConfig,
    "tpe": SamplingConfig,
}


class SearchSection(Section):
    search: SerializeAsAny[SearchConfig] = Field(default_factory=SearchConfig)

    @field_validator("search", mode="before")
    @classmethod
    def _by_name(cls, values: Any, info: ValidationInfo) -> Any:
        return as_one_of(_KINDS, values, "name", SearchConfig, info)
