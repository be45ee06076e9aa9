"""Several copies of one `nn.Module`, each with its own weights, run as one by `torch.func.vmap`."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.func import debug_unwrap, vmap
from torch.nn.functional import linear

from mlplab.models.dropout import KeyedDropout, set_keys
from mlplab.models.weights import Weights


class Vmapped:
    def __init__(
        self,
        networks: Sequence[nn.Module],
        device: torch.device,
        own: bool,
        wide: str | None = None,
    ) -> None:
        """`own` says that the model is a user's, which may change its input in place.

        `wide` names a layer from `layer_on_the_inputs`, if every call's rows will be shared. All
        its copies are then one product on oneDNN, which on AMD processors is twice as fast.
        """
        self.module, self.size, self.own, self.wide = networks[0], len(networks), own, wide
        named = [tensors_of(network) for network in networks]
        # A tied parameter has several names in the module, and one here.
        names = {id(tensor): name for name, tensor in named[0].items()}
        everywhere = tensors_of(self.module, remove_duplicate=False)
        self._names = {name: names[id(tensor)] for name, tensor in everywhere.items()}
        self._saved = list(self.module.state_dict())
        # Where the module keeps each. It is ours, so unlike `functional_call` we never restore it.
        self._slots = []
        for name, first in self._names.items():
            path, _, key = name.rpartition(".")
            owner = self.module.get_submodule(path)
            slots = owner._parameters if key in owner._parameters else owner._buffers
            self._slots.append((slots, key, list(named[0]).index(first)))
        others = [m for n, m in self.module.named_modules() if type(m) is nn.Linear and n != wide]
        self.tensors = {}  # each has the copy as its first axis
        for name, tensor in named[0].items():
            stacked = torch.stack([copy[name].detach() for copy in named]).to(device)
            if any(tensor is layer.weight for layer in others):
                stacked = stacked.mT.contiguous().mT  # as its gradient will lie
            self.tensors[name] = stacked.requires_grad_(tensor.requires_grad)
        self._drops = not own and any(isinstance(m, KeyedDropout) for m in self.module.children())
        self.trained = {name: t for name, t in self.tensors.items() if t.requires_grad}

    def __call__(self, x: Tensor, shared: bool, keys: Tensor | None, training: bool) -> Tensor:
        """`x` is `shared`, or else has a first axis of copies, as dropout's `keys` do."""
        if self.module.training != training:
            self.module.train(training)
        products, keys = None, keys if self._drops else None
        if self.wide is not None:
            weights = self.tensors[self._names[f"{self.wide}.weight"]]
            products = linear(x.flatten(1).to_mkldnn(), weights.flatten(0, 1)).to_dense()
            products = products.unflatten(1, weights.shape[:2])

        def one(rows: Tensor, product: Any, key: Any, *tensors: Tensor) -> Tensor:
            if keys is not None:
                set_keys(self.module, key)
            if self.wide is not None:
                layer = self.module.get_submodule(self.wide)
                vars(layer)["forward"] = partial(_from_product, layer, product, x.flatten(1))
            for slots, name, index in self._slots:
                slots[name] = tensors[index]  # type: ignore[assignment]
            return self.module(rows)

        axes = None if shared else 0, None if products is None else 1, None if keys is None else 0
        batched = vmap(one, (*axes, *[0] * len(self.tensors)), randomness="same")
        return batched(x.clone() if self.own else x, products, keys, *self.tensors.values())

    def weights(self, index: int) -> Weights:
        own = {name: tensor.detach()[index].contiguous() for name, tensor in self.tensors.items()}
        return {name: own[self._names[name]] for name in self._saved}

    def set_weights(self, index: int, weights: Weights) -> None:
        for name in self._saved:
            self.tensors[self._names[name]].detach()[index] = weights[name]


def _from_product(layer: Any, product: Tensor, rows: Tensor, input: Tensor) -> Tensor:
    """A linear layer's output. The product with `rows` serves only if they really are its input."""
    if debug_unwrap(input, recurse=False) is not input or not torch.equal(input, rows):
        return linear(input, layer.weight, layer.bias)
    return product if layer.bias is None else product + layer.bias


def tensors_of(network: nn.Module, remove_duplicate: bool = True) -> dict[str, Tensor]:
    parameters = dict(network.named_parameters(remove_duplicate=remove_duplicate))
    return parameters | dict(network.named_buffers(remove_duplicate=remove_duplicate))
