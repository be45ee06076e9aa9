"""A model's outputs for the files that a user names, and those outputs as CSV."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from mlplab.data.info import DataInfo
from mlplab.data.npz import Npz
from mlplab.data.table.frame import Frame, Mask, Spelling, Text, Wanted, as_text, fold
from mlplab.data.table.parse.values import quantities
from mlplab.data.table.read.sources import read_table
from mlplab.data.table.recorded import Recorded
from mlplab.errors import InputError
from mlplab.inference.inputs import (
    arrays_in,
    as_batch,
    first_not_finite,
    is_table,
    load_array,
    takes_images,
)
from mlplab.inference.predict_images import Images
from mlplab.inference.predictor import Predictor
from mlplab.inference.table_rows import TableRows
from mlplab.objective import Classification
from mlplab.text import counted, csv_cell, csv_line, listed


class Predictions(NamedTuple):
    outputs: Tensor  # [rows, classes] of probabilities, or values in the targets' own units
    notes: list[str]
    columns: dict[str, Text]  # which say what each row is
    empty: Mask | None = None  # rows that get no answer


@torch.inference_mode()
def predict_files(
    model: Predictor,
    paths: Sequence[Path],
    spelling: Spelling,
    *,
    invert: bool = False,
    keep: Sequence[str] = (),
) -> Predictions:
    info, path, suffix = model.info, paths[0], paths[0].suffix.lower()
    is_array = suffix == ".npy" or (suffix == ".npz" and not is_table(info))
    if keep and (is_array or takes_images(info)):
        raise InputError("--keep names a column of a table")
    if takes_images(info) and not (is_array and len(paths) == 1):
        images = Images(paths, info, invert)
        outputs = torch.cat([model(x) for x in images.batches()])
        return Predictions(outputs, images.notes(), {"file": Text.of(images.files)})
    if invert:
        raise InputError("--invert is for image files")
    if len(paths) > 1:
        raise InputError(f"This model, trained on {info.name}, takes one table or array")
    if is_table(info):
        return _predict_table(model, _by_position(path, info) if is_array else path, spelling, keep)
    if not is_array:
        return _predict_points(model, path, spelling, keep)
    if suffix == ".npy":
        array, notes = load_array(path), list[str]()
    else:
        [name], notes = arrays_in(file := Npz(path), model.data_settings, labelled=False)
        array = file.read(name)
    x = as_batch(array, info, path)
    return Predictions(model.mean(lambda _: x), notes, {})


def _predict_table(
    model: Predictor, source: Any, spelling: Spelling, keep: Sequence[str]
) -> Predictions:
    rows = TableRows(source, model.infos, spelling, [*identifiers(model), *keep])
    empty, columns = _empty_rows(rows.frame), carried_columns(rows.frame, model, keep)
    return Predictions(model.mean(rows.encode), rows.notes() + _on_empty(empty), columns, empty)


def _predict_points(
    model: Predictor, path: Path, spelling: Spelling, keep: Sequence[str]
) -> Predictions:
    frame = read_points(path, spelling, keep)
    empty, columns = _empty_rows(frame), carried_columns(frame, model, keep)
    inputs = list(frame.columns)
    if len(inputs) > max(model.info.stored_inputs, len(columns)):
        inputs = [name for name in inputs if name not in columns]
    if len(inputs) != model.info.stored_inputs:
        raise InputError(
            f"{path} has {counted(len(inputs), 'column')}: {listed(inputs)}. It needs the model's "
            f"{counted(model.info.stored_inputs, 'input')} in order. Name any other with --keep."
        )
    x = as_batch(np.where(empty[:, None], 0, numbers_in(frame, inputs)), model.info, path)
    return Predictions(model.mean(lambda _: x), frame.notes + _on_empty(empty), columns, empty)


def read_points(path: Path, spelling: Spelling, as_spelt: Sequence[str] = ()) -> Frame:
    """A table for a model whose inputs have no names, less any column with no name and no cell."""
    frame = read_table(path, Wanted((), tuple(as_spelt)), spelling)
    columns = {
        name: cells
        for name, cells in frame.columns.items()
        if not name.startswith("Unnamed: ") or any(as_text(cells).levels)
    }
    return replace(frame, columns=columns)


def _empty_rows(frame: Frame) -> Mask:
    if (empty := frame.empty_rows()).all():
        raise InputError(f"{frame.source} has no rows below its header")
    return empty


def _on_empty(empty: Mask) -> list[str]:
    count = int(empty.sum())
    return [f"{counted(count, 'empty row')}, left empty in the output"] if count else []


def identifiers(model: Predictor) -> list[str]:
    return model.info.details.get("identifiers", [])


def target_names(info: DataInfo) -> list[str]:
    if names := info.details.get("targets") or list(filter(None, [info.details.get("target")])):
        return names
    return [str(i) for i in range(info.out_features)]


def carried_columns(frame: Frame, model: Predictor, keep: Sequence[str]) -> dict[str, Text]:
    """The training file's identifiers, where this table has them, and the columns asked for."""
    wanted = set(map(fold, identifiers(model)))
    names = [name for name in frame.columns if fold(name) in wanted]
    names += _kept(frame, keep)
    return {name: as_text(frame.columns[name]) for name in names}


def _kept(frame: Frame, keep: Sequence[str]) -> list[str]:
    try:
        return [frame.find(name, "--keep") for name in keep]
    except InputError as error:
        if any("," in name for name in keep):
            error.add_note("For several columns, repeat the option: --keep a --keep b")
        raise


def _by_position(path: Path, info: DataInfo) -> dict[str, np.ndarray]:
    names = [column.name for column in Recorded.of(info).columns]
    array = np.atleast_2d(load_array(path))
    if array.shape[1:] != (len(names),):
        raise InputError(
            f"{path} has the shape {array.shape}, and the model takes rows of {len(names)} "
            f"columns: {names}"
        )
    return dict(zip(names, array.T, strict=True))


def numbers_in(frame: Frame, names: Sequence[str]) -> np.ndarray:
    return np.stack([quantities(frame, name, "number") for name in names], axis=1)


def check_finite(outputs: Tensor) -> None:
    if (row := first_not_finite(outputs)) is not None:
        raise InputError(
            f"Row {row + 1:,} is so far from the training data that the output overflows"
        )


def to_csv(found: Predictions, model: Predictor) -> str:
    check_finite(found.outputs)
    header, lines = _answers(found.outputs.numpy(), model)
    for row in [] if found.empty is None else np.flatnonzero(found.empty):
        lines[row] = "," * (len(header) - 1) if found.columns else csv_line([""] * len(header))
    for name, (levels, codes) in reversed(found.columns.items()):
        while name in header:
            name = f"input_{name}"
        header.insert(0, name)
        cells = np.array(list(map(csv_cell, levels)), object)[codes]
        lines = list(map(",".join, zip(cells, lines, strict=True)))
    return "\n".join([csv_line(header), *lines, ""])


def _answers(outputs: np.ndarray, model: Predictor) -> tuple[list[str], list[str]]:
    """The names of the columns, and a line of CSV for each row."""
    if isinstance(objective := model.objective, Classification):
        # One format for each answer, since formatting cell by cell takes several times as long.
        numbers = ",".join(["%.6g"] * objective.outputs)
        forms = [f"{csv_cell(name).replace('%', '%%')},{numbers}" for name in objective.classes]
        rows = zip(objective.decide(outputs).tolist(), map(np.ndarray.tolist, outputs), strict=True)
        header = ["prediction", *(f"p_{name}" for name in objective.classes)]
        return header, [forms[best] % tuple(row) for best, row in rows]
    values = outputs.astype(np.float32).astype(str).tolist()
    if outputs.ndim == 1:
        return ["prediction"], values
    return [f"prediction_{name}" for name in target_names(model.info)], list(map(",".join, values))
