"""What the two LightningModules have in common. To all other code, each is a list of trials."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple, cast

import torch
from lightning_utilities import apply_to_collection
from pytorch_lightning import LightningModule
from torch import Tensor

from mlplab.config.schema import TrialConfig
from mlplab.data.info import DataInfo, Split
from mlplab.models.weights import Weights
from mlplab.monitors import UNTALLIED
from mlplab.objective import Scorer
from mlplab.runs.metrics import Metrics
from mlplab.training.own_parts import build_metric

Batch = tuple[Tensor, Tensor]
OnQuarter = Callable[[int], None]  # told that this trial has ended a quarter of its epoch
QUARTERS = 4


def quarter_ends(steps: int) -> list[int]:
    """How many of an epoch's steps are done when each quarter ends. A quarter may have none."""
    return [math.ceil(steps * quarter / QUARTERS) for quarter in range(1, QUARTERS + 1)]


class Snapshot(NamedTuple):
    """One trial between epochs: copies, on the CPU."""

    weights: Weights
    training: dict[str, Any]  # whatever else its engine needs to go on, such as momentum
    validated: Weights | None = None  # the weights that the epoch's validation saw, if others


def on_host(state: Mapping[str, Any]) -> dict[str, Any]:
    """Copies, not views: training goes on, and saving a view would write the whole stack."""
    return apply_to_collection(dict(state), Tensor, lambda t: t.detach().to("cpu", copy=True))


def seed_generators(seed: int, device: torch.device) -> None:
    """`torch.manual_seed` would reseed a caller's GPUs too, even for a run on the CPU."""
    if device.type == "cpu":
        torch.default_generator.manual_seed(seed)
    else:
        torch.manual_seed(seed)


class EngineModule(LightningModule, ABC):
    def __init__(self, configs: Sequence[TrialConfig], infos: Sequence[DataInfo]) -> None:
        super().__init__()
        self.configs, self.info = configs, infos[0]  # all have the same splits and outputs
        self.objectives = [info.objective.under(c) for info, c in zip(infos, configs, strict=True)]
        self.totals: dict[Split, Tensor] = {}  # of the objective's tallies, [trials, totals]
        # With no validation rows, the test split is watched each epoch. It still chooses nothing.
        self.watched: Split = "val" if self.info.rows["val"] else "test"
        self.metrics: list[Metrics] = [{} for _ in configs]  # the current epoch's
        self.on_quarter: OnQuarter | None = None

    @abstractmethod
    def weights(self, trial: int) -> Weights:
        """Copies, on the CPU."""

    @abstractmethod
    def set_weights(self, trial: int, weights: Weights) -> None: ...

    @abstractmethod
    def snapshot(self, trial: int) -> Snapshot: ...

    @abstractmethod
    def evaluate(self, batch: Any, split: Split) -> None: ...

    @abstractmethod
    def outputs(self, batches: Iterable[Any], split: Split) -> Sequence[Tensor]:
        """Each trial's outputs for a split's rows, [rows, outputs], on the CPU."""

    @abstractmethod
    def evaluated(self, split: Split) -> Sequence[Batch]:
        """Each trial's outputs and targets, on the CPU, for the rows that were just evaluated."""

    @cached_property
    def scorers(self) -> list[dict[str, Scorer]]:
        """For each trial, the metrics that it wants and that tallies cannot give."""
        wanted: list[dict[str, Scorer]] = [{} for _ in self.configs]
        for own, config, objective in zip(wanted, self.configs, self.objectives, strict=True):
            if config.monitor in UNTALLIED:
                name = config.monitor.removeprefix("val/")
                own[name] = objective.scorers[name]
            if config.metric:
                own[config.metric.label] = build_metric(config.metric, objective)
        return wanted

    def count(self, split: Split, tallies: Tensor) -> None:
        self.totals[split] = self.totals.get(split, 0) + tallies

    def validation_step(self, batch: Any) -> None:
        self.evaluate(batch, self.watched)

    def test_step(self, batch: Any) -> None:
        self.evaluate(batch, "test")

    def on_validation_epoch_end(self) -> None:
        self.collect(self.watched)

    def on_test_epoch_end(self) -> None:
        self.collect("test")

    def on_train_epoch_start(self) -> None:
        self.metrics = [{} for _ in self.configs]

    def on_train_epoch_end(self) -> None:
        self.collect("train")

    def collect(self, split: Split) -> None:
        if (totals := self.totals.pop(split, None)) is None:
            return
        if self.trainer.world_size > 1:
            totals = cast(Tensor, self.trainer.strategy.reduce(totals, reduce_op="sum"))
        evaluated = self.evaluated(split) if split != "train" and any(self.scorers) else None
        for trial, own in enumerate(totals.tolist()):
            objective = self.objectives[trial]
            found = objective.metrics(own)
            if evaluated and (scorers := self.scorers[trial]):
                outputs, y = evaluated[trial]
                arrays = objective.decode(outputs.double()).numpy(), objective.truth(y).numpy()
                found |= {name: float(score(*arrays)) for name, score in scorers.items()}
            new = {f"{split}/{name}": v if math.isfinite(v) else None for name, v in found.items()}
            if self.configs[trial].monitor != "val/balanced_acc":
                new.pop(f"{split}/balanced_acc", None)
            old = self.metrics[trial]
            self.metrics[trial] = new | old if split == "train" else old | new
