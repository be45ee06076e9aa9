"""Finish a stored run from its own records."""

from collections.abc import Sequence
from pathlib import Path

from pydantic import ValidationError

from mlplab.config.space import Space
from mlplab.config.validate import load_stored, validate_search
from mlplab.errors import InputError
from mlplab.runs.checkpoints import load_checkpoint
from mlplab.runs.run import Run
from mlplab.runs.trial import Trial
from mlplab.signals import interruptible
from mlplab.sweeps.campaign import Campaign
from mlplab.sweeps.prepare import check_memory
from mlplab.sweeps.resources import free_memory
from mlplab.terminal import make_console, short_path
from mlplab.training.choice import choose_device


def resume(folder: str | Path, *, trust: bool = False) -> None:
    """Interrupted trials go on, and failed ones get another try."""
    run = Run.open(folder)
    parent = Run(run.folder.parent)
    if parent.is_sweep and run.folder.name in parent.manifest().trials:
        raise InputError(f"{folder} is one trial of a sweep. Resume {short_path(parent.folder)}")
    campaign = Campaign(run, None)
    with interruptible(), campaign.held():
        campaign.trials = run.trials()
        if run.is_sweep:
            campaign.search = validate_search(run.manifest().search)
            campaign.space = _stored_space(run, trust)
        unfinished = [t for t in campaign.trials if t.result().status in ("interrupted", "failed")]
        # A search goes on to make more trials, which must read the same data as the first.
        _check_resumable(campaign.trials if campaign.space else unfinished, campaign, trust)
        for trial in unfinished:
            trial.write_result(status="interrupted")
        campaign.train()


def _check_resumable(trials: Sequence[Trial], campaign: Campaign, trust: bool) -> None:
    configs = [load_stored(trial.record.config, trust=trust) for trial in trials]
    for trial, config in zip(trials, configs, strict=True):
        if trial.record.device != "cpu":
            choose_device("gpu")
        campaign.datasets.load_recorded(config, trial.record)
        check_memory(config, trial.record, free_memory(trial.record.device))
        if trial.checkpoint("last").exists():
            load_checkpoint(trial.checkpoint("last"))
    for trial in trials[:1]:
        for change in campaign.origin[0].changes_since(trial.record.provenance):
            make_console().print(f"Changed since this run began: {change}")


def _stored_space(run: Run, trust: bool) -> Space | None:
    if (stored := run.manifest().space) is None:
        return None
    try:
        space = Space.model_validate(stored | {"trusted": trust})
    except ValidationError:
        raise InputError(f"The search space stored in {run.folder} is damaged") from None
    for overrides in space.probes():  # so that a refusal comes now, not between two batches
        space.job(run.folder, overrides, 0)
    return space
