"""Classes that a user might write, for tests to name as a `_target_`."""

import os
import signal
from pathlib import Path

import torch
from hydra.experimental.callback import Callback
from torch import nn
from torch.nn.utils import prune

from mlplab.data import Dataset, Rows, TensorDataModule
from mlplab.models import ApiMLP


class Blobs(TensorDataModule):
    """Random inputs of any size. With classes=0, a regression."""

    def __init__(self, rows=50, features=5, classes=3, zeros=0, pixels=False, targets=1, **options):
        for inherited in ("noise", "version"):
            options.pop(inherited, None)
        super().__init__(**options)
        self.rows, self.features, self.classes = rows, features, classes
        self.zeros, self.pixels, self.targets = zeros, pixels, targets

    def load(self):
        generator = torch.Generator().manual_seed(int(os.environ.get("BLOBS_SEED", 0)))
        x = torch.randn(2, self.rows, self.features, generator=generator)
        y = torch.randint(self.classes or 1, [2, self.rows], generator=generator)
        y = y if self.classes else 10 * x.sum(2) + 100
        if self.targets > 1:
            y = torch.stack([y * k + x[..., 0] for k in range(self.targets)], 2)
        x = x * (torch.rand(x.shape, generator=generator) >= self.zeros)
        x = (x.abs() * 50).byte() if self.pixels else x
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


class IgnoresClosure(torch.optim.SGD):
    def step(self, closure=None):
        super().step()


class TakesNoClosure(torch.optim.SGD):
    def step(self):
        super().step()


class Wide(nn.Sequential):
    def __init__(self, in_features, out_features, width=4):
        super().__init__(nn.Linear(in_features, width), nn.ReLU(), nn.Linear(width, out_features))


class Lazy(nn.Sequential):
    def __init__(self, out_features):
        super().__init__(nn.LazyLinear(5), nn.ReLU(), nn.LazyLinear(out_features))


class Odd(nn.Module):
    """Has a buffer that training changes, and tied, frozen and unused parameters."""

    def __init__(self, in_features, out_features):
        super().__init__()
        self.first, self.last = nn.Linear(in_features, 16), nn.Linear(16, out_features)
        self.norm = nn.BatchNorm1d(16)
        self.middle = self.again = nn.Linear(16, 16)
        self.first.bias.requires_grad_(False)
        self.unused = nn.Parameter(torch.ones(3))

    def forward(self, x):
        return self.last(self.again(self.middle(self.norm(self.first(x).tanh())).relu()))


class Projected(nn.Linear):
    """Keeps a random tensor that is neither a parameter nor a buffer."""

    def __init__(self, in_features, out_features):
        super().__init__(8, out_features)
        self.projection = torch.randn(in_features, 8)

    def forward(self, x):
        return super().forward(x @ self.projection.to(x))


class Branching(nn.Linear):
    def forward(self, x):
        outputs = super().forward(x)
        return outputs if outputs.mean() > 0 else -outputs


class Replacing(nn.Linear):
    def __init__(self, in_features, out_features):
        super().__init__(in_features, out_features)
        self.register_buffer("mean", torch.zeros(in_features))

    def forward(self, x):
        self.mean = 0.9 * self.mean + 0.1 * x.mean(0)
        return super().forward(x - self.mean)


class Habits(nn.Module):
    """Has one of the habits that real models have, and that batching could get wrong."""

    def __init__(self, in_features, out_features, habit):
        super().__init__()
        self.habit = habit
        self.first, self.last = nn.Linear(in_features, 8), nn.Linear(8, out_features)
        self.extra = nn.Linear(8, 8)
        self.norm = nn.BatchNorm1d(8, track_running_stats=False, affine=False)
        if habit == "hook":
            self.first.weight.register_hook(lambda gradient: gradient.clamp(-100, 100))
        if habit == "pruning":
            prune.l1_unstructured(self.last, "weight", 0.5)

    def forward(self, x):
        habit, chance = self.habit, self.habit in ("flip", "skip") and torch.rand(()) < 0.3
        if habit == "flip" and self.training and chance:
            x = x.flip(1)
        if habit == "clamp":
            x.clamp_(-0.5, 0.5)
        if habit == "max_norm":
            with torch.no_grad():
                self.first.weight.copy_(self.first.weight.clamp(-0.05, 0.05))
        x = self.first(x).tanh()
        if not (habit == "skip" and self.training and chance):
            x = x + self.extra(x)
        if habit == "eval_branch" and not self.training and x.mean() > 0:
            x = -x
        return self.last(self.norm(x) if habit == "batch_statistics" else x)


class Notes(Callback):
    def on_job_start(self, config, **_):
        with open("notes.txt", "a") as file:
            print("start", config.hydra.job.num, config.optimizer.lr, file=file)

    def on_job_end(self, config, job_return, **_):
        with open("notes.txt", "a") as file:
            print("end", config.hydra.job.num, job_return.return_value, file=file)


class Endings(Callback):
    def on_job_end(self, config, job_return, **_):
        self.note("job", job_return.status.name)

    def on_run_end(self, config, job_return, **_):
        self.note("run", job_return.status.name)

    def on_multirun_end(self, config, **_):
        self.note("sweep")

    def note(self, *words):
        with open("notes.txt", "a") as file:
            print(*words, file=file)


class Activated(nn.Sequential):
    def __init__(self, in_features, out_features, make, last):
        super().__init__(nn.Linear(in_features, 3), make(), last, nn.Linear(5, out_features))


class Snake(nn.Module):
    """An activation with a weight, which it draws."""

    def __init__(self, spread=0.1):
        super().__init__()
        self.frequency = nn.Parameter(1 + spread * torch.randn(()))

    def forward(self, x):
        return x + (self.frequency * x).sin() ** 2


def wrong_share(truth, answers, times=1):
    return times * (truth != answers).mean()


def brier(truth, probabilities):
    return ((probabilities - truth) ** 2).mean()


class Subclass(ApiMLP):
    pass
