"""Each data set is loaded once, however many trials read it."""

from collections.abc import Hashable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from mlplab.config.build import instantiate
from mlplab.config.data import ImageData, OwnData
from mlplab.config.schema import TrialConfig
from mlplab.data.jumps import find_jumps
from mlplab.data.module import TensorDataModule
from mlplab.data.splits import Splits
from mlplab.errors import InputError
from mlplab.machine import free_host_memory
from mlplab.runs.moved import Moves, note_match, places, with_moves
from mlplab.runs.trial import Record
from mlplab.text import printable


def splits_key(config: TrialConfig) -> str:
    return config.data.model_dump_json(exclude={"batch_size", "shift", "flip"})


@dataclass
class Datasets:
    _loaded: dict[str, Splits] = field(default_factory=dict)
    _parsed: dict[Hashable, Any] = field(default_factory=dict)
    moved: Moves = field(default_factory=dict)  # where `load_recorded` has found each file
    downloads: bool = True
    # A stranger's run must not choose where a download goes, or where it comes from.
    trusted: bool = True

    def load(self, config: TrialConfig) -> TensorDataModule:
        data = instantiate(with_moves(config.data.call(), self.moved), seed=config.seed)
        if not isinstance(data, TensorDataModule):
            raise InputError(
                f"data._target_={config.data.target_class}: "
                "not a subclass of mlplab.data.TensorDataModule"
            )
        data.read_only = not self.downloads or bool(self._untrusted_places(config))
        if not isinstance(config.data, OwnData):
            data.parsed = self._parsed  # every fold and split comes from one reading
        if (key := splits_key(config)) not in self._loaded:
            try:
                self._loaded[key] = data.splits
            except InputError as error:
                if named := self._untrusted_places(config):
                    error.add_note(f"This run names {named}. To download with that, pass --trust.")
                raise
            while len(self._loaded) > 1 and self._bytes() > free_host_memory() / 4:
                del self._loaded[next(iter(self._loaded))]
        splits = self._loaded[key]
        if config.needs_jumps and splits.info.jumps is None:
            jumps = find_jumps(splits.rows["train"], splits.info)
            self._loaded[key] = splits.with_info(jumps=jumps)
        data.splits = self._loaded[key]
        return data

    def load_recorded(self, config: TrialConfig, record: Record) -> TensorDataModule:
        """The very data that this record was made from, wherever its files are now."""
        key, errors = splits_key(config), []
        if key in self._loaded and self._loaded[key].info.hash == record.data.hash:
            return self.load(config)
        for moves in places(config.data, record):
            self._loaded.pop(key, None)
            self.moved |= moves
            try:
                data = self.load(config)
            except InputError as error:
                errors.append(_unreadable(error, moves) if moves else error)
                continue
            if data.info.hash == record.data.hash:
                note_match(moves)
                return data
            errors.append(_changed(record, data, moves))
        raise errors[0]

    def _untrusted_places(self, config: TrialConfig) -> str:
        if self.trusted or not isinstance(config.data, ImageData):
            return ""
        places = config.data.model_dump(include={"root", "mirror"}, exclude_none=True)
        return printable(" and ".join(f"data.{key}={place}" for key, place in places.items()))

    def _bytes(self) -> int:
        return sum(
            rows.x.nbytes for splits in self._loaded.values() for rows in splits.rows.values()
        )


def _changed(record: Record, data: TensorDataModule, moves: Moves) -> InputError:
    name = _names(moves) or data.info.name
    return InputError(
        printable(
            f"The data has changed since this run began: {name} had the hash "
            f"{record.data.hash[:12]} and now has {data.info.hash[:12]}."
        )
    )


def _unreadable(cause: InputError, moves: Moves) -> InputError:
    """The cause may quote a file that is not the run's, so it is a note, which no report shows."""
    error = InputError(f"{_names(moves)} cannot be read as this run's data.")
    error.add_note(printable(cause))
    return error


def _names(moves: Moves) -> str:
    return printable(" with ".join(Path(path).name for path in moves.values()))
