"""Overrides to jobs, at a small fraction of what Hydra's composition costs for each."""

import json
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache, lru_cache, partial
from pathlib import Path
from typing import Any, cast

from hydra._internal.config_loader_impl import ConfigLoaderImpl, get_overrides_dirname
from hydra.conf import HydraConf
from hydra.core.config_loader import ConfigLoader
from hydra.core.hydra_config import HydraConfig
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Override, OverrideType
from omegaconf import DictConfig, OmegaConf, open_dict

from mlplab.config.keys import referred_keys
from mlplab.config.space import check_size
from mlplab.config.validate import validate, validate_search
from mlplab.errors import InputError
from mlplab.runs.hydra_files import choices_in
from mlplab.sweeps.job import Job

Tree = dict[str, Any]


class Composer:
    """Composes once per set of group choices, and sets plain values on a copy of that."""

    def __init__(self, loader: ConfigLoader, master: DictConfig) -> None:
        self.loader, self.master = loader, master
        self.folder = Path(master.hydra.sweep.dir).absolute()
        self.is_group = cache(partial(is_group, loader))
        self._template = cache(self._compose)

    def job(self, overrides: Sequence[str], number: int) -> Job:
        tree, name = numbered(self.tree(overrides), overrides, number, self.master)
        return make_job(tree, self.master, self.folder / name)

    def tree(self, overrides: Sequence[str]) -> Tree:
        parsed = [parse(line) for line in overrides]
        plain = self._plain(parsed)
        tree = self._template(tuple(str(o.input_line) for o in parsed if o not in plain))
        if not all(_is_leaf(tree, override.key_or_group) for override in plain):
            return self._compose(tuple(overrides))  # for Hydra's own result, or its own error
        for override in plain:
            tree = with_value(tree, override.key_or_group, override.value())
        return tree

    def _plain(self, overrides: list[Override]) -> list[Override]:
        """The overrides that only replace one value, whenever they are applied."""
        plain = [
            override
            for override in overrides
            if override.type == OverrideType.CHANGE
            and override.package is None
            and not isinstance(override.value(), dict)
            and not self.is_group(override.key_or_group)
        ]
        others = [o.key_or_group for o in overrides if o not in plain]
        others = [key for key in others if not self.is_group(key)]
        return [o for o in plain if not any(_overlap(o.key_or_group, key) for key in others)]

    def _compose(self, overrides: tuple[str, ...]) -> Tree:
        return as_tree(self.loader.load_sweep_config(self.master, list(overrides)))


def is_group(loader: ConfigLoader, key: str) -> bool:
    """The loader's own `get_group_options` first copies its whole repository, which is slow."""
    return bool(cast(ConfigLoaderImpl, loader).repository.get_group_options(key))


@lru_cache(maxsize=4096)
def parse(line: str) -> Override:
    return OverridesParser.create().parse_override(line)


def with_folds(
    make: Callable[[Sequence[str], int], Job], grid: Sequence[Sequence[str]], first: int = 0
) -> list[Job]:
    """A job for each list of overrides or, where that cross-validates, for each fold."""
    jobs: list[Job] = []
    for overrides in grid:
        job = make(overrides, first + len(jobs))
        if not (folds := job.config.data.fold_overrides()):
            jobs.append(job)
        check_size(first + len(grid) * max(1, len(folds)))
        for fold in folds:
            jobs.append(make([*overrides, fold], first + len(jobs)))
    return jobs


def numbered(
    tree: Tree, overrides: Sequence[str], number: int, master: DictConfig
) -> tuple[Tree, str]:
    """The config of a sweep's job with this number, and the name of its folder."""
    naming = tree["hydra"]["job"]["config"]["override_dirname"]
    about = {
        "overrides.task": list(overrides),
        "job.num": number,
        "job.id": str(number),
        "job.override_dirname": get_overrides_dirname(list(map(parse, overrides)), **naming),
    }
    for key, value in about.items():
        tree = with_value(tree, f"hydra.{key}", value)
    if tree["hydra"]["sweep"]["subdir"] == "${hydra.job.num}":
        return tree, str(number)
    with as_current_job(tree, master) as config:
        return tree, str(config.hydra.sweep.subdir)


def make_job(tree: Tree, master: DictConfig, folder: Path) -> Job:
    tree = with_value(tree, "hydra.runtime.output_dir", str(folder))
    hydra = tree["hydra"]
    if hydra["job"]["chdir"]:
        raise InputError("hydra.job.chdir=true: trials share processes; leave it false")
    if hydra["output_subdir"] != ".hydra":
        raise InputError("hydra.output_subdir: every trial keeps its config in .hydra; leave it")
    resolved = unresolved = {key: value for key, value in tree.items() if key != "hydra"}
    if "${" in (text := json.dumps(unresolved, default=str)) or '"???"' in text:
        needs_hydra = bool(re.search(r"[{.:]\s*hydra\b", text))
        resolved = _resolved_task(tree, master, needs_hydra)
    search = validate_search(resolved.get("search", {}))
    trial = validate(
        {key: value for key, value in resolved.items() if key != "search"},
        hydra["runtime"]["cwd"],
        is_helper=lambda path: path in referred_keys(tree),
    )
    return Job(
        folder, hydra["overrides"]["task"], choices_in(hydra), trial, search, unresolved, hydra
    )


def current_job(config: DictConfig) -> Job:
    """The job that one of Hydra's own launchers is running in this process."""
    hydra = HydraConfig.get()
    whole = OmegaConf.create({**OmegaConf.to_container(config), "hydra": hydra})  # type: ignore[dict-item]
    tree = as_tree(whole)
    return make_job(tree, config, Path(hydra.runtime.output_dir))


def _resolved_task(tree: Tree, master: DictConfig, needs_hydra: bool) -> Tree:
    """The task's part of the config. Hydra's part takes most of the time, and is seldom needed."""
    keys = [key for key in tree if key != "hydra"]
    if needs_hydra:
        with as_current_job(tree, master) as config:
            return {key: resolve(config[key]) for key in keys}
    task = OmegaConf.create({key: tree[key] for key in keys})
    OmegaConf.copy_cache(master, task)
    return cast(Tree, resolve(task))


def resolve(value: Any) -> Any:
    """With every `${...}` resolved."""
    if not OmegaConf.is_config(value):
        return value
    return OmegaConf.to_container(value, resolve=True, throw_on_missing=True)


def as_tree(config: DictConfig) -> Tree:
    tree = cast(Tree, OmegaConf.to_container(config, enum_to_str=True))
    # hydra.job.env_copy puts the values of environment variables here, and records hold none.
    job = tree["hydra"]["job"]
    job["env_set"] = {k: v for k, v in job["env_set"].items() if k not in job["env_copy"]}
    return tree


@contextmanager
def as_current_job(tree: Tree, master: DictConfig) -> Iterator[DictConfig]:
    """The job's whole config, in which `${hydra:...}` and `${now:...}` resolve as in Hydra."""
    config = OmegaConf.create(tree)
    schema = OmegaConf.structured(HydraConf)
    with open_dict(schema):  # Hydra adds keys of its own
        schema.merge_with(config.hydra)
    config.hydra = schema
    OmegaConf.copy_cache(master, config)
    previous = HydraConfig.instance().cfg
    HydraConfig.instance().set_config(config)
    try:
        yield config
    finally:
        HydraConfig.instance().cfg = previous


def with_value(tree: Any, key: str, value: Any) -> Tree:
    """A copy with one value set, and any section on the way made. It shares all other branches."""
    tree = tree if isinstance(tree, dict) else {}
    head, _, rest = key.partition(".")
    return {**tree, head: with_value(tree.get(head), rest, value) if rest else value}


def _is_leaf(tree: Any, key: str) -> bool:
    for part in key.split("."):
        if not isinstance(tree, dict) or part not in tree:
            return False
        tree = tree[part]
    return not isinstance(tree, dict) and "${" not in str(tree)


def _overlap(one: str, other: str) -> bool:
    return f"{one}.".startswith(f"{other}.") or f"{other}.".startswith(f"{one}.")
