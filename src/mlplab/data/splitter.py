"""Training, validation and test rows. A unit is a set of rows that must stay on one side."""

from dataclasses import dataclass, replace

import numpy as np

from mlplab.errors import InputError
from mlplab.seeds import split_order


def join_units(keys: list[np.ndarray], rows: int) -> np.ndarray:
    """For each row, the first row to which a chain of equal keys links it."""
    units = np.arange(rows)
    firsts = []
    for key in keys:
        _, first, group = np.unique(key, return_index=True, return_inverse=True)
        firsts.append(first[group])
    while any((units != units[first]).any() for first in firsts):
        for first in firsts:
            ends = units.copy(), units[first]
            np.minimum.at(units, np.maximum(*ends), np.minimum(*ends))
            while (units != (roots := units[units])).any():
                units = roots
    return units


@dataclass(frozen=True)
class Splitter:
    units: np.ndarray
    strata: np.ndarray
    time: np.ndarray | None
    seed: int
    grouped: bool = False  # whether a unit may span several times
    classes: bool = False  # whether the strata are classes

    def split(
        self,
        rows: np.ndarray,
        test_fraction: float,
        val_fraction: float,
        folds: int | None,
        fold: int,
    ) -> dict[str, np.ndarray]:
        """Each fraction is of the rows that are left when its turn comes."""
        rest, test = self._hold_out(rows, test_fraction, "test")
        if not folds:
            train, val = self._hold_out(rest, val_fraction, "val")
        elif self.time is None:
            block = self._blocks(rest, np.arange(1, folds) / folds, f"folds={folds}")
            train, val = rest[block != fold], rest[block == fold]
        else:  # a fold trains on the blocks before its own, so it takes one block more
            shares = np.arange(1, folds + 1) / (folds + 1)
            train, val = self._up_to(rest, shares, fold + 1, f"folds={folds}")
        return {"train": train, "val": val, "test": test}

    def _hold_out(
        self, rows: np.ndarray, fraction: float, split: str
    ) -> tuple[np.ndarray, np.ndarray]:
        if not fraction:
            return rows, rows[:0]
        rest, held = self._up_to(rows, np.array([1 - fraction]), 1, f"{split}_fraction={fraction}")
        if self.classes and self.time is None:
            # Training comes first, then validation.
            moved = self._for_absent_classes(rest, held, spare=2 if split == "test" else 1)
            if moved.any():
                return rest[~moved], np.sort(np.concatenate([held, rest[moved]]))
        return rest, held

    def _up_to(
        self, rows: np.ndarray, shares: np.ndarray, last: int, setting: str
    ) -> tuple[np.ndarray, np.ndarray]:
        """The rows before a block, and those in it. A group's rows in another period are lost."""
        block = period = self._blocks(rows, shares, setting)
        if self.grouped:
            period = replace(self, grouped=False)._blocks(rows, shares, setting)
        before, within = (block < last) & (period < last), (block == last) & (period == last)
        if not before.any() or not within.any():
            raise InputError(
                f"data.{setting}: no split keeps both the groups and the periods apart. "
                "Hold out a larger share, or give only one of data.group and data.time."
            )
        return rows[before], rows[within]

    def _for_absent_classes(self, rest: np.ndarray, held: np.ndarray, spare: int) -> np.ndarray:
        """A unit of each class that the held rows lack, unless that would swell them."""
        absent = np.setdiff1d(self.strata[rest], self.strata[held])
        moved = []
        for stratum in absent:
            units = np.unique(self.units[rest[self.strata[rest] == stratum]])
            if len(units) > spare:
                moved.append(units[split_order(self.seed, "rare", len(units))[0]])
        return np.isin(self.units[rest], moved if len(moved) <= max(2, len(held) / 4) else [])

    def _blocks(self, rows: np.ndarray, shares: np.ndarray, setting: str) -> np.ndarray:
        """Line the units up and cut the line at these shares of the rows. No block is empty."""
        keys = self.units if self.time is None or self.grouped else self.time
        _, first, unit, sizes = np.unique(
            keys[rows], return_index=True, return_inverse=True, return_counts=True
        )
        if len(sizes) <= len(shares):
            message = f"data.{setting}: {len(rows):,} rows are too few to split."
            if len(sizes) < len(rows):
                message += (
                    f" They count as {len(sizes)}, as duplicates, groups and equal times stay "
                    "together. In a table, data.duplicates=anywhere splits duplicates freely."
                )
            raise InputError(message)
        order = evenly_mixed(self.strata[rows[first]], sizes, self.seed, setting.partition("=")[0])
        if self.time is not None:
            order = self._in_time(order, unit, self.time[rows])
        middles = np.cumsum(sizes[order]) - sizes[order] / 2
        cuts = np.searchsorted(middles, shares * len(rows))
        steps = np.arange(1, len(cuts) + 1)
        cuts = steps + np.maximum.accumulate(np.clip(cuts - steps, 0, len(sizes) - len(cuts) - 1))
        block = np.empty(len(sizes), int)
        block[order] = np.searchsorted(cuts, np.arange(len(sizes)), side="right")
        return block[unit]

    def _in_time(self, order: np.ndarray, unit: np.ndarray, times: np.ndarray) -> np.ndarray:
        """Units by the mean time of their rows. Those that tie stay in `order`."""
        if not self.grouped:
            return np.arange(len(order))  # each unit is one time, and they are numbered in order
        means = np.bincount(unit, times) / np.bincount(unit)
        return order[np.argsort(means[order], kind="stable")]


def evenly_mixed(strata: np.ndarray, sizes: np.ndarray, seed: int, purpose: str) -> np.ndarray:
    """A random order of units, in which every stratum is spread evenly from end to end."""
    order = split_order(seed, purpose, len(sizes))
    by_stratum = np.argsort(strata[order].astype(np.int16), kind="stable")
    own, size = strata[order][by_stratum], sizes[order][by_stratum]
    totals = np.bincount(own, size)
    position = np.empty(len(sizes))
    before = (np.cumsum(totals) - totals)[own]
    position[by_stratum] = (np.cumsum(size) - size / 2 - before) / totals[own]
    return order[np.argsort(position, kind="stable")]


def strata_of(y: np.ndarray, classes: bool) -> np.ndarray:
    """What splits are balanced on: the class, or the decile of the first target."""
    if classes:
        return y
    values = y.reshape(len(y), -1)[:, 0]
    return np.searchsorted(np.quantile(values, np.arange(1, 10) / 10), values)
