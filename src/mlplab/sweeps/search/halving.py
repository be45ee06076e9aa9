"""Successive halving. Each cut is worked out from stored histories, so a resume repeats it."""

import math
from collections import defaultdict
from collections.abc import Sequence

from mlplab.config.search import HalvingConfig
from mlplab.errors import InputError
from mlplab.runs.metrics import Metrics, diverged
from mlplab.runs.ranking import Configuration, contests, counted_epoch, settings_of
from mlplab.runs.trial import Trial
from mlplab.sweeps.scheduler import Scheduler
from mlplab.sweeps.search.base import Search

_FINALISTS = 2  # one stack trains two as fast as one where there are two cores


class Halving(Search):
    config: HalvingConfig

    def check(self, trials: Sequence[Trial]) -> None:
        super().check(trials)
        if any(t.config.trainer.others.get("check_val_every_n_epoch", 1) != 1 for t in trials):
            raise InputError(
                "search=halving: it needs validation at every epoch, "
                "so leave trainer.check_val_every_n_epoch unset"
            )

    def train(self, trials: Sequence[Trial], scheduler: Scheduler) -> None:
        cuts = {length: cut_epochs(self.config, length) for length in set(map(_length, trials))}
        alive = list(trials)
        for epoch in sorted(set().union(*cuts.values())):
            due = [trial for trial in alive if epoch in cuts[_length(trial)]]
            scheduler.display.stage = f"{len(due)} trials to epoch {epoch}"
            scheduler.train(due, until=epoch)
            losers = {trial.name for trial in due} - survivors(self.config, due, epoch)
            for trial in due:
                if trial.name in losers:
                    scheduler.prune(trial)
            alive = [trial for trial in alive if trial.name not in losers]
        scheduler.display.stage = f"{len(alive)} trials to the end"
        scheduler.train(alive)


def cut_epochs(search: HalvingConfig, epochs: int) -> list[int]:
    cuts = [search.first_epoch or math.ceil(epochs / 10)]
    while cuts[-1] < epochs:
        cuts.append(math.ceil(cuts[-1] * search.factor))
    return cuts[:-1]


def survivors(search: HalvingConfig, trials: Sequence[Trial], epoch: int) -> set[str]:
    """The names of the trials that go on after this epoch."""
    kept = []
    for rivals in _brackets(trials):
        # Ties go by folder name: the order of `rivals` reflects epochs after this one.
        standing = [(rank, c.trials[0].name, c) for c in rivals if (rank := _rank_at(c, epoch))]
        places = max(math.ceil(len(rivals) / search.factor), _FINALISTS)
        standing.sort(key=lambda entry: entry[:2])
        for place, (*_, configuration) in enumerate(standing):
            # One that has gone past this cut survived it, in whichever release began the sweep.
            if place < places or any(len(r.history) > epoch for r in configuration.results):
                kept += configuration.trials
    return {trial.name for trial in kept}


def _length(trial: Trial) -> int:
    return trial.record.config["trainer"]["max_epochs"]


def _brackets(trials: Sequence[Trial]) -> list[list[Configuration]]:
    """The configurations that are, at every epoch, at the same point of the same schedule."""
    alike = defaultdict(list)
    for trial in trials:
        settings = settings_of(trial.record)
        schedule, steps = settings["schedule"], settings["trainer"].get("max_steps")
        alike[_length(trial), steps, schedule["name"], schedule["warmup"]].append(trial)
    return [contest for group in alike.values() for contest in contests(group)]


def _rank_at(configuration: Configuration, epoch: int) -> tuple[float, ...] | None:
    """On what was known at `epoch`. None if a seed or fold was lost by then."""
    record = configuration.trials[0].record
    best: list[Metrics] = []
    for result in configuration.results:
        history = result.history[:epoch]
        if any(map(diverged, history)) or (len(history) < epoch and result.status != "finished"):
            return None
        best.append(history[counted_epoch(record, history) - 1] if history else {})
    return configuration.rank_by(best)
