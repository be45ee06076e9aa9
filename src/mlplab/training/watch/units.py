"""Which hidden units have stopped passing a gradient back."""

import torch
from torch import Tensor, nn

from mlplab.models.activations import ACTIVATIONS
from mlplab.models.scratch import ScratchMLP

# Beyond this share of its range, a squashing function's slope is under a tenth of its steepest.
_FLAT = 0.95
_NEARLY_ALWAYS = 0.9


def forward_with_activations(
    network: nn.Module, x: Tensor
) -> tuple[Tensor, list[tuple[str, Tensor]]]:
    """The network's output, and the name and output of each activation on the way there."""
    if isinstance(network, ScratchMLP):
        *hidden, outputs = network.layer_outputs(x)
        return outputs, [(network.activation.__name__, values) for values in hidden]
    names = {type(activation.module()): name for name, activation in ACTIVATIONS.items()}
    seen: list[tuple[str, Tensor]] = []
    hooks = [
        module.register_forward_hook(lambda m, _, out: seen.append((names[type(m)], out.clone())))
        for module in network.modules()
        if type(module) in names
    ]
    try:
        return network(x), seen
    finally:
        for hook in hooks:
            hook.remove()


def stuck_share(activation: str, outputs: Tensor) -> tuple[str, float] | None:
    """`dead`: never above zero. `saturated`: in a flat tail for nearly all rows."""
    outputs = outputs.detach().flatten(1)
    if ACTIVATIONS[activation].stuck == "dead":
        return "dead", float((outputs.amax(0) <= 0).float().mean())
    if ACTIVATIONS[activation].stuck == "saturated":
        centred = 2 * outputs - 1 if activation == "sigmoid" else outputs
        flat = (centred.abs() > _FLAT).mean(0, dtype=torch.float32)
        return "saturated", float((flat >= _NEARLY_ALWAYS).float().mean())
    return None
