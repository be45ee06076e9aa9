"""Loop: plain PyTorch on tensors in memory, one single-threaded process a core. Writes nothing."""

import sys
from collections.abc import Iterable

import torch
from own_mlp import ACTIVATIONS
from torch import Tensor, nn
from workloads import ALL, Workload, load_data, on_every_core, report


def make_network(workload: Workload, width: int | str, activation: str) -> nn.Module:
    *hidden, last = workload.shapes(width)
    layers = []
    for inputs, outputs in hidden:
        layers += [nn.Linear(inputs, outputs), ACTIVATIONS[activation]()]
        layers += [nn.Dropout(workload.dropout)] if workload.dropout else []
    return nn.Sequential(*layers, nn.Linear(*last))


def make_optimizer(name: str, parameters: Iterable[Tensor], rate: float) -> torch.optim.Optimizer:
    if name == "adamw":
        return torch.optim.AdamW(parameters, rate, fused=True)
    return torch.optim.SGD(parameters, rate)


def train(width: int | str, activation: str, rate: float) -> float:
    network = make_network(workload, width, activation)
    optimizer = make_optimizer(workload.optimizer, network.parameters(), rate)
    best = 0.0
    for _ in range(workload.epochs):
        network.train()
        for rows in torch.randperm(len(y)).split(workload.batch_size):
            optimizer.zero_grad()
            nn.functional.cross_entropy(network(x.index_select(0, rows)), y[rows]).backward()
            optimizer.step()
        with torch.no_grad():
            best = max(best, (network.eval()(val_x).argmax(1) == val_y).float().mean().item())
    return best


if __name__ == "__main__":
    workload = ALL[sys.argv[1]]
    x, y, val_x, val_y = map(torch.from_numpy, load_data(workload))
    if len(workload.trials) == 1:  # a lone trial has every core
        report([train(*workload.trials[0])])
    else:
        torch.set_num_threads(1)
        report(on_every_core(train, workload.trials))
