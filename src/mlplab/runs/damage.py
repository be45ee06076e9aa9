"""Which of the files that training wrote for a trial are no longer whole. Needs no torch."""

import os
import sys
import zipfile
from collections.abc import Sequence
from pathlib import Path
from typing import BinaryIO

from mlplab.errors import InputError
from mlplab.runs.files import Damaged, exists, open_file
from mlplab.runs.trial import UNFINISHED, VALIDATION, Result, Trial
from mlplab.text import counted, printable

_NAMED = 10  # files, in one message
# Each event has its length and a checksum before it, and another checksum after it.
_LENGTH, _CHECKSUM = 8, 4
_END, _END_SIZE = b"PK\x05\x06", 22  # the record that closes a zip archive
_OPENING_EVENTS = 2  # the file's version, and the hyperparameters


def find_damage(trial: Trial, *, thorough: bool) -> list[Damaged]:
    """Unless `thorough`, this reads only the end of an archive, and misses no file that is gone."""
    found = []
    try:
        result = trial.read_result()
    except Damaged as damage:
        found.append(damage)
        result = trial.result()
    expected = {
        trial.checkpoint("best"): bool(result.best_epoch),
        trial.checkpoint("last"): bool(result.history),
        trial.folder / VALIDATION: False,
        trial.events: bool(result.history),
    }
    for path, needed in expected.items():
        if not (exists(path) or (thorough and needed)):
            continue
        try:
            if path == trial.events:
                _check_events(path, result)
                continue
            with open_file(path, nested=path.suffix == ".ckpt") as file:
                (check_contents if thorough else check_end)(file, path)
        except Damaged as damage:
            found.append(damage)
    return found


def _check_events(path: Path, result: Result) -> None:
    """A trial that has not ended may have half an event at the end, which resuming cuts off."""
    with open_file(path) as file:
        ends = event_ends(file)
        whole = not result.history or len(ends) >= _OPENING_EVENTS + len(result.history)
        if whole and result.best_epoch and result.status not in UNFINISHED:
            last = ends[-2] if len(ends) > 1 else 0
            file.seek(last)
            tail = file.read(2**16)
            whole = b"best/epoch" in tail and last + len(tail) in ends[-1:]
    if not whole:
        raise Damaged(path, "it is empty or cut short")


def event_ends(file: BinaryIO) -> list[int]:
    """Where each whole event ends, in a TensorBoard file."""
    size, end, ends = os.fstat(file.fileno()).st_size, 0, []
    while length := int.from_bytes(file.read(_LENGTH), "little"):
        end += _LENGTH + length + 2 * _CHECKSUM
        if end > size:
            break
        ends.append(file.seek(end))
    return ends


def name_damage(problems: Sequence[InputError], advice: str) -> None:
    if not problems:
        return
    lines = [f"Warning: {problem}" for problem in problems[:_NAMED]]
    if len(problems) > _NAMED:
        lines.append(f"Warning: so are {counted(len(problems) - _NAMED, 'more file')}")
    print(*map(printable, [*lines, advice]), sep="\n", file=sys.stderr)


def check_end(file: BinaryIO, path: Path) -> None:
    """Find a checkpoint or a validation.npz that was cut short. Both are zip archives."""
    file.seek(max(0, file.seek(0, os.SEEK_END) - _END_SIZE))
    if not file.read().startswith(_END):
        raise Damaged(path, "it is empty or cut short")


def check_contents(file: BinaryIO, path: Path) -> None:
    """Finds a changed byte too, which torch would load without a word."""
    check_end(file, path)
    size = file.tell()
    try:
        with zipfile.ZipFile(file) as archive:
            # Ours are not compressed, so one that unpacks to more could fill the memory.
            packed = sum(entry.file_size for entry in archive.infolist()) > size
            whole = not packed and archive.testzip() is None
    except Exception:  # zipfile has a different one for each kind of nonsense
        whole = False
    if not whole:
        raise Damaged(path, "its contents do not match their checksums")
    file.seek(0)
