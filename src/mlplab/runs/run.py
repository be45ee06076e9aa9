"""A run's folder: a single trial, or a sweep with a folder for each of its trials."""

import os
import shlex
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import datetime
from functools import cache
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from mlplab.config.keys import Setting
from mlplab.errors import InputError
from mlplab.runs.backup import (
    BACKUP,
    MANIFEST_COPY,
    RECORD_COPY,
    Copy,
    read_copies,
    salvage_manifest,
    write_batch,
    write_copy,
)
from mlplab.runs.damage import find_damage, name_damage
from mlplab.runs.files import (
    Damaged,
    Document,
    exists,
    make_folder,
    parse_document,
    read_document,
    remove_unless_plain,
    write_atomically,
)
from mlplab.runs.trial import RECORD, RESULT, VALIDATION, Record, Trial, is_events
from mlplab.terminal import short_path
from mlplab.text import counted, printable, some

SWEEP, LEADERBOARD, CODE_DIFF = "sweep.json", "leaderboard.csv", "code.diff"
LOCK = ".lock"
_OWN_FILES = [SWEEP, LEADERBOARD, CODE_DIFF, RECORD, RESULT, VALIDATION]
_SIGNS_OF_RESULTS = [SWEEP, LEADERBOARD, RECORD, RESULT, "checkpoints", "*tfevents*"]
_SIGNS_OF_RESULTS += [f"*/{sign}" for sign in (SWEEP, RESULT, "checkpoints", "*tfevents*")]
_SIGNS_OF_RESULTS += [MANIFEST_COPY, RECORD_COPY]
_START_AGAIN = "If that run was stopped while it was starting, run its command again."


def check_trial_name(name: str) -> str:
    if Path(name).name != name or name in ("", "..", BACKUP) or "\0" in name:
        raise InputError(f"a trial's folder must lie directly in its sweep's, unlike {name!r}")
    return name


class Manifest(Document, frozen=True):
    """Written after the folders that it lists: a sweep exists once this does."""

    trials: list[str]
    search: dict[str, Any]
    space: dict[str, Any] | None = None  # what a random or TPE search draws from
    extra: list[str] = []  # trials that `mlplab extend --top` added, outside the search
    # By trial. A record is written once, but an extension can make more keys vary.
    swept: dict[str, dict[str, Setting]] = {}


@dataclass(frozen=True)
class Run:
    folder: Path

    @classmethod
    def open(cls, folder: str | Path) -> "Run":
        run = cls(Path(folder).expanduser().resolve())
        if run.exists:
            return run
        problem = f"{folder} is not a run's folder: it has neither {SWEEP} nor {RECORD}."
        advice = _START_AGAIN
        if inside := [short_path(found.folder) for found in runs_inside(folder)]:
            advice = f"This command takes one run, so name one of those in it: {some(inside)}"
        raise InputError(f"{problem} {advice}")

    @classmethod
    def fresh(cls, folder: str | Path | None) -> "Run":
        """An unused folder, by default a new one in outputs/."""
        folder = folder or Path("outputs", f"{datetime.now():%Y-%m-%d_%H-%M-%S_%f}")
        run = cls(Path(folder).absolute())
        run.check_unused()
        return run

    @property
    def exists(self) -> bool:
        return self.is_sweep or exists(self.folder / RECORD) or exists(self.folder / RECORD_COPY)

    @property
    def is_sweep(self) -> bool:
        return exists(self.folder / SWEEP) or exists(self.folder / MANIFEST_COPY)

    @property
    def holds_results(self) -> bool:
        return any(any(self.folder.glob(sign)) for sign in _SIGNS_OF_RESULTS)

    @property
    def is_unready(self) -> bool:
        """Whether a sweep began to write its trials here, and has not yet listed them."""
        return exists(self.folder / LOCK) and not self.holds_results

    def trials(self) -> list[Trial]:
        """Those that can be opened. Any damage is named on stderr, or raised if it leaves none."""
        self.check_opens()
        problems: list[InputError] = []
        trials = list(self.open_trials(problems))
        for trial in trials:
            try:
                problems += find_damage(trial, thorough=False)
            except InputError as error:
                problems.append(error)
        name_damage(problems, self._advice)
        return trials

    def open_trials(self, problems: list[InputError]) -> Iterator[Trial]:
        """A damaged record or manifest is added to `problems`, and its copy is used."""
        if not self.is_sweep:
            yield from self._single_trial(problems)
            return
        manifest = self.manifest(problems)
        for trial in self._listed_trials(manifest, problems):
            swept = manifest.swept.get(trial.name)
            yield trial if swept is None else with_swept(trial, swept)

    def _listed_trials(self, manifest: Manifest, problems: list[InputError]) -> Iterator[Trial]:
        copies = cache(lambda: {copy.name: copy.record for copy in read_copies(self.folder)})
        for name in manifest.trials:
            folder = self.folder / name
            if folder.is_symlink():
                problems.append(Damaged(folder, "it is a link, which mlplab does not follow"))
                continue
            try:
                yield Trial.open(folder)
            except InputError as error:
                problems.append(error)
                if name in copies():
                    with suppress(InputError):
                        yield Trial.stored(folder, parse_document(copies()[name], Record, folder))

    def _single_trial(self, problems: list[InputError]) -> Iterator[Trial]:
        try:
            yield Trial.open(self.folder)
        except InputError as error:
            problems.append(error)
            with suppress(InputError):
                copy = read_document(self.folder / RECORD_COPY, Record, nested=True)
                yield Trial.stored(self.folder, copy)

    def manifest(self, problems: list[InputError] | None = None) -> Manifest:
        try:
            manifest = read_document(self.folder / SWEEP, Manifest)
        except Damaged as damage:
            if not (spare := self._spare_manifest()):
                raise
            manifest = spare
            if problems is not None:
                problems.append(damage)
        for name in manifest.trials:
            check_trial_name(name)
        return manifest

    def _spare_manifest(self) -> Manifest | None:
        try:
            return read_document(self.folder / MANIFEST_COPY, Manifest, nested=True)
        except Damaged:
            found = salvage_manifest(self.folder)
            return Manifest(**found) if found else None

    def check_opens(self) -> None:
        """That at least one trial has a record, and no result that is unreadable."""
        problems: list[InputError] = []
        for trial in self.open_trials(problems):
            try:
                trial.read_result()
                return
            except InputError as error:
                problems.append(error)
        cause = problems[0] if problems else f"{short_path(self.folder)} lists no trials"
        raise InputError(printable(f"{cause}. {self._advice}"))

    @property
    def _advice(self) -> str:
        parent = Run(self.folder.parent)
        whole = parent if parent.is_sweep and not self.is_sweep else self
        return f"To repair the run: mlplab resume {shlex.quote(short_path(whole.folder))}"

    def create(self, trial: Trial, hydra_files: dict[str, bytes]) -> None:
        """Write a single run."""
        trial.create(hydra_files)
        self.back_up_record(trial.record)

    def back_up_record(self, record: Record) -> None:
        write_copy(self.folder / RECORD_COPY, record.model_dump_json().encode())

    def extend(self, trials: Iterable[tuple[Trial, dict[str, bytes]]], first: int) -> None:
        """Write a batch of a sweep's trials, each with its Hydra files. The manifest comes next."""

        def create(trial: Trial, hydra_files: dict[str, bytes]) -> Copy:
            make_folder(trial.folder)
            trial.create(hydra_files)
            return Copy.of(trial, hydra_files)

        write_batch(self.folder, (create(*pair) for pair in trials), first)

    def write_manifest(self, manifest: Manifest) -> None:
        content = manifest.model_dump_json(indent=1).encode()
        write_atomically(self.folder / SWEEP, content)
        write_copy(self.folder / MANIFEST_COPY, content)

    def write_leaderboard(self, csv: str) -> None:
        write_atomically(self.folder / LEADERBOARD, csv.encode())

    def check_whole(self, verb: str) -> None:
        """That this is not one trial of a sweep."""
        parent = Run(self.folder.parent)
        folder, whole = short_path(self.folder), short_path(parent.folder)
        if parent.is_unready:
            raise InputError(f"{folder} is one trial of {whole}, which never began. {_START_AGAIN}")
        if parent.is_sweep and self.folder.name in parent.manifest().trials:
            raise InputError(f"{folder} is one trial of a sweep. {verb} {whole}")

    def check_unused(self) -> None:
        if self.holds_results:
            raise InputError(
                f"{self.folder} already holds results, which mlplab never overwrites. "
                "Choose another folder, or finish that run with `mlplab resume`."
            )

    @contextmanager
    def lock(self) -> Iterator[None]:
        """Held while a process trains here. The system releases it if that process dies."""
        try:
            self.folder.mkdir(parents=True, exist_ok=True)
            remove_unless_plain(self.folder / LOCK)
            # The wait lets the workers of a parent that has just been killed go.
            held = FileLock(self.folder / LOCK).acquire(timeout=1)
        except Timeout:
            raise InputError(f"Another mlplab process is training in {self.folder}") from None
        except OSError as error:
            raise InputError(f"Cannot write to {self.folder}: {error.strerror}") from None
        with held:
            yield


def with_swept(trial: Trial, swept: dict[str, Setting]) -> Trial:
    return Trial(trial.folder, trial.record.model_copy(update={"swept": swept}))


def is_run_file(path: Path) -> bool:
    if path.suffix == ".ckpt" or path.parent.name in (".hydra", BACKUP):
        return Run(path.absolute().parent.parent).exists
    return bool(path.name in _OWN_FILES or is_events(path.name)) and Run(path.parent).exists


def find_runs(*folders: str | Path) -> list[Run]:
    """The runs in or below these folders. One that cannot be opened is named and left out."""
    usable, problems = [], []
    for run in [run for folder in folders for run in _runs_in(folder)]:
        try:
            run.check_opens()
            usable.append(run)
        except InputError as error:
            problems.append(error)
    if not usable:
        raise problems[0]
    name_damage(problems, f"Left out {counted(len(problems), 'run')}.")
    return usable


def runs_inside(folder: str | Path) -> list[Run]:
    """Those at any depth below a folder that is not itself a run's."""
    root = Path(folder).expanduser().resolve()
    return [] if Run(root).exists else list(walk_runs(root))


def walk_runs(folder: str | Path) -> Iterator[Run]:
    """The run in this folder, or else those at any depth below it. A sweep's trial is no run."""
    for path, children, files in os.walk(folder):
        run = Run(Path(path))
        if SWEEP in files or RECORD in files or run.exists:  # the last is slow
            children.clear()
            yield run
        elif LOCK in files and run.is_unready:
            children[:] = [name for name in children if not Run(run.folder / name).exists]
        children[:] = sorted(name for name in children if not name.startswith("."))


def _runs_in(folder: str | Path) -> list[Run]:
    run = Run(Path(folder).expanduser().resolve())
    if not run.folder.is_dir():
        raise InputError(f"{folder}: no such folder")
    if not (runs := list(walk_runs(run.folder))):
        raise InputError(f"{folder} holds no mlplab run")
    return runs
