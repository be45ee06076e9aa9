"""Small two-dimensional tasks that need no download."""

import math
from abc import abstractmethod
from typing import Any

import torch
from torch import Tensor

from mlplab.data.module import TensorDataModule
from mlplab.data.splits import Dataset, Rows
from mlplab.seeds import stream


class Xor(TensorDataModule):
    """The four points. They are the whole task, so every split holds them all."""

    def load(self) -> Dataset:
        x = torch.tensor([[0.0, 0.0], [0.0, 1.0], [1.0, 0.0], [1.0, 1.0]])
        rows = Rows(x, torch.tensor([0, 1, 1, 0]))
        return Dataset(train=rows, val=rows, test=rows, classes=["0", "1"])


class NoisyCurves(TensorDataModule):
    """Two classes, each scattered about a curve: `rows` points, and as many again for testing."""

    def __init__(self, rows: int = 1000, noise: float = 0.05, **options: Any) -> None:
        super().__init__(**options)
        self.rows = rows
        self.noise = noise

    @abstractmethod
    def curve(self, position: Tensor, label: Tensor) -> Tensor:
        """The points [rows, 2] that lie `position` (0 to 1) along each label's curve."""

    def load(self) -> Dataset:
        return Dataset(train=self._draw("train"), test=self._draw("test"), classes=["0", "1"])

    def _draw(self, split: str) -> Rows:
        generator = stream(self.split_seed, f"generate {split}")
        label = torch.arange(self.rows) % 2
        points = self.curve(torch.rand(self.rows, generator=generator), label)
        return Rows(points + self.noise * torch.randn(self.rows, 2, generator=generator), label)


class Spirals(NoisyCurves):
    def curve(self, position: Tensor, label: Tensor) -> Tensor:
        radius = 0.1 + 0.9 * position
        return radius[:, None] * _unit_circle(math.pi * (3 * position + label))


class Moons(NoisyCurves):
    def curve(self, position: Tensor, label: Tensor) -> Tensor:
        arc = _unit_circle(math.pi * position)
        return torch.where(label[:, None] == 0, arc, torch.tensor([1.0, 0.5]) - arc)


class Circles(NoisyCurves):
    def curve(self, position: Tensor, label: Tensor) -> Tensor:
        return (1 - 0.5 * label[:, None]) * _unit_circle(2 * math.pi * position)


def _unit_circle(angle: Tensor) -> Tensor:
    return torch.stack([angle.cos(), angle.sin()], dim=1)
