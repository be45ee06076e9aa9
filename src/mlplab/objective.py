"""What a network's outputs mean: how many there are, their loss, their metrics and their decoding.

No training or prediction code asks whether the task has classes or numbers. It asks one of these.
Importing this needs no torch.
"""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, ClassVar, Self

import numpy as np

from mlplab import portable
from mlplab.errors import InputError

if TYPE_CHECKING:
    from torch import Tensor

    from mlplab.config.schema import LossConfig, TrialConfig


class Objective(ABC):
    loss_name: ClassVar[str]  # which kernel is its twin
    monitors: ClassVar[list[str]]  # the first is the default
    output_name: ClassVar[str]  # of what `decode` returns

    @property
    @abstractmethod
    def outputs(self) -> int: ...

    @property
    @abstractmethod
    def totals(self) -> int:
        """How many numbers `tally` returns for each trial."""

    def under(self, config: "TrialConfig") -> Self:
        """As one trial's settings have it."""
        return self

    @property
    def leaning(self) -> tuple[float, ...]:
        """What is added to each output before the largest is chosen. Empty if nothing is."""
        return ()

    @abstractmethod
    def choose(self, outputs: np.ndarray) -> np.ndarray:
        """From the network's outputs, each row's answer in the form of a stored target."""

    @abstractmethod
    def check(self, settings: "LossConfig") -> None:
        """Refuse settings that mean nothing here."""

    @abstractmethod
    def summed_loss(self, outputs: "Tensor", y: "Tensor", settings: "LossConfig") -> "Tensor":
        """What training minimises, for `outputs` of [rows, outputs] and `y` of [rows]."""

    @abstractmethod
    def tally(self, outputs: "Tensor", y: "Tensor") -> "Tensor":
        """Sums over rows, [trials, totals], from [trials, rows, outputs] and [trials, rows]."""

    @abstractmethod
    def metrics(self, totals: list[float]) -> dict[str, float]:
        """From one trial's tallies, added up over a split."""

    @abstractmethod
    def decode(self, outputs: "Tensor") -> "Tensor":
        """Class probabilities, or values in the target's own units."""

    @abstractmethod
    def truth(self, y: "Tensor") -> "Tensor":
        """Stored targets as class numbers, or as values in their own units."""

    @abstractmethod
    def answers(self, decoded: "Tensor") -> list[str] | list[float]:
        """Each row's class, by name, or its value."""


@dataclass(frozen=True)
class Classification(Objective):
    classes: list[str]
    class_rows: list[int]  # in the training split
    weights: tuple[float, ...] = ()  # if any, the answer has the largest probability times weight

    loss_name = "cross_entropy"
    monitors = ["val/acc", "val/balanced_acc", "val/loss"]
    output_name = "probabilities"

    @property
    def outputs(self) -> int:
        return len(self.classes)

    @property
    def totals(self) -> int:
        """The loss, then each class's rows, then each class's right answers."""
        return 1 + 2 * self.outputs

    def under(self, config: "TrialConfig") -> Self:
        """Balanced accuracy is highest where each probability is divided by its class's share."""
        if config.decision != "balanced":
            return self
        # A class with no training rows was never learnt, so it is not favoured.
        rows = np.array([count or max(self.class_rows) for count in self.class_rows])
        smoothing = config.loss.label_smoothing
        shares = (1 - smoothing) * rows / sum(self.class_rows) + smoothing / self.outputs
        return replace(self, weights=tuple((shares.max() / shares).tolist()))

    @property
    def leaning(self) -> tuple[float, ...]:
        return tuple(portable.log(np.array(self.weights, np.float32)).tolist())

    def choose(self, outputs: np.ndarray) -> np.ndarray:
        if self.weights:
            outputs = outputs + np.array(self.leaning, outputs.dtype)
        return outputs.argmax(1)

    def decide(self, probabilities: np.ndarray) -> np.ndarray:
        """Each row's class number."""
        return (probabilities * self.weights if self.weights else probabilities).argmax(1)

    def check(self, settings: "LossConfig") -> None:
        pass

    def summed_loss(self, outputs: "Tensor", y: "Tensor", settings: "LossConfig") -> "Tensor":
        from torch.nn.functional import cross_entropy

        return cross_entropy(outputs, y, reduction="sum", label_smoothing=settings.label_smoothing)

    def tally(self, outputs: "Tensor", y: "Tensor") -> "Tensor":
        # With classes before rows, torch works on many rows at once.
        likelihoods = _for_sums(outputs.mT.contiguous().log_softmax(1).gather(1, y[:, None])[:, 0])
        totals = likelihoods.new_zeros(len(y), self.totals)
        totals[:, 0] = -likelihoods.sum(1)
        totals.scatter_add_(1, 1 + y, totals.new_ones(y.shape))
        if self.weights:
            outputs = outputs + outputs.new_tensor(self.leaning)
        return totals.scatter_add_(1, 1 + self.outputs + y, (outputs.argmax(2) == y).to(totals))

    def metrics(self, totals: list[float]) -> dict[str, float]:
        loss, rows, right = totals[0], totals[1 : 1 + self.outputs], totals[1 + self.outputs :]
        recalls = [hits / count for hits, count in zip(right, rows, strict=True) if count]
        return {
            "loss": loss / sum(rows),
            "acc": sum(right) / sum(rows),
            "balanced_acc": math.fsum(recalls) / len(recalls),
        }

    def decode(self, outputs: "Tensor") -> "Tensor":
        return outputs.softmax(1)

    def truth(self, y: "Tensor") -> "Tensor":
        return y

    def answers(self, decoded: "Tensor") -> list[str]:
        return [self.classes[index] for index in self.decide(decoded.cpu().numpy()).tolist()]


@dataclass(frozen=True)
class Regression(Objective):
    """The network predicts (y - offset) / scale."""

    offset: float
    scale: float

    loss_name = "squared_error"
    monitors = ["val/rmse", "val/r2", "val/loss"]
    output_name = "prediction"

    @property
    def outputs(self) -> int:
        return 1

    @property
    def totals(self) -> int:
        """The loss, the rows, the targets and their squares."""
        return 4

    def choose(self, outputs: np.ndarray) -> np.ndarray:
        return outputs[:, 0]

    def check(self, settings: "LossConfig") -> None:
        if smoothing := settings.label_smoothing:
            raise InputError(
                f"loss.label_smoothing={smoothing}: regression has no labels to smooth"
            )

    def summed_loss(self, outputs: "Tensor", y: "Tensor", settings: "LossConfig") -> "Tensor":
        from torch.nn.functional import mse_loss

        return mse_loss(outputs.view_as(y), y, reduction="sum")

    def tally(self, outputs: "Tensor", y: "Tensor") -> "Tensor":
        import torch

        loss, y = _for_sums((outputs[..., 0] - y).square()), _for_sums(y)
        return torch.stack([loss, torch.ones_like(y), y, y * y], 1).sum(2)

    def metrics(self, totals: list[float]) -> dict[str, float]:
        loss, rows, y, squares = totals
        spread = squares - y * y / rows
        return {
            "loss": loss / rows,
            "rmse": math.sqrt(loss / rows) * self.scale,
            "r2": 1 - loss / spread if spread > 1e-6 * squares else math.nan,
        }

    def decode(self, outputs: "Tensor") -> "Tensor":
        # float32 has too few digits for a target whose mean is far larger than its spread.
        return outputs.flatten().double() * self.scale + self.offset

    def truth(self, y: "Tensor") -> "Tensor":
        return self.decode(y)

    def answers(self, decoded: "Tensor") -> list[float]:
        return decoded.tolist()


def _for_sums(values: "Tensor") -> "Tensor":
    return values.float() if values.is_mps else values.double()
