"""A stored model on its own held-out rows. Of the report, only this and `importance` need torch."""

from collections.abc import Sequence

import numpy as np
import torch

from mlplab.analysis.report.importance import importance_figures
from mlplab.data.info import Split
from mlplab.errors import InputError
from mlplab.figures import diagnosis
from mlplab.figures.names import plane_names
from mlplab.figures.style import Captioned
from mlplab.inference.blend import Blend
from mlplab.inference.inputs import is_table
from mlplab.inference.predictor import Predictor
from mlplab.inference.stored_data import StoredData
from mlplab.runs.trial import Trial


def model_figures(
    trials: Sequence[Trial], blend: Blend | None, *, trust: bool
) -> tuple[Split, dict[str, float], list[Captioned]]:
    """The split that was predicted, its metrics and the figures. May raise `InputError`."""
    model = Predictor(trials, blend, trust=trust)
    info, objective = model.info, model.objective
    data, folds = StoredData(trust=trust), {trial.record.data.hash: trial for trial in trials}
    rows = {key: data.of(trial).splits.rows for key, trial in folds.items()}
    split: Split = "test" if info.rows["test"] else "val"
    if not info.rows[split]:
        raise InputError("There are no test rows and no validation rows.")
    # One fold's validation rows trained the other folds, so those must not predict them.
    first_fold = [trial for trial in trials if trial.record.data.hash == info.hash]
    folded = len(first_fold) < len(trials)
    unbiased = Predictor(first_fold, blend, trust=trust) if folded else model
    if split == "val":
        model = unbiased

    stored = rows[info.hash][split]
    x, y = stored.x.numpy(), objective.truth(stored.y).numpy()
    outputs = model.mean(lambda own: rows[own.hash][split].x).numpy()
    if not np.isfinite(outputs).all():
        raise InputError("Some of them are not finite numbers.")
    figures = [
        *diagnosis.answer_figures(outputs, x, y, objective, info),
        *diagnosis.probability_figures(outputs, y, objective),
    ]

    def predict(points: np.ndarray) -> np.ndarray:
        return model.mean(lambda _: torch.from_numpy(points)).numpy()

    # Folds may order a table's inputs differently, and then they share no plane.
    names, *others = {plane_names(x, own) for own in model.infos}
    if names and not others:
        figures.append(diagnosis.plane_figure(predict, names, x, y, objective, info))
    if not names or is_table(info):  # of x1 and x2, the plane says all
        figures += importance_figures(unbiased, rows[info.hash], folded=folded)
    return split, objective.evaluate(outputs, y), figures
