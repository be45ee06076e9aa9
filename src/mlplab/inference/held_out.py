"""A model's outputs for the rows of its own data that it was not trained on."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from mlplab.data.info import Split
from mlplab.data.table.frame import Ints, Text
from mlplab.errors import InputError
from mlplab.inference.inputs import is_table
from mlplab.inference.predict import Predictions, carried_columns, identifiers
from mlplab.inference.predictor import Predictor
from mlplab.inference.stored_data import StoredData
from mlplab.inference.table_rows import TableRows
from mlplab.runs.ranking import repeat_of
from mlplab.text import counted


@torch.no_grad()
def split_outputs(model: Predictor, data: StoredData, split: Split) -> Tensor:
    """For a split whose rows are the same for all the members."""
    trials = {member.info.hash: member.trial for member in model.members}
    return model.mean(lambda info: data.of(trials[info.hash]).splits.rows[split].x)


def out_of_fold(model: Predictor, data: StoredData, keep: Sequence[str]) -> Predictions:
    """Row for row with the training data. Each fold's members answer for its validation rows."""
    source: Any = data.of(model.members[0].trial)
    numbers, columns = _all_rows(source, model, keep)

    folds = defaultdict(list)
    for member in model.members:
        folds[repeat_of(member.trial.record)[1]].append(member.trial)
    parts = {}  # by their name in the output: row numbers and outputs
    for fold, trials in folds.items():
        own: Any = data.of(trials[0])
        outputs = split_outputs(Predictor(trials, model.blend, trust=data.trust), data, "val")
        parts["val" if fold is None else f"fold {fold}"] = own.row_numbers()["val"], outputs
    if not model.data_settings.get("test_path"):  # or else the test rows are in another file
        parts["test"] = source.row_numbers()["test"], split_outputs(model, data, "test")

    joined, codes = outputs.new_zeros(len(numbers), *outputs.shape[1:]), np.zeros(len(numbers), int)
    for code, (held_out, outputs) in enumerate(parts.values(), 1):
        rows = np.searchsorted(numbers, held_out)
        joined[rows], codes[rows] = outputs, code
    notes = []
    if count := int((codes == 0).sum()):
        notes.append(
            f"{counted(count, 'row')} never held out, and left empty in the output"
            + (". Training with data.folds=5 holds out every row in turn" if None in folds else "")
        )
    columns["held_out"] = Text(["", *parts], codes)
    return Predictions(joined, notes, columns, empty=codes == 0)


def _all_rows(source: Any, model: Predictor, keep: Sequence[str]) -> tuple[Ints, dict[str, Text]]:
    """The number of each row of the training data, and the columns that say what it is."""
    from mlplab.data.labelled import LabelledFiles  # this imports Lightning

    if is_table(model.info):
        spelling = replace(source.spelling, header=not model.info.details.get("width"))
        rows = TableRows(source.paths[0], [model.info], spelling, [*identifiers(model), *keep])
        return rows.frame.row_numbers, carried_columns(rows.frame, model, keep)
    if not isinstance(source, LabelledFiles):
        raise InputError(
            "--out-of-fold needs a model trained on a table, arrays or a folder of images, and "
            f"not on {model.info.name}"
        )
    if keep:
        raise InputError("--keep names a column of a table")
    contents = source.contents()
    count = sum(len(part.y) for part in contents.parts.values())
    return 1 + np.arange(count), {"file": Text.of(contents.files)} if contents.files else {}
