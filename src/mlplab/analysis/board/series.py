"""An event file's contents, as one series of points for each tag."""

import hashlib
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from google.protobuf.message import DecodeError  # type: ignore[import-untyped]
from tensorboard import data_compat, dataclass_compat
from tensorboard.compat.proto.event_pb2 import Event
from tensorboard.compat.proto.summary_pb2 import DataClass, SummaryMetadata
from tensorboard.util.tensor_util import make_ndarray

from mlplab.errors import InputError
from mlplab.runs.curves import SCALAR, read_events


class Point(NamedTuple):
    step: int
    wall_time: float
    value: Any  # a number, an array, or the keys of some blobs


class Series(NamedTuple):
    metadata: SummaryMetadata
    points: list[Point]


@dataclass
class Logged:
    series: dict[str, Series] = field(default_factory=dict)  # by tag
    blobs: dict[str, bytes] = field(default_factory=dict)  # pictures and graphs, by their hash

    @classmethod
    def read(cls, path: Path) -> "Logged":
        """Up to the first fault."""
        logged = cls()
        known: dict[str, SummaryMetadata] = {}
        with suppress(OSError, InputError, DecodeError, ValueError, TypeError):
            for event in read_events(path):
                logged._add_event(event, known)
        return logged

    def _add_event(self, event: Event, known: dict[str, SummaryMetadata]) -> None:
        values = event.summary.value
        if values and all(value.HasField("simple_value") for value in values):
            for value in values:  # nearly all events are these, and migrating is far slower
                self._add(value.tag, SCALAR, event, value.simple_value)
            return
        for migrated in dataclass_compat.migrate_event(data_compat.migrate_event(event), known):
            for value in migrated.summary.value:
                tag = value.tag
                metadata = self.series[tag].metadata if tag in self.series else value.metadata
                if metadata.plugin_data.plugin_name == "hparams" or not metadata.data_class:
                    continue  # the board makes its own HParams, from the records
                self._add(tag, metadata, event, self._unpacked(value.tensor, metadata))

    def _unpacked(self, tensor: Any, metadata: SummaryMetadata) -> Any:
        if metadata.data_class == DataClass.DATA_CLASS_BLOB_SEQUENCE:
            keys = [hashlib.sha256(blob).hexdigest() for blob in tensor.string_val]
            self.blobs.update(zip(keys, tensor.string_val, strict=True))
            return keys
        array = make_ndarray(tensor)
        return array.item() if metadata.data_class == DataClass.DATA_CLASS_SCALAR else array

    def _add(self, tag: str, metadata: SummaryMetadata, event: Event, value: Any) -> None:
        if tag not in self.series:
            self.series[tag] = Series(metadata, [])
        self.series[tag].points.append(Point(event.step, event.wall_time, value))
