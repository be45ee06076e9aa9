"""torch's optimisers, with the one setting that they lack."""

import inspect
from typing import Any

import torch

from mlplab.config.optimizers import OptimizerConfig


def torch_optimizer(
    settings: OptimizerConfig, groups: list[dict[str, Any]], *, fused: bool = False
) -> torch.optim.Optimizer:
    """Each group holds its `params`, and the `arguments` of an optimiser of this kind."""
    kind = getattr(torch.optim, settings.torch_class)
    fuses = fused and "fused" in inspect.signature(kind).parameters
    optimizer = kind(groups, fused=True) if fuses else kind(groups)
    optimizer.register_step_post_hook(_apply_l1)
    return optimizer


@torch.no_grad()
def _apply_l1(optimizer: torch.optim.Optimizer, *_: object) -> None:
    """Move each parameter towards zero by `l1` times the rate, and never past it."""
    for group in optimizer.param_groups:
        if pull := group.get("l1", 0) * group["lr"]:
            for parameter in group["params"]:
                if parameter.grad is not None:
                    parameter -= parameter.clamp(-pull, pull)
