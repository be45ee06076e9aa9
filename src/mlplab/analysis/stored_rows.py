"""The rows that a stored trial saw. Its folder may be a stranger's, so nothing is downloaded."""

from pathlib import Path
from typing import Any, NoReturn

from mlplab.config.build import instantiate
from mlplab.config.validate import load_stored
from mlplab.data.info import Split
from mlplab.data.splits import Rows
from mlplab.errors import InputError
from mlplab.imports import import_lightning_quickly
from mlplab.runs.trial import Record


def stored_rows(record: Record, split: Split, *, trust: bool) -> Rows:
    name = record.data.name

    def refuse(path: Path, *_: Any) -> NoReturn:
        raise InputError(f"{name} is not in {path.parent}, and only training downloads it.")

    if not trust:
        import_lightning_quickly()
    data = instantiate(load_stored(record.config, trust=trust, only="data").data.model_dump())
    data.fetch = refuse
    if data.info.hash != record.data.hash:
        raise InputError(f"{name} has changed since this run.")
    return data.splits.rows[split]
