"""What the batched stepper needs to know about a model, found by running it on a few rows."""

import copy
from collections.abc import Callable, Iterable

import torch
from torch import Tensor, nn
from torch.func import functional_call

from mlplab.training.steppers.vmapped import Vmapped, tensors_of


@torch.no_grad()
@torch.random.fork_rng(devices=[])
def layer_on_the_inputs(network: nn.Module, x: Tensor) -> str | None:
    """The name of a plain linear layer that takes the rows themselves, if any does."""
    network = copy.deepcopy(network).eval()
    takers: list[nn.Module] = []

    def note(layer: nn.Module, inputs: tuple[Tensor, ...]) -> None:
        takers.extend(layer for rows in inputs if torch.equal(rows, x.flatten(1)))

    names: dict[nn.Module, str] = {
        layer: name
        for name, layer in network.named_modules()
        if name and type(layer) is nn.Linear and isinstance(layer.weight, nn.Parameter)
    }
    for layer in names:
        layer.register_forward_pre_hook(note)
    before = [parameter._version for parameter in network.parameters()]
    network(x.clone())
    network.train()(x.clone())
    unchanged = before == [parameter._version for parameter in network.parameters()]
    return names[takers[0]] if takers and unchanged else None


@torch.no_grad()
@torch.random.fork_rng(devices=[])
def can_stand_in(module: nn.Module, network: nn.Module, x: Tensor) -> bool:
    """Whether `module`, given the network's weights, computes what the network does.

    Not if it draws random numbers, or keeps something else that its seed decided.
    """
    network, before = copy.deepcopy(network).train(), torch.get_rng_state()
    tensors = {name: tensor.clone() for name, tensor in tensors_of(network).items()}
    borrowed = functional_call(copy.deepcopy(module).train(), tensors, (x.clone(),))
    return torch.equal(borrowed, network(x.clone())) and torch.equal(before, torch.get_rng_state())


@torch.random.fork_rng(devices=[])
def why_not_batched(build: Callable[[], nn.Module], x: Tensor) -> str | None:
    """Take a step and an evaluation plainly, and then under `vmap`, and say how they differ.

    Whatever the network raises by itself is raised here too.
    """
    plain = build()
    if any(parameter._backward_hooks for parameter in plain.parameters()):
        return "a parameter has a gradient hook"
    trained = [parameter for parameter in plain.parameters() if parameter.requires_grad]
    expected = _results(lambda training: plain.train(training)(x.clone()), trained)
    try:
        expected["weights and buffers"] = _joined(plain.state_dict().values())
        stack = Vmapped([copy.deepcopy(build())], x.device, own=True)
        found = _results(lambda training: stack(x, True, None, training), stack.trained.values())
        found["weights and buffers"] = _joined(stack.weights(0).values())
    except Exception as error:
        return f"{type(error).__name__}: {error}".partition("\n")[0]
    for name, values in expected.items():
        if (found[name] - values).norm() > 1e-3 * values.norm() + 1e-6:
            return f"its {name} come out differently there"
    return None


def _results(run: Callable[[bool], Tensor], trained: Iterable[Tensor]) -> dict[str, Tensor]:
    torch.default_generator.manual_seed(0)
    outputs = run(True)
    gradients = torch.autograd.grad(outputs.sin().sum(), list(trained), materialize_grads=True)
    with torch.no_grad():
        return {"outputs": _joined([outputs, run(False)]), "gradients": _joined(gradients)}


def _joined(tensors: Iterable[Tensor]) -> Tensor:
    return torch.cat([tensor.detach().flatten().double() for tensor in tensors])
