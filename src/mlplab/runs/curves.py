"""A trial's TensorBoard file. It is only ever appended to, or cut back to an earlier length."""

import json
import math
import os
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from itertools import pairwise
from pathlib import Path

from google.protobuf.message import DecodeError  # type: ignore[import-untyped]
from tensorboard.compat.proto.event_pb2 import Event
from tensorboard.compat.proto.summary_pb2 import DataClass, Summary, SummaryMetadata
from tensorboard.compat.proto.tensor_pb2 import TensorProto
from tensorboard.plugins.hparams import api_pb2, metadata
from tensorboard.plugins.hparams.plugin_data_pb2 import HParamsPluginData
from tensorboard.summary.writer.record_writer import RecordWriter

from mlplab.config.keys import flatten
from mlplab.errors import InputError
from mlplab.runs.damage import event_ends
from mlplab.runs.files import Damaged, open_file, remove_unless_plain, write_atomically
from mlplab.runs.metrics import Metrics, higher_is_better
from mlplab.runs.ranking import with_defaults
from mlplab.runs.trial import EVENTS, Record, Setting, Trial

SCALAR = SummaryMetadata(
    plugin_data={"plugin_name": "scalars"}, data_class=DataClass.DATA_CLASS_SCALAR
)
# The HParams columns that every trial has. A trial that lacks a column passes every filter on it
# and gets no line in parallel coordinates, and a column of mixed types cannot be sorted.
_TEXT = """data data.standardize model model.activation model.embedding model.hidden_sizes
model.init model.norm optimizer optimizer.nesterov schedule loss.class_weight monitor
checkpoint"""
_NUMBERS = """data.batch_size data.fold data.label_noise data.noise data.rows data.train_fraction
model.dropout optimizer.lr optimizer.momentum optimizer.weight_decay optimizer.alpha
optimizer.beta1 optimizer.beta2 optimizer.eps schedule.warmup loss.label_smoothing patience seed
trainer.gradient_clip_val trainer.max_epochs model.depth model.width parameters
average data.split_seed model.embedding_size model.embedding_frequency model.init_scale"""
COLUMNS: dict[str, type] = dict.fromkeys(_TEXT.split(), str)
COLUMNS |= dict.fromkeys(_NUMBERS.split(), float)
# A plain TensorBoard starts with the first five columns that differ, in alphabetical order. These
# differ whenever the sizes or the optimiser do, and would crowd out the learning rate.
_STORED_AS = {"model.width": "width", "model.depth": "depth"} | {
    f"optimizer.{key}": f"optimizer.options.{key}" for key in ("alpha", "beta1", "beta2", "eps")
}
_EVENT_DATA = slice(12, -4)  # between its length and checksum, and another checksum
_TAIL = 2**12  # bytes: enough for the event that ends a trial's file


class EventFile:
    """Opens the file for each write: thousands of trials cost no threads and no descriptors."""

    def __init__(self, trial: Trial) -> None:
        self.trial, self.path = trial, trial.events

    def rewind(self, size: int, history: list[Metrics]) -> None:
        """Go back to when the file had this size and the trial this history."""
        remove_unless_plain(self.path)
        if self.path.exists():
            self._part_from_copies()
            if 0 < size <= self.size:
                os.truncate(self.path, size)
                return
            self.path.unlink()
        self.path = self.trial.folder / EVENTS.format(time.time_ns())
        # Only each run's own values: TensorBoard then works out the columns from all of them.
        hparams = hparams_summary(_stored_cells(self.trial.record))
        self._append([Event(file_version="brain.Event:2"), Event(summary={"value": [hparams]})])
        for epoch, metrics in enumerate(history, 1):
            self.add_scalars(metrics, epoch)

    @property
    def size(self) -> int:
        return self.path.stat().st_size

    def add_scalars(self, scalars: Mapping[str, float | None], step: int) -> None:
        event = Event(step=step)
        for tag, value in scalars.items():
            if value is not None:
                event.summary.value.add(tag=tag, simple_value=value)
        self._append([event])

    def add(self, values: Iterable[Summary.Value], step: int) -> None:
        self._append([Event(summary=Summary(value=values), step=step)])

    def add_result(self, metrics: Metrics, epoch: int) -> None:
        """The leaderboard's figures, once: HParams shows each metric's last value."""
        if self.trial.record.monitor is None:  # the test split's were then logged at each epoch
            metrics = {name: v for name, v in metrics.items() if not name.startswith("test/")}
        self.add_scalars(result_scalars(metrics, epoch), epoch)

    def add_average(self, mean: float | None, epoch: int) -> None:
        """The monitor's mean over the trial's repeats, if the trial has ended and that is news."""
        monitor = str(self.trial.record.monitor)
        tag = f"average/{monitor}"  # the first metric in alphabetical order, so HParams shows it
        try:
            with open_file(self.path) as file:
                file.seek(max(0, os.fstat(file.fileno()).st_size - _TAIL))
                tail = file.read()
        except Damaged:
            return
        if b"best/epoch" not in tail or (mean is None and tag.encode() not in tail):
            return
        if mean is None:  # a value cannot be taken back, but it can be sent to the bottom
            mean = -math.inf if higher_is_better(monitor) else math.inf
        # best/epoch comes again, since a file whose last event lacks it counts as cut short.
        summary = Summary(value=[_tensor_scalar(tag, mean), _tensor_scalar("best/epoch", epoch)])
        if not tail[:-4].endswith(summary.SerializeToString()):  # the last four are a checksum
            self._part_from_copies()
            self._append([Event(summary=summary, step=epoch)])

    def _part_from_copies(self) -> None:
        """Writing to a hard link, as `cp -al` makes, would change the other copy too."""
        if self.path.stat().st_nlink > 1:
            write_atomically(self.path, self.path.read_bytes())

    def _append(self, events: Iterable[Event]) -> None:
        with self.path.open("ab") as file:
            for event in events:
                event.wall_time = time.time()
                RecordWriter(file).write(event.SerializeToString())


def read_events(path: Path) -> Iterator[Event]:
    """The whole ones. TensorBoard's own reader checks the sums in Python, which is too slow."""
    with open_file(path) as file:
        for start, end in pairwise([0, *event_ends(file)]):
            file.seek(start)
            yield Event.FromString(file.read(end - start)[_EVENT_DATA])


def logged_scalars(path: Path, prefixes: tuple[str, ...]) -> dict[int, Metrics]:
    """By epoch, the tags that begin with one of these. After a fault, those before it stand."""
    epochs: dict[int, Metrics] = {}
    with suppress(OSError, InputError, DecodeError):
        for event in read_events(path):
            for value in event.summary.value:
                if value.tag.startswith(prefixes) and value.HasField("simple_value"):
                    epochs.setdefault(event.step, {})[value.tag] = value.simple_value
    return epochs


def result_scalars(metrics: Metrics, epoch: int) -> Metrics:
    """Under best/, but for the test split's, which HParams must not show at first."""
    best = {f"best/{k}": v for k, v in metrics.items() if not k.startswith("test/")}
    test = {k: v for k, v in metrics.items() if k.startswith("test/")}
    return best | {"best/epoch": epoch} | test


def trial_settings(record: Record) -> dict[str, Setting]:
    """Every key of the config and of the sweep, a name for each group, and the network's size."""
    config = with_defaults(record.config)
    found = record.swept | flatten(config) | {"parameters": record.parameters}
    for group in ("optimizer", "schedule"):
        found[group] = record.swept.get(group) or found.get(f"{group}.name")
    for group in ("data", "model"):
        target = str(found.get(f"{group}._target_"))
        found[group] = record.choices.get(group) if target.startswith("mlplab.") else target
    if isinstance(path := config["data"].get("path"), str):
        found["data"] = Path(path).name
    if isinstance(sizes := config["model"].get("hidden_sizes"), list):
        found["model.depth"] = len(sizes)
        found["model.width"] = found.get("model.width") or max(sizes, default=0)
    return found


def as_cell(value: Setting, kind: type) -> float | str:
    """A setting that is null, or that the trial does not have, is 0 or `none`."""
    if kind is float:
        return float(value or 0)
    if value is None:
        return "none"
    return value if isinstance(value, str) else json.dumps(value)


def _stored_cells(record: Record) -> dict[str, float | str]:
    """The columns that every trial has, and any other key that this one's sweep varies."""
    settings = trial_settings(record)
    if isinstance(rates := record.config["model"].get("dropout"), list):
        settings["model.dropout"] = max(rates, default=0)
    cells = {}
    for key, kind in COLUMNS.items():
        value = settings.get(key)
        unfit = kind is float and isinstance(value, str)  # as in a class of the user's own
        cells[_STORED_AS.get(key, key)] = as_cell(None if unfit else value, kind)
    for key, value in record.swept.items():
        if key not in COLUMNS and value is not None:
            cells[key] = as_cell(value, float if type(value) in (int, float) else str)
    return cells


def hparams_summary(cells: Mapping[str, float | str]) -> Summary.Value:
    """It names no group, so TensorBoard goes by the run's name and never merges two rows."""
    data = HParamsPluginData()
    hparams = data.session_start_info.hparams
    for key, value in cells.items():
        if isinstance(value, str):
            hparams[key].string_value = value
        else:
            hparams[key].number_value = value
    return _plugin_summary(metadata.SESSION_START_INFO_TAG, data)


def experiment_summary(experiment: api_pb2.Experiment) -> Summary.Value:
    return _plugin_summary(metadata.EXPERIMENT_TAG, HParamsPluginData(experiment=experiment))


def _plugin_summary(tag: str, data: HParamsPluginData) -> Summary.Value:
    about = SummaryMetadata(
        plugin_data={"plugin_name": metadata.PLUGIN_NAME, "content": data.SerializeToString()},
        data_class=DataClass.DATA_CLASS_TENSOR,
    )
    return Summary.Value(tag=tag, metadata=about, tensor=metadata.NULL_TENSOR)


def _tensor_scalar(tag: str, value: float) -> Summary.Value:
    """Not a `simple_value`, which is kept for what a trial computed from its own config alone."""
    tensor = TensorProto(dtype="DT_FLOAT", float_val=[value])
    return Summary.Value(tag=tag, tensor=tensor, metadata=SCALAR)
