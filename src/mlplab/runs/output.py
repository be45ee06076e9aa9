"""A file that the user asked for by name: whole, or not written at all."""

from pathlib import Path

from mlplab.errors import InputError
from mlplab.runs.files import write_atomically
from mlplab.runs.run import is_run_file


def write_output(path: Path, content: bytes) -> None:
    path = path.expanduser()
    # A rename would replace a device such as /dev/null.
    if path.exists() and not path.is_file():
        raise InputError(f"Cannot write {path}: it is not a regular file")
    if is_run_file(path):
        raise InputError(f"Cannot write {path}: that is one of the run's own files")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(path, content)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}") from None
