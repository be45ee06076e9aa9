"""torch's own fused update kernels, applied to each trial's views of a stack."""

from collections import defaultdict
from collections.abc import Sequence

import torch
from torch import Tensor

from mlplab.config.schema import AdamWConfig, SGDConfig, TrialConfig
from mlplab.training.stack.layers import Parameter


def folds(config: TrialConfig) -> bool:
    """Whether the update is just a multiple of the gradient, which then need not be stored."""
    optimizer = config.optimizer
    return isinstance(optimizer, SGDConfig) and not (
        optimizer.momentum or optimizer.weight_decay or config.trainer.gradient_clip_val
    )


class StackOptimizer:
    def __init__(
        self, configs: Sequence[TrialConfig], parameters: Sequence[dict[str, Parameter]]
    ) -> None:
        # For each trial and kind of running average, one tensor per parameter.
        self.state = [
            {
                kind: {name: torch.zeros_like(p.value) for name, p in named.items()}
                for kind in _averages(config)
            }
            for config, named in zip(configs, parameters, strict=True)
        ]
        self._steps = torch.zeros((), device=parameters[0]["linear0.bias"].value.device)
        self._clipped = [
            (limit, [p.grad for p in named.values()])
            for config, named in zip(configs, parameters, strict=True)
            if (limit := config.trainer.gradient_clip_val)
        ]
        alike = defaultdict(list)  # trials whose updates take the same numbers share a call
        for t, config in enumerate(configs):
            alike[config.optimizer, config.schedule, config.trainer.max_epochs].append(t)
        self._calls = []
        for (settings, _, _), trials in alike.items():
            values = [p.value for t in trials for p in parameters[t].values()]
            grads = [p.grad for t in trials for p in parameters[t].values()]
            averages = [
                [tensor for t in trials for tensor in self.state[t][kind].values()]
                for kind in self.state[trials[0]]
            ]
            self._calls.append((trials[0], settings, values, grads, averages))

    def step(self, step: int, rates: Sequence[float]) -> None:
        """Take step number `step`, counted from 0, at each trial's learning rate."""
        for limit, grads in self._clipped:
            _clip(grads, limit)
        self._steps.fill_(step + 1)
        for trial, settings, values, grads, averages in self._calls:
            shared = {"lr": rates[trial], "weight_decay": settings.weight_decay, "maximize": False}
            if isinstance(settings, AdamWConfig):
                torch._fused_adamw_(  # type: ignore[call-overload]
                    *(values, grads, *averages, [], [self._steps] * len(values)),
                    beta1=settings.beta1,
                    beta2=settings.beta2,
                    eps=settings.eps,
                    amsgrad=False,
                    **shared,
                )
            elif isinstance(settings, SGDConfig):
                torch._fused_sgd_(  # type: ignore[call-overload]
                    *(values, grads, averages[0] if averages else []),
                    momentum=settings.momentum,
                    dampening=0.0,
                    nesterov=False,
                    is_first_step=False,  # a buffer of zeros gives the same first step
                    **shared,
                )


def _averages(config: TrialConfig) -> list[str]:
    if isinstance(config.optimizer, SGDConfig):
        return ["momentum_buffer"] if config.optimizer.momentum else []
    return ["exp_avg", "exp_avg_sq"]


def _clip(grads: list[Tensor], limit: float) -> None:
    """As `nn.utils.clip_grad_norm_`, less its Python overhead."""
    norm = torch.linalg.vector_norm(torch.stack(torch._foreach_norm(grads)))
    torch._foreach_mul_(grads, (limit / (norm + 1e-6)).clamp_(max=1))
