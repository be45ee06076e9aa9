"""The trials that make a folder's model. Needs no torch."""

import logging
import os
from pathlib import Path
from typing import NamedTuple

from mlplab.inference.blend import Blend, read_blend
from mlplab.runs.ranking import winning_trials
from mlplab.runs.run import find_runs
from mlplab.runs.trial import Trial
from mlplab.terminal import short_path
from mlplab.text import some

log = logging.getLogger(__name__)


class Selection(NamedTuple):
    trials: list[Trial]
    blend: Blend | None = None  # without one, the trials count equally

    def describe(self) -> str:
        if self.blend:
            return self.blend.describe()
        if len(self.trials) == 1:
            return f"trial {short_path(self.trials[0].folder)}"
        root = Path(os.path.commonpath([trial.folder for trial in self.trials]))
        names = [str(trial.folder.relative_to(root)) for trial in self.trials]
        return f"the mean of trials {some(names, 10)} in {short_path(root)}"


def choose_model(folder: str | Path, *, blend: bool = True) -> Selection:
    """A sweep's blend if it has one, or else the winner of all the runs in the folder."""
    runs = find_runs(folder)
    trials = [trial for run in runs for trial in run.trials()]
    if not (blend and len(runs) == 1 and (stored := read_blend(runs[0].folder, trials))):
        return choose_winner(trials)
    if warning := stored.staleness(trials):
        log.warning("%s", warning)
    by_name = {trial.name: trial for trial in trials}
    return Selection([by_name[name] for name in stored.weights], stored)


def choose_winner(trials: list[Trial]) -> Selection:
    """A lone trial, or the repeats of the best configuration. Warns of unfinished training."""
    winners = winning_trials(trials)
    if (status := winners[0].result().status) != "finished":
        log.warning("%s has the status %s: using its best epoch so far.", winners[0].folder, status)
    elif left := sum(trial.result().status == "interrupted" for trial in trials):
        log.warning(
            "%d of this sweep's %d trials are unfinished: using the best so far.", left, len(trials)
        )
    return Selection(winners)


def trials_to_use(folder: str | Path) -> list[Trial]:
    return choose_model(folder, blend=False).trials
