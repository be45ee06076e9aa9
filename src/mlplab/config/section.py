"""What every section of a config is built from."""

from typing import Annotated, Any

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    PlainSerializer,
    PositiveInt,
    ValidationInfo,
    WrapValidator,
    model_validator,
)

Fraction = Annotated[float, Field(ge=0, lt=1)]
# null in a config, and 0 here, until the number of rows settles it.
ByRows = Annotated[
    PositiveInt,
    ValidationInfo,
    WrapValidator(lambda value, check: 0 if value is None else check(value)),
    PlainSerializer(lambda value: value or None),
]


def no_such_key(known: list[str]) -> str:
    if not known:  # as for model.activation._target_, where the activation is only a name
        return "to add a key here, write a plus sign before it"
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


class TargetConfig(Section):
    """A class to call, and its arguments."""

    target_class: str = Field(alias="_target_")

    def arguments(self) -> dict[str, Any]:
        return self.model_dump(exclude={"target_class"})


class OwnPart(TargetConfig, extra="allow"):
    """A class or function of the user's own. Any other keys are its arguments."""


def as_one_of(
    kinds: dict[str, Any], values: Any, key: str, otherwise: type[Section], info: ValidationInfo
) -> Any:
    if not isinstance(values, dict):
        return values
    return kinds.get(str(values.get(key)), otherwise).model_validate(values, context=info.context)
