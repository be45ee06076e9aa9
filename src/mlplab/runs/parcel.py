"""A trial's folder as bytes, for a process that must not, or cannot, write to the real one."""

import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from mlplab.runs.files import Damaged, make_folder, open_file, remove_unless_plain, write_atomically
from mlplab.runs.run import SWEEP, Run
from mlplab.runs.trial import RESULT, VALIDATION, Trial, is_events

Parcel = dict[str, bytes]  # by path within the folder
# In the order in which a trial writes them, so that a kill while unpacking loses nothing.
_CHANGING = ["checkpoints/best.ckpt", VALIDATION, "checkpoints/last.ckpt", RESULT]


def pack(trial: Trial) -> Parcel:
    parcel = {}
    for name in [trial.events.name, *_CHANGING]:
        with suppress(Damaged), open_file(trial.folder / name, nested="/" in name) as file:
            parcel[name] = file.read()
    return parcel


def unpack(trial: Trial, parcel: Parcel) -> None:
    for name, content in parcel.items():
        path = trial.folder / name
        if "/" in name:
            make_folder(path.parent)
        if is_events(name) and (earlier := trial.events) != path:  # the file was begun anew
            remove_unless_plain(earlier)
            earlier.unlink(missing_ok=True)
        if is_events(name) and not path.is_symlink() and path.is_file() and _has_one_name(path):
            with path.open("r+b") as file:  # a running TensorBoard keeps the file that it opened
                file.write(content)
                file.truncate()
        else:
            write_atomically(path, content)


def _has_one_name(path: Path) -> bool:
    return path.stat().st_nlink == 1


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
