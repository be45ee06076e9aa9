"""Several copies of one `nn.Module`, each with its own weights, run as one by `torch.func.vmap`."""

import copy
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.func import functional_call, vmap
from torch.nn.functional import linear

from mlplab.models.dropout import set_keys
from mlplab.models.weights import Weights


class Vmapped:
    def __init__(
        self, networks: Sequence[nn.Module], device: torch.device, wide: str | None = None
    ) -> None:
        """`wide` names a layer from `layer_on_the_inputs`, if every call's rows will be shared.

        All its copies are then one product on oneDNN, which on AMD processors is twice as fast.
        """
        self.module, self.size, self.wide = networks[0], len(networks), wide
        named = [tensors_of(network) for network in networks]
        # A tied parameter has several names in the module, and one here.
        names = {id(tensor): name for name, tensor in named[0].items()}
        everywhere = tensors_of(self.module, remove_duplicate=False)
        self._names = {name: names[id(tensor)] for name, tensor in everywhere.items()}
        self._saved = list(self.module.state_dict())
        others = [m for n, m in self.module.named_modules() if type(m) is nn.Linear and n != wide]
        self.tensors = {}  # each has the copy as its first axis
        for name, first in named[0].items():
            stacked = torch.stack([own[name].detach() for own in named]).to(device)
            if any(first is layer.weight for layer in others):
                stacked = stacked.mT.contiguous().mT  # as its gradient will lie
            self.tensors[name] = stacked.requires_grad_(first.requires_grad)
        self.trained = {name: t for name, t in self.tensors.items() if t.requires_grad}

    def __call__(self, x: Tensor, shared: bool, keys: Tensor | None, training: bool) -> Tensor:
        """`x` is `shared`, or else has a first axis of copies, as dropout's `keys` do."""
        if self.module.training != training:
            self.module.train(training)
        products = None
        if self.wide is not None:
            weights = self.tensors[self._names[f"{self.wide}.weight"]]
            products = linear(x.flatten(1).to_mkldnn(), weights.flatten(0, 1)).to_dense()
            products = products.unflatten(1, weights.shape[:2])

        def one(x: Tensor, product: Any, key: Any, *tensors: Tensor) -> Tensor:
            if keys is not None:
                set_keys(self.module, key)
            if self.wide is not None:
                layer = self.module.get_submodule(self.wide)
                vars(layer)["forward"] = lambda _: (
                    product + (0 if layer.bias is None else layer.bias)
                )
            own = dict(zip(self.tensors, tensors, strict=True))
            own |= {name: own[first] for name, first in self._names.items()}
            return functional_call(self.module, own, (x,), tie_weights=False)

        axes = None if shared else 0, None if products is None else 1, None if keys is None else 0
        batched = vmap(one, (*axes, *[0] * len(self.tensors)), randomness="same")
        return batched(x, products, keys, *self.tensors.values())

    def weights(self, index: int) -> Weights:
        own = {name: tensor.detach()[index].contiguous() for name, tensor in self.tensors.items()}
        return {name: own[self._names[name]] for name in self._saved}


def tensors_of(network: nn.Module, remove_duplicate: bool = True) -> dict[str, Tensor]:
    parameters = dict(network.named_parameters(remove_duplicate=remove_duplicate))
    return parameters | dict(network.named_buffers(remove_duplicate=remove_duplicate))


# What follows finds things out about a model by running a copy of it.


@torch.no_grad()
@torch.random.fork_rng(devices=[])
def layer_on_the_inputs(network: nn.Module, shape: Sequence[int]) -> str | None:
    """The name of a plain linear layer that only ever takes the rows themselves, if any does."""
    network, x = copy.deepcopy(network), 1e6 * torch.randn(4, *shape)
    rows = x.flatten(1).clone()
    takes_them: dict[nn.Module, bool] = {}

    def note(layer: nn.Module, inputs: tuple[Tensor, ...]) -> None:
        same = any(i.data_ptr() == x.data_ptr() and torch.equal(i, rows) for i in inputs)
        takes_them[layer] = takes_them.get(layer, True) and same

    names: dict[nn.Module, str] = {
        m: name for name, m in network.named_modules() if name and type(m) is nn.Linear
    }
    for layer in names:
        if isinstance(layer.weight, nn.Parameter):
            layer.register_forward_pre_hook(note)
    network.eval()(x)
    network.train()(x)
    return next((names[layer] for layer, always in takes_them.items() if always), None)


@torch.no_grad()
@torch.random.fork_rng(devices=[])
def why_not_batched(network: nn.Module, x: Tensor) -> str | None:
    """The reason, if the network runs on these rows by itself and not under `vmap`."""
    network = copy.deepcopy(network)
    before = tensors_of(network)
    network(x)
    for name, tensor in tensors_of(network).items():
        if tensor is not before.get(name):
            return f"its forward pass replaces {name}, where it would have to change it in place"
    try:
        Vmapped([network] * 2, x.device)(x, True, None, training=True)
    except RuntimeError as error:
        return str(error).partition("\n")[0]
    return None


@torch.no_grad()
@torch.random.fork_rng(devices=[])
def can_stand_in(module: nn.Module, network: nn.Module, x: Tensor) -> bool:
    """Whether `module`, given the network's weights, computes what the network does.

    Not if it draws random numbers, or keeps something else that its seed decided.
    """
    network, before = copy.deepcopy(network).train(), torch.get_rng_state()
    tensors = {name: tensor.clone() for name, tensor in tensors_of(network).items()}
    borrowed, own = functional_call(copy.deepcopy(module).train(), tensors, (x,)), network(x)
    return torch.equal(borrowed, own) and torch.equal(before, torch.get_rng_state())
