"""A model's outputs for the files that a user names."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple, cast

import numpy as np
import torch
from torch import Tensor

from mlplab.data.info import DataInfo
from mlplab.data.table.frame import Frame, Mask, Spelling, Wanted
from mlplab.data.table.parse.values import quantities
from mlplab.data.table.read.sources import read_table
from mlplab.data.table.recorded import Recorded, encode, notes_on, read_new_rows
from mlplab.errors import InputError
from mlplab.inference.inputs import is_table
from mlplab.inference.predict_arrays import as_inputs, load_array, takes_images
from mlplab.inference.predict_images import Images
from mlplab.inference.predictor import Predictor, TrialModel
from mlplab.text import counted


class Predictions(NamedTuple):
    outputs: Tensor  # [rows, classes] of probabilities, or [rows] in the target's units
    notes: list[str]
    files: list[str] | None = None  # each row's image
    empty: Mask | None = None  # rows of the input that hold nothing, and so get no answer


def predict_files(
    model: Predictor, paths: Sequence[Path], spelling: Spelling, invert: bool = False
) -> Predictions:
    info, path = model.info, paths[0]
    members = cast(list[TrialModel], list(model.members))
    is_array = path.suffix.lower() == ".npy"
    if takes_images(info) and not (is_array and len(paths) == 1):
        images = Images(paths, info, invert)
        outputs = torch.cat([_mean(members, [x] * len(members)) for x in images.batches()])
        return Predictions(outputs, images.notes(), files=list(map(str, images.files)))
    if invert:
        raise InputError("--invert is for image files")
    if len(paths) > 1:
        raise InputError(f"This model, trained on {info.name}, takes one table or .npy array")
    if is_table(info):
        frame = read_new_rows(_by_position(path, info) if is_array else path, info, spelling)
        return _predict_table(members, frame)
    x = as_inputs(path, load_array(path) if is_array else _numbers(path, spelling), info)
    return Predictions(_mean(members, [x] * len(members)), [])


def _predict_table(members: list[TrialModel], frame: Frame) -> Predictions:
    if (empty := frame.empty_rows()).all():
        raise InputError(f"{frame.source} has no rows below its header")
    outputs = _mean(members, (encode(frame, member.info) for member in members))
    notes = notes_on(frame, [member.info for member in members])
    if count := int(empty.sum()):
        notes.append(f"{counted(count, 'empty row')}, left empty in the output")
    return Predictions(outputs, notes, empty=empty)


@torch.inference_mode()
def _mean(members: list[TrialModel], inputs: Iterable[Tensor]) -> Tensor:
    """Each member has inputs of its own: folds differ in the categories that they have met."""
    total = torch.tensor(0.0, dtype=torch.float64)
    for member, x in zip(members, inputs, strict=True):
        total = total + member(x).double()
    if len(bad := total.reshape(len(total), -1).isfinite().all(1).logical_not().nonzero()):
        raise InputError(
            f"Row {int(bad[0]) + 1:,} is so far from the training data that the output overflows"
        )
    return total / len(members)


def _by_position(path: Path, info: DataInfo) -> dict[str, np.ndarray]:
    names = [column.name for column in Recorded.of(info).columns]
    array = np.atleast_2d(load_array(path))
    if array.shape[1:] != (len(names),):
        raise InputError(
            f"{path} has the shape {array.shape}, and the model takes rows of {len(names)} "
            f"columns: {names}"
        )
    return dict(zip(names, array.T, strict=True))


def _numbers(path: Path, spelling: Spelling) -> np.ndarray:
    """A table for a model whose inputs have no names: its columns, in order."""
    frame = read_table(path, Wanted(()), spelling)
    return np.stack([quantities(frame, name, "number") for name in frame.columns], axis=1)
