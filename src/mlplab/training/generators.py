"""torch's global generators, which a model of the user's own may draw from."""

import torch


def seed_generators(seed: int, device: torch.device) -> None:
    """`torch.manual_seed` would reseed a caller's GPUs too, even for a run on the CPU."""
    if device.type == "cpu":
        torch.default_generator.manual_seed(seed)
    else:
        torch.manual_seed(seed)
