"""The data that stored trials saw. A folder may be a stranger's, so nothing is downloaded."""

from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from mlplab.config.validate import load_stored
from mlplab.imports import import_lightning_quickly
from mlplab.runs.trial import Trial
from mlplab.runs.validation import Validation

if TYPE_CHECKING:
    from mlplab.data.module import TensorDataModule
    from mlplab.runs.datasets import Datasets


class StoredData:
    """Reads each data set once, and imports torch only then."""

    def __init__(self, *, trust: bool) -> None:
        self.trust = trust

    @cached_property
    def _datasets(self) -> "Datasets":
        if not self.trust:
            import_lightning_quickly()
        from mlplab.runs.datasets import Datasets

        return Datasets(downloads=False)

    def of(self, trial: Trial) -> "TensorDataModule":
        config = load_stored(trial.record.config, trust=self.trust, only="data")
        return self._datasets.load_recorded(config, trial.record)

    def files(self) -> list[Path]:
        """Those that have been read, where they are now."""
        return list(map(Path, self._datasets.moved.values()))

    def validation(self, trial: Trial) -> Validation:
        """What training stores, for a trial that lacks it."""
        splits = self.of(trial).splits
        from mlplab.inference.predictor import TrialModel

        model, (x, y) = TrialModel(trial, trust=self.trust), splits.rows["val"]
        outputs = model.raw(x).float().numpy()
        return Validation(outputs, y.numpy(), model.objective.choose(outputs), splits.val_groups)
