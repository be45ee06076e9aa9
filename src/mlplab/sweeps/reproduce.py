"""For `mlplab reproduce`: a second trial from a first one's record, and how the two differ."""

from collections.abc import Sequence
from pathlib import Path

import torch

from mlplab.config.search import SearchConfig
from mlplab.config.validate import foreign_targets, load_stored
from mlplab.errors import InputError
from mlplab.runs.checkpoints import load_checkpoint
from mlplab.runs.datasets import Datasets
from mlplab.runs.moved import check_new_paths_matched, with_moves
from mlplab.runs.provenance import Provenance
from mlplab.runs.run import Run
from mlplab.runs.sources import changed_sources, source_of
from mlplab.runs.trial import UNFINISHED, Trial
from mlplab.sweeps.resources import check_memory, free_memory
from mlplab.sweeps.scheduler import Scheduler
from mlplab.sweeps.search import Search
from mlplab.training.choice import choose_device, stepper_of
from mlplab.training.init_from import load_recorded_weights


class Replay(Search):
    """Trains a trial as far as the original went."""

    def __init__(self, original: Trial) -> None:
        super().__init__(SearchConfig())
        result = original.result()
        self.pruned_at = len(result.history) if result.status == "pruned" else None

    def train(self, trials: Sequence[Trial], scheduler: Scheduler) -> None:
        scheduler.train(trials, until=self.pruned_at)
        if self.pruned_at is not None:
            scheduler.prune(trials[0])


def open_original(folder: str | Path, *, trust: bool) -> Trial:
    """The stored trial, if it has ended and its checkpoints can be read."""
    if (source := Run.open(folder)).is_sweep:
        raise InputError(
            f"{folder} is a sweep. Name one of its trials, such as {Path(folder, '0')}"
        )
    [original] = source.trials()
    result = original.result()
    load_stored(original.record.config, trust=trust)
    if result.status in UNFINISHED:
        raise InputError(f"{folder} is {result.status}, so it has no result to reproduce")
    load_checkpoint(original.checkpoint("last"))
    if result.best_epoch:
        load_checkpoint(original.checkpoint("best"))
    return original


def copy_of(original: Trial, folder: Path, datasets: Datasets, provenance: Provenance) -> Trial:
    """The same config and data, with today's code on this machine."""
    record, config = original.record, original.config
    data = datasets.load_recorded(config, record).info
    if record.init_from:
        load_recorded_weights(record.init_from)
    check_new_paths_matched()
    now: dict[str, object] = {
        "config": record.config | {"data": with_moves(record.config["data"], datasets.moved)},
        "provenance": provenance,
        "sources": {target: source_of(target).hash for target in foreign_targets(config)},
        "data": data.model_copy(update=record.data.model_dump(include={"quantiles", "jumps"})),
        "device": _nearest_device(record.device),
    }
    now["stepper"] = stepper_of(record.model_copy(update=now), config)
    trial = Trial(folder, record.model_copy(update=now))
    check_memory(trial, free_memory(trial.record.device))
    return trial


def what_changed(original: Trial, again: Trial, *, trust: bool) -> list[str]:
    """The versions, code and hardware that the two trials did not share."""
    record, provenance = original.record, again.record.provenance
    changes = provenance.changes_since(record.provenance)
    then = record.provenance.versions.get("mlplab")
    if then and then != provenance.versions["mlplab"]:
        changes.append(f"Releases of mlplab can differ: for this run's exact bits, use {then}.")
    if again.record.device != record.device:
        changes.append(f"device: was {record.device} and is now {again.record.device}")
    changes += changed_sources(record.sources) if trust else []
    return changes


def _nearest_device(device: str) -> str:
    if device == "mps" and torch.backends.mps.is_available():
        return "mps"
    return "cpu" if device == "cpu" else choose_device("auto")


def how_results_differ(original: Trial, again: Trial) -> list[str]:
    before, now = original.result(), again.result()
    differences = []
    if before.status != now.status:
        differences.append(f"status: {before.status}, now {now.status}")
    if before.history != now.history:
        pairs = zip([*before.history, None], [*now.history, None], strict=False)
        epoch = next(epoch for epoch, (a, b) in enumerate(pairs, 1) if a != b)
        differences.append(f"history: from epoch {epoch}")
    differences += [
        f"{name}: {value}, now {now.metrics.get(name)}"
        for name, value in before.metrics.items()
        if now.metrics.get(name) != value
    ]
    differences += [
        f"weights: {which}.ckpt"
        for which in ("best", "last")
        if _bits(original.checkpoint(which)) != _bits(again.checkpoint(which))
    ]
    return differences


def _bits(checkpoint: Path) -> dict[str, bytes]:
    weights = load_checkpoint(checkpoint)["state_dict"] if checkpoint.exists() else {}
    # Every NaN counts as the same one: which an operation yields depends on its operands' order.
    return {
        name: tensor.nan_to_num(torch.inf, torch.inf, -torch.inf).double().numpy().tobytes()
        for name, tensor in weights.items()
    }
