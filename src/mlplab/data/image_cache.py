"""Decodes a folder's images, and keeps their pixels on disk for later runs."""

import contextlib
import hashlib
import os
import time
import warnings
import zipfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import PIL
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeRemainingColumn

from mlplab.data.idx import data_root
from mlplab.data.image_files import read_image
from mlplab.errors import InputError
from mlplab.machine import usable_cores
from mlplab.terminal import make_console
from mlplab.text import counted, printable

_VERSION = 1  # raise it whenever `read_image` changes what it returns
# Some file systems keep times to 2 s. A file that is newer could change again and keep its times.
SETTLED_SECONDS = 2
_CHUNK = 64
_WORTH_A_THREAD = 16_000  # bytes. Smaller files spend their time in Python, where threads queue.


def decode_all(folder: Path, paths: list[str], shape: tuple[int, ...], write: bool) -> np.ndarray:
    """uint8 pixels, [files, *shape]. Only files that are new or have changed are decoded."""
    name = hashlib.sha256(ascii((folder.resolve(), shape, PIL.__version__, _VERSION)).encode())
    cache = data_root(None) / "decoded" / f"{name.hexdigest()[:32]}.npz"
    stamps = [_stamp(folder, path) for path in paths]
    pixels, missing = _from_cache(cache, stamps, shape)
    if not missing:
        return pixels
    problems = _decode(paths, missing, pixels)
    if write:  # even with a bad file among them, so that the next try is quick
        _save(cache, ["" if row in problems else s for row, s in enumerate(stamps)], pixels)
    if problems:
        lines = [printable(problems[row]) for row in sorted(problems)[:10]]
        lines.append(f"Repair or remove {counted(len(problems), 'file')}, and run again.")
        raise InputError("\n".join(lines))
    return pixels


def _stamp(folder: Path, path: str) -> str:
    """Changes whenever the file does. It is empty for a file that must not be cached."""
    try:
        about = os.stat(path)
    except OSError:
        return ""
    if abs(time.time() - about.st_ctime) < SETTLED_SECONDS:
        return ""
    name = path.removeprefix(str(folder))
    facts = name, about.st_size, about.st_mtime_ns, about.st_ctime_ns, about.st_ino
    return hashlib.sha256(ascii(facts).encode()).hexdigest()[:32]


def _from_cache(
    cache: Path, stamps: list[str], shape: tuple[int, ...]
) -> tuple[np.ndarray, list[int]]:
    """The pixels, and the rows that are still to be filled in."""
    try:
        with np.load(cache) as stored:  # the archive's checksums show any damage
            known, old = stored["stamps"].tolist(), stored["pixels"]
    except (OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile):
        return np.zeros((len(stamps), *shape), np.uint8), list(range(len(stamps)))
    rows = {stamp: row for row, stamp in enumerate(known) if stamp}
    missing = [row for row, stamp in enumerate(stamps) if stamp not in rows]
    return old if known == stamps else old[[rows.get(stamp, 0) for stamp in stamps]], missing


def _decode(paths: list[str], rows: list[int], pixels: np.ndarray) -> dict[int, InputError]:
    problems = {}

    def decode(chunk: list[int]) -> int:
        for row in chunk:
            try:
                pixels[row], _ = read_image(paths[row], pixels.shape[1:])
            except InputError as error:
                problems[row] = error
        return len(chunk)

    sample = [paths[row] for row in rows[:: 1 + len(rows) // 20] if os.path.isfile(paths[row])]
    large = sum(map(os.path.getsize, sample)) > _WORTH_A_THREAD * len(sample)
    chunks = [rows[start : start + _CHUNK] for start in range(0, len(rows), _CHUNK)]
    columns = "Decoding images", BarColumn(), MofNCompleteColumn(), TimeRemainingColumn()
    with (
        # The threads' own changes to the filters overlap, and this undoes them all.
        warnings.catch_warnings(action="ignore"),
        Progress(*columns, console=make_console(stderr=True)) as bar,
        ThreadPoolExecutor(usable_cores() if large else 1) as threads,
    ):
        task = bar.add_task("", total=len(rows))
        try:
            for done in threads.map(decode, chunks):
                bar.advance(task, done)
        finally:
            threads.shutdown(cancel_futures=True)
    return problems


def _save(cache: Path, stamps: list[str], pixels: np.ndarray) -> None:
    """A cache that cannot be written only costs time."""
    partial = cache.with_suffix(f".{os.getpid()}.npz")
    with contextlib.suppress(OSError):
        cache.parent.mkdir(parents=True, exist_ok=True)
        try:
            np.savez(partial, stamps=np.array(stamps), pixels=pixels)
            partial.replace(cache)
        finally:
            partial.unlink(missing_ok=True)
