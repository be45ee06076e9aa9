"""The stepper for any device and any model: the reference modules themselves, batched by torch.

Autograd differentiates them and torch's own optimisers update them, so whatever the autograd engine
can train needs no more code here. Axes: T trials, L distinct sources of batches, B rows, C outputs.
"""

import inspect
import math
from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from mlplab.config.build import build_network, materialize
from mlplab.config.schema import MLPConfig, TrialConfig
from mlplab.data.info import Split
from mlplab.data.module import Batches, TensorDataModule
from mlplab.models.dropout import step_keys
from mlplab.seeds import stream_seed
from mlplab.training.choice import STACK_PRECISIONS
from mlplab.training.engine import Batch, Snapshot, on_host
from mlplab.training.steppers.base import Stepper, batch_rows, epoch_rates, grouped, steps_per_epoch
from mlplab.training.steppers.graphs import Graphed, side_by_side
from mlplab.training.steppers.vmapped import Vmapped, can_stand_in, layer_on_the_inputs

_ROWS_AT_ONCE = 4096  # are scaled, and later tallied, together
_WIDE_INPUTS = 128  # with fewer, oneDNN takes longer to start than it saves


class BatchedStepper(Stepper):
    def __init__(
        self,
        configs: Sequence[TrialConfig],
        data: Sequence[TensorDataModule],
        snapshots: Sequence[Snapshot | None],
        device: torch.device,
    ) -> None:
        super().__init__(configs, data)
        self._device = device
        networks = list(map(_network, configs, data, snapshots))
        trials = range(len(configs))
        # Where a model's own code uses its seed, trials share only with those of the same seed.
        seeds: dict[int, int] = {}
        for alike in grouped(trials, lambda t: (_architecture(configs[t]), _geometry(data[t]))):
            if not isinstance(configs[alike[0]].model, MLPConfig):
                x, _ = next(iter(Batches(data[alike[0]], "train", 8)))
                x = x.double() if configs[0].trainer.float64 else x
                others = {configs[trial].seed: networks[trial] for trial in alike}.values()
                if not all(can_stand_in(networks[alike[0]], other, x) for other in others):
                    seeds |= {trial: configs[trial].seed for trial in alike}
        self._cohorts = [
            Cohort(self, grouped(cohort, lambda t: _architecture(configs[t])), networks, device)
            for cohort in grouped(
                trials, lambda t: (_geometry(data[t]), configs[t].loss, seeds.get(t))
            )
        ]
        self._cohort_of = {trial: cohort for cohort in self._cohorts for trial in cohort.trials}
        self._resumed = {t: s.training for t, s in enumerate(snapshots) if s and s.training}

    def train(self, epoch: int) -> Tensor:
        while self._resumed:
            trial, averages = self._resumed.popitem()
            self._cohort_of[trial].resume(trial, averages, epoch)
        with self._on_its_device():
            return self._in_order([cohort.train(epoch) for cohort in self._cohorts])

    def evaluate(self, split: Split) -> Tensor:
        with self._on_its_device():
            return self._in_order([cohort.evaluate(split) for cohort in self._cohorts])

    def snapshot(self, trial: int) -> Snapshot:
        return self._cohort_of[trial].snapshot(trial)

    def close(self) -> None:
        pass

    def _on_its_device(self) -> Any:
        return torch.cuda.device(self._device) if self._device.type == "cuda" else nullcontext()

    def _in_order(self, totals: list[Tensor]) -> Tensor:
        return torch.cat(totals).cpu()[torch.tensor(list(self._cohort_of)).argsort()]


class Cohort:
    """Trials with the same loss and shape of batch. They take each step together."""

    def __init__(
        self,
        stepper: Stepper,
        groups: list[list[int]],
        networks: Sequence[nn.Module],
        device: torch.device,
    ) -> None:
        self.trials, self.device = [trial for group in groups for trial in group], device
        self.configs = [stepper.configs[trial] for trial in self.trials]
        self.sources = list(dict.fromkeys(stepper.data[trial] for trial in self.trials))
        config, info = self.configs[0], self.sources[0].info
        self.objective, self.batch_rows = info.objective, batch_rows(config, info.rows)
        self.steps = steps_per_epoch(config, info.rows)
        self.precision = STACK_PRECISIONS[str(config.trainer.precision)]
        self.dtype = torch.float64 if config.trainer.float64 else torch.float32
        reads = [self.sources.index(stepper.data[trial]) for trial in self.trials]
        self.reads = torch.tensor(reads, device=device)
        limits = [config.trainer.gradient_clip_val or math.inf for config in self.configs]
        self.limits = torch.tensor(limits, dtype=self.dtype, device=device)
        self.clips = min(limits) < math.inf

        self.groups: list[tuple[Vmapped, slice]] = []
        self.places: dict[int, tuple[Vmapped, int]] = {}
        on_onednn = device.type == "cpu" and torch.backends.mkldnn.is_available()
        widens = on_onednn and self.precision == "float32" and len(self.sources) == 1
        for group in groups:
            wide = None
            if widens and info.in_features >= _WIDE_INPUTS:
                wide = layer_on_the_inputs(networks[group[0]], info.input_shape)
            model, start = Vmapped([networks[t] for t in group], device, wide), len(self.places)
            self.groups.append((model, slice(start, start + len(group))))
            self.places |= {trial: (model, index) for index, trial in enumerate(group)}
        self.parameters = {
            trial: {name: tensor.detach()[index] for name, tensor in model.trained.items()}
            for trial, (model, index) in self.places.items()
        }
        # A model of the user's own may do what a graph cannot capture.
        built_in = all(isinstance(config.model, MLPConfig) for config in self.configs)
        self.drops = built_in and any(config.mlp.dropout for config in self.configs)
        self.graphed = built_in and device.type == "cuda"
        self.plain = all(config.optimizer.is_plain for config in self.configs)
        self.optimizers = {} if self.plain else self._optimizers()
        self.streams = [torch.cuda.Stream(device) for _ in groups if self.graphed]
        self._batches: dict[Split, list[Batches]] = {}
        self.take_step = Graphed(self._step) if self.graphed else self._step

    def train(self, epoch: int) -> Tensor:
        rates = torch.from_numpy(epoch_rates(self.configs, epoch, self.steps).T.copy())
        keys = torch.stack([step_keys(c.seed, epoch, self.steps) for c in self.configs], 1)
        steps = zip(rates.to(self.device, self.dtype), keys.to(self.device), strict=True)
        torch.manual_seed(stream_seed(self.configs[0].seed, "dropout", epoch))
        totals: Any = 0
        for x, y in self._blocks("train", epoch):
            batches = zip(x.split(self.batch_rows, 1), y.split(self.batch_rows, 1), strict=True)
            outputs = [self.take_step(*batch, *next(steps)) for batch in batches]
            totals += self.objective.tally(torch.cat(outputs, 1), y)
        return totals

    @torch.no_grad()
    def evaluate(self, split: Split) -> Tensor:
        totals: Any = 0
        for x, y in self._blocks(split):
            outputs = [
                torch.cat([self._forward(*group, rows, None, False) for group in self.groups])
                for rows in x.split(max(self.batch_rows, 256), 1)
            ]
            totals += self.objective.tally(torch.cat(outputs, 1), y)
        return totals

    def snapshot(self, trial: int) -> Snapshot:
        model, index = self.places[trial]
        settings = self.configs[self.trials.index(trial)].optimizer
        averages = {}
        for kind in settings.averages:
            state = self.optimizers[settings.name].state
            named = self.parameters[trial].items()
            averages[kind] = {name: state[p][kind] for name, p in named if p in state}
        return Snapshot(on_host(model.weights(index)), on_host(averages))

    def resume(self, trial: int, averages: dict[str, dict[str, Tensor]], epoch: int) -> None:
        state = self.optimizers[self.configs[self.trials.index(trial)].optimizer.name].state
        for kind, named in averages.items():
            for name, average in named.items():
                parameter = self.parameters[trial][name]
                own = state[parameter]
                own[kind] = torch.empty_like(parameter).copy_(average)
                own["step"] = torch.tensor(float(epoch * self.steps), device=self.device)

    def _blocks(self, split: Split, epoch: int = 0) -> Iterator[Batch]:
        """Several batches at a time: x is [L, rows, ...], and y is [T, rows]."""
        if split not in self._batches:
            size = self.batch_rows * math.ceil(_ROWS_AT_ONCE / len(self.sources) / self.batch_rows)
            distinct = {id(source.splits): source.splits for source in self.sources}  # of seeds
            rows = {key: splits.rows[split].to(self.device) for key, splits in distinct.items()}
            self._batches[split] = [
                Batches(source, split, size, rows=rows[id(source.splits)])
                for source in self.sources
            ]
        for parts in zip(*(batches.at(epoch) for batches in self._batches[split]), strict=True):
            x, y = (torch.stack(p) if len(p) > 1 else p[0][None] for p in zip(*parts, strict=True))
            yield x.to(self.dtype), (y.to(self.dtype) if y.is_floating_point() else y)[self.reads]

    def _forward(
        self, model: Vmapped, own: slice, x: Tensor, keys: Tensor | None, training: bool
    ) -> Tensor:
        """[T, B, C] for one group."""
        shared, rounds = len(x) == 1, self.precision == "bfloat16"
        with (
            torch.autocast(self.device.type, torch.bfloat16, cache_enabled=False)
            if rounds
            else nullcontext()
        ):
            outputs = model(x[0] if shared else x[self.reads[own]], shared, keys, training)
        return outputs.reshape(model.size, x.shape[1], self.objective.outputs).to(self.dtype)

    def _step(self, x: Tensor, y: Tensor, rates: Tensor, keys: Tensor) -> Tensor:
        """One step of every trial. It returns their outputs, [T, B, C]."""
        tasks = [
            partial(self._forward, model, own, x, keys[own] if self.drops else None, True)
            for model, own in self.groups
        ]
        outputs, settings = torch.cat(side_by_side(tasks, self.streams)), self.configs[0].loss
        # No weight is in two trials, so the sum's gradient is each trial's own.
        loss = self.objective.summed_loss(outputs.flatten(0, 1), y.flatten(), settings) / x.shape[1]
        trained = [tensor for model, _ in self.groups for tensor in model.trained.values()]
        found = iter(torch.autograd.grad(loss, trained, allow_unused=True))
        tasks = [
            partial(self._apply, model, own, {name: next(found) for name in model.trained}, rates)
            for model, own in self.groups
        ]
        side_by_side(tasks, self.streams)
        if self.optimizers:
            # A graph must read each rate from a tensor, which its fused kernels want in float32.
            found = rates.float() if self.graphed else rates.tolist()
            for optimizer in self.optimizers.values():
                for settings in optimizer.param_groups:
                    settings["lr"] = found[settings["first"]]
                optimizer.step()
        return outputs.detach()

    @torch.no_grad()
    def _apply(self, model: Vmapped, own: slice, found: dict[str, Any], rates: Tensor) -> None:
        """Clip a group's gradients, and hand them to the optimiser. Plain SGD needs none."""
        gradients = {name: gradient for name, gradient in found.items() if gradient is not None}
        if self.clips:
            norm = sum(g.reshape(model.size, -1).square().sum(1) for g in gradients.values()) ** 0.5
            factors = (self.limits[own] / (norm + 1e-6)).clamp(max=1)
            gradients = {name: g * _by_trial(factors, g) for name, g in gradients.items()}
        for name, gradient in gradients.items():
            tensor = model.trained[name]
            if self.plain:  # one operation for the whole group, where torch's SGD takes one a rate
                tensor.addcmul_(gradient, _by_trial(rates[own], gradient), value=-1)
                continue
            for trial, part in zip(self.trials[own], _laid_out_as(tensor, gradient), strict=True):
                self.parameters[trial][name].grad = part

    def _optimizers(self) -> dict[str, torch.optim.Optimizer]:
        """Trials whose updates take the same numbers share a parameter group."""
        configs, optimizers = self.configs, {}
        for alike in grouped(range(len(configs)), lambda i: configs[i].optimizer.name):
            groups = [
                configs[same[0]].optimizer.arguments()
                | {"first": same[0]}
                | {"params": [p for i in same for p in self.parameters[self.trials[i]].values()]}
                for same in grouped(alike, lambda i: _updates(configs[i]))
            ]
            settings = configs[alike[0]].optimizer
            kind = getattr(torch.optim, settings.torch_class)
            wanted = {"fused": True, "capturable": self.graphed}
            options = {k: v for k, v in wanted.items() if k in inspect.signature(kind).parameters}
            optimizers[settings.name] = kind(groups, **options)
        return optimizers


def _network(config: TrialConfig, data: TensorDataModule, snapshot: Snapshot | None) -> nn.Module:
    network = materialize(build_network(config, data.info), config, data.info)
    if config.trainer.float64:
        network.double()
    if snapshot:
        network.load_state_dict(snapshot.weights)
    return network


def _architecture(config: TrialConfig) -> str:
    only_at_the_start = {"init", "bias_init"} if isinstance(config.model, MLPConfig) else None
    return config.model.model_dump_json(exclude=only_at_the_start)


def _geometry(data: TensorDataModule) -> tuple[int, ...]:
    return data.batch_size, *data.info.rows.values(), *data.info.input_shape


def _updates(config: TrialConfig) -> tuple[object, ...]:
    return config.optimizer, config.schedule, config.trainer.max_epochs


def _laid_out_as(tensor: Tensor, values: Tensor) -> Tensor:
    """Fused optimisers walk through memory, so a gradient needs the strides of its parameter."""
    return values if values.stride() == tensor.stride() else torch.empty_like(tensor).copy_(values)


def _by_trial(values: Tensor, like: Tensor) -> Tensor:
    return values.view(-1, *[1] * (like.ndim - 1))
