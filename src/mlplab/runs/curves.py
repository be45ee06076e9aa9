"""A trial's TensorBoard file. It is only ever appended to, or cut back to an earlier length."""

import os
import time
from collections.abc import Iterable, Mapping

from tensorboard.compat.proto.event_pb2 import Event
from tensorboard.compat.proto.summary_pb2 import Summary
from tensorboard.plugins.hparams.summary_v2 import hparams_pb
from tensorboard.summary.writer.record_writer import RecordWriter

from mlplab.models.builder import format_hidden_sizes
from mlplab.runs.files import remove_unless_plain, write_atomically
from mlplab.runs.metrics import Metrics
from mlplab.runs.trial import Setting, Trial


class EventFile:
    """Opens the file for each write: thousands of trials cost no threads and no descriptors."""

    def __init__(self, trial: Trial) -> None:
        self.trial, self.path = trial, trial.events

    def rewind(self, size: int, history: list[Metrics]) -> None:
        """Go back to when the file had this size and the trial this history."""
        remove_unless_plain(self.path)
        if self.path.exists() and self.path.stat().st_nlink > 1:
            # A hard link, as `cp -al` makes: writing in place would change the other copy too.
            with self.path.open("rb") as file:
                content = file.read(size)
            write_atomically(self.path, content)
        if self.path.exists() and 0 < size <= self.size:
            os.truncate(self.path, size)
            return
        self.path.write_bytes(b"")
        # Only each run's own values: TensorBoard then works out the columns from all of them.
        hparams = hparams_pb(self._hparams(), trial_id="/".join(self.trial.folder.parts[-2:]))
        self._append([Event(file_version="brain.Event:2"), Event(summary=hparams)])
        for epoch, metrics in enumerate(history, 1):
            self.add_scalars(metrics, epoch)

    @property
    def size(self) -> int:
        return self.path.stat().st_size

    def add_scalars(self, scalars: Mapping[str, float | None], step: int) -> None:
        known = {tag: value for tag, value in scalars.items() if value is not None}
        self.add((Summary.Value(tag=tag, simple_value=value) for tag, value in known.items()), step)

    def add(self, values: Iterable[Summary.Value], step: int) -> None:
        self._append([Event(summary=Summary(value=values), step=step)])

    def add_result(self, metrics: Metrics, epoch: int) -> None:
        """The leaderboard's figures, once: HParams shows each metric's last value.

        At first it shows five metrics, in alphabetical order. Those are the ones under best/,
        and so never the test split's.
        """
        best = {f"best/{k}": v for k, v in metrics.items() if not k.startswith("test/")}
        test = {k: v for k, v in metrics.items() if k.startswith("test/")}
        already_logged = self.trial.record.monitor is None
        self.add_scalars(best | {"best/epoch": epoch} | ({} if already_logged else test), epoch)

    def _append(self, events: Iterable[Event]) -> None:
        with self.path.open("ab") as file:
            for event in events:
                event.wall_time = time.time()
                RecordWriter(file).write(event.SerializeToString())

    def _hparams(self) -> dict[str, Setting]:
        record = self.trial.record
        model = record.config["model"]
        values = {"model.activation": model.get("activation"), "parameters": record.parameters}
        if (sizes := model.get("hidden_sizes")) is not None:
            values["model.hidden_sizes"] = format_hidden_sizes(sizes)
            values |= {"depth": len(sizes), "width": max(sizes, default=0)}
        values |= {"optimizer.lr": record.config["optimizer"]["lr"]} | record.swept
        # Leaving null out keeps each column to one type; TensorBoard cannot sort a mixed one.
        return {key: value for key, value in values.items() if value is not None}
