"""The rows that a stored trial saw. Its folder may be a stranger's, so nothing is downloaded."""

from mlplab.config.validate import load_stored
from mlplab.data.info import Split
from mlplab.data.splits import Rows
from mlplab.imports import import_lightning_quickly
from mlplab.runs.trial import Record


def stored_rows(record: Record, split: Split, *, trust: bool) -> Rows:
    if not trust:
        import_lightning_quickly()
    from mlplab.runs.datasets import Datasets

    config = load_stored(record.config, trust=trust, only="data")
    return Datasets(downloads=False).load_recorded(config, record).splits.rows[split]
