"""Small two-dimensional tasks that need no download."""

import math
from abc import abstractmethod
from typing import Any

import torch
from torch import Tensor

from mlplab import portable
from mlplab.data.module import TensorDataModule
from mlplab.data.splits import Dataset, Rows
from mlplab.seeds import Stream, stream_seed


class Xor(TensorDataModule):
    """The four points. They are the whole task, so every split holds them all."""

    def load(self) -> Dataset:
        x = torch.tensor([[0.0, 0.0], [0.0, 1.0], [1.0, 0.0], [1.0, 1.0]])
        rows = Rows(x, torch.tensor([0, 1, 1, 0]))
        return Dataset(train=rows, val=rows, test=rows, classes=["0", "1"])


class NoisyCurves(TensorDataModule):
    """Two classes, each scattered about a curve: `rows` points, and as many again for testing.

    Version 1 leaves its draws and its sines to torch, whose last bits vary with the processor. It
    is what runs stored by 0.2.0 trained on, and they need it to resume.
    """

    def __init__(
        self, rows: int = 1000, noise: float = 0.05, version: int = 2, **options: Any
    ) -> None:
        super().__init__(**options)
        self.rows = rows
        self.noise = noise
        self.version = version

    @abstractmethod
    def curve(self, position: Tensor, label: Tensor) -> Tensor:
        """The points [rows, 2] that lie `position` (0 to 1) along each label's curve."""

    def load(self) -> Dataset:
        return Dataset(train=self._draw("train"), test=self._draw("test"), classes=["0", "1"])

    def _draw(self, split: str) -> Rows:
        purpose, label = f"generate {split}", torch.arange(self.rows) % 2
        if self.version == 1:
            generator = torch.Generator().manual_seed(stream_seed(self.split_seed, purpose))
            position = torch.rand(self.rows, generator=generator)
            scatter = torch.randn(self.rows, 2, generator=generator)
        else:
            stream = Stream(self.split_seed, purpose)
            position = torch.from_numpy(stream.uniform(self.rows))
            scatter = torch.from_numpy(stream.normal(self.rows, 2))
        return Rows(self.curve(position, label) + self.noise * scatter, label)

    def on_circle(self, half_turns: Tensor) -> Tensor:
        """Points on the unit circle, [rows, 2]."""
        if self.version == 1:
            return torch.stack([(math.pi * half_turns).cos(), (math.pi * half_turns).sin()], 1)
        return torch.stack(
            list(map(torch.from_numpy, portable.on_circle(half_turns.numpy() / 2))), 1
        )


class Spirals(NoisyCurves):
    def curve(self, position: Tensor, label: Tensor) -> Tensor:
        radius = 0.1 + 0.9 * position
        return radius[:, None] * self.on_circle(3 * position + label)


class Moons(NoisyCurves):
    def curve(self, position: Tensor, label: Tensor) -> Tensor:
        arc = self.on_circle(position)
        return torch.where(label[:, None] == 0, arc, torch.tensor([1.0, 0.5]) - arc)


class Circles(NoisyCurves):
    def curve(self, position: Tensor, label: Tensor) -> Tensor:
        return (1 - 0.5 * label[:, None]) * self.on_circle(2 * position)
