"""vmap: `torch.func.vmap` over learning rates, one process a core. Writes nothing."""

import sys

import torch
from baseline_loop import make_network
from torch import Tensor
from torch.func import functional_call, stack_module_state, vmap
from torch.nn.functional import cross_entropy
from workloads import WORKLOADS, load_data, on_every_core, report

WORKLOAD = WORKLOADS[sys.argv[1]]


def train(width: int, activation: str) -> float:
    networks = [make_network(WORKLOAD, width, activation) for _ in WORKLOAD.rates]
    stacked, _ = stack_module_state(networks)
    tensors = list(stacked.values())
    forward = vmap(lambda p, x: functional_call(networks[0], p, (x,)), in_dims=(0, None))
    rates = [torch.tensor(WORKLOAD.rates).view(-1, *[1] * (t.ndim - 1)) for t in tensors]
    # For AdamW, each rate's slice of the stacked tensors is a parameter group.
    slices = [[t.detach()[i] for t in tensors] for i in range(len(networks))]
    groups = [{"params": p, "lr": rate} for p, rate in zip(slices, WORKLOAD.rates, strict=True)]
    adamw = torch.optim.AdamW(groups, fused=True) if WORKLOAD.optimizer == "adamw" else None

    def update(grads: tuple[Tensor, ...]) -> None:
        for j, (tensor, grad, rate) in enumerate(zip(tensors, grads, rates, strict=True)):
            if adamw is None:
                tensor.detach().addcmul_(grad, rate, value=-1)
            else:
                for own, part in zip(slices, grad.contiguous(), strict=True):
                    own[j].grad = part
        if adamw:
            adamw.step()

    best = 0.0
    for _ in range(WORKLOAD.epochs):
        for rows in torch.randperm(len(y)).split(WORKLOAD.batch_size):
            outputs = forward(stacked, x.index_select(0, rows)).flatten(0, 1)
            loss = cross_entropy(outputs, y[rows].repeat(len(networks))) * len(networks)
            update(torch.autograd.grad(loss, tensors))
        with torch.no_grad():
            right = forward(stacked, val_x).argmax(2) == val_y
            best = max(best, right.float().mean(1).max().item())
    return best


x, y, val_x, val_y = map(torch.from_numpy, load_data(WORKLOAD))
torch.set_num_threads(1)
report(on_every_core(train, WORKLOAD.networks))
