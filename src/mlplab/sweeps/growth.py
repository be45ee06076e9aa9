"""What an extension adds to a sweep, and how the old and the new trials make one grid."""

import json
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from itertools import count
from typing import Any, NamedTuple

from mlplab.config.keys import Setting, by_key, flatten
from mlplab.config.schema import SHIPPED
from mlplab.config.search import SearchConfig
from mlplab.config.space import check_size
from mlplab.runs.files import exists
from mlplab.runs.ranking import width_and_depth, with_defaults
from mlplab.runs.run import Run, with_swept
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


class NewTrials(NamedTuple):
    jobs: list[Job]
    trials: list[Trial]
    extra: list[str]  # the names of those that stand outside the search


def identity(config: dict[str, Any], ignored: Collection[str] = ()) -> str:
    """Equal for resolved configs that train the same, however they were spelt."""
    if config["model"].get("_target_") in SHIPPED["model"]:
        ignored = [*ignored, "model.width", "model.depth"]  # the hidden sizes have both
    settings = flatten(with_defaults(config))
    return json.dumps({k: v for k, v in settings.items() if k not in ignored}, sort_keys=True)


def only_new(
    run: Run, stored: Sequence[Trial], additions: Sequence[Addition], checked: Sequence[Trial]
) -> NewTrials:
    """The additions that no trial equals, each with a folder. `checked` has a trial for each."""
    known = {identity(trial.record.config) for trial in stored}
    new, numbers = NewTrials([], [], []), _free_numbers(run)
    for addition, trial in zip(additions, checked, strict=True):
        if (found := identity(trial.record.config)) in known:
            continue
        known.add(found)
        job = with_number(addition.job, run, next(numbers))
        new.jobs.append(job)
        new.trials.append(Trial(job.folder, trial.record))
        if addition.extra:
            new.extra.append(job.folder.name)
    check_size(len(stored) + len(new.trials))
    return new


def _free_numbers(run: Run) -> Iterator[int]:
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


def with_all_swept_keys(
    old: list[Trial], extension: Extension, new: NewTrials
) -> tuple[list[Trial], list[Trial]]:
    """The old and the new trials, each with its value of every key that now varies."""
    jobs, trials = [*extension.stored.values(), *new.jobs], old + new.trials
    typed = [key for grid in _grids(trials) for key in _typed_keys(grid)]
    # Where the sweep began with a key that only some trials were given, the others keep `auto`.
    left_open = {k for t in trials for k, v in t.record.swept.items() if v in (None, "auto")}
    grown = []
    for settings, job, trial in zip(varying_settings(jobs), jobs, trials, strict=True):
        given = by_key(job.overrides)
        resolved = flatten(trial.record.config) | width_and_depth(trial.record)
        for key, value in settings.items():
            if key not in given and value in (None, "auto") and key not in left_open:
                settings[key] = resolved.get(key)
        swept = {key: settings[key] for key in [*typed, *settings] if key in settings}
        grown.append(with_swept(trial, swept))
    return grown[: len(old)], grown[len(old) :]


def in_grid_order(old: list[Trial], new: list[Trial]) -> list[Trial]:
    """As if the sweep had been given all of its values at once, since this order breaks ties."""
    ordered = [trial for grid in _grids(old + new) for trial in _sorted(grid)]
    added = {trial.name for trial in new}
    kept = [trial.name for trial in ordered if trial.name not in added]
    return ordered if kept == [trial.name for trial in old] else old + new


def _grids(trials: list[Trial]) -> list[list[Trial]]:
    """There is one, unless several experiments have each brought keys of their own."""
    parts: dict[str | None, list[Trial]] = {}
    for trial in trials:
        parts.setdefault(trial.record.choices.get("experiment"), []).append(trial)
    keys = {frozenset(_typed_keys(part)) - {"experiment"} for part in parts.values()}
    return list(parts.values()) if len(keys) > 1 else [trials]


def _typed_keys(grid: list[Trial]) -> list[str]:
    """In the order in which they were given. The newest trials were given the most."""
    longest = max((t.record.overrides for t in reversed(grid)), key=len)
    return list(by_key(longest))


def _sorted(grid: list[Trial]) -> list[Trial]:
    """The last key changes fastest, and each key's values come as they first appear."""
    keys = [key for key in _typed_keys(grid) if key in grid[0].record.swept]
    places: dict[str, dict[Setting, int]] = {key: {} for key in keys}
    for trial in grid:
        for key, values in places.items():
            values.setdefault(trial.record.swept[key], len(values))
    return sorted(grid, key=lambda t: [places[key][t.record.swept[key]] for key in keys])
