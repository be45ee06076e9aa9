"""Objects from their config. Unlike Hydra's `instantiate`, this never resolves `${...}`."""

import inspect
import pkgutil
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any

from mlplab.config.schema import MLPConfig, TrialConfig
from mlplab.config.section import OwnPart
from mlplab.data.info import DataInfo
from mlplab.errors import InputError
from mlplab.seeds import stream_seed

if TYPE_CHECKING:
    from torch import nn

# `_convert_` has nothing to do: the values are plain lists and dicts already.
_HYDRA_KEYS = "_target_", "_args_", "_partial_", "_recursive_", "_convert_"


def instantiate(node: Any, **more: Any) -> Any:
    """Replace every mapping that has a `_target_` by the result of calling it."""
    if isinstance(node, list):
        return [instantiate(child) for child in node]
    if not isinstance(node, dict):
        return node
    if "_target_" not in node:
        return {key: instantiate(value) for key, value in node.items()}
    given = {key: value for key, value in node.items() if key not in _HYDRA_KEYS}
    arguments = (instantiate(given) if node.get("_recursive_", True) else given) | more
    positional, target = instantiate(node.get("_args_", [])), locate(node["_target_"])
    call = partial(target, *positional, **arguments)
    try:
        signature = inspect.signature(target)
        bind = signature.bind_partial if node.get("_partial_") else signature.bind
        bind(*positional, **arguments)
    except TypeError as error:
        raise InputError(f"_target_={node['_target_']}: {error}") from None
    except ValueError:
        pass  # a function written in C, such as torch.sin, has no signature to check
    return call if node.get("_partial_") else call()


def as_callable(node: dict[str, Any]) -> Callable[..., Any]:
    """A class is built from its arguments. A function is given them at each call."""
    return instantiate(node | {"_partial_": not inspect.isclass(locate(node["_target_"]))})


def locate(name: str) -> Callable[..., Any]:
    try:
        return pkgutil.resolve_name(name)
    except (ImportError, AttributeError, ValueError) as error:
        raise InputError(
            f"_target_={name}: {error}. Is it installed, in your project or on PYTHONPATH?"
        ) from None


def build_activation(part: OwnPart) -> "nn.Module":
    from torch import nn

    from mlplab.models.modules import FunctionModule

    built = as_callable(part.model_dump(mode="json"))
    return built if isinstance(built, nn.Module) else FunctionModule(built)


def build_network(config: TrialConfig, info: DataInfo) -> "nn.Module":
    """The trial's network, with its initial weights."""
    import torch

    model, kind = config.model, locate(config.model.target_class)
    offered = {
        "in_features": info.in_features,
        "out_features": info.out_features,
        "input_shape": tuple(info.network_shape),
    }
    accepted = inspect.signature(kind).parameters
    arguments = {name: value for name, value in offered.items() if name in accepted}
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(stream_seed(config.seed, "init"))
        if isinstance(model, MLPConfig):
            arguments |= model.for_data(info)
            if isinstance(model.activation, OwnPart):
                arguments["activation"] = partial(build_activation, model.activation)
            network = kind(**arguments, seed=config.seed)
        else:
            network = instantiate(model.model_dump(mode="json"), **arguments)
        # A lazy layer takes its size, and then its initial weights, from its first input.
        if any(map(torch.nn.parameter.is_lazy, network.parameters())):
            torch.default_generator.manual_seed(stream_seed(config.seed, "lazy init"))
            network.eval()(torch.zeros(1, *info.network_shape))
            network.train()
    return network
