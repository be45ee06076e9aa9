"""A user's own config.yaml, or a trial's .hydra/config.yaml, laid over the built-in one."""

from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any

from hydra.core.config_store import ConfigStore
from omegaconf import OmegaConf

from mlplab.app.compose import Tree
from mlplab.errors import InputError

Default = str | dict[str, Any]  # one entry of a defaults list
_BASE, _PRIMARY = "mlplab_base", "mlplab_primary"
# The key by which a section says what it is, as choosing an option of its group does.
_KINDS = {"data": "_target_", "model": "_target_", "trainer": "accelerator"}
_KINDS |= dict.fromkeys(["optimizer", "schedule", "search"], "name")


def primary_config(name: str, folders: Sequence[Path], conf: Path, chosen: Collection[str]) -> str:
    """The name of the config to compose. `chosen` holds the keys that the command line sets."""
    name = name.removesuffix(".yaml")
    files = [file for folder in folders if (file := folder / f"{name}.yaml").is_file()]
    if not files or "/" in name:
        return name
    own, base = read_config(files[0]), read_config(conf / "config.yaml")
    entries = own.pop("defaults", [])
    if not isinstance(entries, list) or not all(isinstance(e, str | dict) for e in entries):
        raise InputError(f"{files[0]}: defaults should be a list, with entries like `- data: xor`")
    if name != "config" and any(isinstance(e, str) and e != "_self_" for e in entries):
        return name  # it builds on another whole config, such as the built-in one
    built_in = dict(item for e in base.pop("defaults") if e != "_self_" for item in e.items())
    if files[0].with_name("overrides.yaml").exists() and not entries:
        # One trial, without the search that proposed it or the keys that were added since.
        base = {"hydra": base["hydra"]}
        own.pop("search", None)
    for group, kind in _KINDS.items():
        if isinstance(own.get(group), dict) and kind in own[group]:
            if group in chosen:
                del own[group][kind]
            elif group != "trainer":  # whose options all have the same keys
                built_in[group] = None
    defaults = _defaults(built_in, [entry for entry in entries if entry != "config"])
    ConfigStore.instance().store(_BASE, base)
    ConfigStore.instance().store(_PRIMARY, {"defaults": defaults, **own})
    return _PRIMARY


def read_config(file: Path) -> Tree:
    values = OmegaConf.to_container(OmegaConf.load(file))
    if not isinstance(values, dict):
        raise InputError(f"{file}: it should hold keys and values, such as `seed: 1`")
    return {str(key): value for key, value in values.items()}


def _defaults(built_in: dict[str, str | None], own: list[Default]) -> list[Default]:
    """The user's list in its own order, with the built-in entries that it leaves out."""
    named = {key.removeprefix("optional ") for e in own if isinstance(e, dict) for key in e}
    rest: dict[str, Default] = {k: {k: choice} for k, choice in built_in.items() if k not in named}
    overrides = [entry for entry in [*rest.values(), *own] if _is_override(entry)]
    own = [entry for entry in own if not _is_override(entry)]
    if "_self_" not in own:
        own.append("_self_")
    if "data" in rest:  # a data set's recipe must follow the groups that it adjusts
        last = max((i for i, entry in enumerate(own) if isinstance(entry, dict)), default=-1)
        own.insert(last + 1, rest.pop("data"))
    if "experiment" in rest:
        own.append(rest.pop("experiment"))
    return [_BASE, *(entry for entry in rest.values() if not _is_override(entry)), *own, *overrides]


def _is_override(entry: Default) -> bool:
    return isinstance(entry, dict) and any(key.startswith("override ") for key in entry)
