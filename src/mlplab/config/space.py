"""The values that a sweep tries: a grid, or the space that a random or TPE search draws from."""

import itertools
import math
from typing import Any

from pydantic import BaseModel

from mlplab.config.keys import join_overrides
from mlplab.config.search import MAX_TRIALS
from mlplab.errors import InputError

_PROBES = 25  # values from each end of an axis


def expand_grid(axes: dict[str, list[str]]) -> list[list[str]]:
    check_size(math.prod(map(len, axes.values())))
    lines = [[f"{key}={value}" for value in values] for key, values in axes.items()]
    return [list(overrides) for overrides in itertools.product(*lines)]


def check_size(trials: int) -> None:
    if trials > MAX_TRIALS:
        raise InputError(
            f"This sweep has at least {trials:,} trials, and the limit is {MAX_TRIALS:,}. "
            "Split it, or sweep fewer values."
        )


class Interval(BaseModel, frozen=True):
    low: float
    high: float
    log: bool
    whole: bool

    @property
    def size(self) -> float:
        return self.high - self.low + 1 if self.whole else math.inf

    def spell(self, value: float) -> str:
        # Four digits are plenty, and keep commands and tables readable.
        if self.whole:
            return str(round(value))
        return repr(min(max(float(f"{value:.4g}"), self.low), self.high))


class Space(BaseModel, frozen=True):
    """Stored with its sweep, so that resuming needs no conf/."""

    axes: dict[str, list[str] | Interval]  # by override key; a fixed value is a list of one
    groups: list[str]  # the axes whose values are whole sections, such as `optimizer`
    templates: dict[str, dict[str, Any]]  # a composed config for each combination of those

    @property
    def searched(self) -> dict[str, list[str] | Interval]:
        """A list of seeds is not searched: every configuration is repeated with each."""
        return {
            key: axis
            for key, axis in self.axes.items()
            if isinstance(axis, Interval) or (len(axis) > 1 and key != "seed")
        }

    @property
    def size(self) -> float:
        """How many configurations there are to draw."""
        axes = self.searched.values()
        return math.prod(axis.size if isinstance(axis, Interval) else len(axis) for axis in axes)

    @property
    def repeats(self) -> int:
        seeds = self.axes.get("seed")
        return len(seeds) if isinstance(seeds, list) else 1

    def check_size(self, draws: int, folds: int) -> None:
        check_size(int(min(draws, self.size)) * self.repeats * folds)

    def overrides(self, point: dict[str, str]) -> list[list[str]]:
        """One list for each seed of the configuration at `point`."""
        axes = {k: [point[k]] if k in point else examples(axis) for k, axis in self.axes.items()}
        return expand_grid(axes)

    def probes(self) -> list[list[str]]:
        """Each axis's values or ends, one axis at a time, to find a bad one before training."""
        first = {key: examples(axis)[0] for key, axis in self.axes.items()}
        return [
            join_overrides(first | {key: value})
            for key, axis in self.axes.items()
            for value in dict.fromkeys(examples(axis)[:_PROBES] + examples(axis)[-_PROBES:])
            if key in self.searched or key == "seed"
        ]


def examples(axis: list[str] | Interval) -> list[str]:
    """A list's values, or an interval's two ends."""
    return [axis.spell(axis.low), axis.spell(axis.high)] if isinstance(axis, Interval) else axis
