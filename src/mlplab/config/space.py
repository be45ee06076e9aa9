"""The space that a random or TPE search draws from, in a form that needs no conf/ to resume."""

import json
import math
import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from hydra.core.override_parser.types import IntervalSweep, Override
from omegaconf import OmegaConf
from pydantic import BaseModel, Field

from mlplab.app.compose import Composer, Job, Tree, make_job, numbered, parse, with_value
from mlplab.config.grid import expand_grid, grid_axes, join_overrides, split_overrides
from mlplab.config.validate import foreign_targets, refuse_untrusted
from mlplab.errors import InputError

_MAX_TEMPLATES = 200  # each takes one of Hydra's compositions
_PROBES = 25  # values from each end of an axis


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
    axes: dict[str, list[str] | Interval]  # by override key; a fixed value is a list of one
    groups: list[str]  # the axes whose values are whole sections, such as `optimizer`
    templates: dict[str, Tree]  # a composed config for each combination of those
    trusted: bool = Field(default=True, exclude=True)  # False if it may be a stranger's

    @classmethod
    def from_overrides(cls, overrides: Iterable[Override], composer: Composer) -> "Space":
        latest = {override.get_key_element(): override for override in overrides}
        axes = {key: _axis(override) for key, override in latest.items()}
        groups = {
            key: values
            for key, values in axes.items()
            if isinstance(values, list) and len(values) > 1
            if composer.is_group(latest[key].key_or_group) or any("{" in v for v in values)
        }
        if len(combinations := expand_grid(groups)) > _MAX_TEMPLATES:
            raise InputError(f"A search can choose among at most {_MAX_TEMPLATES} sets of groups")
        first = {key: _examples(axis)[0] for key, axis in axes.items()}
        templates = {}
        for lines in combinations:
            chosen = first | split_overrides(lines)
            templates[" ".join(lines)] = composer.tree(join_overrides(chosen))
        space = cls(axes=axes, groups=list(groups), templates=templates)
        if not space.searched:
            raise InputError("A search needs values to choose from, such as optimizer.lr=0.01,0.1")
        return space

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

    def overrides(self, point: dict[str, str]) -> list[list[str]]:
        """One list for each seed of the configuration at `point`."""
        axes = {k: [point[k]] if k in point else _examples(axis) for k, axis in self.axes.items()}
        return expand_grid(axes)

    def probes(self) -> list[list[str]]:
        """Each axis's values or ends, one axis at a time, to find a bad one before training."""
        first = {key: _examples(axis)[0] for key, axis in self.axes.items()}
        return [
            join_overrides(first | {key: value})
            for key, axis in self.axes.items()
            for value in dict.fromkeys(_examples(axis)[:_PROBES] + _examples(axis)[-_PROBES:])
            if key in self.searched or key == "seed"
        ]

    def job(self, folder: Path, overrides: Sequence[str], number: int) -> Job:
        spelt = dict(zip(split_overrides(overrides), overrides, strict=True))
        tree = self.templates[" ".join(spelt[key] for key in self.groups)]
        for key, line in spelt.items():
            fixed = isinstance(axis := self.axes.get(key), list) and len(axis) == 1
            if not fixed and key not in self.groups:
                tree = with_value(tree, parse(line).key_or_group, parse(line).value())
        if not self.trusted:
            # Any reference can lead to a resolver, and a resolver can run code.
            subdir = tree["hydra"]["sweep"]["subdir"].removesuffix("${hydra.job.num}")
            refuse_untrusted(re.findall(r"\$\{[^}]*\}?", json.dumps(tree | {"hydra": subdir})))
        master = OmegaConf.create()
        tree, name = numbered(tree, overrides, number, master)
        job = make_job(tree, master, folder / name)
        if not self.trusted:
            refuse_untrusted(foreign_targets(job.config))
        return job


def _axis(override: Override) -> list[str] | Interval:
    if not isinstance(sweep := override._value, IntervalSweep):
        return list(dict.fromkeys(grid_axes([override])[override.get_key_element()]))
    low, high, log = sweep.start or 0, sweep.end or 0, "log" in sweep.tags
    if sweep.tags - {"log"} or not low < high or (log and low <= 0):
        raise InputError(
            f"{override.input_line}: write interval(low,high) with low < high, "
            "or tag(log,interval(low,high)) with low > 0 too"
        )
    return Interval(low=low, high=high, log=log, whole=isinstance(sweep.start, int))


def _examples(axis: list[str] | Interval) -> list[str]:
    return [axis.spell(axis.low), axis.spell(axis.high)] if isinstance(axis, Interval) else axis
