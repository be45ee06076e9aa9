"""A stored trial's model on its own test rows. The only part of a report that needs torch."""

from typing import Any, NoReturn

import numpy as np
import torch

from mlplab.config.build import instantiate
from mlplab.config.validate import load_stored
from mlplab.data.splits import Rows
from mlplab.errors import InputError
from mlplab.figures.diagnosis import Captioned, diagnose
from mlplab.inference.predictor import Predictor
from mlplab.runs.trial import Record, Trial

_BATCH = 4096


def model_figures(trial: Trial, *, trust: bool) -> list[Captioned]:
    """Raises `InputError` if the model or its data cannot be had."""
    model, info = Predictor([trial], trust=trust), trial.record.data
    x, y = _test_rows(trial.record, trust)
    if not len(y):
        raise InputError("There are no test rows.")
    if info.classes is None:
        y = y.double() * info.target_scale + info.target_offset

    @torch.inference_mode()
    def predict(rows: np.ndarray) -> np.ndarray:
        return torch.cat([model(batch) for batch in torch.from_numpy(rows).split(_BATCH)]).numpy()

    return list(diagnose(predict, x.numpy(), y.numpy(), info.classes))


def _test_rows(record: Record, trust: bool) -> Rows:
    def refuse(path: Any, *_: Any) -> NoReturn:
        raise InputError(f"{record.data.name} is not in {path.parent}; a report never downloads.")

    config = load_stored(record.config, trust=trust, only="data")
    data = instantiate(config.data.model_dump(), seed=config.seed)
    data.fetch = refuse
    if data.info.hash != record.data.hash:
        raise InputError(f"{record.data.name} has changed since this run.")
    return data.splits.rows["test"]
