"""Finish a stored run from its own records."""

from collections.abc import Sequence
from pathlib import Path

from pydantic import ValidationError

from mlplab.config.search import Sampling
from mlplab.config.space import Space
from mlplab.config.validate import load_stored, validate, validate_search
from mlplab.errors import InputError
from mlplab.runs.damage import name_damage
from mlplab.runs.moved import any_new_paths, check_new_paths_matched, describe_moves
from mlplab.runs.run import Run
from mlplab.runs.sources import changed_sources
from mlplab.runs.trial import UNFINISHED, Trial
from mlplab.signals import interruptible
from mlplab.sweeps.campaign import Campaign
from mlplab.sweeps.prepare import check_memory
from mlplab.sweeps.repair import clear_logger_links, damage_to, restore_records, set_back
from mlplab.sweeps.resources import free_memory
from mlplab.terminal import make_console, short_path
from mlplab.training.choice import choose_device
from mlplab.training.trainer import is_distributed


def resume(folder: str | Path, *, trust: bool = False) -> None:
    """Interrupted trials go on, failed ones get another try, and damaged ones are rebuilt."""
    run = Run.open(folder)
    parent = Run(run.folder.parent)
    if parent.is_sweep and run.folder.name in parent.manifest().trials:
        raise InputError(f"{folder} is one trial of a sweep. Resume {short_path(parent.folder)}")
    campaign = Campaign(run, None)
    with interruptible(), campaign.held():
        trials, lost = restore_records(run)
        if run.is_sweep:
            campaign.search = validate_search(run.manifest().search)
            # A search numbers and proposes its trials from all of those before.
            campaign.space = None if lost else _stored_space(run, trust)
        if isinstance(campaign.search, Sampling) and not campaign.space:
            make_console(stderr=True).print("Part of this search is lost: it adds no new trials.")
        damage = {trial.name: damage_to(trial) for trial in trials}
        unfinished = [t for t in trials if damage[t.name] or t.result().status in UNFINISHED]
        # A search goes on to make more trials, which must read the same data as the first.
        needed = trials if campaign.space or any_new_paths() else unfinished
        if not run.is_sweep and is_distributed(validate(trials[0].record.config).trainer):
            needed = trials  # its Trainer, with any callbacks, is built even if nothing is left
        _check_resumable(needed, campaign, trust)
        _say_what_changed(needed, trials if trust else [], campaign)
        name_damage([found for files in damage.values() for found in files], "Rebuilding.")
        for trial in unfinished:
            if damage[trial.name]:
                set_back(trial, damage[trial.name], campaign.provenance)
            clear_logger_links(trial)
            trial.write_result(status="interrupted")
        moved = {"moved": campaign.datasets.moved}
        campaign.trials = [Trial(t.folder, t.record.model_copy(update=moved)) for t in trials]
        campaign.train()


def _check_resumable(trials: Sequence[Trial], campaign: Campaign, trust: bool) -> None:
    configs = [load_stored(trial.record.config, trust=trust) for trial in trials]
    for trial, config in zip(trials, configs, strict=True):
        if trial.record.device != "cpu":
            choose_device("gpu")
        campaign.datasets.load_recorded(config, trial.record)
        check_memory(config, trial.record, free_memory(trial.record.device))
    check_new_paths_matched()


def _say_what_changed(
    needed: Sequence[Trial], trusted: Sequence[Trial], campaign: Campaign
) -> None:
    changes = campaign.provenance.changes_since(needed[0].record.provenance) if needed else []
    # Reversed, so that a target has the hash of its first trial.
    sources = {k: v for trial in reversed(trusted) for k, v in trial.record.sources.items()}
    for change in changes + changed_sources(sources) + describe_moves(campaign.datasets.moved):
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
