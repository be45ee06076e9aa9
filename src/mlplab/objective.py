"""What a network's outputs mean: how many there are, their loss, their metrics and their decoding.

No training or prediction code asks whether the task has classes or numbers. It asks one of these.
Importing this needs no torch.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache, partial
from typing import TYPE_CHECKING, ClassVar, NamedTuple, Protocol, Self

import numpy as np

from mlplab import portable, scores
from mlplab.errors import InputError
from mlplab.monitors import FOR_CLASSES, FOR_NUMBERS
from mlplab.text import listed

if TYPE_CHECKING:
    import torch
    from torch import Tensor

Scorer = Callable[[np.ndarray, np.ndarray], float]  # of what `decode` and `truth` return


class LossSettings(Protocol):
    """What an objective reads of a config's `loss` section."""

    @property
    def label_smoothing(self) -> float: ...
    @property
    def class_weight(self) -> str | list[float] | dict[str, float] | None: ...


class TrialSettings(Protocol):
    """What an objective reads of a trial's config."""

    @property
    def loss(self) -> LossSettings: ...
    @property
    def decision(self) -> str: ...


class Scoring(NamedTuple):
    smoothing: float = 0.0
    class_weight: tuple[float, ...] = ()  # of each class's rows in the loss, unless all are equal
    leaning: tuple[float, ...] = ()  # added to each output before the largest is chosen, if any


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

    def under(self, config: TrialSettings) -> Self:
        """As one trial's settings have it."""
        return self

    @property
    def scoring(self) -> Scoring:
        """Equal for two trials of one kind if one `loss` and one `tally` serve both."""
        return Scoring()

    @abstractmethod
    def choose(self, outputs: np.ndarray) -> np.ndarray:
        """From the network's outputs, each row's answer in the form of a stored target."""

    @abstractmethod
    def check(self, settings: LossSettings) -> None:
        """Refuse settings that mean nothing here."""

    @abstractmethod
    def loss(self, outputs: "Tensor", y: "Tensor", batch: "Tensor") -> "Tensor":
        """What training minimises: the sum over trials of each one's mean over its batch.

        `outputs` is [trials, rows, outputs]. `y` is those rows' targets, and `batch` the whole
        batch's, of which under DDP they are a part.
        """

    @abstractmethod
    def tally(self, outputs: "Tensor", y: "Tensor") -> "Tensor":
        """Sums over rows, [trials, totals], from [trials, rows, outputs] and [trials, rows]."""

    @abstractmethod
    def metrics(self, totals: list[float]) -> dict[str, float]:
        """From one trial's tallies, added up over a split."""

    @property
    @abstractmethod
    def scorers(self) -> dict[str, Scorer]: ...

    def evaluate(self, decoded: np.ndarray, truth: np.ndarray) -> dict[str, float]:
        """Every metric, from what `decode` and `truth` return. An undefined one is NaN."""
        return {name: float(score(decoded, truth)) for name, score in self.scorers.items()}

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
    class_weight: tuple[float, ...] = ()
    smoothing: float = 0.0

    loss_name = "cross_entropy"
    monitors = FOR_CLASSES
    output_name = "probabilities"

    @property
    def outputs(self) -> int:
        return len(self.classes)

    @property
    def totals(self) -> int:
        """The loss, then each class's rows, then each class's right answers."""
        return 1 + 2 * self.outputs

    def under(self, config: TrialSettings) -> Self:
        # A class with no training rows was never learnt, so nothing favours it.
        rows = np.array([count or max(self.class_rows) for count in self.class_rows])
        smoothing, class_weight = config.loss.label_smoothing, self._class_weight(config.loss, rows)
        weights: tuple[float, ...] = ()
        if config.decision == "balanced":
            # Balanced accuracy is highest where each probability is divided by its class's share
            # of the loss.
            shares = (1 - smoothing) * rows / sum(self.class_rows) + smoothing / self.outputs
            shares *= class_weight or 1
            weights = tuple((shares.max() / shares).tolist())
        return replace(self, weights=weights, class_weight=class_weight, smoothing=smoothing)

    def _class_weight(self, settings: LossSettings, rows: np.ndarray) -> tuple[float, ...]:
        match settings.class_weight:
            case "balanced":
                return tuple((sum(self.class_rows) / (self.outputs * rows)).tolist())
            case dict(by_name):
                return tuple(by_name.get(name, 1.0) for name in self.classes)
            case list(in_order):
                return tuple(in_order)
        return ()

    @cached_property
    def scoring(self) -> Scoring:
        leaning = portable.log(np.array(self.weights, np.float32))
        return Scoring(float(self.smoothing), self.class_weight, tuple(leaning.tolist()))

    def choose(self, outputs: np.ndarray) -> np.ndarray:
        if self.weights:
            outputs = outputs + np.array(self.scoring.leaning, outputs.dtype)
        return outputs.argmax(1)

    def decide(self, probabilities: np.ndarray) -> np.ndarray:
        """Each row's class number."""
        return (probabilities * self.weights if self.weights else probabilities).argmax(1)

    def check(self, settings: LossSettings) -> None:
        given = settings.class_weight
        unknown = isinstance(given, dict) and not given.keys() <= set(self.classes)
        if unknown or (isinstance(given, list) and len(given) != self.outputs):
            raise InputError(
                f"loss.class_weight={given}: give weights by name, or a list of {self.outputs} in "
                f"the order of the classes. They are {listed(self.classes, 20)}."
            )

    def loss(self, outputs: "Tensor", y: "Tensor", batch: "Tensor") -> "Tensor":
        from torch.nn.functional import cross_entropy

        summed = partial(cross_entropy, reduction="sum", label_smoothing=self.smoothing)
        if not self.class_weight:
            return summed(outputs.flatten(0, 1), y.flatten()) / batch.shape[1]
        weight = _on_device(self.class_weight, outputs.dtype, outputs.device)
        each = summed(outputs.mT, y, weight, reduction="none")
        return (each.sum(1) / weight[batch].sum(1)).sum()

    def tally(self, outputs: "Tensor", y: "Tensor") -> "Tensor":
        # With classes before rows, torch works on many rows at once.
        likelihoods = _for_sums(outputs.mT.contiguous().log_softmax(1).gather(1, y[:, None])[:, 0])
        totals = likelihoods.new_zeros(len(y), self.totals)
        totals[:, 0] = -likelihoods.sum(1)
        totals.scatter_add_(1, 1 + y, totals.new_ones(y.shape))
        if self.weights:
            outputs = outputs + _on_device(self.scoring.leaning, outputs.dtype, outputs.device)
        return totals.scatter_add_(1, 1 + self.outputs + y, (outputs.argmax(2) == y).to(totals))

    def metrics(self, totals: list[float]) -> dict[str, float]:
        loss, rows, right = totals[0], totals[1 : 1 + self.outputs], totals[1 + self.outputs :]
        recalls = [hits / count for hits, count in zip(right, rows, strict=True) if count]
        return {
            "loss": loss / sum(rows),
            "acc": sum(right) / sum(rows),
            "balanced_acc": math.fsum(recalls) / len(recalls),
        }

    @property
    def scorers(self) -> dict[str, Scorer]:
        return {
            "loss": scores.log_loss,
            "acc": lambda p, y: scores.accuracy(self.decide(p), y),
            "balanced_acc": lambda p, y: scores.balanced_accuracy(self.decide(p), y),
            "auc": scores.auc,
            "ap": scores.average_precision,
            "f1": lambda p, y: scores.f1(self.decide(p), y, self.outputs),
        }

    def decode(self, outputs: "Tensor") -> "Tensor":
        return outputs.softmax(1)

    def truth(self, y: "Tensor") -> "Tensor":
        return y

    def answers(self, decoded: "Tensor") -> list[str]:
        return [self.classes[index] for index in self.decide(decoded.cpu().numpy()).tolist()]


@dataclass(frozen=True)
class Regression(Objective):
    """For each target, the network predicts (y - offset) / scale. A lone target has no axis."""

    offset: tuple[float, ...]
    scale: tuple[float, ...]

    loss_name = "squared_error"
    monitors = FOR_NUMBERS
    output_name = "prediction"

    @property
    def outputs(self) -> int:
        return len(self.offset)

    @property
    def totals(self) -> int:
        """For each target: the loss, the rows, its values and their squares."""
        return 4 * self.outputs

    def choose(self, outputs: np.ndarray) -> np.ndarray:
        return outputs[:, 0] if self.outputs == 1 else outputs

    def check(self, settings: LossSettings) -> None:
        if smoothing := settings.label_smoothing:
            raise InputError(
                f"loss.label_smoothing={smoothing}: regression has no labels to smooth"
            )
        if settings.class_weight:
            raise InputError(
                f"loss.class_weight={settings.class_weight}: regression has no classes"
            )

    def loss(self, outputs: "Tensor", y: "Tensor", batch: "Tensor") -> "Tensor":
        from torch.nn.functional import mse_loss

        return mse_loss(outputs.view_as(y), y, reduction="sum") / (batch.shape[1] * self.outputs)

    def tally(self, outputs: "Tensor", y: "Tensor") -> "Tensor":
        import torch

        y = y.view_as(outputs)
        loss, y = _for_sums((outputs - y).square()), _for_sums(y)
        return torch.stack([loss, torch.ones_like(y), y, y * y], 3).sum(1).flatten(1)

    def metrics(self, totals: list[float]) -> dict[str, float]:
        """Each is the mean over the targets, as in scikit-learn."""
        each = []
        for i, scale in enumerate(self.scale):
            loss, rows, y, squares = totals[4 * i : 4 * i + 4]
            spread = squares - y * y / rows
            r2 = 1 - loss / spread if spread > 1e-6 * squares else math.nan
            each.append({"loss": loss / rows, "rmse": math.sqrt(loss / rows) * scale, "r2": r2})
        return {
            name: float(portable.total(np.array([e[name] for e in each]))) / len(each)
            for name in each[0]
        }

    @property
    def scorers(self) -> dict[str, Scorer]:
        return {
            "loss": lambda values, y: np.square((values - y) / self.scale).mean(),
            "rmse": scores.rmse,
            "r2": scores.r2,
            "mae": scores.mae,
        }

    def decode(self, outputs: "Tensor") -> "Tensor":
        # float32 has too few digits for a target whose mean is far larger than its spread.
        values = outputs.double()
        if self.outputs == 1:
            return values.flatten() * self.scale[0] + self.offset[0]
        return values * values.new_tensor(self.scale) + values.new_tensor(self.offset)

    def truth(self, y: "Tensor") -> "Tensor":
        return self.decode(y)

    def answers(self, decoded: "Tensor") -> list[float]:
        return decoded.tolist()


@lru_cache(1024)
def _on_device(values: tuple[float, ...], dtype: "torch.dtype", device: "torch.device") -> "Tensor":
    """Kept, because a copy to a GPU waits for all that is queued there."""
    import torch

    with torch.inference_mode(False):
        return torch.tensor(values, dtype=dtype, device=device)


def _for_sums(values: "Tensor") -> "Tensor":
    return values.float() if values.is_mps else values.double()
