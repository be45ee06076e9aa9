"""A run's folder: a single trial, or a sweep with a folder for each of its trials."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from filelock import FileLock, Timeout
from pydantic import AfterValidator

from mlplab.errors import InputError
from mlplab.runs.files import Document, read_document, write_atomically, write_document
from mlplab.runs.trial import RECORD, RESULT, Trial

SWEEP, LEADERBOARD = "sweep.json", "leaderboard.csv"
_SIGNS_OF_RESULTS = [SWEEP, LEADERBOARD, RECORD, RESULT, "checkpoints", "*tfevents*"]
_SIGNS_OF_RESULTS += [f"*/{sign}" for sign in (SWEEP, RESULT, "checkpoints", "*tfevents*")]


def check_trial_name(name: str) -> str:
    if Path(name).name != name or name in ("", ".."):
        raise InputError(f"a trial's folder must lie directly in its sweep's, unlike {name!r}")
    return name


class Manifest(Document, frozen=True):
    """Written after the folders that it lists: a sweep exists once this does."""

    trials: list[Annotated[str, AfterValidator(check_trial_name)]]
    search: dict[str, Any]
    space: dict[str, Any] | None = None  # what a random or TPE search draws from


@dataclass(frozen=True)
class Run:
    folder: Path

    @classmethod
    def open(cls, folder: str | Path) -> "Run":
        run = cls(Path(folder).expanduser().resolve())
        if not run.exists:
            raise InputError(
                f"{folder} is not a run's folder: it has neither {SWEEP} nor {RECORD}. "
                "If that run was stopped while it was starting, run its command again."
            )
        return run

    @property
    def exists(self) -> bool:
        return self.is_sweep or (self.folder / RECORD).is_file()

    @property
    def is_sweep(self) -> bool:
        return (self.folder / SWEEP).is_file()

    def trials(self) -> list[Trial]:
        if not self.is_sweep:
            return [Trial.open(self.folder)]
        return [Trial.open(self.folder / name) for name in self.manifest().trials]

    def manifest(self) -> Manifest:
        return read_document(self.folder / SWEEP, Manifest)

    def write_manifest(self, manifest: Manifest) -> None:
        write_document(self.folder / SWEEP, manifest)

    def write_leaderboard(self, csv: str) -> None:
        write_atomically(self.folder / LEADERBOARD, csv.encode())

    def check_unused(self) -> None:
        if any(any(self.folder.glob(sign)) for sign in _SIGNS_OF_RESULTS):
            raise InputError(
                f"{self.folder} already holds results, which mlplab never overwrites. "
                "Choose another folder, or finish that run with `mlplab resume`."
            )

    @contextmanager
    def lock(self) -> Iterator[None]:
        """Held while a process trains here. The system releases it if that process dies."""
        try:
            self.folder.mkdir(parents=True, exist_ok=True)
            # The wait lets the workers of a parent that has just been killed go.
            held = FileLock(self.folder / ".lock").acquire(timeout=1)
        except Timeout:
            raise InputError(f"Another mlplab process is training in {self.folder}") from None
        except OSError as error:
            raise InputError(f"Cannot write to {self.folder}: {error.strerror}") from None
        with held:
            yield


def is_run_file(path: Path) -> bool:
    if path.suffix == ".ckpt" or path.parent.name == ".hydra":
        return Run(path.absolute().parent.parent).exists
    return path.name in (SWEEP, LEADERBOARD, RECORD, RESULT) and Run(path.parent).exists


def find_runs(folder: str | Path) -> list[Run]:
    """The run in this folder, or else every run below it."""
    root = Path(folder).expanduser().resolve()
    if not root.is_dir():
        raise InputError(f"{folder}: no such folder")

    def below(path: Path) -> Iterator[Run]:
        if Run(path).exists:
            yield Run(path)
            return
        for child in sorted(path.iterdir()):
            if child.is_dir() and not child.is_symlink() and not child.name.startswith("."):
                yield from below(child)

    if not (runs := list(below(root))):
        raise InputError(f"{folder} holds no mlplab run")
    return runs
