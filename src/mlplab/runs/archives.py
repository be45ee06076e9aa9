"""Whether a checkpoint or a validation.npz, which are both zip archives, is whole. No torch."""

import os
import zipfile
from pathlib import Path
from typing import BinaryIO

from mlplab.runs.files import Damaged

_END, _END_SIZE = b"PK\x05\x06", 22  # the record that closes an archive


def check_end(file: BinaryIO, path: Path) -> None:
    """Finds a file that was cut, without reading it."""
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
