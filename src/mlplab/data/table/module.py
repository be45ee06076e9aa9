"""The datamodule for a table in a file."""

import hashlib
from collections.abc import Callable, Hashable
from dataclasses import fields
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import psutil
import torch

from mlplab.data.module import TensorDataModule
from mlplab.data.splits import Dataset, Rows
from mlplab.data.table.encoding import fit, inputs
from mlplab.data.table.examples import Examples, Roles, make_examples
from mlplab.data.table.frame import Frame, Ints, Spelling, Wanted, fold
from mlplab.data.table.read import read_table
from mlplab.data.table.split import Splitter
from mlplab.data.table.target import baseline, is_uneven, strata
from mlplab.errors import InputError
from mlplab.text import listed

T = TypeVar("T")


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
        **options: Any,
    ) -> None:
        self.roles = Roles(target, **_pop_fields(Roles, options))
        self.spelling = Spelling(**_pop_fields(Spelling, options))
        super().__init__(standardize=standardize, **options)
        self.paths = tuple(Path(name).expanduser() for name in (path, test_path) if name)
        self.test_fraction = 0.0 if test_path else test_fraction
        self.folds, self.fold = folds, fold or 0
        self.parsed: dict[Hashable, Any] = {}  # a sweep gives all its tables the same one

    def load(self) -> Dataset:
        examples = self._once(("examples", self.roles), self._examples)
        target = examples.target
        splitter = Splitter(examples.units, strata(target), examples.time, self.split_seed)
        rows = splitter.split(
            examples.own_rows, self.test_fraction, self.val_fraction, self.folds, self.fold
        )
        learnt_from = np.setdiff1d(examples.own_rows, rows["test"], assume_unique=True)
        rows["test"] = np.concatenate([rows["test"], examples.test_rows])

        pairs = zip(examples.columns, examples.cells, strict=True)
        fitted = [fit(column, cells, rows["train"]) for column, cells in pairs]
        columns = [column for column, _, _ in fitted]
        offset = [value for one in fitted for value in one.offset]
        scale = [value for one in fitted for value in one.scale]
        self._check_memory(len(target.y), len(offset))
        train, val, test = (
            Rows(inputs(columns, examples.cells, index), torch.from_numpy(target.y[index]))
            for index in rows.values()
        )
        uneven = target.classes is not None and is_uneven(target.y[learnt_from])
        return Dataset(
            train=train,
            val=val,
            test=test,
            classes=target.classes,
            monitor="val/balanced_acc" if uneven else None,
            moments=(offset, scale),
            details={
                "target": self.roles.target,
                "columns": [column.model_dump(exclude_defaults=True) for column in columns],
                "decimal": self._frames()[0].spelling.decimal,
                "missing": list(self.spelling.missing),
                "split": self._split_name(examples),
                "non_test_rows": len(learnt_from),
                "baseline": baseline(target, rows),
                "summary": examples.summary + _unlearnable(examples, learnt_from),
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

    def _examples(self) -> Examples:
        return make_examples(self._frames(), self.roles)

    def _split_name(self, examples: Examples) -> str:
        """Equal for two trials only if they are scored on the same rows, all folds together."""
        roles, validation = self.roles, self.folds or self.val_fraction
        settings = fold(roles.target), roles.time, self.test_fraction, validation, self.split_seed
        digest = hashlib.sha256(repr((self._once("digests", self._digests), settings)).encode())
        digest.update(examples.target.y.data)
        digest.update(examples.units.data)
        return digest.hexdigest()

    def _digests(self) -> list[str]:
        digests = []
        for path in self.paths:
            with path.open("rb") as file:
                digests.append(hashlib.file_digest(file, "sha256").hexdigest())
        return digests

    def _check_memory(self, rows: int, width: int) -> None:
        if (needed := 4 * rows * width) > (free := psutil.virtual_memory().available):
            raise InputError(
                f"{self.paths[0].name}: {rows:,} rows of {width:,} inputs need "
                f"{needed / 2**30:,.1f} GiB, and {free / 2**30:,.1f} GiB is free. Each category is "
                "an input: leave out columns that have many, with data.drop."
            )


def _unlearnable(examples: Examples, rows: Ints) -> list[str]:
    if (classes := examples.target.classes) is None:
        return []
    counts = np.bincount(examples.target.y[rows], minlength=len(classes))
    unseen = [classes[i] for i in np.flatnonzero(counts == 0)]
    return [f"classes found only in the test rows: {listed(unseen)}"] if unseen else []


def _pop_fields(kind: type, options: dict[str, Any]) -> dict[str, Any]:
    found = {field.name: options.pop(field.name) for field in fields(kind) if field.name in options}
    return {name: tuple(v) if isinstance(v, list) else v for name, v in found.items()}
