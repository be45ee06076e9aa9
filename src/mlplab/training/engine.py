"""What the two LightningModules have in common. To all other code, each is a list of trials."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from lightning_utilities import apply_to_collection
from pytorch_lightning import LightningModule
from torch import Tensor

from mlplab.config.schema import TrialConfig
from mlplab.data.info import DataInfo, Split
from mlplab.models.weights import Weights
from mlplab.runs.metrics import Metrics
from mlplab.training.meter import Meter

Batch = tuple[Tensor, Tensor]


class Snapshot(NamedTuple):
    """One trial between epochs: copies, on the CPU."""

    weights: Weights
    training: dict[str, Any]  # whatever else its engine needs to go on, such as momentum
    validated: Weights | None = None  # the weights that the epoch's validation saw, if others


def on_host(state: Mapping[str, Any]) -> dict[str, Any]:
    """Copies, not views: training goes on, and saving a view would write the whole stack."""
    return apply_to_collection(dict(state), Tensor, lambda t: t.detach().to("cpu", copy=True))


class Engine(LightningModule, ABC):
    def __init__(self, configs: Sequence[TrialConfig], infos: Sequence[DataInfo]) -> None:
        super().__init__()
        self.configs, self.info = configs, infos[0]  # all have the same sizes
        self.meters = {split: Meter(infos) for split in self.info.rows}
        # With no validation rows, the test split is watched each epoch. It still chooses nothing.
        self.watched: Split = "val" if self.info.rows["val"] else "test"
        self.metrics: list[Metrics] = [{} for _ in configs]  # the current epoch's

    @abstractmethod
    def snapshot(self, trial: int) -> Snapshot: ...

    @abstractmethod
    def restore(self, trial: int, snapshot: Snapshot) -> None: ...

    @abstractmethod
    def evaluate(self, batch: Batch, meter: Meter) -> None: ...

    def validation_step(self, batch: Batch) -> None:
        self.evaluate(batch, self.meters[self.watched])

    def test_step(self, batch: Batch) -> None:
        self.evaluate(batch, self.meters["test"])

    def on_validation_epoch_end(self) -> None:
        self.collect(self.watched)

    def on_test_epoch_end(self) -> None:
        self.collect("test")

    def on_train_epoch_start(self) -> None:
        self.metrics = [{} for _ in self.configs]

    def on_train_epoch_end(self) -> None:
        self.collect("train")

    def collect(self, split: Split) -> None:
        meter = self.meters[split]
        if self.trainer.world_size > 1:
            reduce = self.trainer.strategy.reduce
            meter.sums = {
                name: reduce(total, reduce_op="sum") for name, total in meter.sums.items()
            }
        for trial, new in enumerate(meter.collect(split)):
            if self.configs[trial].monitor != "val/balanced_acc":
                new.pop(f"{split}/balanced_acc", None)
            old = self.metrics[trial]
            self.metrics[trial] = new | old if split == "train" else old | new
