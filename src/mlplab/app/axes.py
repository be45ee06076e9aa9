"""Hydra's sweep syntax as a grid's axes or a search's space, and a space's points as jobs."""

import itertools
import json
import math
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import cast

from hydra.core.override_parser.types import IntervalSweep, Override, RangeSweep
from omegaconf import OmegaConf

from mlplab.app.compose import Composer, make_job, numbered, parse, with_folds, with_value
from mlplab.config.keys import join_overrides, split_overrides
from mlplab.config.search import MAX_TRIALS, SamplingConfig
from mlplab.config.space import Interval, Space, examples, expand_grid
from mlplab.config.validate import load_stored, refuse_untrusted
from mlplab.errors import InputError
from mlplab.sweeps.job import Job

_MAX_TEMPLATES = 200  # each takes one of Hydra's compositions


def grid_axes(overrides: Iterable[Override]) -> dict[str, list[str]]:
    """Each key's values, as spelt in an override. Of two overrides of one key, the later wins."""
    return {override.get_key_element(): _values(override) for override in overrides}


def _values(override: Override) -> list[str]:
    if not override.is_sweep_override():
        return [override.get_value_element_as_str()]
    if not override.is_discrete_sweep():
        raise InputError(
            f"{override.input_line}: a grid needs a list or a range of values; "
            "search=random and search=tpe take intervals"
        )
    check_range(override)
    values = list(override.sweep_string_iterator())
    if not values:
        raise InputError(f"{override.input_line}: that gives no values")
    return values


def check_range(override: Override) -> None:
    """Before Hydra lists a range's values, as it does to shuffle them."""
    if not override.is_range_sweep():
        return
    sweep = cast(RangeSweep, override._value)
    if not sweep.step or any(math.isnan(n or 0) for n in (sweep.start, sweep.stop, sweep.step)):
        raise InputError(f"{override.input_line}: a range needs numbers, and a step other than 0")
    if list(itertools.islice(sweep.range(), MAX_TRIALS, MAX_TRIALS + 1)):
        raise InputError(
            f"{override.input_line}: too many values; the limit is {MAX_TRIALS:,} trials. "
            "Sweep fewer, or let search=random draw from an interval(low,high)."
        )


def make_space(overrides: Iterable[Override], composer: Composer) -> Space:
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
    first = {key: examples(axis)[0] for key, axis in axes.items()}
    templates = {}
    for lines in combinations:
        chosen = first | split_overrides(lines)
        templates[" ".join(lines)] = composer.tree(join_overrides(chosen))
    space = Space(axes=axes, groups=list(groups), templates=templates)
    if not space.searched:
        raise InputError("A search needs values to choose from, such as optimizer.lr=0.01,0.1")
    return space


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


class SpaceComposer:
    """Composes the jobs of a random or TPE search from its space alone, with no conf/."""

    def __init__(self, space: Space, folder: Path, *, trust: bool = True) -> None:
        self.space, self.folder, self.trust = space, folder, trust
        # The ends of every axis, so that a bad value is refused now and not between two batches.
        ends = [self._job(overrides, 0) for overrides in space.probes()]
        if ends and isinstance(search := ends[0].search, SamplingConfig):
            folds = max(len(job.config.data.fold_overrides()) or 1 for job in ends)
            space.check_size(search.trials, folds)
        self.probes = self.jobs(space.probes(), 0)

    def jobs(self, grid: Sequence[Sequence[str]], first: int) -> list[Job]:
        return with_folds(self._job, grid, first)

    def _job(self, overrides: Sequence[str], number: int) -> Job:
        spelt = dict(zip(split_overrides(overrides), overrides, strict=True))
        tree = self.space.templates[" ".join(spelt[key] for key in self.space.groups)]
        for key, line in spelt.items():
            fixed = isinstance(axis := self.space.axes.get(key), list) and len(axis) == 1
            if not fixed and key not in self.space.groups:
                tree = with_value(tree, parse(line).key_or_group, parse(line).value())
        if not self.trust:
            # Any reference can lead to a resolver, and a resolver can run code.
            subdir = tree["hydra"]["sweep"]["subdir"].removesuffix("${hydra.job.num}")
            refuse_untrusted(re.findall(r"\$\{[^}]*\}?", json.dumps(tree | {"hydra": subdir})))
        master = OmegaConf.create()
        tree, name = numbered(tree, overrides, number, master)
        job = make_job(tree, master, self.folder / name)
        if not self.trust:
            load_stored(job.config.model_dump(), trust=False)
        return job
