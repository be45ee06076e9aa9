"""A table's new rows, read for models that may differ in the columns that they use."""

from collections.abc import Hashable, Sequence
from typing import Any

from torch import Tensor

from mlplab.data.info import DataInfo
from mlplab.data.table.frame import Frame, Spelling
from mlplab.data.table.recorded import encode, notes_on, read_new_rows


class TableRows:
    """The source is read once for each set of columns, which usually means once.

    The columns in `as_spelt` stay text in `frame`, so that 007 does not become 7.
    """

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
            key: read_new_rows(source, _with_text(alike[0], as_spelt), spelling)
            for key, alike in self._infos.items()
        }
        self.frame: Frame = next(iter(self._frames.values()))

    def encode(self, info: DataInfo) -> Tensor:
        return encode(self._frames[_reading(info)], info)

    def notes(self) -> list[str]:
        found = (notes_on(frame, self._infos[key]) for key, frame in self._frames.items())
        return list(dict.fromkeys(note for notes in found for note in notes))


def _with_text(info: DataInfo, names: Sequence[str]) -> DataInfo:
    """The reader keeps a category's spelling, and one that is unused changes no input."""
    unused = [{"name": name, "kind": "category", "unused": True} for name in names]
    details = info.details | {"columns": info.details["columns"] + unused}
    return info.model_copy(update={"details": details})


def _reading(info: DataInfo) -> Hashable:
    """Equal for models that read a file in the same way."""
    columns = frozenset((column["name"], column["kind"]) for column in info.details["columns"])
    return columns, repr(info.details.get("missing"))
