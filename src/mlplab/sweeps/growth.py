"""What an extension adds to a sweep, and how the old and the new trials make one grid."""

import json
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from itertools import count
from typing import Any, NamedTuple

from mlplab.config.keys import Setting, by_key, flatten
from mlplab.config.schema import SHIPPED
from mlplab.config.search import SearchConfig
from mlplab.runs.files import exists
from mlplab.runs.ranking import width_and_depth, with_defaults
from mlplab.runs.run import Run
from mlplab.runs.trial import Trial
from mlplab.sweeps.job import Job, varying_settings

EPOCHS = "trainer.max_epochs"


class Addition(NamedTuple):
    job: Job
    extra: bool  # it stands outside the sweep's search, which neither cuts it nor learns from it


class Extension(NamedTuple):
    stored: dict[str, Job]  # the job of each trial so far, by the trial's name
    additions: list[Addition]  # those that prove equal to an earlier trial are left out
    search: SearchConfig


def identity(config: dict[str, Any], ignored: Collection[str] = ()) -> str:
    """Equal for resolved configs that train the same, however they were spelt."""
    if config["model"].get("_target_") in SHIPPED["model"]:
        ignored = [*ignored, "model.width", "model.depth"]  # the hidden sizes have both
    settings = flatten(with_defaults(config))
    return json.dumps({k: v for k, v in settings.items() if k not in ignored}, sort_keys=True)


def free_numbers(run: Run) -> Iterator[int]:
    """For new trials' folders. An extension that was killed as it began may have left some."""
    names = set(run.manifest().trials)
    for number in count(len(names)):
        if str(number) not in names and not exists(run.folder / str(number)):
            yield number


def with_number(job: Job, run: Run, number: int) -> Job:
    folder = run.folder / str(number)
    hydra = job.hydra | {
        "job": job.hydra["job"] | {"num": number, "id": str(number), "override_dirname": ""},
        "runtime": job.hydra["runtime"] | {"output_dir": str(folder)},
        "overrides": job.hydra["overrides"] | {"task": job.overrides},
    }
    return replace(job, folder=folder, hydra=hydra)


def swept_settings(jobs: Sequence[Job], trials: Sequence[Trial]) -> list[dict[str, Setting]]:
    """Each trial's value of every key that now varies, whether or not it was given that key."""
    fullest = by_key(max(reversed(jobs), key=lambda job: len(job.overrides)).overrides)
    # Where the sweep began with a key that only some trials were given, the others keep `auto`.
    left_open = {k for t in trials for k, v in t.record.swept.items() if v in (None, "auto")}
    swept = []
    for settings, job, trial in zip(varying_settings(jobs), jobs, trials, strict=True):
        given = by_key(job.overrides)
        resolved = flatten(trial.record.config) | width_and_depth(trial.record)
        for key, value in settings.items():
            if key not in given and value in (None, "auto") and key not in left_open:
                settings[key] = resolved.get(key)
        swept.append({key: settings[key] for key in [*fullest, *settings] if key in settings})
    return swept


def in_grid_order(old: list[Trial], new: list[Trial]) -> list[Trial]:
    """As if the sweep had been given all of its values at once, since this order breaks ties."""
    names, added = [trial.name for trial in old], {trial.name for trial in new}
    # Experiments that bring grids of their own follow one another.
    parts: dict[str | None, list[Trial]] = {}
    for trial in old + new:
        parts.setdefault(trial.record.choices.get("experiment"), []).append(trial)
    for grids in ([old + new], parts.values()):
        ordered = [trial for grid in grids for trial in _as_a_grid(grid)]
        if [trial.name for trial in ordered if trial.name not in added] == names:
            return ordered
    return old + new


def _as_a_grid(trials: list[Trial]) -> list[Trial]:
    """The last key changes fastest, and each key's values come as they first appear."""
    places: dict[str, dict[Setting, int]] = {}
    for trial in trials:
        for key, value in trial.record.swept.items():
            values = places.setdefault(key, {})
            values.setdefault(value, len(values))
    return sorted(trials, key=lambda t: [places[k][v] for k, v in t.record.swept.items()])
