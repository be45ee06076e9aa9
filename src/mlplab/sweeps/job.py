"""A job is what Hydra composed for one trial, before it is checked against the data. No torch."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from mlplab.config.keys import Setting, by_key, flatten, value_at
from mlplab.config.schema import TrialConfig
from mlplab.config.search import SamplingConfig, SearchConfig
from mlplab.errors import InputError
from mlplab.training.choice import choose_engine


@dataclass(frozen=True)
class Job:
    folder: Path
    overrides: list[str]
    choices: dict[str, str]  # the option taken in each config group
    config: TrialConfig
    search: SearchConfig
    unresolved: dict[str, Any]  # for .hydra/config.yaml
    hydra: dict[str, Any]  # for .hydra/hydra.yaml


def check_jobs(jobs: Sequence[Job]) -> None:
    """The checks that need neither the data nor torch."""
    for job in jobs:
        choose_engine(job.config)
        if job.search != jobs[0].search:
            raise InputError("search: its settings belong to the whole sweep, and cannot be swept")
        for key in ("workers", "ensemble"):
            if getattr(job.config, key) != getattr(jobs[0].config, key):
                raise InputError(f"{key}: it belongs to the whole sweep, and cannot be swept")
    if isinstance(jobs[0].search, SamplingConfig) and not find_spec("optuna"):
        raise InputError(f"search={jobs[0].search.name} needs Optuna: pip install optuna")


def varying_settings(jobs: Sequence[Job]) -> list[dict[str, Setting]]:
    """For each job, its value of every key whose override differs between jobs."""
    spelt = [by_key(job.overrides) for job in jobs]
    keys = dict.fromkeys(key for overrides in spelt for key in overrides)
    varying = [key for key in keys if len({overrides.get(key) for overrides in spelt}) > 1]
    settings = []
    kinds = defaultdict(set)
    for job, overrides in zip(jobs, spelt, strict=True):
        # A helper key is not in the validated config, and its numbers should sort as numbers.
        given = {key: value_at(job.unresolved, key) for key in varying}
        numbers = {key: value for key, value in given.items() if isinstance(value, int | float)}
        known = {**overrides, **numbers, **flatten(job.config.model_dump()), **job.choices}
        settings.append({key: known.get(key) for key in varying})
        for key, value in settings[-1].items():
            if value is not None:
                kinds[key].add(float if type(value) is int else type(value))
    # One type per key, or TensorBoard cannot sort by it.
    mixed = {key for key, found in kinds.items() if len(found) > 1}
    return [{k: str(v) if k in mixed else v for k, v in values.items()} for values in settings]
