"""Answers TensorBoard's questions about runs, tags and points."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from tensorboard import errors
from tensorboard.compat.proto.summary_pb2 import DataClass
from tensorboard.data import provider

from mlplab.analysis.board.series import Point, Series
from mlplab.analysis.board.snapshot import Folders

ByRunAndTag = dict[str, dict[str, Any]]
SCALARS, TENSORS = DataClass.DATA_CLASS_SCALAR, DataClass.DATA_CLASS_TENSOR
BLOBS = DataClass.DATA_CLASS_BLOB_SEQUENCE


class FolderProvider(provider.DataProvider):
    def __init__(self, folders: Folders) -> None:
        self.folders = folders

    def experiment_metadata(self, ctx: Any = None, **query: Any) -> provider.ExperimentMetadata:
        return provider.ExperimentMetadata(data_location=str(self.folders.root))

    def list_plugins(self, ctx: Any = None, **query: Any) -> set[str]:
        runs = self.folders.runs().values()
        return {found.metadata.plugin_data.plugin_name for run in runs for found in run.values()}

    def list_runs(self, ctx: Any = None, **query: Any) -> list[provider.Run]:
        return [
            provider.Run(name, name, next(iter(series.values())).points[0].wall_time)
            for name, series in self.folders.runs().items()
        ]

    def list_scalars(self, ctx: Any = None, **query: Any) -> ByRunAndTag:
        """The figures of the best epoch are left to HParams, so that they get no charts."""
        found: ByRunAndTag = {}
        for run, tag, series in self._select(SCALARS, query):
            is_figure = tag == "rank" or tag.startswith(("average/", "best/"))
            is_figure |= tag.startswith("test/") and len(series.points) == 1
            if not is_figure or query.get("run_tag_filter"):
                found.setdefault(run, {})[tag] = provider.ScalarTimeSeries(**_about(series))
        return found

    def list_tensors(self, ctx: Any = None, **query: Any) -> ByRunAndTag:
        return self._each(TENSORS, query, lambda found: provider.TensorTimeSeries(**_about(found)))

    def list_blob_sequences(self, ctx: Any = None, **query: Any) -> ByRunAndTag:
        def describe(series: Series) -> provider.BlobSequenceTimeSeries:
            longest = max(len(point.value) for point in series.points)
            return provider.BlobSequenceTimeSeries(max_length=longest, **_about(series))

        return self._each(BLOBS, query, describe)

    def read_last_scalars(self, ctx: Any = None, **query: Any) -> ByRunAndTag:
        return self._each(SCALARS, query, lambda found: provider.ScalarDatum(*found.points[-1]))

    def read_scalars(self, ctx: Any = None, **query: Any) -> ByRunAndTag:
        return self._points(SCALARS, query, provider.ScalarDatum)

    def read_tensors(self, ctx: Any = None, **query: Any) -> ByRunAndTag:
        return self._points(TENSORS, query, provider.TensorDatum)

    def read_blob_sequences(self, ctx: Any = None, **query: Any) -> ByRunAndTag:
        def datum(step: int, wall_time: float, keys: list[str]) -> provider.BlobSequenceDatum:
            blobs = tuple(map(provider.BlobReference, keys))
            return provider.BlobSequenceDatum(step, wall_time, blobs)

        return self._points(BLOBS, query, datum)

    def read_blob(self, ctx: Any = None, *, blob_key: str) -> bytes:
        if (blob := self.folders.blob(blob_key)) is None:
            raise errors.NotFoundError(blob_key)
        return blob

    def _points(self, kind: int, query: dict[str, Any], datum: Callable[..., Any]) -> ByRunAndTag:
        most = query["downsample"]
        return self._each(kind, query, lambda found: [datum(*p) for p in _thin(found.points, most)])

    def _each(self, kind: int, query: dict[str, Any], make: Callable[[Series], Any]) -> ByRunAndTag:
        found: ByRunAndTag = {}
        for run, tag, series in self._select(kind, query):
            found.setdefault(run, {})[tag] = make(series)
        return found

    def _select(self, kind: int, query: dict[str, Any]) -> Iterator[tuple[str, str, Series]]:
        runs = self.folders.runs()
        wanted = query.get("run_tag_filter") or provider.RunTagFilter()
        for run in runs if wanted.runs is None else wanted.runs & runs.keys():
            tags = runs[run]
            for tag in tags if wanted.tags is None else wanted.tags & tags.keys():
                metadata = tags[tag].metadata
                plugin = metadata.plugin_data.plugin_name
                if metadata.data_class == kind and plugin == query["plugin_name"]:
                    yield run, tag, tags[tag]


def _about(series: Series) -> dict[str, Any]:
    return {
        "max_step": max(point.step for point in series.points),
        "max_wall_time": series.points[-1].wall_time,
        "plugin_content": series.metadata.plugin_data.content,
        "description": series.metadata.summary_description,
        "display_name": series.metadata.display_name,
    }


def _thin(points: list[Point], most: int) -> list[Point]:
    """Evenly spaced ones, always with the last."""
    if len(points) <= most:
        return points
    return [points[i] for i in np.linspace(len(points) - 1, 0, most, dtype=int)[::-1]]
