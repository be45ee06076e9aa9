"""Independent random streams, so that no draw depends on what else is being trained."""

import hashlib

import torch


def stream_seed(seed: int, purpose: str, epoch: int = 0) -> int:
    digest = hashlib.sha256(f"{seed}/{purpose}/{epoch}".encode()).digest()
    return int.from_bytes(digest[:7])


def stream(
    seed: int, purpose: str, epoch: int = 0, device: torch.device | None = None
) -> torch.Generator:
    return torch.Generator(device).manual_seed(stream_seed(seed, purpose, epoch))
