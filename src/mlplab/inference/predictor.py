"""A stored trial, or a sweep's winning configuration, as an `nn.Module`."""

from collections.abc import Sequence
from pathlib import Path

import torch
from torch import Tensor, nn

from mlplab.config.build import build_network
from mlplab.config.validate import load_stored
from mlplab.data.preprocess import Preprocess
from mlplab.runs.checkpoints import load_checkpoint
from mlplab.runs.ranking import winning_trials
from mlplab.runs.run import Run
from mlplab.runs.trial import Trial


class Member(nn.Module):
    """One trial's best weights, between its own preprocessing and its own output scale."""

    def __init__(self, trial: Trial, *, trust: bool = False) -> None:
        super().__init__()
        self.info = trial.record.data
        self.preprocess = Preprocess(self.info)
        config = load_stored(trial.record.config, trust=trust, only="model")
        self.network = build_network(config, self.info)
        weights = load_checkpoint(trial.checkpoint("best"))["state_dict"]
        self.network.load_state_dict({k.removeprefix("network."): v for k, v in weights.items()})

    def forward(self, x: Tensor) -> Tensor:
        outputs = self.network(self.preprocess(x))
        if self.info.classes is None:
            return outputs.flatten() * self.info.target_scale + self.info.target_offset
        return outputs.softmax(1)


class Predictor(nn.Module):
    """Inputs as the data set stores them, to class probabilities or to the target's own units.

    Its members are a configuration's seeds or folds, and it returns their mean.
    """

    def __init__(self, trials: Sequence[Trial], *, trust: bool = False) -> None:
        super().__init__()
        self.info = trials[0].record.data
        self.classes = self.info.classes
        self.members = nn.ModuleList(Member(trial, trust=trust) for trial in trials)
        self.eval()

    def forward(self, x: Tensor) -> Tensor:
        return torch.stack([member(x) for member in self.members]).mean(0)


def load(folder: str | Path, *, trust: bool = False) -> Predictor:
    return Predictor(winning_trials(Run.open(folder).trials()), trust=trust)
