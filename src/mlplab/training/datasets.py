"""Each data set is loaded once, however many trials read it."""

from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import Any

import psutil

from mlplab.config.build import instantiate
from mlplab.config.data import TableData
from mlplab.config.schema import TrialConfig
from mlplab.data.module import TensorDataModule
from mlplab.data.splits import Splits
from mlplab.errors import InputError
from mlplab.runs.trial import Record


def splits_key(config: TrialConfig) -> str:
    return config.data.model_dump_json(exclude={"batch_size", "shift", "flip"})


@dataclass
class Datasets:
    _loaded: dict[str, Splits] = field(default_factory=dict)
    _parsed: dict[Hashable, Any] = field(default_factory=dict)

    def load(self, config: TrialConfig) -> TensorDataModule:
        data = instantiate(config.data.model_dump(), seed=config.seed)
        if not isinstance(data, TensorDataModule):
            raise InputError(
                f"data._target_={config.data.target_class}: "
                "not a subclass of mlplab.data.TensorDataModule"
            )
        if isinstance(config.data, TableData):
            vars(data)["parsed"] = self._parsed  # every fold and split comes from one reading
        if (key := splits_key(config)) not in self._loaded:
            self._loaded[key] = data.splits
            while len(self._loaded) > 1 and self._bytes() > psutil.virtual_memory().available / 4:
                del self._loaded[next(iter(self._loaded))]
        data.splits = self._loaded[key]
        return data

    def load_recorded(self, config: TrialConfig, record: Record) -> TensorDataModule:
        data = self.load(config)
        if data.info.hash != record.data.hash:
            raise InputError(
                f"The data has changed since this run began: {data.info.name} had the hash "
                f"{record.data.hash[:12]} and now has {data.info.hash[:12]}."
            )
        return data

    def _bytes(self) -> int:
        return sum(
            rows.x.nbytes for splits in self._loaded.values() for rows in splits.rows.values()
        )
