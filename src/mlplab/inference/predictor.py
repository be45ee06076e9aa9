"""A stored trial, or a sweep's winning configuration, as an `nn.Module`."""

import logging
from collections.abc import Callable, Sequence
from functools import reduce
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from mlplab.config.build import build_network
from mlplab.config.validate import load_stored
from mlplab.data.info import DataInfo
from mlplab.data.preprocess import Preprocess
from mlplab.errors import InputError
from mlplab.inference import onednn
from mlplab.inference.inputs import as_batch, first_not_finite, is_table
from mlplab.inference.winner import trials_to_use
from mlplab.objective import Objective
from mlplab.runs.checkpoints import load_checkpoint
from mlplab.runs.trial import Trial

log = logging.getLogger(__name__)
_BATCH_ROWS = 2048  # so that memory does not grow with the rows times the width


class TrialModel(nn.Module):
    """One trial's best weights, between its own preprocessing and its own output scale.

    It takes a batch in the form that the data set stores, and does not check it.
    """

    def __init__(self, trial: Trial, *, trust: bool = False) -> None:
        super().__init__()
        self.trial, self.info = trial, trial.record.data
        self.config = load_stored(trial.record.config, trust=trust, only="model")
        self.objective = self.info.objective.under(self.config)
        self.preprocess = Preprocess(self.info)
        self.network = build_network(self.config, self.info)
        _load_weights(self.network, trial.checkpoint("best"))
        self.requires_grad_(False).eval()

    def forward(self, x: Tensor) -> Tensor:
        if self.training or torch.compiler.is_compiling() or len(x) <= _BATCH_ROWS:
            return self._batch(x)
        with onednn.Linears():
            return torch.cat([self._batch(batch) for batch in x.split(_BATCH_ROWS)])

    def _batch(self, x: Tensor) -> Tensor:
        return self.objective.decode(self.network(self.prepare(x)))

    def prepare(self, x: Tensor) -> Tensor:
        """Stored inputs to the network's. As in training, float64 begins after the scaling."""
        weight = next(self.network.parameters())
        return self.preprocess(x.to(weight.device)).to(weight.dtype)


class Predictor(nn.Module):
    """Inputs as the data set stores them, to class probabilities or to the target's own units.

    Its members are a configuration's seeds or folds, and it returns their mean.
    """

    def __init__(self, trials: Sequence[Trial], *, trust: bool = False) -> None:
        super().__init__()
        self.info = trials[0].record.data
        self.classes = self.info.classes
        self.members: Any = nn.ModuleList(TrialModel(trial, trust=trust) for trial in trials)
        self.objective: Objective = self.members[0].objective
        self.eval()

    def forward(self, x: Any) -> Tensor:
        batch = as_batch(x, self.info)
        return self.mean(lambda _: batch)

    def mean(self, inputs_for: Callable[[DataInfo], Tensor]) -> Tensor:
        """Of the members' outputs. Their inputs may differ, as each fold's categories do."""
        outputs = (member(inputs_for(member.info)) for member in self.members)
        return reduce(torch.add, outputs) / len(self.members)

    @torch.no_grad()
    def predict(self, x: Any) -> list[str] | list[float]:
        """Each row's class, by name, or its value."""
        outputs = self(x)
        if (row := first_not_finite(outputs)) is not None:
            raise InputError(f"Row {row} has no prediction: it holds NaN or too large a number")
        return self.objective.answers(outputs)


class TablePredictor(Predictor):
    """Takes a table's raw rows. Each fold encodes them by its own categories and fill values."""

    def forward(self, x: Any) -> Tensor:
        from mlplab.data.table.recorded import encode, notes_on, read_new_rows

        if isinstance(x, Tensor | np.ndarray | list | tuple):
            raise InputError(
                "This model finds a table's columns by name: pass a file's path, a DataFrame or "
                "a dict of lists"
            )
        try:
            frame = read_new_rows(x, self.info)
            for note in notes_on(frame, [m.info for m in self.members]):
                log.warning("%s", note)
            return self.mean(lambda info: encode(frame, info))
        except InputError as error:
            if " --" in str(error):
                error.add_note("Those options are `mlplab predict`'s. Here, convert the column.")
            raise


def load(folder: str | Path, *, trust: bool = False) -> Predictor:
    """The model of a run, of one trial, or of a sweep's best configuration, ready to predict.

    `trust` allows importing a model class that mlplab does not ship.
    """
    trials = trials_to_use(folder)
    kind = TablePredictor if is_table(trials[0].record.data) else Predictor
    return kind(trials, trust=trust)


def _load_weights(network: nn.Module, path: Path) -> None:
    checkpoint = load_checkpoint(path)
    try:
        weights = {k.removeprefix("network."): v for k, v in checkpoint["state_dict"].items()}
        if any(getattr(weight, "dtype", None) == torch.float64 for weight in weights.values()):
            network.double()
        network.load_state_dict(weights)
    except (AttributeError, KeyError, RuntimeError, TypeError) as error:
        raise InputError(f"{path} does not fit this run's model: {error}") from None
