"""A model's outputs for the files that a user names, and those outputs as CSV."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from mlplab.data.info import DataInfo
from mlplab.data.table.frame import Mask, Spelling, Wanted
from mlplab.data.table.parse.values import quantities
from mlplab.data.table.read.sources import read_table
from mlplab.data.table.recorded import Recorded
from mlplab.errors import InputError
from mlplab.inference.inputs import as_batch, first_not_finite, is_table, load_array, takes_images
from mlplab.inference.predict_images import Images
from mlplab.inference.predictor import Predictor
from mlplab.inference.table_rows import TableRows
from mlplab.objective import Classification, Objective
from mlplab.text import counted, csv_cell, csv_line


class Predictions(NamedTuple):
    outputs: Tensor  # [rows, classes] of probabilities, or [rows] in the target's units
    notes: list[str]
    files: list[str] | None = None  # each row's image
    empty: Mask | None = None  # rows of the input that hold nothing, and so get no answer


@torch.inference_mode()
def predict_files(
    model: Predictor, paths: Sequence[Path], spelling: Spelling, invert: bool = False
) -> Predictions:
    found = _predict(model, paths, spelling, invert)
    if (row := first_not_finite(found.outputs)) is not None:
        raise InputError(
            f"Row {row + 1:,} is so far from the training data that the output overflows"
        )
    return found


def _predict(
    model: Predictor, paths: Sequence[Path], spelling: Spelling, invert: bool
) -> Predictions:
    info, path = model.info, paths[0]
    is_array = path.suffix.lower() == ".npy"
    if takes_images(info) and not (is_array and len(paths) == 1):
        images = Images(paths, info, invert)
        outputs = torch.cat([model(x) for x in images.batches()])
        return Predictions(outputs, images.notes(), files=list(map(str, images.files)))
    if invert:
        raise InputError("--invert is for image files")
    if len(paths) > 1:
        raise InputError(f"This model, trained on {info.name}, takes one table or .npy array")
    if not is_table(info):
        x = as_batch(load_array(path) if is_array else _numbers(path, spelling), info, path)
        return Predictions(model.mean(lambda _: x), [])
    rows = TableRows(_by_position(path, info) if is_array else path, model.infos, spelling)
    if (empty := rows.frame.empty_rows()).all():
        raise InputError(f"{rows.frame.source} has no rows below its header")
    outputs, notes = model.mean(rows.encode), rows.notes()
    if count := int(empty.sum()):
        notes.append(f"{counted(count, 'empty row')}, left empty in the output")
    return Predictions(outputs, notes, empty=empty)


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


def to_csv(found: Predictions, objective: Objective) -> str:
    outputs = found.outputs.numpy()
    if isinstance(objective, Classification):
        classes = objective.classes
        header = ["prediction", *(f"p_{name}" for name in classes)]
        # One format for each answer, since formatting cell by cell takes several times as long.
        numbers = ",".join(["%.6g"] * len(classes))
        forms = [f"{csv_cell(name).replace('%', '%%')},{numbers}" for name in classes]
        rows = zip(objective.decide(outputs).tolist(), map(np.ndarray.tolist, outputs), strict=True)
        lines = [forms[best] % tuple(row) for best, row in rows]
    else:
        header, lines = ["prediction"], outputs.astype(np.float32).astype(str).tolist()
    for row in [] if found.empty is None else np.flatnonzero(found.empty):
        lines[row] = csv_line([""] * len(header))
    if found.files is not None:
        header = ["file", *header]
        lines = [f"{csv_cell(file)},{line}" for file, line in zip(found.files, lines, strict=True)]
    return "\n".join([csv_line(header), *lines, ""])
