"""What every search does."""

from collections.abc import Sequence

from mlplab.config.search import SearchConfig
from mlplab.config.space import Space
from mlplab.errors import InputError
from mlplab.runs.trial import Trial
from mlplab.sweeps.scheduler import Scheduler


class Search:
    """The grid search, which trains every trial to its end. The others override what differs.

    A search keeps no state. It decides from stored results, so a resumed one decides the same.
    """

    def __init__(self, config: SearchConfig, space: Space | None = None) -> None:
        self.config, self.space = config, space

    def check(self, trials: Sequence[Trial]) -> None:
        """Refuse trials that this search cannot compare."""
        name = self.config.name
        if name != "grid" and not all(trial.record.monitor for trial in trials):
            raise InputError(
                f"search={name}: it decides on validation, so data.val_fraction must be above 0"
            )

    def train(self, trials: Sequence[Trial], scheduler: Scheduler) -> None:
        scheduler.train(trials)

    def propose(self, trials: Sequence[Trial]) -> list[list[str]]:
        """The overrides of each trial to add next. The list is empty when the search is over."""
        return []
