"""The trials that make a folder's model. Needs no torch."""

import logging
from pathlib import Path

from mlplab.runs.ranking import winning_trials
from mlplab.runs.run import Run
from mlplab.runs.trial import Trial

log = logging.getLogger(__name__)


def trials_to_use(folder: str | Path) -> list[Trial]:
    """A lone trial, or the repeats of a sweep's winner. Warns where training did not finish."""
    trials = Run.open(folder).trials()
    winners = winning_trials(trials)
    if (status := winners[0].result().status) != "finished":
        log.warning("%s has the status %s: using its best epoch so far.", folder, status)
    elif left := sum(trial.result().status == "interrupted" for trial in trials):
        log.warning(
            "%d of this sweep's %d trials are unfinished: using the best so far.", left, len(trials)
        )
    return winners
