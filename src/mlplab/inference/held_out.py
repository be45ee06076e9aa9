"""A model's outputs for the rows of its own data that it was not trained on."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from mlplab.data.info import Split
from mlplab.data.table.frame import Text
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
    """Row for row with the training file. Each fold's members answer for its validation rows."""
    if not is_table(model.info):
        raise InputError(f"--out-of-fold needs a model trained on a table, not {model.info.name}")
    table = data.table(model.members[0].trial)
    spelling = replace(table.spelling, header=not model.info.details.get("width"))
    frame = TableRows(table.paths[0], [model.info], spelling, [*identifiers(model), *keep]).frame

    folds = defaultdict(list)
    for member in model.members:
        folds[repeat_of(member.trial.record)[1]].append(member.trial)
    parts = {}  # by their name in the output: row numbers and outputs
    for fold, trials in folds.items():
        outputs = split_outputs(Predictor(trials, model.blend, trust=data.trust), data, "val")
        name = "val" if fold is None else f"fold {fold}"
        parts[name] = data.table(trials[0]).row_numbers()["val"], outputs
    if len(table.paths) == 1:  # or else the test rows are in another file
        parts["test"] = table.row_numbers()["test"], split_outputs(model, data, "test")

    joined, codes = outputs.new_zeros(len(frame), *outputs.shape[1:]), np.zeros(len(frame), int)
    for code, (numbers, outputs) in enumerate(parts.values(), 1):
        rows = np.searchsorted(frame.row_numbers, numbers)
        joined[rows], codes[rows] = outputs, code
    notes = []
    if count := int((codes == 0).sum()):
        notes.append(
            f"{counted(count, 'row')} never held out, and left empty in the output"
            + (". Training with data.folds=5 holds out every row in turn" if None in folds else "")
        )
    columns = carried_columns(frame, model, keep) | {"held_out": Text(["", *parts], codes)}
    return Predictions(joined, notes, columns, empty=codes == 0)
