"""The three files in .hydra/, written far faster than OmegaConf would."""

import json
import textwrap
from functools import lru_cache
from typing import Any

import yaml


def hydra_files(
    config: dict[str, Any], hydra: dict[str, Any], overrides: list[str]
) -> dict[str, bytes]:
    return {
        "config.yaml": _by_section(config).encode(),
        "hydra.yaml": f"hydra:\n{_by_section(hydra, '  ')}".encode(),
        "overrides.yaml": _dump(json.dumps(overrides), "").encode(),
    }


def choices_in(hydra: dict[str, Any]) -> dict[str, str]:
    """The option taken in each config group, apart from Hydra's own."""
    choices = hydra["runtime"]["choices"].items()
    return {k: option for k, option in choices if option is not None and not k.startswith("hydra/")}


def _by_section(tree: dict[str, Any], indent: str = "") -> str:
    # A sweep's trials share most of their sections, so most come from the cache.
    return "".join(_dump(json.dumps({key: value}), indent) for key, value in tree.items())


@lru_cache(maxsize=256)
def _dump(section: str, indent: str) -> str:
    text = yaml.dump(json.loads(section), Dumper=yaml.CSafeDumper, sort_keys=False)
    return textwrap.indent(text, indent)
