"""Which of a data set's rows train, validate and test, and with which labels."""

import hashlib
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import torch

from mlplab.data.splits import Dataset, Rows, digest
from mlplab.data.splitter import Splitter, evenly_mixed, strata_of
from mlplab.errors import InputError
from mlplab.seeds import Stream, split_order


@dataclass(frozen=True)
class Holdout:
    """The keys of `data` that choose the rows. docs/data.md describes them."""

    val_fraction: float = 0.1
    split_seed: int = 0
    test_fraction: float = 0.2
    folds: int | None = None
    fold: int | None = None
    stratify: bool | None = None
    group_path: str | Path | None = None
    train_fraction: float | None = None
    label_noise: float | None = None

    def divide(self, dataset: Dataset) -> Dataset:
        """The data set with all three splits, of which it may bring any of its own."""
        if self.group_path:
            dataset = replace(dataset, groups=_read_groups(self.group_path, len(dataset.train.y)))
        if self.folds:
            dataset = without_validation_set(dataset)
        if dataset.test is not None:
            if dataset.val is not None:
                return dataset
            if not (self.stratify or self.folds) and dataset.groups is None:
                return self._at_random(dataset)
        return self._with_splitter(dataset)

    def _at_random(self, dataset: Dataset) -> Dataset:
        """Stored runs and published figures rely on these very rows."""
        total = len(dataset.train.y)
        held = round(total * self.val_fraction)
        if self.val_fraction and not 0 < held < total:
            raise InputError(
                f"data.val_fraction={self.val_fraction}: of {total} rows, that leaves {held} for "
                f"validation and {total - held} for training; each needs at least one"
            )
        order = torch.from_numpy(split_order(self.split_seed, "split", total))
        take = dataset.train.take
        return replace(dataset, train=take(order[held:]), val=take(order[:held]))

    def _with_splitter(self, dataset: Dataset) -> Dataset:
        y, classes = dataset.train.y.numpy(), dataset.classes is not None
        rows = units = np.arange(len(y))
        if dataset.groups is not None:
            units = np.unique(dataset.groups, return_inverse=True)[1]
        strata = np.zeros_like(rows) if self.stratify is False else strata_of(y, classes)
        chosen = Splitter(units, strata, None, self.split_seed, classes=classes).split(
            rows,
            test_fraction=self.test_fraction if dataset.test is None else 0,
            val_fraction=self.val_fraction if dataset.val is None else 0,
            folds=self.folds,
            fold=self.fold or 0,
        )
        train, val, test = (dataset.train.take(torch.from_numpy(i)) for i in chosen.values())
        details = dataset.details
        if self.folds:  # all folds share a leaderboard table, and a recipe
            settings = self.split_seed, self.folds, self.stratify is False, len(test.y)
            name = repr((digest([dataset.train, dataset.test or test]), settings)).encode()
            split = hashlib.sha256(name + units.tobytes()).hexdigest()
            details = details | {"split": split, "non_test_rows": len(y) - len(test.y)}
        if dataset.val is None:
            groups = None if dataset.groups is None else units[chosen["val"]]
            dataset = replace(dataset, val=val, val_groups=groups)
        return replace(dataset, train=train, test=dataset.test or test, details=details)

    def weaken(self, train: Rows, classes: list[str] | None) -> Rows | None:
        """The training rows under `train_fraction` and `label_noise`, if either is in use.

        Both follow an order that only `split_seed` sets. So a smaller share lies within a larger
        one, and a row has the same label at every `train_fraction`.
        """
        fraction = self.train_fraction or 1
        if fraction == 1 and not self.label_noise:
            return None
        noisy = Rows(train.x, torch.from_numpy(self._noisy_labels(train.y.numpy(), classes)))
        if fraction == 1:
            return noisy
        return noisy.take(torch.from_numpy(self._kept(train.y.numpy(), classes, fraction)))

    def _kept(self, y: np.ndarray, classes: list[str] | None, fraction: float) -> np.ndarray:
        strata = strata_of(y, classes is not None)
        order = evenly_mixed(strata, np.ones_like(strata), self.split_seed, "train_fraction")
        # A row of each stratum comes first, so that a rare class is not lost.
        firsts = np.sort(np.unique(strata[order], return_index=True)[1])
        order = np.concatenate([order[firsts], np.delete(order, firsts)])
        if not (count := round(fraction * len(y))):
            raise InputError(
                f"data.train_fraction={fraction}: of {len(y):,} training rows, that leaves none"
            )
        return np.sort(order[:count])

    def _noisy_labels(self, y: np.ndarray, classes: list[str] | None) -> np.ndarray:
        """A noisy row gets another class or, in a regression, another row's target."""
        stream, noisy = Stream(self.split_seed, "label_noise"), y.copy()
        rows = stream.permutation(len(y))[: round((self.label_noise or 0) * len(y))]
        choices = len(y) if classes is None else len(classes)
        steps = 1 + (stream.bits(len(rows)) % max(1, choices - 1)).astype(np.int64)
        noisy[rows] = (
            y[(rows + steps) % choices] if classes is None else (y[rows] + steps) % choices
        )
        return noisy


def without_validation_set(dataset: Dataset) -> Dataset:
    """Its own validation rows, if it has any, join the training rows."""
    if dataset.val is None:
        return dataset
    groups = [g for g in (dataset.groups, dataset.val_groups) if g is not None]
    if len(groups) == 1:
        raise InputError(
            "The validation rows join the training rows here, so both need groups, or neither"
        )
    train = Rows(*map(torch.cat, zip(dataset.train, dataset.val, strict=True)))
    joined = np.concatenate(groups) if groups else None
    return replace(dataset, train=train, val=None, groups=joined, val_groups=None)


def _read_groups(path: str | Path, rows: int) -> np.ndarray:
    try:
        groups = np.lib.format.open_memmap(path, mode="r")
    except (OSError, ValueError, OverflowError) as error:
        raise InputError(f"data.group_path={path}: not a readable .npy array ({error})") from None
    if groups.shape != (rows,):
        raise InputError(
            f"data.group_path={path}: its shape is {list(groups.shape)}. It should be [{rows}], "
            "a group for each row that is not a test row."
        )
    return np.array(groups)
