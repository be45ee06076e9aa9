"""A stored trial, or a sweep's winning configuration, as an `nn.Module`."""

import logging
import math
from collections.abc import Callable, Sequence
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
from mlplab.inference.blend import Blend
from mlplab.inference.inputs import as_batch, first_not_finite, is_table
from mlplab.inference.winner import Selection, choose_model
from mlplab.objective import Objective
from mlplab.project import enter_projects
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
        return self.objective.decode(self.raw(x))

    def raw(self, x: Tensor) -> Tensor:
        """The network's own outputs."""
        if self.training or torch.compiler.is_compiling() or len(x) <= _BATCH_ROWS:
            return self.network(self.prepare(x))
        with onednn.Linears():
            return torch.cat([self.network(self.prepare(batch)) for batch in x.split(_BATCH_ROWS)])

    def prepare(self, x: Tensor) -> Tensor:
        """Stored inputs to the network's. As in training, float64 begins after the scaling."""
        weight = next(self.network.parameters())
        return self.preprocess(x.to(weight.device)).to(weight.dtype)


class Predictor(nn.Module):
    """Inputs as the data set stores them, to class probabilities or to the target's own units.

    It returns the mean of its members: a configuration's seeds or folds, or a blend's trials.
    """

    def __init__(
        self, trials: Sequence[Trial], blend: Blend | None = None, *, trust: bool = False
    ) -> None:
        super().__init__()
        self.info, self.blend = trials[0].record.data, blend
        self.classes = self.info.classes
        self.data_settings: dict[str, Any] = trials[0].record.config["data"]
        members = [TrialModel(trial, trust=trust) for trial in trials]
        self.members: Any = nn.ModuleList(members)
        self.weights = [blend.weights[trial.name] if blend else 1.0 for trial in trials]
        self.objective: Objective = members[0].objective
        # Members that take the same inputs, as those of one fold do.
        alike: dict[str, list[int]] = {}
        for i, member in enumerate(members):
            alike.setdefault(repr(member.info.details.get("columns")), []).append(i)
        self._groups = list(alike.values())
        self.eval()

    @property
    def infos(self) -> list[DataInfo]:
        """One for each way in which the members encode a row."""
        return [self.members[group[0]].info for group in self._groups]

    def extra_repr(self) -> str:
        return self.blend.describe() if self.blend else ""

    def forward(self, x: Any) -> Tensor:
        batch = as_batch(x, self.info)
        return self.mean(lambda _: batch)

    def mean(self, inputs_for: Callable[[DataInfo], Tensor]) -> Tensor:
        """Of the members' outputs. `inputs_for` is called once with each of `infos`."""
        total: Any = 0
        for info, group in zip(self.infos, self._groups, strict=True):
            x = inputs_for(info)
            for i in group:
                total = total + self.weights[i] * self.members[i](x)
        return total / math.fsum(self.weights)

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
        from mlplab.inference.table_rows import TableRows

        if isinstance(x, Tensor | np.ndarray | list | tuple):
            raise InputError(
                "This model finds a table's columns by name: pass a file's path, a DataFrame or "
                "a dict of lists"
            )
        try:
            rows = TableRows(x, self.infos)
            for note in rows.notes():
                log.warning("%s", note)
            return self.mean(rows.encode)
        except InputError as error:
            if " --" in str(error):
                error.add_note("Those options are `mlplab predict`'s. Here, convert the column.")
            raise


def load(folder: str | Path, *, trust: bool = False, blend: bool = True) -> Predictor:
    """The model of a trial, or a sweep's blend or best configuration, ready to predict.

    `trust` allows importing a model class that mlplab does not ship. With `blend=False`, a sweep
    gives its best configuration even if it has a blend.
    """
    if trust:
        enter_projects(folder)
    return load_selection(choose_model(folder, blend=blend), trust=trust)


def load_selection(selection: Selection, *, trust: bool = False) -> Predictor:
    kind = TablePredictor if is_table(selection.trials[0].record.data) else Predictor
    return kind(selection.trials, selection.blend, trust=trust)


def _load_weights(network: nn.Module, path: Path) -> None:
    checkpoint = load_checkpoint(path)
    try:
        weights = {k.removeprefix("network."): v for k, v in checkpoint["state_dict"].items()}
        if any(getattr(weight, "dtype", None) == torch.float64 for weight in weights.values()):
            network.double()
        network.load_state_dict(weights)
    except (AttributeError, KeyError, RuntimeError, TypeError) as error:
        raise InputError(f"{path} does not fit this run's model: {error}") from None
