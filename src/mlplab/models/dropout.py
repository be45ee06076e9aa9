"""Dropout whose mask is a hash of a key, so that every engine and device drops the same units."""

import torch
from torch import Tensor, nn

from mlplab.portable import MIX
from mlplab.seeds import Stream


class KeyedDropout(nn.Dropout):
    """An engine sets `key` before each step. Without one, this is an ordinary `nn.Dropout`."""

    key: Tensor | None = None

    def forward(self, x: Tensor) -> Tensor:
        if self.key is None or not self.training:
            return super().forward(x)
        places = torch.arange(x.numel(), dtype=torch.int32, device=x.device).view(x.shape)
        return x * (kept_units(self.key, places, self.p).to(x.dtype) * (1 / (1 - self.p)))


def kept_units(key: Tensor, places: Tensor, rate: float) -> Tensor:
    """All in int32, which wraps around. Its shifts copy the sign, and the masks take that off."""
    bits = key + places
    bits = (bits ^ (bits >> 16) & 0xFFFF) * MIX[1]
    bits = (bits ^ (bits >> 15) & 0x1FFFF) * MIX[2]
    return (bits >> 8) & 0xFFFFFF >= int(rate * 2**24)


def step_keys(seed: int, epoch: int, steps: int, rank: int = 0) -> Tensor:
    """An int32 for each step of an epoch. Under DDP, each process has its own."""
    stream = Stream(seed, f"dropout {rank}" if rank else "dropout", epoch)
    return torch.from_numpy(stream.bits(steps).astype("int32"))


def set_keys(network: nn.Module, key: Tensor) -> None:
    """From a step's key, give each of the network's dropout layers one of its own."""
    for module in network.children():
        if isinstance(module, KeyedDropout):
            module.key = key = key + MIX[0]
