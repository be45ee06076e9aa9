"""A loss, an optimiser or a metric of the user's own: how each is called, and a trial run of it."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager

import numpy as np
import torch
from torch import Tensor, nn

from mlplab.config.build import as_callable, build_activation, instantiate
from mlplab.config.optimizers import OptimizerConfig, OwnOptimizer
from mlplab.config.schema import OwnLoss, OwnMetric, TrialConfig
from mlplab.config.section import OwnPart
from mlplab.errors import InputError
from mlplab.objective import Classification, Objective, Scorer
from mlplab.training.optimizers import torch_optimizer


def build_optimizer(
    settings: OptimizerConfig, parameters: Iterable[Tensor]
) -> torch.optim.Optimizer:
    if isinstance(settings, OwnOptimizer):
        node = settings.arguments() | {"_partial_": True}
        return instantiate(node)(parameters)
    return torch_optimizer(settings, [settings.arguments() | {"params": parameters}])


def build_loss(settings: OwnLoss, device: torch.device) -> Callable[[Tensor, Tensor], Tensor]:
    loss = as_callable(settings.model_dump(mode="json", exclude_defaults=True))
    if isinstance(loss, nn.Module) and any(p.requires_grad for p in loss.to(device).parameters()):
        raise ValueError("a loss's parameters would not be trained, so put them in the model")
    return lambda outputs, y: loss(outputs.view_as(y) if y.is_floating_point() else outputs, y)


def build_metric(settings: OwnMetric, objective: Objective) -> Scorer:
    metric = as_callable(settings.model_dump(mode="json", exclude={"name", "direction", "takes"}))

    def score(decoded: np.ndarray, truth: np.ndarray) -> float:
        if not np.isfinite(decoded).all():
            return np.nan  # the trial has diverged, which is a result and no failure
        if isinstance(objective, Classification):
            if settings.takes == "answers":
                decoded = objective.decide(decoded)
            elif objective.outputs == 2:
                decoded = decoded[:, 1]
        if isinstance(metric, nn.Module):  # torch and torchmetrics put the predictions first
            return float(metric(torch.tensor(decoded), torch.tensor(truth)))
        return float(metric(truth.copy(), decoded))

    return score


@torch.random.fork_rng(devices=[])
def check_own_parts(config: TrialConfig, objective: Objective) -> None:
    """Call each part once on made-up rows, so that a mistake is found before anything trains."""
    rows = 2 * max(objective.outputs, 4)
    outputs = torch.randn(rows, objective.outputs, requires_grad=True)
    if isinstance(objective, Classification):
        y = torch.arange(rows) % objective.outputs
    else:
        y = torch.randn(outputs.shape).squeeze(1)
        if config.metric and config.metric.takes == "probabilities":
            raise InputError("metric.takes=probabilities: a regression has none")
    if isinstance(activation := config.own_parts.get("model.activation"), OwnPart):
        for units in set(config.mlp.hidden_sizes):
            with _blamed_on("model.activation", activation):
                if build_activation(activation)(torch.randn(2, units)).shape != (2, units):
                    raise ValueError("an activation must keep the shape of its input")
    if isinstance(config.optimizer, OwnOptimizer):
        with _blamed_on("optimizer", config.optimizer):
            _try_a_step(config.optimizer)
    if isinstance(config.loss, OwnLoss):
        given = f"outputs {list(outputs.shape)} and {y.dtype} targets {list(y.shape)}"
        with _blamed_on("loss", config.loss, f" It was given {given}."):
            loss = build_loss(config.loss, outputs.device)(outputs, y)
            if not (isinstance(loss, Tensor) and loss.numel() == 1 and loss.requires_grad):
                raise ValueError("a loss must return one number, as a tensor with a gradient")
    if config.metric:
        # Near the targets' mean, since a metric may be defined only for values like theirs.
        outputs, y = outputs.detach() / 1000, y / 1000 if y.is_floating_point() else y
        decoded, truth = objective.decode(outputs.double()), objective.truth(y)
        with _blamed_on("metric", config.metric):
            build_metric(config.metric, objective)(decoded.numpy(), truth.numpy())


def _try_a_step(settings: OwnOptimizer) -> None:
    """Lightning computes the gradients inside `step`, through its closure."""
    weight = torch.ones(2, 2, requires_grad=True)
    optimizer, losses = build_optimizer(settings, [weight]), []
    if not isinstance(optimizer, torch.optim.Optimizer):
        raise ValueError("it should be a subclass of torch.optim.Optimizer")

    def closure() -> Tensor:
        losses.append(weight.square().sum())
        losses[-1].backward()
        return losses[-1]

    try:
        optimizer.step(closure=closure)  # type: ignore[arg-type]
    except (AttributeError, TypeError):
        if losses:
            raise
    if not losses:
        raise ValueError(
            "its step(self, closure) must begin by calling closure(), with gradients enabled"
        )


@contextmanager
def _blamed_on(key: str, part: OwnPart, more: str = "") -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"{key}.{error}") from None
    except Exception as error:
        cause = f"{type(error).__name__}: {error}".rstrip(".")
        raise InputError(f"{key}._target_={part.target_class}: {cause}.{more}") from None
