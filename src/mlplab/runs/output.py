"""A file that the user asked for by name: whole, or not written at all."""

from pathlib import Path

from mlplab.errors import InputError
from mlplab.runs.files import write_atomically
from mlplab.runs.run import is_run_file


def write_output(path: Path, content: bytes) -> None:
    path = path.expanduser()
    target = path.resolve()  # a link that the user names is theirs
    # A rename would replace a device such as /dev/null.
    if path.exists() and not path.is_file():
        raise InputError(f"Cannot write {path}: it is not a regular file")
    if is_run_file(target):
        raise InputError(f"Cannot write {path}: that is one of the run's own files")
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(target, content)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}") from None
