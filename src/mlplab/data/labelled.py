"""What arrays and image folders have in common: labelled rows, perhaps already in splits."""

import itertools
from abc import abstractmethod
from collections.abc import Hashable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch

from mlplab.data.holdout import Holdout, without_validation_set
from mlplab.data.info import SPLIT_NAMES, Split
from mlplab.data.module import ShiftAndFlip
from mlplab.data.splits import Dataset, Rows, baseline, is_uneven
from mlplab.errors import InputError
from mlplab.text import counted, listed


class Part(NamedTuple):
    """The rows that the files give for one split."""

    x: np.ndarray
    y: np.ndarray  # class numbers, or targets
    groups: np.ndarray | None = None


class Contents(NamedTuple):
    parts: dict[Split, Part]
    classes: list[str] | None
    notes: list[str]
    details: dict[str, Any]
    files: Sequence[str] = ()  # each row's own, if it has one


class LabelledFiles(ShiftAndFlip):
    def __init__(
        self, path: str | Path, group: str | None = None, standardize: bool = True, **options: Any
    ) -> None:
        super().__init__(standardize=standardize, **{"stratify": True} | options)
        self.path, self.group = Path(path).expanduser(), group

    @abstractmethod
    def read(self) -> Contents: ...

    @abstractmethod
    def reading(self) -> tuple[Hashable, ...]:
        """The settings that change what `read` returns, besides `path` and `group`."""

    def contents(self) -> Contents:
        """Only the latest reading is kept for the next fold, since each is large."""
        key = type(self), self.path, self.group, self.reading()
        if self.parsed.get("files", [None])[0] != key:
            self.parsed.pop("files", None)
            self.parsed["files"] = key, self.read()
        return self.parsed["files"][1]

    def load(self) -> Dataset:
        return self._assemble(self.contents())

    def row_numbers(self) -> dict[Split, np.ndarray]:
        """Where each split's rows are in `contents`, counted from 1 through all its parts."""
        contents, parts, start = self.contents(), {}, 1
        for split, part in contents.parts.items():
            parts[split] = part._replace(x=start + np.arange(len(part.y)))
            start += len(part.y)
        numbered = self.holdout.divide(self._assemble(contents._replace(parts=parts)))
        return {split: rows.x.numpy() for split, rows in numbered.splits.items()}

    def _divide(self, dataset: Dataset, holdout: Holdout) -> Dataset:
        notes = [*dataset.details["summary"]]
        if dataset.val and not holdout.folds:
            notes.append("it has its own validation set, which replaces data.val_fraction")
        if dataset.test:
            notes.append("it has its own test set, which replaces data.test_fraction")
        dataset = holdout.divide(dataset)
        y = {split: rows.y.numpy() for split, rows in dataset.splits.items()}
        details = dataset.details | {"summary": notes, "baseline": baseline(y, dataset.classes)}
        uneven = dataset.classes is not None and is_uneven(np.concatenate([y["train"], y["val"]]))
        return replace(dataset, details=details, monitor="val/balanced_acc" if uneven else None)

    def _assemble(self, contents: Contents) -> Dataset:
        classes, notes = contents.classes, list(contents.notes)
        parts = _with_groups_apart(contents.parts, notes)
        if not len(parts["train"].y):
            raise InputError(f"{self.path}: every training row's group is also held out")
        if classes is not None:
            self._check_classes(parts, classes, notes)
        rows = {s: Rows(torch.from_numpy(p.x), torch.from_numpy(p.y)) for s, p in parts.items()}
        dataset = Dataset(
            train=rows["train"],
            val=rows.get("val"),
            test=rows.get("test"),
            classes=classes,
            groups=parts["train"].groups,
            val_groups=parts["val"].groups if "val" in parts else None,
            details={"summary": notes, **contents.details},
        )
        return dataset if self.val_fraction else without_validation_set(dataset)

    def _check_classes(
        self, parts: dict[Split, Part], classes: list[str], notes: list[str]
    ) -> None:
        learnt = np.unique(parts["train"].y)
        if len(learnt) < 2:
            raise InputError(
                f"{self.path}: every training row is of the class {classes[learnt[0]]!r}. "
                "There must be at least two classes."
            )
        for split, part in parts.items():
            unknown = np.setdiff1d(part.y, learnt)
            if not len(unknown):
                continue
            problem = (
                f"{split} has classes that train lacks: {listed([classes[i] for i in unknown])}"
            )
            if np.isin(part.y, unknown).mean() > 0.5:
                raise InputError(f"{self.path}: {problem}")
            notes.append(f"{problem}. Their rows will count as mistakes")


def _with_groups_apart(parts: dict[Split, Part], notes: list[str]) -> dict[Split, Part]:
    """A group that is in two of the given splits is left out of the earlier one."""
    parts = dict(parts)
    for earlier, later in itertools.combinations([s for s in SPLIT_NAMES if s in parts], 2):
        first, second = parts[earlier], parts[later]
        if first.groups is None or second.groups is None:
            continue
        if (shared := np.isin(first.groups, second.groups)).any():
            parts[earlier] = Part(first.x[~shared], first.y[~shared], first.groups[~shared])
            count = counted(int(shared.sum()), f"{earlier} row")
            notes.append(f"left out {count} whose group is also in {later}")
    return parts
