"""Train a trial again from its record, and compare."""

from datetime import datetime
from pathlib import Path

import torch

from mlplab.config.validate import foreign_targets, load_stored
from mlplab.errors import InputError
from mlplab.runs.checkpoints import load_checkpoint
from mlplab.runs.code_diff import keep_code
from mlplab.runs.moved import check_new_paths_matched, with_moves
from mlplab.runs.run import Run
from mlplab.runs.sources import changed_sources, source_of
from mlplab.runs.trial import UNFINISHED, Trial
from mlplab.signals import interruptible
from mlplab.sweeps.campaign import Campaign
from mlplab.sweeps.prepare import check_memory
from mlplab.sweeps.resources import free_memory
from mlplab.sweeps.scheduler import Session
from mlplab.training.choice import choose_device, stepper_of
from mlplab.training.state import TrialState


def reproduce(
    folder: str | Path, output: str | Path | None = None, *, trust: bool = False
) -> tuple[list[str], list[str]]:
    """How the new trial's results differ, if they do, and what has changed since the first."""
    if (source := Run.open(folder)).is_sweep:
        raise InputError(
            f"{folder} is a sweep. Name one of its trials, such as {Path(folder, '0')}"
        )
    [original] = source.trials()
    record, result = original.record, original.result()
    config = load_stored(record.config, trust=trust)
    if result.status in UNFINISHED:
        raise InputError(f"{folder} is {result.status}, so it has no result to reproduce")
    load_checkpoint(original.checkpoint("last"))
    if result.best_epoch:
        load_checkpoint(original.checkpoint("best"))

    name = f"{datetime.now():%Y-%m-%d_%H-%M-%S_%f}"
    run = Run(Path(output or Path("outputs", name)).absolute())
    run.check_unused()
    campaign = Campaign(run, search=None)

    def as_far_as_the_original(session: Session) -> None:
        pruned = result.status == "pruned"
        session.train([trial], until=len(result.history) if pruned else None)
        if pruned and trial.result().status == "interrupted":
            TrialState(trial, campaign.datasets).conclude("pruned")

    with interruptible():
        data = campaign.datasets.load_recorded(config, record).info
        check_new_paths_matched()
        provenance, moves = campaign.provenance, campaign.datasets.moved
        now: dict[str, object] = {
            "config": record.config | {"data": with_moves(record.config["data"], moves)},
            "provenance": provenance,
            "sources": {target: source_of(target).hash for target in foreign_targets(config)},
            "data": data,
            "device": _nearest_device(record.device),
        }
        now["stepper"] = stepper_of(record.model_copy(update=now), config)
        trial = Trial(run.folder, record.model_copy(update=now))
        check_memory(config, trial.record, free_memory(trial.record.device))
        with campaign.held():
            run.check_unused()
            run.create(trial, original.hydra_files())
            campaign.code = keep_code(run, trial.record.sources, [])
            campaign.trials.append(trial)
            campaign.train(as_far_as_the_original)

    changes = provenance.changes_since(record.provenance)
    then = record.provenance.versions.get("mlplab")
    if then and then != provenance.versions["mlplab"]:
        changes.append(f"Releases of mlplab can differ: for this run's exact bits, use {then}.")
    if trial.record.device != record.device:
        changes.append(f"device: was {record.device} and is now {trial.record.device}")
    changes += changed_sources(record.sources) if trust else []
    return _differences(original, trial), changes


def _nearest_device(device: str) -> str:
    if device == "mps" and torch.backends.mps.is_available():
        return "mps"
    return "cpu" if device == "cpu" else choose_device("auto")


def _differences(original: Trial, again: Trial) -> list[str]:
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
