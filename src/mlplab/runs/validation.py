"""What a finished trial's best weights said of each validation row. NumPy loads on first use."""

from __future__ import annotations

import io
import zipfile
from typing import TYPE_CHECKING, NamedTuple

from mlplab.errors import InputError
from mlplab.runs.files import read_bytes, write_atomically
from mlplab.runs.trial import VALIDATION, Trial

if TYPE_CHECKING:
    import numpy as np

MAX_OUTPUTS = 2**23  # rows times outputs, which makes a file of 32 MiB


class Validation(NamedTuple):
    """A regression's `outputs` and `y` are in standard deviations from the training mean."""

    outputs: np.ndarray  # the network's own, [rows, outputs]
    y: np.ndarray  # class numbers, or the target
    answers: np.ndarray  # the class that `mlplab predict` would name, or the output
    groups: np.ndarray | None = None  # equal for rows that are not independent, as one patient's


def write_validation(trial: Trial, validation: Validation) -> None:
    import numpy as np

    buffer = io.BytesIO()
    arrays = {name: array for name, array in validation._asdict().items() if array is not None}
    np.savez(buffer, **arrays)
    write_atomically(trial.folder / VALIDATION, buffer.getbuffer())


def read_validation(trial: Trial) -> Validation | None:
    """None if the trial has no such file, or a damaged one."""
    try:
        stored = io.BytesIO(read_bytes(trial.folder / VALIDATION))
        import numpy as np

        with np.load(stored) as arrays:
            found = Validation(**arrays)
    except (OSError, EOFError, ValueError, TypeError, zipfile.BadZipFile, InputError):
        return None
    rows = {array.shape[:1] for array in found if array is not None}
    return found if rows == {(trial.record.data.rows["val"],)} else None
