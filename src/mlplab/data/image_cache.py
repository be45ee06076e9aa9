"""Decodes a folder's images, and keeps their pixels on disk for later runs."""

import contextlib
import hashlib
import multiprocessing
import os
import sys
import time
import warnings
import zipfile
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import PIL
import torch
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeRemainingColumn
from torch.utils.data import DataLoader

from mlplab.data.idx import data_root
from mlplab.data.image_files import read_image
from mlplab.errors import InputError
from mlplab.machine import usable_cores
from mlplab.terminal import make_console
from mlplab.text import counted, printable

Decoded = tuple[np.ndarray, bool] | InputError

_VERSION = 1  # raise it whenever `read_image` changes what it returns
# Some file systems keep times to 2 s. A file that is newer could change again and keep its times.
SETTLED_SECONDS = 2
_CHUNK = 128  # files
_WORTH_A_THREAD = 16_000  # bytes. Smaller files spend their time in Python, where threads queue.
_WORTH_PROCESSES = 2000  # small files


def decode_all(folder: Path, paths: list[str], shape: tuple[int, ...], write: bool) -> np.ndarray:
    """uint8 pixels, [files, *shape]. Only files that are new or have changed are decoded."""
    name = hashlib.sha256(ascii((folder.resolve(), shape, PIL.__version__, _VERSION)).encode())
    cache = data_root(None) / "decoded" / f"{name.hexdigest()[:32]}.npz"
    stamps = [_stamp(folder, path) for path in paths]
    pixels, missing = _from_cache(cache, stamps, shape)
    if not missing:
        return pixels
    problems = {}
    columns = "Decoding images", BarColumn(), MofNCompleteColumn(), TimeRemainingColumn()
    # It has no thread of its own, since processes are forked while it is up.
    with Progress(*columns, console=make_console(stderr=True), auto_refresh=False) as bar:
        found = decode([paths[row] for row in missing], shape)
        task = bar.add_task("", total=len(missing))
        for done, (row, image) in enumerate(zip(missing, found, strict=True), 1):
            if isinstance(image, InputError):
                problems[row] = image
            else:
                pixels[row], _ = image
            if done % _CHUNK == 0 or done == len(missing):
                bar.update(task, completed=done, refresh=True)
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


def decode(paths: Sequence[str], shape: Sequence[int]) -> Iterator[Decoded]:
    """What `read_image` returns or raises for each file, in order. Uses all cores if that pays."""

    def read(chunk: Sequence[str]) -> list[Decoded]:
        found: list[Decoded] = []
        for path in chunk:
            try:
                found.append(read_image(path, shape))
            except InputError as error:
                found.append(error)
        return found

    sample = list(filter(os.path.isfile, paths[:: 1 + len(paths) // 20]))
    large = sum(map(os.path.getsize, sample)) > _WORTH_A_THREAD * len(sample)
    chunks: Any = [paths[start : start + _CHUNK] for start in range(0, len(paths), _CHUNK)]
    cores = min(usable_cores(), len(chunks))
    forks = sys.platform == "linux" and not multiprocessing.current_process().daemon
    if cores > 1 and large:
        # The threads' own changes to the filters overlap, and this undoes them all.
        with warnings.catch_warnings(action="ignore"), ThreadPoolExecutor(cores) as threads:
            try:
                yield from chain.from_iterable(threads.map(read, chunks))
            finally:
                threads.shutdown(cancel_futures=True)
    elif cores > 1 and forks and len(paths) >= _WORTH_PROCESSES:
        loader = DataLoader(
            chunks,
            batch_size=None,
            collate_fn=read,
            num_workers=cores,
            multiprocessing_context="fork",
            worker_init_fn=lambda _: os.setpgrp(),  # Ctrl-C reaches only us, and we end them
            generator=torch.Generator(),  # or it would draw from the caller's
        )
        yield from chain.from_iterable(loader)
    else:
        yield from chain.from_iterable(map(read, chunks))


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
