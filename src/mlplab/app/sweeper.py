"""From sweep syntax to jobs. Several experiments may each bring a grid of their own."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Override
from hydra.plugins.launcher import Launcher
from omegaconf import ListConfig, OmegaConf

from mlplab.app.axes import SpaceComposer, grid_axes, make_space
from mlplab.app.compose import (
    Composer,
    as_current_job,
    as_tree,
    numbered,
    resolve,
    with_folds,
    with_value,
)
from mlplab.app.spelling import respell
from mlplab.config.keys import join_overrides, split_overrides, value_at
from mlplab.config.space import check_size, expand_grid
from mlplab.errors import InputError
from mlplab.sweeps.job import Job

_SHARED = ["sweep.dir", "launcher", "callbacks"]
_SHARED_BY_A_STACK = ["job.env_set", "job_logging", "verbose"]
_VARIABLE = re.compile(r"\$\{(?!now:)")


def compose_sweep(
    params: Mapping[str, Any], arguments: Sequence[str], launcher: Launcher, composer: Composer
) -> tuple[list[Job], SpaceComposer | None]:
    """A grid's jobs. For a random or TPE search, its probes and what composes its other jobs."""
    master = composer.master
    search, stacked = master.search.name, getattr(launcher, "trains_together", False)
    if search != "grid" and not stacked:
        raise InputError(
            f"search={search}: hydra/launcher={master.hydra.runtime.choices['hydra/launcher']} "
            "can only run a grid; a search needs hydra/launcher=stacked or stacked_ray"
        )
    if getattr(launcher, "ray", None) not in (None, "local") and master.hydra.job.env_set:
        raise InputError("hydra.job.env_set: set the variables where the Ray cluster is started")
    parts = _subsweeps(params, arguments, composer)
    if search in ("random", "tpe"):
        if master.hydra.callbacks or master.hydra.job.env_set:
            raise InputError(f"search={search} takes no hydra.callbacks and no hydra.job.env_set")
        if len(parts) > 1:
            raise InputError(
                f"search={search} draws from one space, and these choices each have their own "
                "hydra.sweeper.params. Search them one at a time."
            )
        space = SpaceComposer(make_space(parts[0], composer), composer.folder)
        return space.probes, space
    grid: list[list[str]] = []
    for overrides in parts:
        grid += expand_grid(grid_axes(overrides))
        check_size(len(grid))
    _check_shared_settings(grid, composer, stacked)
    return with_folds(composer.job, grid), None


def _subsweeps(
    params: Mapping[str, Any], arguments: Sequence[str], composer: Composer
) -> list[list[Override]]:
    """The sweep's overrides: one list, or one for each choice of groups if their params differ."""
    parser = OverridesParser.create(config_loader=composer.loader)
    whole = parser.parse_overrides([*_lines(params), *arguments])
    groups = grid_axes(o for o in whole if composer.is_group(o.key_or_group))
    if len(choices := expand_grid(groups)) == 1:
        return [whole]
    trees = [composer.tree(choice) for choice in choices]
    usual = as_tree(composer.master)["hydra"]["sweeper"]
    if all(tree["hydra"]["sweeper"] == usual for tree in trees):
        return [whole]
    # Only the command line's choices hold for all. One experiment's params say nothing of another.
    typed = parser.parse_overrides(list(arguments))
    if swept := [o for o in typed if o.is_sweep_override() and o.get_key_element() in groups]:
        fixed = [o for o in typed if o not in swept and o.get_key_element() in groups]
        choices = expand_grid(grid_axes([*fixed, *swept]))
    parts = []
    for choice in choices:
        with as_current_job(composer.tree(choice), composer.master) as config:
            own = _lines(config.hydra.sweeper.params or {})
        parts.append(parser.parse_overrides([*own, *arguments, *choice]))
    return parts


def _lines(params: Mapping[str, Any]) -> list[str]:
    for key, value in params.items():
        if isinstance(value, ListConfig):
            raise InputError(
                f"hydra.sweeper.params, {key}: {value} could mean two things. "
                "Write a,b for values to try, or '[a,b]' in quotes for one list."
            )
    return respell(join_overrides({k: "null" if v is None else v for k, v in params.items()}))


def _check_shared_settings(grid: Sequence[list[str]], composer: Composer, stacked: bool) -> None:
    """Refuse a sweep whose jobs disagree on a setting that is read once for all of them."""
    keys = _SHARED + _SHARED_BY_A_STACK if stacked else _SHARED
    # A job for each choice of groups, and the first, which differs from the last on every axis.
    numbers = {
        tuple(value for key, value in split_overrides(lines).items() if composer.is_group(key)): n
        for n, lines in enumerate(grid)
    }
    first, *others = [_settings(keys, grid[n], n, composer) for n in (0, *numbers.values())]
    for key in keys:
        if any(other[key] != first[key] for other in others):
            raise InputError(
                f"hydra.{key}: it belongs to the whole sweep, and these trials differ in it. "
                "Give them one value, or sweep them apart. hydra.sweep.subdir names each trial."
            )


def _settings(keys: list[str], lines: list[str], number: int, composer: Composer) -> dict[str, Any]:
    tree, _ = numbered(composer.tree(lines), lines, number, composer.master)
    settings = {key: value_at(tree, f"hydra.{key}") for key in keys}
    # Resolving is slow, and the time is the same for every job.
    if unresolved := [key for key in keys if _VARIABLE.search(str(settings[key]))]:
        tree = with_value(tree, "hydra.runtime.output_dir", str(composer.folder))
        with as_current_job(tree, composer.master) as config:
            settings |= {key: resolve(OmegaConf.select(config.hydra, key)) for key in unresolved}
    return settings
