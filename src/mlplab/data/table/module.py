"""The datamodule for a table in a file."""

import hashlib
from collections.abc import Callable, Hashable, Sequence
from dataclasses import fields
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import torch

from mlplab.data.module import TensorDataModule, check_memory
from mlplab.data.splits import Dataset, Rows, baseline, is_uneven
from mlplab.data.splitter import Splitter, strata_of
from mlplab.data.table import version1
from mlplab.data.table.encoding import fit_all, inputs
from mlplab.data.table.examples import Examples, make_examples
from mlplab.data.table.features import Roles
from mlplab.data.table.frame import Frame, Ints, Spelling, Wanted, fold
from mlplab.data.table.read.sources import read_table
from mlplab.data.table.review import review
from mlplab.text import counted

T = TypeVar("T")
_FEWER_INPUTS = "Each category is an input: lower data.max_categories, or give data.drop."


class Table(TensorDataModule):
    """Takes the keys of conf/data/table.yaml as arguments."""

    def __init__(
        self,
        path: str | Path,
        target: str | Sequence[str],
        test_path: str | Path | None = None,
        test_fraction: float = 0.2,
        folds: int | None = None,
        fold: int | None = None,
        max_categories: int | None = None,
        standardize: bool = True,
        version: int = 2,
        **options: Any,
    ) -> None:
        targets = (target,) if isinstance(target, str) else tuple(target)
        self.roles = Roles(targets, **_pop_fields(Roles, options))
        self.spelling = Spelling(**_pop_fields(Spelling, options))
        super().__init__(standardize=standardize, **options)
        self.paths = tuple(Path(name).expanduser() for name in (path, test_path) if name)
        self.test_fraction = 0.0 if test_path else test_fraction
        self.folds, self.fold, self.version = folds, fold or 0, version
        self.max_categories = max_categories
        self.parsed: dict[Hashable, Any] = {}  # a sweep gives all its tables the same one

    def load(self) -> Dataset:
        main, examples, rows = self._frames()[0], self._examples(), self._split()
        target, units, summary = examples.target, examples.units, list(examples.summary)
        if self.version == 1:
            fitted = version1.fit_all(examples.columns, rows["train"], self.max_categories or 100)
        else:
            keep = self.roles.named(main, "keep")
            fitted = fit_all(examples.columns, rows["train"], keep, self.max_categories)
            summary += review(examples, fitted, rows, keep)
        non_test = np.setdiff1d(examples.own_rows, rows["test"], assume_unique=True)
        lost = len(non_test) - len(rows["train"]) - len(rows["val"])
        if self.roles.group and lost:
            summary.append(f"left out {counted(lost, 'row')}, to keep groups and periods apart")

        features, cells = [one.feature for one in fitted], [one.cells for one in fitted]
        offset = [value for one in fitted for value in one.offset]
        scale = [value for one in fitted for value in one.scale]
        what = f"{main.source}: {len(target.y):,} rows of {len(offset):,} inputs"
        check_memory(what, 4 * len(target.y) * len(offset), _FEWER_INPUTS)
        y = {split: target.y[index] for split, index in rows.items()}
        train, val, test = (
            Rows(inputs(features, cells, rows[split]), torch.from_numpy(y[split])) for split in y
        )
        uneven = target.classes is not None and is_uneven(target.y[non_test])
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
                "target": self.roles.targets[0] if len(target.names) == 1 else None,
                "targets": target.names,
                "columns": [f.model_dump(mode="json", exclude_defaults=True) for f in features],
                "max_categories": self.max_categories,
                "identifiers": examples.identifiers,
                "decimal": main.spelling.decimal,
                "width": len(main.columns) if main.headerless else None,
                "missing": list(self.spelling.missing),
                "split": self._split_name(examples),
                "non_test_rows": len(non_test),
                "baseline": baseline(y, target.classes),
                "summary": summary,
            },
        )

    def row_numbers(self) -> dict[str, Ints]:
        """Where each split's rows are in their file, counted from 1 below the header."""
        return {name: self._examples().row_numbers[rows] for name, rows in self._split().items()}

    def _once(self, key: Hashable, make: Callable[[], T]) -> T:
        if (key := (key, self.paths, self.spelling)) not in self.parsed:
            self.parsed[key] = make()
        return self.parsed[key]

    def _frames(self) -> list[Frame]:
        roles = self.roles
        text = (*roles.categorical, *filter(None, [roles.group]))
        wanted = Wanted(roles.targets, text, roles.targets)
        if roles.task == "classification":
            wanted = Wanted(roles.targets, text + roles.targets)
        return self._once(
            wanted, lambda: [read_table(p, wanted, self.spelling) for p in self.paths]
        )

    def _examples(self) -> Examples:
        make = version1.make_examples if self.version == 1 else make_examples
        return self._once((self.roles, self.version), lambda: make(self._frames(), self.roles))

    def _split(self) -> dict[str, Ints]:
        examples, grouped = self._examples(), bool(self.roles.group and self.roles.time)
        classes = bool(examples.target.classes)
        strata = strata_of(examples.target.y, classes)
        kind = version1.OldSplitter if self.version == 1 else Splitter
        splitter = kind(examples.units, strata, examples.time, self.split_seed, grouped, classes)
        rows = splitter.split(
            examples.own_rows, self.test_fraction, self.val_fraction, self.folds, self.fold
        )
        return rows | {"test": np.concatenate([rows["test"], examples.test_rows])}

    def _split_name(self, examples: Examples) -> str:
        """Equal for two trials only if they are scored on the same rows, all folds together."""
        targets, validation = map(fold, self.roles.targets), self.folds or self.val_fraction
        settings = *targets, self.roles.time, self.test_fraction, validation, self.split_seed
        files = self._once("digests", lambda: list(map(_digest, self.paths)))
        digest = hashlib.sha256(repr((files, settings)).encode())
        digest.update(examples.target.y.data)
        digest.update(examples.units.data)
        if self.version == 2:  # the versions may hold out different rows
            digest.update(b"2")
        return digest.hexdigest()


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _pop_fields(kind: type, options: dict[str, Any]) -> dict[str, Any]:
    found = {field.name: options.pop(field.name) for field in fields(kind) if field.name in options}
    return {name: tuple(v) if isinstance(v, list) else v for name, v in found.items()}
