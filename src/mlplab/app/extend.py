"""`mlplab extend`: from overrides to the jobs that a stored sweep lacks."""

import shlex
from collections.abc import Sequence
from dataclasses import replace
from functools import reduce
from pathlib import Path

from hydra.core.override_parser.overrides_parser import OverridesParser

from mlplab.app.axes import SpaceComposer, grid_axes
from mlplab.app.compose import parse
from mlplab.app.errors import as_input_errors
from mlplab.app.launch import train
from mlplab.app.spelling import respell
from mlplab.app.stored_jobs import StoredJobs, with_override
from mlplab.config.keys import by_key, value_at
from mlplab.config.schema import MLPConfig
from mlplab.config.search import SamplingConfig, SearchConfig
from mlplab.config.space import check_size
from mlplab.config.validate import validate_search
from mlplab.errors import InputError
from mlplab.models.builder import format_hidden_sizes
from mlplab.runs.moved import KEYS, new_paths
from mlplab.runs.ranking import contests
from mlplab.runs.run import Run
from mlplab.runs.trial import Trial
from mlplab.sweeps.growth import EPOCHS, Addition, Extension, identity
from mlplab.sweeps.job import Job, check_jobs
from mlplab.terminal import short_path

Axes = dict[str, list[str]]  # each key's values, both as they were spelt
_OF_THE_SWEEP = ["hydra", "search", "workers", "save_seconds", "watch", "ensemble"]
_OF_THE_SWEEP += ["name", "tags", "notes"]


def extend(
    run: Run, arguments: Sequence[str], *, top: int | None, trust: bool, config_dir: str | None
) -> None:
    run.check_whole("Extend")
    trials = run.trials()
    if not run.is_sweep:
        raise InputError(
            f"{short_path(run.folder)} is a single run, whose folder has no room for more trials. "
            "Train the new values in another folder with `mlplab train -m`, which makes a sweep "
            "that can grow. `mlplab leaderboard` ranks several folders together."
        )
    arguments = respell(arguments)
    moves = [line for line in arguments if _names_moved_data(line, trials[0])]
    with as_input_errors(arguments):
        axes = _axes([line for line in arguments if line not in moves])
        search = _search(run, axes, top)
        jobs = StoredJobs(run, trials[0], trust=trust, config_dir=config_dir)
        extra = set(run.manifest().extra)
        stored = {t.name: Addition(jobs.of(t), extra=t.name in extra) for t in trials}
        if top:
            leaders = _leaders(run, trials, top, axes)
            bases = [Addition(stored[t.name].job, extra=search.name != "grid") for t in leaders]
        else:
            bases = sorted(stored.values(), key=lambda base: base.extra)
        additions = _grow(bases, axes, jobs)
    check_jobs([addition.job for addition in (*stored.values(), *additions)])
    extension = Extension({name: base.job for name, base in stored.items()}, additions, search)

    from mlplab.sweeps.sweep import Sweep, stored_space

    space = stored_space(run)
    composer = SpaceComposer(space, run.folder, trust=trust) if space else None
    if space and isinstance(search, SamplingConfig):
        space.check_size(search.trials, trials[0].record.config["data"].get("folds") or 1)
    with new_paths(moves), Sweep.extended(run, extension, trust=trust) as sweep:
        train(sweep, composer)
        sweep.rank()


def _names_moved_data(line: str, trial: Trial) -> bool:
    """As for `resume`, once the recorded file is gone. Until then it names more data to try."""
    key = line.partition("=")[0]
    recorded = value_at(trial.record.config, key) if key in [f"data.{k}" for k in KEYS] else None
    return recorded is not None and not Path(recorded).exists()


def _axes(lines: list[str]) -> Axes:
    if not lines:
        raise InputError("Say what to add, such as optimizer.lr=1,3, seed=2 or search.trials=96")
    overrides = OverridesParser.create().parse_overrides(lines)
    for override in overrides:
        key, line = override.key_or_group, override.input_line
        if override.is_delete():
            raise InputError(f"{line}: extend adds values, and cannot remove a key")
        if key != "search.trials" and key.replace("/", ".").split(".")[0] in _OF_THE_SWEEP:
            raise InputError(f"{line}: it belongs to the whole sweep, which keeps its own")
    return grid_axes(overrides)


def _search(run: Run, axes: Axes, top: int | None) -> SearchConfig:
    """The sweep's search from now on. `search.trials` is taken out of `axes`."""
    manifest = run.manifest()
    search = validate_search(manifest.search)
    counts = axes.pop("search.trials", None)
    if not isinstance(search, SamplingConfig):
        if counts:
            raise InputError(
                f"search.trials: this is a {search.name} search, which tries every value. "
                "Give it more values, such as optimizer.lr=1,3."
            )
        return search
    if axes and not top:
        raise InputError(
            f"A {search.name} search keeps the space that it draws from. Give it more draws with "
            f"search.trials={2 * search.trials}, or try these values on its leaders with --top 3."
        )
    if not counts:
        return search
    if top or len(counts) > 1:
        raise InputError("search.trials: give one number, with no --top and no other values")
    if manifest.space is None:
        raise InputError("search.trials: this search's space is lost, so it can draw no more")
    more = validate_search(manifest.search | {"trials": parse(f"trials={counts[0]}").value()})
    if isinstance(more, SamplingConfig) and more.trials < search.trials:
        raise InputError(
            f"search.trials={more.trials}: this is the new total, and the search has "
            f"{search.trials} already"
        )
    return more


def _leaders(run: Run, trials: list[Trial], top: int, axes: Axes) -> list[Trial]:
    """Every seed and fold of the best configurations of each table of the leaderboard."""
    if any(trial.result().status == "interrupted" for trial in trials):
        raise InputError(
            "--top: this sweep is unfinished, so its leaders may yet change. "
            f"First run: mlplab resume {shlex.quote(short_path(run.folder))}"
        )
    if not all(trial.record.monitor for trial in trials):
        raise InputError("--top: there is no validation split, and the test split never chooses")
    # To be given more epochs, a configuration that leads at two lengths takes only one place.
    ignored = [EPOCHS] if EPOCHS in axes else []
    leaders = []
    for ranked in contests(trials):
        places: dict[str, list[Trial]] = {}
        for configuration in ranked:
            if configuration.status in ("finished", "pruned"):
                config = configuration.trials[0].record.config
                place = identity(config, [*ignored, "seed", "data.fold"])
                places.setdefault(place, configuration.trials)
        leaders += [trial for repeats in list(places.values())[:top] for trial in repeats]
    if not leaders:
        raise InputError("--top: no configuration has finished all of its trials")
    return leaders


def _grow(bases: list[Addition], axes: Axes, jobs: StoredJobs) -> list[Addition]:
    """The bases with each combination of their own and the new values. Some may be stored."""

    def spelling(overrides: Sequence[str]) -> frozenset[tuple[str, str]]:
        return frozenset(by_key(overrides).items())

    points = {spelling(base.job.overrides): base for base in bases}
    known = len(points)
    # Groups come first, since an option may bring the key that another override sets.
    for key in sorted(axes, key=lambda key: not jobs.is_group(key.lstrip("+"))):
        for point in list(points.values()):
            for line in (f"{key}={value}" for value in axes[key]):
                if (found := spelling(with_override(point.job.overrides, line))) not in points:
                    points[found] = point._replace(job=_varied(point.job, line, jobs))
                    check_size(len(points))
    given = by_key(line for base in bases for line in base.job.overrides)
    new_keys = [key.lstrip("+") for key in axes if key.lstrip("+") not in given]
    additions = []
    for job, extra in list(points.values())[known:]:
        job = replace(job, overrides=_ending_with(new_keys, job.overrides))
        folds = [jobs.varied(job, [line]) for line in job.config.data.fold_overrides()]
        additions += [Addition(found, extra) for found in folds or [job]]
    return additions


def _ending_with(keys: list[str], overrides: list[str]) -> list[str]:
    """New keys come in the order in which they were typed, and so do the leaderboard's columns."""
    lines = {next(iter(by_key([line]))): line for line in overrides}
    first = [line for key, line in lines.items() if key not in keys]
    return reduce(with_override, (lines[key] for key in keys if key in lines), first)


def _varied(job: Job, line: str, jobs: StoredJobs) -> Job:
    """The job with one more override, and without any of its own that would clash with that."""
    [key], model = by_key([line]), job.config.model
    if key == "data.folds":  # which stands for all of its folds, whichever one this job had
        job = jobs.varied(job, ["++data.fold=null", line])
        return replace(job, overrides=[o for o in job.overrides if "data.fold" not in by_key([o])])
    if not isinstance(model, MLPConfig):
        return jobs.varied(job, [line])
    if key == "model.hidden_sizes":
        given = model.model_dump(include={"width", "depth"}, exclude_none=True)
        return jobs.varied(job, [line, *(f"model.{name}=null" for name in given)])
    varied = jobs.varied(job, [line])
    if key == "model.width" and "model.hidden_sizes" in by_key(job.overrides):
        sizes = format_hidden_sizes(varied.config.mlp.hidden_sizes)
        return jobs.varied(job, [f"model.hidden_sizes={sizes}"])
    return varied
