"""Classes that a user might write, for tests to name as a `_target_`."""

import os
import signal
from pathlib import Path

import torch
from hydra.experimental.callback import Callback
from torch import nn

from mlplab.data import Dataset, Rows, TensorDataModule


class Blobs(TensorDataModule):
    """Random inputs of any size. With classes=0, a regression."""

    def __init__(self, rows=50, features=5, classes=3, noise=None, **options):
        super().__init__(**options)
        self.rows, self.features, self.classes = rows, features, classes

    def load(self):
        generator = torch.Generator().manual_seed(int(os.environ.get("BLOBS_SEED", 0)))
        x = torch.randn(2, self.rows, self.features, generator=generator)
        y = torch.randint(self.classes or 1, [2, self.rows], generator=generator)
        y = y if self.classes else 10 * x.sum(2) + 100
        names = [str(i) for i in range(self.classes)] or None
        return Dataset(train=Rows(x[0], y[0]), test=Rows(x[1], y[1]), classes=names)


class Net(nn.Module):
    """Draws from the global generator, and misbehaves as its `trouble` says."""

    def __init__(self, in_features, out_features, trouble=None):
        super().__init__()
        if trouble == "build":
            raise ValueError("cannot be built")
        self.trouble = trouble
        self.layers = nn.Sequential(
            nn.Linear(in_features, 16),
            nn.BatchNorm1d(16),
            nn.Dropout(0.2),
            nn.Linear(16, out_features),
        )

    def forward(self, x):
        if self.trouble == "raise" and not Path("mended").exists():
            raise ValueError("out of order")
        if self.trouble == "die":
            os.kill(os.getpid(), signal.SIGKILL)
        return self.layers(x)


class Lazy(nn.Sequential):
    def __init__(self, out_features):
        super().__init__(nn.LazyLinear(5), nn.ReLU(), nn.LazyLinear(out_features))


class Notes(Callback):
    def on_job_start(self, config, **_):
        with open("notes.txt", "a") as file:
            print("start", config.hydra.job.num, config.optimizer.lr, file=file)

    def on_job_end(self, config, job_return, **_):
        with open("notes.txt", "a") as file:
            print("end", config.hydra.job.num, job_return.return_value, file=file)
