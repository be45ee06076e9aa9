"""One sweep over several experiments: each has its own grid, and all share Hydra's settings."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Override
from omegaconf import ListConfig, OmegaConf

from mlplab.app.compose import Composer, as_current_job, as_tree, numbered, resolve, with_value
from mlplab.app.spelling import respell
from mlplab.config.grid import expand_grid, grid_axes, join_overrides, split_overrides
from mlplab.config.settings import value_at
from mlplab.errors import InputError

_SHARED = ["sweep.dir", "launcher", "callbacks"]
_SHARED_BY_A_STACK = ["job.env_set", "job_logging", "verbose"]
_VARIABLE = re.compile(r"\$\{(?!now:)")


def subsweeps(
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


def check_shared_settings(grid: Sequence[list[str]], composer: Composer, stacked: bool) -> None:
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
