"""The benchmark's sweeps, and the data that the baselines read. Needs only NumPy."""

import gzip
import json
import os
import tempfile
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from itertools import pairwise, product
from multiprocessing import get_context
from pathlib import Path

import numpy as np

DATA = Path("/usr/share/datasets/fashion-mnist")
TRAIN_ROWS, VAL_ROWS, CLASSES = 54_000, 6_000, 10
TABLE, TABLE_COLUMNS, TABLE_CLASSES = Path(tempfile.gettempdir(), "mlplab_benchmark.csv"), 20, 5
CORES = sorted(os.sched_getaffinity(0))


@dataclass(frozen=True)
class Workload:
    widths: tuple[int | str, ...]  # several layers are written "64x32"
    activations: tuple[str, ...]
    rates: tuple[float, ...]
    batch_size: int
    optimizer: str = "sgd"
    epochs: int = 10
    dropout: float = 0.0
    batch_norm: bool = False
    image: tuple[int, int] = (28, 28)  # any other size is filled with tiles of the real images
    noisy: bool = False  # no pixel is zero
    engine: str = "auto"
    table: bool = False  # in place of the images

    @property
    def inputs(self) -> int:
        return TABLE_COLUMNS if self.table else self.image[0] * self.image[1]

    @property
    def classes(self) -> int:
        return TABLE_CLASSES if self.table else CLASSES

    def shapes(self, width: int | str) -> list[tuple[int, int]]:
        """Each layer's inputs and outputs."""
        return list(pairwise([self.inputs, *map(int, str(width).split("x")), self.classes]))

    @property
    def overrides(self) -> list[str]:
        axes = {
            "model.hidden_sizes": self.widths,
            "model.activation": self.activations,
            "optimizer.lr": self.rates,
            "model.dropout": [self.dropout],
            "trainer.max_epochs": [self.epochs],
            "engine": [self.engine],
        }
        lines = [f"{key}={','.join(map(str, values))}" for key, values in axes.items()]
        if self.table:
            lines += ["data=table", f"data.path={TABLE}", "data.target=y", "schedule=constant"]
            lines += ["model.embedding=none", "average=0"]  # the baselines' plain network
        if self.batch_norm:
            lines.append("model.norm=batch")
        return [f"optimizer={self.optimizer}", f"data.batch_size={self.batch_size}", *lines]

    @property
    def networks(self) -> list[tuple[int | str, str]]:
        """Widest first, so that workers finish together."""
        return list(product(reversed(self.widths), self.activations))

    @property
    def trials(self) -> list[tuple[int | str, str, float]]:
        return [(*network, rate) for network in self.networks for rate in self.rates]

    @property
    def flops(self) -> float:
        """In matrix products. The first layer needs no gradient for its input."""
        weights = [[i * o for i, o in self.shapes(width)] for width, _, _ in self.trials]
        every, first = sum(map(sum, weights)), sum(layers[0] for layers in weights)
        return 2 * self.epochs * (TRAIN_ROWS * (3 * every - first) + VAL_ROWS * every)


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
    "textbook": replace(
        _WIDE,
        activations=("elu", "selu", "mish"),
        optimizer="adam",
        rates=(3e-4, 1e-3, 3e-3),
        batch_norm=True,
    ),
    "table": Workload(
        (32, "32x32", 64, 128, "64x64", "128x64"),
        _THREE,
        (3e-4, 1e-3, 3e-3, 1e-2),
        32,
        optimizer="adamw",
        table=True,
    ),
}
# Shapes other than the targets', kept short.
_SHORT = replace(_WIDE, activations=("relu", "tanh"), rates=(0.01, 0.03), epochs=2)
UNTUNED = {
    "deep": replace(_SHORT, widths=("100x7x50", "64x64x64x64x64x64", "300x200x100x30")),
    "width-4096": replace(_SHORT, widths=(4096,), epochs=1),
    "2048x2048": replace(_SHORT, widths=("2048x2048",), activations=("relu",), epochs=1),
    "3072-inputs": replace(_SHORT, widths=(64, 256), image=(48, 64)),
    "batch-8": replace(_SHORT, widths=(32, 256), batch_size=8, epochs=1),
    "batch-8-wide": replace(_SHORT, widths=(2048,), activations=("relu",), batch_size=8, epochs=1),
    "batch-1": replace(_SHORT, widths=("256x256",), rates=(0.003,), batch_size=1, epochs=1),
    "batch-4096": replace(_SHORT, widths=(32, 256), batch_size=4096, epochs=5),
    "dropout": replace(_SHORT, widths=(64, "256x256"), dropout=0.2),
    "no-zeros": replace(_SHORT, widths=(32, 256), noisy=True),
    "autograd": replace(_SHORT, widths=(32, 256), engine="autograd"),
}
ALL = WORKLOADS | UNTUNED


def read_images(name: str, workload: Workload) -> np.ndarray:
    images, (height, width) = _read(name, header=16).reshape(-1, 28, 28), workload.image
    if workload.noisy:
        images = np.maximum(images, np.random.default_rng(0).integers(1, 9, (28, 28), np.uint8))
    return images if height == width == 28 else np.tile(images, (2, 3))[:, :height, :width]


def write_table() -> None:
    """Normal columns, labelled by a random network. A fifth of the rows are for mlplab's test."""
    random = np.random.default_rng(0)
    x = random.normal(size=((TRAIN_ROWS + VAL_ROWS) * 5 // 4, TABLE_COLUMNS))
    hidden = np.tanh(x @ random.normal(size=(TABLE_COLUMNS, 32)) / 3)
    y = (hidden @ random.normal(size=(32, TABLE_CLASSES))).argmax(1)
    header = ",".join([*(f"x{i}" for i in range(TABLE_COLUMNS)), "y"])
    np.savetxt(TABLE, np.c_[x, y], "%.5g", ",", header=header, comments="")


def load_data(workload: Workload) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Training inputs and labels, then validation inputs and labels."""
    if workload.table:
        rows = np.loadtxt(TABLE, np.float32, delimiter=",", skiprows=1)[: TRAIN_ROWS + VAL_ROWS]
        x, y = rows[:, :-1].copy(), rows[:, -1].astype(np.int64)
    else:
        images = read_images("train-images-idx3-ubyte.gz", workload)
        x = images.reshape(-1, workload.inputs) / np.float32(255)
        y = _read("train-labels-idx1-ubyte.gz", header=8).astype(np.int64)
    return x[:TRAIN_ROWS], y[:TRAIN_ROWS], x[TRAIN_ROWS:], y[TRAIN_ROWS:]


def _read(name: str, header: int) -> np.ndarray:
    return np.frombuffer(gzip.decompress((DATA / name).read_bytes()), np.uint8, offset=header)


def on_every_core(function: Callable[..., float], tasks: Iterable[tuple]) -> list[float]:
    """One forked process a core, pinned to it. On a GPU, one task after another in this process."""
    if os.environ.get("BENCHMARK_DEVICE") == "cuda":
        return [function(*task) for task in tasks]
    context = get_context("fork")
    cores = context.SimpleQueue()
    for core in CORES:
        cores.put(core)
    with context.Pool(len(CORES), lambda: os.sched_setaffinity(0, [cores.get()])) as pool:
        return pool.starmap(function, tasks, chunksize=1)


def report(accuracies: Iterable[float]) -> None:
    """The best validation accuracy shows that a baseline really trained."""
    print(json.dumps({"val/acc": max(accuracies)}))
