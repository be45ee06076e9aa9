"""A trial's folder as bytes, for a process that must not, or cannot, write to the real one."""

import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from mlplab.runs.files import write_atomically
from mlplab.runs.run import SWEEP, Run
from mlplab.runs.trial import RESULT, Trial

Parcel = dict[str, bytes]  # by path within the folder
# In the order in which a trial writes them, so that a kill while unpacking loses nothing.
_CHANGING = ["events.out.tfevents.*", "checkpoints/best.ckpt", "checkpoints/last.ckpt", RESULT]


def pack(trial: Trial) -> Parcel:
    paths = [path for pattern in _CHANGING for path in trial.folder.glob(pattern)]
    return {path.relative_to(trial.folder).as_posix(): path.read_bytes() for path in paths}


def unpack(trial: Trial, parcel: Parcel) -> None:
    for name, content in parcel.items():
        path = trial.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if "tfevents" in name and path.is_file() and not path.is_symlink():
            with path.open("r+b") as file:  # a running TensorBoard keeps the file that it opened
                file.write(content)
                file.truncate()
        else:
            write_atomically(path, content)


@contextmanager
def copies(trials: Sequence[Trial], parcels: Sequence[Parcel]) -> Iterator[list[Trial]]:
    """The trials in a temporary sweep's folder, under the same names."""
    with tempfile.TemporaryDirectory(prefix="mlplab-") as temporary:
        run = Run(Path(temporary, trials[0].folder.parent.name))
        found = [Trial(run.folder / trial.name, trial.record) for trial in trials]
        for trial, parcel in zip(found, parcels, strict=True):
            trial.folder.mkdir(parents=True)
            unpack(trial, parcel)
        (run.folder / SWEEP).touch()
        yield found
