"""The fast engine: one LightningModule for many trials. Its stepper does their arithmetic.

One of Lightning's steps costs more than many of a small network's, so each is a whole block: all
the batches of an epoch's training, or of one evaluation.
"""

from collections.abc import Iterable, Sequence

from torch import Tensor

from mlplab.config.schema import TrainerConfig
from mlplab.data.info import Split
from mlplab.models.weights import Weights
from mlplab.training.engines.base import Batch, EngineModule, Snapshot
from mlplab.training.steppers.base import Stepper


class StackedModule(EngineModule):
    def __init__(self, stepper: Stepper) -> None:
        super().__init__(stepper.configs, [source.info for source in stepper.data])
        self.automatic_optimization = False
        self.stepper = stepper

    def loader(self, split: Split) -> Sequence[int]:
        """One block, unless the split is empty. The stepper reads the rows itself."""
        return range(1 if self.info.rows[split] else 0)

    def configure_optimizers(self) -> None:
        return None

    def training_step(self, block: object) -> None:
        self.count("train", self.stepper.train(self.current_epoch, self.on_quarter))

    def evaluate(self, batch: object, split: Split) -> None:
        self.count(split, self.stepper.evaluate(split))

    def outputs(self, batches: Iterable[object], split: Split) -> Sequence[Tensor]:
        return self.stepper.outputs(split)

    def evaluated(self, split: Split) -> Sequence[Batch]:
        targets = [source.splits.rows[split].y for source in self.stepper.data]
        return list(zip(self.stepper.outputs(split), targets, strict=True))

    def weights(self, trial: int) -> Weights:
        return self.stepper.weights(trial)

    def set_weights(self, trial: int, weights: Weights) -> None:
        self.stepper.set_weights(trial, weights)

    def snapshot(self, trial: int) -> Snapshot:
        return self.stepper.snapshot(trial)


def left_to_lightning(config: TrainerConfig) -> TrainerConfig:
    """A stepper clips gradients and rounds products itself. Autocast would round its sums too."""
    precision = config.precision if config.float64 else None
    ours = {"gradient_clip_val": None, "gradient_clip_algorithm": None, "precision": precision}
    return config.model_copy(update=ours)
