"""The benchmark's sweeps, and the data that the baselines read. Needs only NumPy."""

import gzip
import json
import os
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from itertools import product
from multiprocessing import get_context
from pathlib import Path

import numpy as np

DATA = Path("/usr/share/datasets/fashion-mnist")
EPOCHS, TRAIN_ROWS, VAL_ROWS, INPUTS, CLASSES = 10, 54_000, 6_000, 784, 10
CORES = sorted(os.sched_getaffinity(0))


@dataclass(frozen=True)
class Workload:
    widths: tuple[int, ...]
    activations: tuple[str, ...]
    rates: tuple[float, ...]
    batch_size: int
    optimizer: str = "sgd"

    @property
    def overrides(self) -> list[str]:
        axes = {
            "model.hidden_sizes": self.widths,
            "model.activation": self.activations,
            "optimizer.lr": self.rates,
        }
        lines = [f"{key}={','.join(map(str, values))}" for key, values in axes.items()]
        return [f"optimizer={self.optimizer}", f"data.batch_size={self.batch_size}", *lines]

    @property
    def networks(self) -> list[tuple[int, str]]:
        """Widest first, so that workers finish together."""
        return list(product(sorted(self.widths, reverse=True), self.activations))

    @property
    def trials(self) -> list[tuple[int, str, float]]:
        return [(*network, rate) for network in self.networks for rate in self.rates]

    @property
    def flops(self) -> float:
        """In matrix products. The first layer needs no gradient for its input."""
        units = sum(width for width, _, _ in self.trials)
        training = TRAIN_ROWS * (2 * INPUTS + 3 * CLASSES)
        return 2 * units * EPOCHS * (training + VAL_ROWS * (INPUTS + CLASSES))


_THREE = "relu", "tanh", "sigmoid"
_WIDE = Workload((32, 64, 128, 256), _THREE, (0.03, 0.1, 0.3), 256)
_NARROW = Workload((16, 32), _THREE, (0.003, 0.01, 0.03, 0.05, 0.1, 0.2, 0.3, 0.5), 32)
WORKLOADS = {
    "single": Workload((256,), ("relu",), (0.1,), 256),
    "wide": _WIDE,
    "narrow": _NARROW,
    "wide-adamw": replace(_WIDE, optimizer="adamw", rates=(3e-4, 1e-3, 3e-3)),
    "narrow-adamw": replace(
        _NARROW, optimizer="adamw", rates=(3e-5, 1e-4, 3e-4, 5e-4, 1e-3, 2e-3, 3e-3, 5e-3)
    ),
}


def load_data() -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Training inputs and labels, then validation inputs and labels."""

    def read(name: str, header: int) -> np.ndarray:
        return np.frombuffer(gzip.decompress((DATA / name).read_bytes()), np.uint8, offset=header)

    x = read("train-images-idx3-ubyte.gz", 16).reshape(-1, INPUTS) / np.float32(255)
    y = read("train-labels-idx1-ubyte.gz", 8).astype(np.int64)
    return x[:TRAIN_ROWS], y[:TRAIN_ROWS], x[TRAIN_ROWS:], y[TRAIN_ROWS:]


def on_every_core(function: Callable[..., float], tasks: Iterable[tuple]) -> list[float]:
    """One forked process a core, pinned to it."""
    context = get_context("fork")
    cores = context.SimpleQueue()
    for core in CORES:
        cores.put(core)
    with context.Pool(len(CORES), lambda: os.sched_setaffinity(0, [cores.get()])) as pool:
        return pool.starmap(function, tasks, chunksize=1)


def report(accuracies: Iterable[float], **more: float) -> None:
    """The best validation accuracy shows that a baseline really trained."""
    print(json.dumps({"val/acc": max(accuracies), **more}))
