"""One trial's training step beside Loop's, on shapes drawn at random. See docs/speed.md.

A stack of one shares nothing, so this is a sweep's worst case. The stack also shuffles and
scales its rows and measures its training metrics, and Loop does not.
"""

import argparse
import random
import time
from collections.abc import Callable
from functools import partial
from statistics import median

import torch
from torch import nn

from mlplab.config.build import build_network
from mlplab.config.validate import validate
from mlplab.data import Dataset, Rows, TensorDataModule
from mlplab.models.builder import HiddenSizes
from mlplab.training.steppers.compiled import CompiledStepper

AXES = {
    "inputs": [1, 2, 20, 100, 784, 3072],
    "hidden": [[], 16, 256, 4096, "512x512", "1024x1024", "200x200x200", "2048x8x2048"],
    "classes": [None, 2, 10, 100, 1000],
    "batch": [1, 4, 8, 16, 33, 100, 256, 4096],
    "optimizer": [{"name": "sgd"}, {"name": "sgd", "momentum": 0.9}, {"name": "adamw"}],
    "model": [{}, {}, {"norm": "layer"}, {"dropout": 0.2}, {"activation": "gelu"}],
    "precision": [32, 32, 32, 64],
}
RATE = 1e-5


class Noise(TensorDataModule):
    def __init__(self, rows: int, inputs: int, classes: int | None) -> None:
        super().__init__()
        y = torch.randint(classes, [rows]) if classes else torch.randn(rows)
        self.rows, self.classes = Rows(torch.randn(rows, inputs), y), classes

    def load(self) -> Dataset:
        names = self.classes and list(map(str, range(self.classes)))
        return Dataset(train=self.rows, val=self.rows, test=self.rows, classes=names or None)


def fastest(step: Callable[[], object]) -> float:
    seconds: list[float] = []
    while len(seconds) < 2 or sum(seconds) < 0.25:
        started = time.perf_counter()
        step()
        seconds.append(time.perf_counter() - started)
    return min(seconds)


def speed_up(
    inputs: int,
    hidden: HiddenSizes,
    classes: int | None,
    batch: int,
    optimizer: dict,
    model: dict,
    precision: int,
) -> float:
    config = validate(
        {
            "data": {"_target_": "Noise", "batch_size": batch},
            "model": {"_target_": "mlplab.models.ApiMLP", "hidden_sizes": hidden} | model,
            "optimizer": optimizer | {"lr": RATE},
            "trainer": {"precision": precision},
        }
    )
    data = Noise(batch * max(1, 1024 // max(batch, 32)), inputs, classes)
    dtype = getattr(torch, f"float{precision}")
    x, y = (t.to(dtype) if t.is_floating_point() else t for t in data.splits.rows["train"])
    stepper = CompiledStepper([config], [data], [None], threads=1)
    network = build_network(config, data.info).to(dtype)
    if optimizer["name"] == "adamw":
        make = partial(torch.optim.AdamW, fused=True)
    else:
        make = partial(torch.optim.SGD, momentum=optimizer.get("momentum", 0))
    update = make(network.parameters(), RATE)
    loss = nn.functional.cross_entropy if classes else nn.functional.mse_loss

    def loop() -> None:
        for rows, targets in zip(x.split(batch), y.split(batch), strict=True):
            update.zero_grad()
            loss(network(rows).squeeze(1), targets).backward()
            update.step()

    return fastest(loop) / fastest(partial(stepper.train, 0))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--count", type=int, default=200)
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    torch.set_num_threads(1)
    draw, ratios = random.Random(args.seed), []
    for _ in range(args.count):
        shape = {name: draw.choice(values) for name, values in AXES.items()}
        ratios.append(speed_up(**shape))
        if ratios[-1] < 1.3:
            print(f"{ratios[-1]:.2f}x", *(f"{k}={v}" for k, v in shape.items()), flush=True)
    slower = sum(ratio < 1 for ratio in ratios)
    print(f"Median {median(ratios):.2f}x Loop, and at worst {min(ratios):.2f}x")
    print(f"Slower on {slower} of {len(ratios)} shapes")


if __name__ == "__main__":
    main()
