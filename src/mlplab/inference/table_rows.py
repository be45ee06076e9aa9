"""A table's new rows, read for models that may differ in the columns that they use."""

from collections.abc import Hashable, Sequence
from typing import Any

from torch import Tensor

from mlplab.data.info import DataInfo
from mlplab.data.table.frame import Frame, Spelling
from mlplab.data.table.recorded import encode, notes_on, read_new_rows


class TableRows:
    """The source is read once for each set of columns, which usually means once."""

    def __init__(
        self,
        source: Any,
        infos: Sequence[DataInfo],
        spelling: Spelling | None = None,
        as_spelt: Sequence[str] = (),
    ) -> None:
        self._infos: dict[Hashable, list[DataInfo]] = {}
        for info in infos:
            self._infos.setdefault(_reading(info), []).append(info)
        self._frames = {
            key: read_new_rows(source, alike[0], spelling, as_spelt)
            for key, alike in self._infos.items()
        }
        self.frame: Frame = next(iter(self._frames.values()))

    def encode(self, info: DataInfo) -> Tensor:
        return encode(self._frames[_reading(info)], info)

    def notes(self) -> list[str]:
        found = (notes_on(frame, self._infos[key]) for key, frame in self._frames.items())
        return list(dict.fromkeys(note for notes in found for note in notes))


def _reading(info: DataInfo) -> Hashable:
    """Equal for models that read a file in the same way."""
    columns = frozenset((column["name"], column["kind"]) for column in info.details["columns"])
    return columns, repr(info.details.get("missing"))
