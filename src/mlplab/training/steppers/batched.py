"""The stepper for any device and any model: the reference modules themselves, batched by torch.

Autograd differentiates them and torch's own optimisers update them, so whatever the autograd engine
can train needs no more code here.
"""

from collections.abc import Hashable, Sequence

import torch
from torch import Tensor, nn

from mlplab.config.build import build_network
from mlplab.config.schema import MLPConfig, TrialConfig
from mlplab.data.info import Split
from mlplab.data.module import TensorDataModule
from mlplab.models.weights import Weights
from mlplab.training.engines.base import OnQuarter, Snapshot, on_host
from mlplab.training.steppers.base import Stepper, grouped
from mlplab.training.steppers.cohort import Cohort
from mlplab.training.steppers.probes import can_stand_in

_INIT_KEYS = {"init", "bias_init", "init_scale", "embedding_frequency"}


class BatchedStepper(Stepper):
    def __init__(
        self,
        configs: Sequence[TrialConfig],
        data: Sequence[TensorDataModule],
        snapshots: Sequence[Snapshot | None],
        device: torch.device,
    ) -> None:
        super().__init__(configs, data)
        networks = list(map(_network, configs, data, snapshots))
        trials = range(len(configs))
        # Where a model's own code uses its seed, it shares a cohort with no other seed or model.
        seeds: dict[int, tuple[int, str]] = {}
        for alike in grouped(trials, lambda t: (_architecture(configs[t]), _geometry(data[t]))):
            if not isinstance(configs[alike[0]].model, MLPConfig):
                x = data[alike[0]].sample()
                x = x.double() if configs[0].trainer.float64 else x
                others = {configs[trial].seed: networks[trial] for trial in alike}.values()
                if not all(can_stand_in(networks[alike[0]], other, x) for other in others):
                    seeds |= {t: (configs[t].seed, _architecture(configs[t])) for t in alike}

        def shared(t: int) -> Hashable:
            return _geometry(data[t]), self.objectives[t].scoring, seeds.get(t)

        def architecture(t: int) -> Hashable:
            """Folds may differ in which inputs are numbers, and so in an embedding's shape."""
            shapes = tuple(parameter.shape for parameter in networks[t].parameters())
            return _architecture(configs[t]), shapes

        self._cohorts = [
            Cohort(self, grouped(cohort, architecture), networks, device)
            for cohort in grouped(trials, shared)
        ]
        self._cohort_of = {trial: cohort for cohort in self._cohorts for trial in cohort.trials}
        self._resumed = {t: s.training for t, s in enumerate(snapshots) if s and s.training}

    def train(self, epoch: int, on_quarter: OnQuarter | None = None) -> Tensor:
        while self._resumed:
            trial, averages = self._resumed.popitem()
            self._cohort_of[trial].resume(trial, averages, epoch)
        return self._in_order([cohort.train(epoch, on_quarter) for cohort in self._cohorts])

    def evaluate(self, split: Split) -> Tensor:
        return self._in_order([cohort.evaluate(split) for cohort in self._cohorts])

    def outputs(self, split: Split) -> list[Tensor]:
        found = [own for cohort in self._cohorts for own in cohort.outputs(split).cpu()]
        by_trial = dict(zip(self._cohort_of, found, strict=True))
        return [by_trial[trial] for trial in range(len(found))]

    def weights(self, trial: int) -> Weights:
        model, index = self._cohort_of[trial].places[trial]
        return on_host(model.weights(index))

    def set_weights(self, trial: int, weights: Weights) -> None:
        model, index = self._cohort_of[trial].places[trial]
        model.set_weights(index, weights)

    def snapshot(self, trial: int) -> Snapshot:
        return Snapshot(self.weights(trial), on_host(self._cohort_of[trial].averages(trial)))

    def close(self) -> None:
        pass

    def _in_order(self, totals: list[Tensor]) -> Tensor:
        return torch.cat(totals).cpu()[torch.tensor(list(self._cohort_of)).argsort()]


def _network(config: TrialConfig, data: TensorDataModule, snapshot: Snapshot | None) -> nn.Module:
    network = build_network(config, data.info)
    if config.trainer.float64:
        network.double()
    if snapshot:
        network.load_state_dict(snapshot.weights)
    return network


def _architecture(config: TrialConfig) -> str:
    only_at_the_start = _INIT_KEYS if isinstance(config.model, MLPConfig) else None
    return config.model.model_dump_json(exclude=only_at_the_start)


def _geometry(data: TensorDataModule) -> tuple[int, ...]:
    return data.batch_size, *data.info.rows.values(), *data.info.network_shape
