"""`mlplab refit`: a run's winner, trained again with no rows held out."""

import json
import math
import shlex
from dataclasses import replace
from pathlib import Path
from statistics import median
from typing import Any

from mlplab.app.compose import Tree
from mlplab.app.python_overrides import override_lines
from mlplab.app.stored_jobs import StoredJobs
from mlplab.config.keys import by_key, value_at
from mlplab.config.search import SearchConfig
from mlplab.config.validate import load_stored
from mlplab.errors import InputError
from mlplab.inference.blend import BLEND
from mlplab.runs.datasets import Datasets
from mlplab.runs.files import exists
from mlplab.runs.moved import check_new_paths_matched
from mlplab.runs.ranking import repeat_of, winning_trials
from mlplab.runs.run import Run
from mlplab.runs.trial import Trial
from mlplab.sweeps.growth import with_number
from mlplab.sweeps.job import Job
from mlplab.terminal import make_console, short_path
from mlplab.text import counted, printable

_ALL_ROWS = {"val_fraction": 0, "test_fraction": 0, "fold": None, "folds": None}
_ALL_ROWS |= {"train_fraction": 1}


def refit(run: Run, folder: str | None, *, trust: bool) -> Path:
    """One trial for each of the winner's seeds. Returns the new run's folder."""
    trials = run.trials()
    if any(trial.result().status == "interrupted" for trial in trials):
        raise InputError(
            f"{short_path(run.folder)} is unfinished, so its winner and its best epochs may yet "
            "change. Finish it with `mlplab resume`."
        )
    winners = winning_trials(trials)
    if (status := winners[0].result().status) not in ("finished", "pruned"):
        raise InputError(f"{short_path(run.folder)} has no result to build on: it is {status}")
    best = sorted(trial.result().best_epoch or 1 for trial in winners)
    epochs = math.ceil(median(best))
    target = Run.fresh(folder)
    stored = StoredJobs(run, winners[0], trust=trust)
    stored.search = {"name": "grid"}
    seeds = {repeat_of(trial.record)[0]: trial for trial in winners}
    jobs = [_job(stored, seeds[seed], epochs) for seed in sorted(seeds)]

    from mlplab.sweeps.search import make_search
    from mlplab.sweeps.sweep import Sweep
    from mlplab.training.init_from import load_recorded_weights

    datasets = Datasets(trusted=trust)
    for start in filter(None, (trial.record.init_from for trial in winners)):
        load_recorded_weights(start)
    datasets.load_recorded(load_stored(winners[0].record.config, trust=trust), winners[0].record)
    check_new_paths_matched()
    jobs = [with_number(job, target, number) for number, job in enumerate(jobs)]
    if single := len(jobs) == 1:
        jobs = [replace(jobs[0], folder=target.folder)]
    search = make_search(SearchConfig())
    with Sweep.new(target, jobs, search, single=single, datasets=datasets) as sweep:
        sweep.train()
        sweep.rank()
    for line in ["", *_summary(run, target, sweep.trials[0], best)]:
        make_console().print(printable(line))
    return target.folder


def _job(stored: StoredJobs, winner: Trial, epochs: int) -> Job:
    """The record's config has every `auto` settled, which more rows must not change."""
    config: Tree = winner.config.model_dump(mode="json")
    changes: dict[str, Any] = {
        f"data.{key}": value for key, value in _ALL_ROWS.items() if key in config["data"]
    }
    changes |= {"trainer.max_epochs": epochs, "patience": None, "ensemble": False}
    if start := winner.record.init_from:  # the folder that it named may have another winner now
        changes["init_from"] = start.file
    # A callback that waits for a validation metric, as EarlyStopping does, would fail without one.
    if isinstance(callbacks := config["trainer"].get("callbacks"), list):
        config["trainer"]["callbacks"] = [c for c in callbacks if "val/" not in json.dumps(c)]
    elif "val/" in json.dumps(callbacks):
        config["trainer"]["callbacks"] = None
    changes = {key: value for key, value in changes.items() if value_at(config, key) != value}
    lines = override_lines(changes, sweep=False)
    overrides = [o for o in winner.record.overrides if not min(by_key([o])).startswith("search")]
    job = stored.job(config, overrides, winner.record.choices | {"search": "grid"})
    return stored.varied(job, lines)


def _summary(run: Run, target: Run, trial: Trial, best: list[int]) -> list[str]:
    rows, source = trial.record.data.rows, short_path(run.folder)
    epochs = counted(trial.config.trainer.max_epochs, "epoch")
    why = "its best epoch" if len(best) == 1 else f"the median of its {len(best)} best epochs"
    lines = [f"Refitted the winner of {source} on {rows['train']:,} rows for {epochs}, {why}."]
    if rows["val"]:
        lines.append(f"The data's own {rows['val']:,} validation rows stayed out of training.")
    if rows["test"]:
        lines.append(
            f"The data's {rows['test']:,} test rows are a set of their own, and stayed out of "
            f"training. Apart from those, the refit has no honest score of its own: see {source}."
        )
    else:
        lines.append(
            "It has trained on every row, so it has no honest score of its own. "
            f"Quote the winner's, from {source}."
        )
    if exists(run.folder / BLEND):
        lines.append(
            f"The blend in {source} was not refitted: this is its best single configuration. "
            "The blend may well predict better, and `mlplab predict` on that folder still uses it."
        )
    return [*lines, f"Use it: mlplab predict {shlex.quote(short_path(target.folder))} FILE"]
