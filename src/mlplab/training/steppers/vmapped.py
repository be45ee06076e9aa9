"""Several copies of one `nn.Module`, each with its own weights, run as one by `torch.func.vmap`."""

import copy
from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.func import functional_call, vmap

from mlplab.models.dropout import layer_keys
from mlplab.models.weights import Weights


class Vmapped:
    def __init__(self, networks: Sequence[nn.Module], device: torch.device) -> None:
        self.module, self.size = networks[0], len(networks)
        named = [tensors_of(network) for network in networks]
        # Each has the copy as its first axis.
        self.tensors = {
            name: torch.stack([own[name].detach() for own in named])
            .to(device)
            .requires_grad_(first.requires_grad)
            for name, first in named[0].items()
        }
        self.trained = {name: t for name, t in self.tensors.items() if t.requires_grad}
        # A tied parameter has several names in a `state_dict`, and one here.
        names = {id(tensor): name for name, tensor in named[0].items()}
        state = self.module.state_dict(keep_vars=True)
        self._saved = {key: names[id(tensor)] for key, tensor in state.items()}

    def __call__(self, x: Tensor, shared: bool, keys: Tensor | None, training: bool) -> Tensor:
        """`x` is `shared`, or else has a first axis of copies, as dropout's `keys` do."""
        if self.module.training != training:
            self.module.train(training)
        dropout = {} if keys is None else layer_keys(self.module, keys)
        tensors = self.tensors | {f"{name}.key": key for name, key in dropout.items()}
        return vmap(self._one, (0, None if shared else 0), randomness="same")(tensors, x)

    def weights(self, index: int) -> Weights:
        return {key: self.tensors[name].detach()[index] for key, name in self._saved.items()}

    def _one(self, tensors: dict[str, Tensor], x: Tensor) -> Tensor:
        return functional_call(self.module, tensors, (x,))


def tensors_of(network: nn.Module) -> dict[str, Tensor]:
    return dict(network.named_parameters()) | dict(network.named_buffers())


@torch.no_grad()
def why_not_batched(network: nn.Module, x: Tensor) -> str | None:
    """torch's complaint, if the network runs on these rows by itself and not under `vmap`."""
    with torch.random.fork_rng(devices=[]):
        network(x)
        try:
            Vmapped([network] * 2, x.device)(x, True, None, training=True)
        except (RuntimeError, KeyError) as error:
            return str(error).partition("\n")[0]
    return None


@torch.no_grad()
def can_stand_in(module: nn.Module, network: nn.Module, x: Tensor) -> bool:
    """Whether `module`, given the network's weights, computes what the network does.

    Not if it draws random numbers, or keeps something else that its seed decided.
    """
    network = copy.deepcopy(network).train()
    tensors = {name: tensor.clone() for name, tensor in tensors_of(network).items()}
    with torch.random.fork_rng(devices=[]):
        before = torch.get_rng_state()
        borrowed, own = functional_call(copy.deepcopy(module).train(), tensors, (x,)), network(x)
        return torch.equal(borrowed, own) and torch.equal(before, torch.get_rng_state())
