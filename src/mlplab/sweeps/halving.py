"""Successive halving. Each cut is worked out from stored histories, so a resume repeats it."""

import math
from collections.abc import Sequence

from mlplab.config.search import Halving
from mlplab.runs.metrics import Metrics, diverged, score
from mlplab.runs.ranking import Configuration, contests
from mlplab.runs.trial import Trial
from mlplab.sweeps.session import Session
from mlplab.training.datasets import Datasets
from mlplab.training.learner import Learner

_FINALISTS = 2  # one stack trains two as fast as one where there are two cores


def cut_epochs(search: Halving, epochs: int) -> list[int]:
    cuts = [search.first_epoch or math.ceil(epochs / 10)]
    while cuts[-1] < epochs:
        cuts.append(math.ceil(cuts[-1] * search.factor))
    return cuts[:-1]


def run_halving(
    search: Halving, trials: Sequence[Trial], session: Session, datasets: Datasets
) -> None:
    cuts = cut_epochs(search, max(t.record.config["trainer"]["max_epochs"] for t in trials))
    alive = list(trials)
    for epoch in cuts:
        session.display.stage = f"{len(alive)} trials to epoch {epoch}"
        session.train(alive, until=epoch)
        kept = {trial.name for trial in survivors(search, alive, epoch)}
        for trial in alive:
            if trial.name not in kept and trial.result().status == "interrupted":
                Learner(trial, datasets).conclude("pruned")
                session.display.end(trial.name)
        alive = [trial for trial in alive if trial.name in kept]
    session.display.stage = f"{len(alive)} trials to the end"
    session.train(alive)


def survivors(search: Halving, trials: Sequence[Trial], epoch: int) -> list[Trial]:
    kept = []
    for contest in contests(trials):
        # Ties go by folder name: the order of `contest` reflects epochs after this one.
        standing = [(rank, c.trials[0].name, c) for c in contest if (rank := _rank_at(c, epoch))]
        places = max(math.ceil(len(contest) / search.factor), _FINALISTS)
        best = sorted(standing, key=lambda entry: entry[:2])[:places]
        kept += [trial.name for *_, configuration in best for trial in configuration.trials]
    names = set(kept)
    return [trial for trial in trials if trial.name in names]


def _rank_at(configuration: Configuration, epoch: int) -> tuple[float, ...] | None:
    """On what was known at `epoch`. None if a seed or fold was lost by then."""
    monitor = str(configuration.trials[0].record.monitor)
    best: list[Metrics] = []
    for result in configuration.results:
        history = result.history[:epoch]
        if any(map(diverged, history)) or (len(history) < epoch and result.status != "finished"):
            return None
        best.append(max(history, key=lambda metrics: score(metrics, monitor), default={}))
    return configuration.rank_by(best)
