"""One trial's folder: what it was asked to do, and what came of it. Needs no torch."""

import os
import re
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, Field, field_validator

from mlplab.config.keys import Setting
from mlplab.config.schema import TrialConfig
from mlplab.config.validate import validate
from mlplab.data.info import DataInfo
from mlplab.errors import InputError
from mlplab.runs.files import (
    Damaged,
    Document,
    exists,
    make_folder,
    read_bytes,
    read_document,
    write_atomically,
    write_document,
)
from mlplab.runs.hydra_files import hydra_files
from mlplab.runs.metrics import Metrics
from mlplab.runs.provenance import Provenance

RECORD, RESULT = "record.json", "result.json"
VALIDATION = "validation.npz"
# The number is when the file was begun, or 0 up to release 0.3.0. A TensorBoard that is running
# misses a new file that has the name of a deleted one.
EVENTS = "events.out.tfevents.{}.mlplab"
is_events = re.compile(r"events\.out\.tfevents\.\d+\.mlplab").fullmatch
EngineName = Literal["stacked", "autograd"]
StepperName = Literal["compiled", "batched"]
Status = Literal["finished", "diverged", "pruned", "failed", "interrupted"]
UNFINISHED: list[Status] = ["interrupted", "failed"]  # what `resume` takes up
# What is read from a stored config without validating the whole of it, which takes far longer.
_ALWAYS_IN_A_CONFIG = {"data": dict, "model": dict, "trainer": dict, "seed": int, "monitor": str}


class StoredWeights(BaseModel, frozen=True):
    file: str  # a checkpoint
    hash: str  # of its weights alone


class Record(Document, frozen=True):
    """Written once, before training: all that it takes to train the trial again."""

    overrides: list[str]
    config: dict[str, Any]  # resolved, with no `auto` left in the model's init or the monitor
    choices: dict[str, str]  # the option taken in each config group
    swept: dict[str, Setting]  # this trial's value of each key that its sweep varies
    engine: EngineName
    stepper: StepperName | None = None  # the stacked engine's
    device: Literal["cpu", "cuda", "mps"]
    threads: int
    parameters: int
    data: DataInfo
    provenance: Provenance
    sources: dict[str, str] = {}  # for each `_target_` of the user's own, a hash of its code
    init_from: StoredWeights | None = None  # what the config's `init_from` led to
    # These two are not stored. They tell this process, and its workers, where a moved table is.
    read_from: Path | None = Field(default=None, exclude=True)  # the trial's folder
    moved: dict[str, str] = Field(default={}, exclude=True)  # by the path in `config`

    @field_validator("config")
    @classmethod
    def _has_its_sections(cls, config: dict[str, Any]) -> dict[str, Any]:
        for key, kind in _ALWAYS_IN_A_CONFIG.items():
            if not isinstance(config.get(key), kind):
                raise ValueError(f"it has no {key}")
        return config

    @property
    def monitor(self) -> str | None:
        """What ranks this trial, or None if it has no validation split."""
        return self.config["monitor"] if self.data.rows["val"] else None


class Result(Document, frozen=True):
    status: Status = "interrupted"  # also while it is running, so a kill leaves the truth
    overrides: list[str]
    engine: EngineName
    history: list[Metrics] = []
    best_epoch: int | None = None  # counted from 1
    metrics: Metrics = {}
    error: str | None = None
    started: str | None = None  # when it first trained, in ISO 8601 with the time zone
    ended: str | None = None  # when it was last saved
    seconds: float | None = None  # spent training. Trials that train together each count it.


@dataclass(frozen=True)
class Trial:
    folder: Path
    record: Record

    @classmethod
    def open(cls, folder: Path) -> "Trial":
        return cls.stored(folder, read_document(folder / RECORD, Record))

    @classmethod
    def stored(cls, folder: Path, record: Record) -> "Trial":
        return cls(folder, record.model_copy(update={"read_from": folder, "moved": {}}))

    @cached_property
    def config(self) -> TrialConfig:
        """The record's config, validated on first use. `load_stored` also checks it for trust."""
        return validate(self.record.config)

    @property
    def name(self) -> str:
        return self.folder.name

    def checkpoint(self, which: Literal["best", "last"]) -> Path:
        return self.folder / "checkpoints" / f"{which}.ckpt"

    @property
    def events(self) -> Path:
        """The trial's TensorBoard file, or a path with no file if it has none."""
        names: list[str] = []
        with suppress(OSError):
            names = os.listdir(self.folder)
        return self.folder / max(filter(is_events, names), default=EVENTS.format(0))

    @property
    def traceback(self) -> Path:
        return self.folder / "traceback.txt"

    def hydra_files(self) -> dict[str, bytes]:
        """Unparsed: they are for people, and may hold resolvers."""
        files = {}
        for name in hydra_files({}, {}, []):
            with suppress(Damaged):
                files[name] = read_bytes(self.folder / ".hydra" / name, nested=True)
        return files

    def create(self, hydra_files: dict[str, bytes]) -> None:
        make_folder(self.folder / ".hydra")
        for name, content in hydra_files.items():
            write_atomically(self.folder / ".hydra" / name, content)
        write_document(self.folder / RECORD, self.record)

    def result(self) -> Result:
        """As stored now. With a damaged result, which `Run.trials` names, it has not begun."""
        try:
            return self.read_result()
        except InputError:
            return Result(overrides=self.record.overrides, engine=self.record.engine)

    def read_result(self) -> Result:
        """A trial that never began is `interrupted`, with no history."""
        if exists(self.folder / RESULT):
            return read_document(self.folder / RESULT, Result)
        return Result(overrides=self.record.overrides, engine=self.record.engine)

    def write_result(self, **changes: Any) -> None:
        write_document(self.folder / RESULT, self.result().model_copy(update=changes))

    def fail(self, error: str, traceback: str) -> None:
        write_atomically(self.traceback, traceback.encode(errors="backslashreplace"))
        self.write_result(status="failed", error=error)
