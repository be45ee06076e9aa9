"""Training, validation and test rows. A unit is a set of rows that must stay on one side."""

from dataclasses import dataclass

import numpy as np

from mlplab.data.table.frame import Floats, Ints, Mask
from mlplab.errors import InputError
from mlplab.seeds import split_order


def join_units(keys: list[Ints], rows: int) -> Ints:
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
    units: Ints
    strata: Ints
    time: Floats | None
    seed: int

    def split(
        self, rows: Ints, test_fraction: float, val_fraction: float, folds: int | None, fold: int
    ) -> dict[str, Ints]:
        """Each fraction is of the rows that are left when its turn comes."""
        test = self._last(rows, test_fraction, "test")
        rest = rows[~test]
        if not folds:
            val = self._last(rest, val_fraction, "val")
            return {"train": rest[~val], "val": rest[val], "test": rows[test]}
        # In time, a fold trains on the blocks before its own, so it takes one block more.
        timed = self.time is not None
        shares = np.arange(1, folds + timed) / (folds + timed)
        block = self._blocks(rest, shares, f"folds={folds}") - timed
        train = block < fold if timed else block != fold
        return {"train": rest[train], "val": rest[block == fold], "test": rows[test]}

    def _last(self, rows: Ints, fraction: float, split: str) -> Mask:
        if not fraction:
            return np.zeros(len(rows), bool)
        return self._blocks(rows, np.array([1 - fraction]), f"{split}_fraction={fraction}") == 1

    def _blocks(self, rows: Ints, shares: Floats, setting: str) -> Ints:
        """Line the units up and cut the line at these shares of the rows. No block is empty."""
        _, first, unit, sizes = np.unique(
            self.units[rows], return_index=True, return_inverse=True, return_counts=True
        )
        if len(sizes) <= len(shares):
            raise InputError(
                f"data.{setting}: too few rows to split. Of {len(rows):,}, only {len(sizes)} can "
                "be told apart, as duplicates, groups and equal times stay together"
                + (
                    "; data.duplicates=anywhere lets duplicates part." * (len(sizes) < len(rows))
                    or "."
                )
            )
        if self.time is None:
            order = self._shuffled(self.strata[rows[first]], sizes, setting.partition("=")[0])
        else:
            starts = np.full(len(sizes), np.inf)
            np.minimum.at(starts, unit, self.time[rows])
            order = np.argsort(starts, kind="stable")
        middles = np.cumsum(sizes[order]) - sizes[order] / 2
        cuts = np.searchsorted(middles, shares * len(rows))
        steps = np.arange(1, len(cuts) + 1)
        cuts = steps + np.maximum.accumulate(np.clip(cuts - steps, 0, len(sizes) - len(cuts) - 1))
        block = np.empty(len(sizes), int)
        block[order] = np.searchsorted(cuts, np.arange(len(sizes)), side="right")
        return block[unit]

    def _shuffled(self, strata: Ints, sizes: Ints, purpose: str) -> Ints:
        """A random order in which every stratum is spread evenly from end to end."""
        order = split_order(self.seed, purpose, len(sizes))
        by_stratum = np.argsort(strata[order].astype(np.int16), kind="stable")
        own, size = strata[order][by_stratum], sizes[order][by_stratum]
        totals = np.bincount(own, size)
        position = np.empty(len(sizes))
        before = (np.cumsum(totals) - totals)[own]
        position[by_stratum] = (np.cumsum(size) - size / 2 - before) / totals[own]
        return order[np.argsort(position, kind="stable")]
