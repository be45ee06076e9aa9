"""The scratch model's own activations, and what autograd makes of them."""

from collections.abc import Sequence

import torch
from numpy import ndarray

from mlplab.models.activations import ACTIVATIONS


def values_and_gradients(names: Sequence[str], at: ndarray) -> dict[str, tuple[ndarray, ndarray]]:
    x = torch.tensor(at, requires_grad=True)
    curves = {}
    for name in names:
        y = ACTIVATIONS[name].by_hand(x)
        [gradient] = torch.autograd.grad(y.sum(), x)
        curves[name] = y.detach().numpy(), gradient.numpy()
    return curves
