"""Clipping and optimiser steps for a cohort. Trials are counted through its groups, in order."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from mlplab.config.schema import TrialConfig
from mlplab.training.optimizers import torch_optimizer
from mlplab.training.steppers.base import grouped
from mlplab.training.steppers.vmapped import Vmapped

Averages = dict[str, dict[str, Tensor]]  # by kind, and then by parameter


class Updater:
    """torch's own optimisers, on each trial's views of its group's tensors."""

    def __init__(
        self, configs: Sequence[TrialConfig], groups: Sequence[Vmapped], like: Tensor
    ) -> None:
        self.configs = configs
        self.parameters = [
            {name: tensor.detach()[index] for name, tensor in group.trained.items()}
            for group in groups
            for index in range(group.size)
        ]
        limits = [config.trainer.gradient_clip_val or math.inf for config in configs]
        self.limits = like.new_tensor(limits) if min(limits) < math.inf else None
        # Plain SGD is one operation for a whole group, where torch's takes one for each rate.
        plain = all(config.optimizer.is_plain for config in configs)
        by_name = [] if plain else grouped(range(len(configs)), lambda t: configs[t].optimizer.name)
        self.optimizers = {configs[ts[0]].optimizer.name: self._optimizer(ts) for ts in by_name}

    @torch.no_grad()
    def receive(
        self, group: Vmapped, place: slice, found: list[Tensor | None], rates: Tensor
    ) -> None:
        """Take a group's gradients, in the order of its `trained`. An unused tensor has None."""
        gradients = {n: g for n, g in zip(group.trained, found, strict=True) if g is not None}
        if self.limits is not None:
            norm = sum(g.reshape(group.size, -1).square().sum(1) for g in gradients.values()) ** 0.5
            factors = (self.limits[place] / (norm + 1e-6)).clamp(max=1)
            gradients = {name: g * _by_trial(factors, g) for name, g in gradients.items()}
        for name in group.trained.keys() - gradients.keys():
            for parameters in self.parameters[place]:
                parameters[name].grad = None
        for name, gradient in gradients.items():
            tensor = group.trained[name]
            if not self.optimizers:
                tensor.addcmul_(gradient, _by_trial(rates, gradient), value=-1)
                continue
            if (
                gradient.stride() != tensor.stride()
            ):  # fused optimisers walk straight through memory
                gradient = torch.empty_like(tensor).copy_(gradient)
            for parameters, part in zip(self.parameters[place], gradient, strict=True):
                parameters[name].grad = part

    def step(self, rates: list[float]) -> None:
        for optimizer in self.optimizers.values():
            for settings in optimizer.param_groups:
                settings["lr"] = rates[settings["trial"]]
            optimizer.step()

    def averages(self, trial: int) -> Averages:
        """With each parameter's `step` too, since a model may leave one out of some steps."""
        settings, averages = self.configs[trial].optimizer, {}
        for kind in [*settings.averages, "step"] if settings.averages else []:
            state, named = self.optimizers[settings.name].state, self.parameters[trial].items()
            averages[kind] = {name: state[p][kind] for name, p in named if kind in state[p]}
        return averages

    def resume(self, trial: int, averages: Averages, steps: int) -> None:
        settings = self.configs[trial].optimizer
        for kind in settings.averages:
            for name, average in averages[kind].items():
                parameter, step = self.parameters[trial][name], averages.get("step", {}).get(name)
                state = self.optimizers[settings.name].state[parameter]
                state[kind] = torch.empty_like(parameter).copy_(average)
                state["step"] = parameter.new_tensor(float(step or steps), dtype=torch.float32)

    def _optimizer(self, trials: list[int]) -> torch.optim.Optimizer:
        """Trials whose updates take the same numbers share a parameter group."""
        configs = self.configs
        alike = grouped(
            trials,
            lambda t: (configs[t].optimizer, configs[t].schedule, configs[t].trainer.max_epochs),
        )
        groups = [
            configs[same[0]].optimizer.arguments()
            | {"trial": same[0], "params": [p for t in same for p in self.parameters[t].values()]}
            for same in alike
        ]
        return torch_optimizer(configs[trials[0]].optimizer, groups, fused=True)


def _by_trial(values: Tensor, like: Tensor) -> Tensor:
    return values.view(-1, *[1] * (like.ndim - 1))
