"""A stored trial's model on its own test rows. The only part of a report that needs torch."""

import numpy as np
import torch

from mlplab.analysis.stored_rows import stored_rows
from mlplab.errors import InputError
from mlplab.figures.diagnosis import Captioned, diagnose
from mlplab.inference.predictor import TrialModel
from mlplab.runs.trial import Trial


def model_figures(trial: Trial, *, trust: bool) -> list[Captioned]:
    """Raises `InputError` if the model or its data cannot be had."""
    model, info = TrialModel(trial, trust=trust), trial.record.data
    x, y = stored_rows(trial.record, "test", trust=trust)
    if not len(y):
        raise InputError("There are no test rows.")

    def predict(rows: np.ndarray) -> np.ndarray:
        return model(torch.from_numpy(rows)).numpy()

    true = info.objective.truth(y)
    names = [column["name"] for column in info.details.get("columns", [])]
    return list(diagnose(predict, x.numpy(), true.numpy(), model.objective, names))
