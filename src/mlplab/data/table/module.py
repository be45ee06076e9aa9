"""The datamodule for a table in a file."""

import hashlib
from collections.abc import Callable, Hashable
from dataclasses import fields
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import numpy as np
import torch

from mlplab.data.module import TensorDataModule
from mlplab.data.splits import Dataset, Rows
from mlplab.data.splitter import Splitter
from mlplab.data.table import version1
from mlplab.data.table.encoding import Fitted, fit_all, inputs
from mlplab.data.table.examples import Examples, Roles, make_examples
from mlplab.data.table.frame import Frame, Ints, Spelling, Wanted, fold
from mlplab.data.table.read.sources import read_table
from mlplab.data.table.review import review
from mlplab.data.table.target import baseline, is_uneven, strata
from mlplab.errors import InputError
from mlplab.machine import free_host_memory
from mlplab.text import counted

T = TypeVar("T")


class _Rules(NamedTuple):
    make_examples: Callable[[list[Frame], Roles], Examples]
    splitter: type[Splitter]
    fit_all: Callable[..., list[Fitted]]
    review: Callable[..., list[str]]
    mark: bytes  # in the name of a split: the versions may hold out different rows


_RULES = {
    1: _Rules(version1.make_examples, version1.Splitter, version1.fit_all, lambda *_: [], b""),
    2: _Rules(make_examples, Splitter, fit_all, review, b"2"),
}


class Table(TensorDataModule):
    """Takes the keys of conf/data/table.yaml as arguments."""

    def __init__(
        self,
        path: str | Path,
        target: str,
        test_path: str | Path | None = None,
        test_fraction: float = 0.2,
        folds: int | None = None,
        fold: int | None = None,
        standardize: bool = True,
        version: int = 2,
        **options: Any,
    ) -> None:
        self.roles = Roles(target, **_pop_fields(Roles, options))
        self.spelling = Spelling(**_pop_fields(Spelling, options))
        super().__init__(standardize=standardize, **options)
        self.paths = tuple(Path(name).expanduser() for name in (path, test_path) if name)
        self.test_fraction = 0.0 if test_path else test_fraction
        self.folds, self.fold, self.version = folds, fold or 0, version
        self.parsed: dict[Hashable, Any] = {}  # a sweep gives all its tables the same one

    def row_numbers(self) -> dict[str, Ints]:
        """Where each split's rows are in their file, counted from 1 below the header."""
        return {name: self._examples().row_numbers[rows] for name, rows in self._split().items()}

    def _examples(self) -> Examples:
        make = _RULES[self.version].make_examples
        return self._once((self.roles, self.version), lambda: make(self._frames(), self.roles))

    def _split(self) -> dict[str, Ints]:
        examples, grouped = self._examples(), bool(self.roles.group and self.roles.time)
        target = examples.target
        splitter = _RULES[self.version].splitter(
            examples.units,
            strata(target),
            examples.time,
            self.split_seed,
            grouped,
            bool(target.classes),
        )
        rows = splitter.split(
            examples.own_rows, self.test_fraction, self.val_fraction, self.folds, self.fold
        )
        return rows | {"test": np.concatenate([rows["test"], examples.test_rows])}

    def load(self) -> Dataset:
        rules, roles, examples, rows = (
            _RULES[self.version],
            self.roles,
            self._examples(),
            self._split(),
        )
        target, units, grouped = examples.target, examples.units, roles.group and roles.time
        learnt_from = np.setdiff1d(examples.own_rows, rows["test"], assume_unique=True)
        lost = len(learnt_from) - len(rows["train"]) - len(rows["val"])
        keep = roles.named(self._frames()[0], "keep")
        fitted = rules.fit_all(examples.columns, rows["train"], keep)
        summary = examples.summary + rules.review(examples, fitted, rows, keep)
        if grouped and lost:
            summary.append(f"left out {counted(lost, 'row')}, to keep groups and periods apart")
        features, cells = [one.feature for one in fitted], [one.cells for one in fitted]
        offset = [value for one in fitted for value in one.offset]
        scale = [value for one in fitted for value in one.scale]
        self._check_memory(len(target.y), len(offset))
        train, val, test = (
            Rows(inputs(features, cells, index), torch.from_numpy(target.y[index]))
            for index in rows.values()
        )
        uneven = target.classes is not None and is_uneven(target.y[learnt_from])
        independent = (units == np.arange(len(units))).all()
        return Dataset(
            train=train,
            val=val,
            test=test,
            classes=target.classes,
            monitor="val/balanced_acc" if uneven else None,
            moments=(offset, scale),
            val_groups=None if independent else units[rows["val"]],
            details={
                "target": roles.target,
                "columns": [f.model_dump(mode="json", exclude_defaults=True) for f in features],
                "decimal": self._frames()[0].spelling.decimal,
                "width": len(main.columns) if (main := self._frames()[0]).headerless else None,
                "identifiers": examples.identifiers,
                "missing": list(self.spelling.missing),
                "split": self._split_name(examples),
                "non_test_rows": len(learnt_from),
                "baseline": baseline(target, rows),
                "summary": summary,
            },
        )

    def _once(self, key: Hashable, make: Callable[[], T]) -> T:
        if (key := (key, self.paths, self.spelling)) not in self.parsed:
            self.parsed[key] = make()
        return self.parsed[key]

    def _frames(self) -> list[Frame]:
        roles = self.roles
        text = (*roles.categorical, *filter(None, [roles.group]))
        wanted = Wanted((roles.target,), text, label=roles.target)
        if roles.task == "classification":
            wanted = Wanted((roles.target,), (*text, roles.target))
        return self._once(
            wanted, lambda: [read_table(p, wanted, self.spelling) for p in self.paths]
        )

    def _split_name(self, examples: Examples) -> str:
        """Equal for two trials only if they are scored on the same rows, all folds together."""
        roles, validation = self.roles, self.folds or self.val_fraction
        settings = fold(roles.target), roles.time, self.test_fraction, validation, self.split_seed
        digest = hashlib.sha256(repr((self._once("digests", self._digests), settings)).encode())
        digest.update(examples.target.y.data)
        digest.update(examples.units.data)
        digest.update(_RULES[self.version].mark)
        return digest.hexdigest()

    def _digests(self) -> list[str]:
        digests = []
        for path in self.paths:
            with path.open("rb") as file:
                digests.append(hashlib.file_digest(file, "sha256").hexdigest())
        return digests

    def _check_memory(self, rows: int, width: int) -> None:
        if (needed := 4 * rows * width) > (free := free_host_memory()):
            raise InputError(
                f"{self.paths[0].name}: {rows:,} rows of {width:,} inputs need "
                f"{needed / 2**30:,.1f} GiB, and {free / 2**30:,.1f} GiB is free. Each category is "
                "an input: leave out columns that have many, with data.drop."
            )


def _pop_fields(kind: type, options: dict[str, Any]) -> dict[str, Any]:
    found = {field.name: options.pop(field.name) for field in fields(kind) if field.name in options}
    return {name: tuple(v) if isinstance(v, list) else v for name, v in found.items()}
