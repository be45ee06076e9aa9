"""Jobs from a stored run's trials, and variations on them. Only a config group needs conf/."""

import json
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import cache, cached_property, partial
from importlib import metadata
from itertools import pairwise
from pathlib import Path
from typing import Any

import yaml
from hydra.types import RunMode
from omegaconf import OmegaConf

from mlplab.app.application import App
from mlplab.app.compose import Composer, Tree, is_group, make_job, parse, with_value
from mlplab.config.keys import KeyPath, by_key, referred_keys, value_at
from mlplab.config.section import no_such_key
from mlplab.config.validate import load_stored, refuse_untrusted
from mlplab.errors import InputError
from mlplab.runs.backup import read_copies
from mlplab.runs.run import Run
from mlplab.runs.trial import Trial
from mlplab.sweeps.job import Job

# These may be relative to the directory that the run began in. Its record has them absolute.
_PATHS = ["data.path", "data.test_path", "data.group_path", "data.root", "init_from"]
# Left open, these follow from the data, by rules that another release may not have had.
_FROM_THE_DATA = ["monitor", "data.batch_size", "trainer.max_epochs"]
_PLAIN_REFERENCE = re.compile(r"\$\{(?![^}]*hydra)[\w.\[\]-]+\}")


class StoredJobs:
    def __init__(
        self, run: Run, first: Trial, *, trust: bool, config_dir: str | None = None
    ) -> None:
        """`first` is any of the run's trials. They share Hydra's own settings."""
        self.run, self.first, self.trust, self.config_dir = run, first, trust, config_dir
        self.search = run.manifest().search if run.is_sweep else {"name": "grid"}
        self._release = metadata.version("mlplab")
        self._master = OmegaConf.create()

    @cached_property
    def is_group(self) -> Callable[[str], bool]:
        loader = App(*filter(Path.is_dir, self._config_dirs)).loader
        return cache(partial(is_group, loader))

    def of(self, trial: Trial) -> Job:
        """With every `auto` and every reference to another key still open, as when it was typed."""
        record = trial.record
        tree = self._stored_file(trial, "config.yaml") or record.config
        settled = [*_PATHS, *_read_from_outside(tree, tree)]
        if record.provenance.versions.get("mlplab") != self._release:
            settled += [key for key in _FROM_THE_DATA if value_at(tree, key) in (None, "auto")]
        for key in settled:
            if (value := value_at(record.config, key)) is not None:
                tree = with_value(tree, key, value)
        return self.job(tree, record.overrides, record.choices)

    def job(self, tree: Tree, overrides: Sequence[str], choices: dict[str, str]) -> Job:
        """From a config that the run's folder holds, and that may be a stranger's."""
        self._check_references(tree)
        return self._job(tree, overrides, choices)

    def varied(self, job: Job, lines: Sequence[str]) -> Job:
        """The job with these overrides too."""
        tree, overrides, choices = job.unresolved, job.overrides, job.choices
        for line in lines:
            before, overrides = overrides, with_override(overrides, line)
            override = parse(line)
            key = override.key_or_group
            if self.is_group(key):
                tree, choices = self._with_option(tree, choices, before, overrides)
                continue
            section, _, name = key.rpartition(".")
            # The validated config also has the keys that were added after the run was stored.
            found = [
                value_at(t, section) if section else t for t in (tree, job.config.model_dump())
            ]
            known = list(dict.fromkeys(k for keys in found if isinstance(keys, dict) for k in keys))
            if name not in known and not line.startswith("+"):
                raise InputError(f"{line}: {no_such_key(known)}")
            value, old = override.value(), value_at(tree, key)
            if isinstance(value, dict) and isinstance(old, dict):
                value = _changed(old, {}, value)
            tree = with_value(tree, key, value)
        # A helper key goes with the last value that referred to it.
        then, now = ({path[0] for path in referred_keys(t)} for t in (job.unresolved, tree))
        unused = then - now - {"hydra", "search", *type(job.config).model_fields}
        tree = {key: value for key, value in tree.items() if key not in unused}
        overrides = [o for o in overrides if min(by_key([o])).partition(".")[0] not in unused]
        return self._job(tree, overrides, choices)

    def _job(self, tree: Tree, overrides: Sequence[str], choices: dict[str, str]) -> Job:
        tree = tree | {"search": self.search, "hydra": self._hydra}
        about = {
            "overrides.task": list(overrides),
            "runtime.choices": choices,
            "runtime.cwd": str(Path.cwd()),
            "job.chdir": None,
            "output_subdir": ".hydra",
        }
        for key, value in about.items():
            tree = with_value(tree, f"hydra.{key}", value)
        job = make_job(tree, self._master, self.run.folder)
        if not self.trust:
            load_stored(job.config.model_dump(), trust=False)
        return job

    def _with_option(
        self, tree: Tree, choices: dict[str, str], before: list[str], after: list[str]
    ) -> tuple[Tree, dict[str, str]]:
        """Takes from today's conf/ only what the new option of a config group changes."""
        old, new = (self._composer.tree(_of_the_task(lines)) for lines in (before, after))
        if old["hydra"]["sweeper"] != new["hydra"]["sweeper"] or old["search"] != new["search"]:
            [line] = set(after) - set(before)
            raise InputError(
                f"{line}: its grid or search is not this sweep's. Train it in a folder of its "
                "own, and give `mlplab leaderboard` both folders."
            )
        tree = _changed(tree, old | {"hydra": None}, new | {"hydra": None})
        self._check_references(tree)
        chosen = (composed["hydra"]["runtime"]["choices"] for composed in (old, new))
        return tree, _changed(choices, *chosen)

    def _check_references(self, tree: Tree) -> None:
        """A resolver can run code, and any reference into Hydra's own section can lead to one."""
        if not self.trust:
            text = _PLAIN_REFERENCE.sub("", json.dumps(tree, default=str))
            refuse_untrusted(re.findall(r"\$\{[^}]*\}?", text))

    @cached_property
    def _composer(self) -> Composer:
        for folder in self._config_dirs:
            if not folder.is_dir():
                raise InputError(
                    f"This run's configs were in {folder}. To add an option of a config group, "
                    "say where they are now with --config-dir."
                )
        record = self.first.record
        words = [part for word in record.provenance.command for part in word.split("=", 1)]
        names = [name for flag, name in pairwise(words) if flag in ("--config-name", "-cn")]
        app = App(*self._config_dirs, config_name=names[-1] if names else "config")
        lines = _of_the_task(record.overrides)
        no_imports = [] if self.trust else ["hydra.searchpath=[]"]  # which can name a package
        name = app.primary(lines)
        master = app.loader.load_configuration(name, lines + no_imports, RunMode.MULTIRUN)
        master.hydra.sweep.dir = "."
        return Composer(app.loader, master)

    @cached_property
    def _config_dirs(self) -> list[Path]:
        if self.config_dir:
            return [Path(self.config_dir).expanduser()]
        sources = value_at(self._hydra, "runtime.config_sources") or []
        return [
            Path(str(value_at(source, "path")))
            for source in sources
            if value_at(source, "provider") == "command-line"
        ]

    @cached_property
    def _hydra(self) -> Tree:
        return self._stored_file(self.first, "hydra.yaml").get("hydra") or {}

    @cached_property
    def _copies(self) -> dict[str, dict[str, str]]:
        return {copy.name: copy.hydra_files for copy in read_copies(self.run.folder)}

    def _stored_file(self, trial: Trial, name: str) -> Tree:
        """One of Hydra's files as plain values, or nothing. A backup is known to be whole."""
        text = self._copies.get(trial.name, {}).get(name) or trial.hydra_files().get(name, "")
        with suppress(yaml.YAMLError):
            if isinstance(values := yaml.load(text, yaml.CSafeLoader), dict):
                return values
        return {}


def with_override(overrides: Sequence[str], line: str) -> list[str]:
    """In place of the key's earlier override, or else at the end, where a fold's stays last."""
    [(key, value)] = by_key([line]).items()
    keys = [next(iter(by_key([other]))) for other in overrides]
    if key in keys:
        spelt = overrides[keys.index(key)].partition("=")[0].lstrip("~")
        return [f"{spelt}={value}" if k == key else o for k, o in zip(keys, overrides, strict=True)]
    place = len(keys) - 1 if keys[-1:] == ["data.fold"] else len(keys)
    return [*overrides[:place], line, *overrides[place:]]


def _of_the_task(overrides: Sequence[str]) -> list[str]:
    return [line for line in overrides if not parse(line).is_hydra_override()]


def _read_from_outside(tree: Tree, node: Any, path: KeyPath = ()) -> Iterator[str]:
    """The keys whose values are like `${oc.env:RATE}`, and not made from other keys."""
    if isinstance(node, dict):
        for key, child in node.items():
            yield from _read_from_outside(tree, child, (*path, str(key)))
    elif "${" in str(node) and not any(key[0] in tree for key in referred_keys(node, path)):
        yield ".".join(path)


def _changed(tree: Tree, old: Tree, new: Tree) -> Tree:
    """`tree`, with the changes that lead from `old` to `new`."""
    tree = {key: value for key, value in tree.items() if key in new or key not in old}
    for key, value in new.items():
        if isinstance(value, dict) and isinstance(tree.get(key), dict):
            before = old[key] if isinstance(old.get(key), dict) else {}
            tree[key] = _changed(tree[key], before, value)
        elif key not in old or old[key] != value:
            tree[key] = value
    return tree
