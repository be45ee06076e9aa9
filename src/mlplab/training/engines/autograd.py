"""The reference engine: a textbook LightningModule around any `nn.Module`."""

import copy
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import torch
from pytorch_lightning.utilities.types import OptimizerLRScheduler
from torch import Tensor, nn

from mlplab.config.build import build_network
from mlplab.config.schema import MLPConfig, OwnLoss
from mlplab.config.validate import foreign_targets, load_stored, refuse_untrusted
from mlplab.data.info import DataInfo, Split
from mlplab.data.module import Batches
from mlplab.models.dropout import set_keys, step_keys
from mlplab.models.weights import Weights
from mlplab.seeds import stream_seed
from mlplab.training import lightning_private
from mlplab.training.engines.base import (
    Batch,
    EngineModule,
    Snapshot,
    on_host,
    quarter_ends,
    seed_generators,
)
from mlplab.training.own_parts import build_loss, build_optimizer
from mlplab.training.schedule import rate_factors


class AutogradModule(EngineModule):
    """Also what `load_from_checkpoint` opens a checkpoint with, whichever engine wrote it.

    `config` and `data` are plain values, as in record.json. A checkpoint cannot make this import
    anything: for a model of your own, pass the `network` to load its weights into. To train or
    test it with an optimiser, a loss or a metric of your own, set `trusted`.
    """

    trusted = False  # not an argument, since a checkpoint could then set it

    def __init__(
        self, config: dict[str, Any], data: dict[str, Any], network: nn.Module | None = None
    ) -> None:
        # With a network in hand, nothing in the config is imported.
        self.config = load_stored(config, trust=network is not None, only="model")
        super().__init__([self.config], [DataInfo.model_validate(data)])
        self.save_hyperparameters(ignore="network", logger=False)
        self.network = build_network(self.config, self.info) if network is None else network
        if self.config.trainer.float64:
            self.double()  # now, or loading stored weights would round them
        self._validated: Weights | None = None
        self._resumed: dict[str, Any] = {}
        self._dropout_keys: Tensor | None = None
        self._same_batches: Iterator[Batch] | None = None
        self._own_loss: Callable[[Tensor, Tensor], Tensor] | None = None
        self._evaluated: list[Batch] = []

    def setup(self, stage: str) -> None:
        if not self.trusted and stage != "predict":
            for section in ("optimizer", "loss", "metric"):
                refuse_untrusted(foreign_targets(self.config, section))

    def on_fit_start(self) -> None:
        if isinstance(self.config.loss, OwnLoss):
            self._own_loss = build_loss(self.config.loss, self.device)

    def forward(self, x: Tensor) -> Tensor:
        return self.network(x)

    def training_step(self, batch: Batch, batch_idx: int) -> Tensor:
        if self._dropout_keys is not None:
            set_keys(self.network, self._dropout_keys[batch_idx])
        if self._same_batches is not None:
            batch = next(self._same_batches)
        x, y = self._share(batch)
        outputs = self(x)
        self._measure(outputs.detach(), y, "train")
        outputs = outputs.reshape(1, len(y), self.info.out_features)
        if self._own_loss and len(y):
            loss = self._own_loss(outputs[0], y) * (len(y) / len(batch[1]))
        else:
            loss = self.objectives[0].loss(outputs, y[None], batch[1][None])
        # DDP averages over processes, which makes this the mean over the whole batch.
        return loss * self.trainer.world_size

    def on_train_batch_end(self, outputs: object, batch: Batch, batch_idx: int) -> None:
        if self.on_quarter:
            ends = quarter_ends(int(self.trainer.num_training_batches))
            for _ in range(ends.count(batch_idx + 1)):
                self.on_quarter(0)

    def evaluate(self, batch: Batch, split: Split) -> None:
        x, y = self._share(batch)
        outputs = self(x).reshape(len(y), self.info.out_features)
        self._measure(outputs, y, split)
        if self.scorers[0]:
            self._evaluated.append((outputs.cpu(), y.cpu()))

    def evaluated(self, split: Split) -> Sequence[Batch]:
        batches, self._evaluated = self._evaluated, []
        if self.trainer.world_size > 1:
            shares: list[Any] = [None] * self.trainer.world_size
            torch.distributed.all_gather_object(shares, batches)
            batches = [batch for parts in zip(*shares, strict=True) for batch in parts]
        outputs, y = zip(*batches, strict=True)
        return [(torch.cat(outputs), torch.cat(y))]

    @torch.no_grad()
    def outputs(self, batches: Iterable[Any], split: Split) -> Sequence[Tensor]:
        weight = next(self.eval().parameters())
        found = [self(x.to(weight)).reshape(len(x), -1) for x, _ in batches]
        return [torch.cat(found).cpu()]

    def configure_optimizers(self) -> OptimizerLRScheduler:
        optimizer = build_optimizer(self.config.optimizer, self.parameters())
        schedule = self.config.schedule
        if schedule.name == "constant" and not schedule.warmup:
            return optimizer
        total = int(self.trainer.estimated_stepping_batches)
        factors = rate_factors(schedule, total, range(total), self.config.trainer.max_epochs)
        scheduler = torch.optim.lr_scheduler.LambdaLR(
            optimizer, lambda step: float(factors[min(step, total - 1)])
        )
        return {
            "optimizer": optimizer,
            "lr_scheduler": {"scheduler": scheduler, "interval": "step"},
        }

    def on_train_epoch_start(self) -> None:
        super().on_train_epoch_start()
        model = self.config.model
        if isinstance(model, MLPConfig) and (model.dropout or model.embedding_dropout):
            steps = int(self.trainer.num_training_batches)
            keys = step_keys(self.config.seed, self.current_epoch, steps, self.global_rank)
            self._dropout_keys = keys.to(self.device)
        # Whatever a model of the user's own draws comes from the global generator.
        purpose = f"dropout {self.global_rank}" if self.global_rank else "dropout"
        seed_generators(stream_seed(self.config.seed, purpose, self.current_epoch), self.device)
        loader = self.trainer.train_dataloader
        if self.config.trainer.others.get("overfit_batches") and isinstance(loader, Batches):
            # Lightning can only stop a DataLoader from shuffling.
            self._same_batches = map(self.trainer.precision_plugin.convert_input, loader.at(0))

    def on_validation_epoch_start(self) -> None:
        # Validation may come in mid-epoch, or a callback may have swapped in averaged weights.
        if self.config.trainer.others:
            self._validated = self.weights(0)

    def collect(self, split: Split) -> None:
        super().collect(split)
        known = {name: float("nan") if v is None else v for name, v in self.metrics[0].items()}
        self.log_dict(known, logger=False, sync_dist=True)  # for callbacks such as EarlyStopping

    def weights(self, trial: int) -> Weights:
        return on_host(self.network.state_dict())

    def set_weights(self, trial: int, weights: Weights) -> None:
        self.network.load_state_dict(weights)

    def snapshot(self, trial: int) -> Snapshot:
        training = {name: part.state_dict() for name, part in self._stateful().items()}
        # Lightning's own resume skips hooks and may repeat an epoch's end, so only this is kept.
        training["steps"] = lightning_private.step_counts(self.trainer)
        validated, self._validated = self._validated, None
        return Snapshot(self.weights(trial), on_host(training), validated)

    def restore(self, snapshot: Snapshot) -> None:
        self.set_weights(0, snapshot.weights)
        self._resumed = copy.deepcopy(snapshot.training)

    def on_train_start(self) -> None:
        if not self._resumed:
            return
        for name, part in self._stateful().items():
            if self._resumed.get(name):
                part.load_state_dict(self._resumed[name])
        lightning_private.set_step_counts(self.trainer, self._resumed["steps"])

    def _stateful(self) -> dict[str, Any]:
        trainer = self.trainer
        callbacks = trainer.callbacks  # type: ignore[attr-defined]
        return {
            "optimizer": trainer.optimizers[0],
            "precision": trainer.precision_plugin,
            **{f"scheduler{i}": c.scheduler for i, c in enumerate(trainer.lr_scheduler_configs)},
            **{callback.state_key: callback for callback in callbacks},
        }

    def _share(self, batch: Batch) -> Batch:
        """This process's part of the batch: under DDP too, `batch_size` is the whole of it."""
        x, y = (part.tensor_split(self.trainer.world_size)[self.global_rank] for part in batch)
        return x, y

    def _measure(self, outputs: Tensor, y: Tensor, split: Split) -> None:
        outputs = outputs.to(torch.promote_types(outputs.dtype, torch.float32))
        outputs = outputs.reshape(1, len(y), self.info.out_features)
        with torch.autocast(self.device.type, enabled=False):
            self.count(split, self.objectives[0].tally(outputs, y[None]))
