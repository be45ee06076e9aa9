"""The `data` section for a table. Its defaults never change: see schema.py."""

from typing import Annotated, Any, Literal

from pydantic import PlainSerializer, PositiveInt, field_validator

from mlplab.config.data import Name, Names, PathName, SplitData
from mlplab.config.section import Fraction


class TableData(SplitData):
    path: PathName
    # A lone target is stored as a name, as it always was.
    target: Annotated[Names, PlainSerializer(lambda names: names[0] if len(names) == 1 else names)]
    task: Literal["auto", "classification", "regression"] = "auto"
    drop: Names = []
    keep: Names = []
    categorical: Names = []
    max_categories: PositiveInt | None = 100
    test_path: PathName | None = None
    test_fraction: Fraction = 0.2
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
        if value is None or value == []:
            raise ValueError("data=table needs data.path=FILE and data.target=COLUMN")
        return value
