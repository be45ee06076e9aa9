"""What a run that was stored without a backup can still tell of a damaged record or manifest."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import yaml

from mlplab.config.settings import by_key, flatten
from mlplab.runs.files import exists, read_bytes
from mlplab.runs.provenance import Provenance
from mlplab.runs.trial import Record, Trial


def salvage_manifest(folder: Path) -> dict[str, Any] | None:
    """The trials that are there, and the search that made them. A search's space is lost."""
    trials = [p for p in folder.iterdir() if not p.is_symlink() and exists(p / ".hydra")]
    trials.sort(key=lambda path: (len(path.name), path.name))  # so that 10 follows 9
    for trial in trials:
        with suppress(ValueError, yaml.YAMLError, KeyError, TypeError):
            search = dict(_hydra_file(trial, "config.yaml")["search"])
            return {"trials": [path.name for path in trials], "search": search}
    return None


def salvage_record(folder: Path, siblings: Sequence[Trial]) -> Record | None:
    """A checkpoint has the config and the data. The rest is as for the other trials, if any."""
    from mlplab.runs.checkpoints import load_checkpoint

    for name in ("best.ckpt", "last.ckpt"):
        with suppress(ValueError, yaml.YAMLError, LookupError, TypeError, AttributeError):
            return _record(folder, load_checkpoint(folder / "checkpoints" / name), siblings)
    return None


def _record(folder: Path, checkpoint: dict[str, Any], siblings: Sequence[Trial]) -> Record:
    from mlplab.config.validate import validate
    from mlplab.training.choice import choose_engine

    config, data = (checkpoint["hyper_parameters"][key] for key in ("config", "data"))
    hydra = _hydra_file(folder, "hydra.yaml")["hydra"]
    overrides = hydra["overrides"]["task"]
    choices = {
        group: choice
        for group, choice in hydra["runtime"]["choices"].items()
        if choice is not None and not group.startswith("hydra/")
    }
    unknown = Provenance(command=[], versions={}, hardware={}, code={})
    shared: dict[str, Any] = {"swept": {}, "device": "cpu", "threads": 1, "provenance": unknown}
    if siblings:
        like = siblings[0].record
        settings = by_key(overrides) | flatten(config) | choices
        swept = {key: settings.get(key) for key in like.swept}
        shared = {key: getattr(like, key) for key in shared} | {"swept": swept}
    return Record(
        overrides=overrides,
        config=config,
        choices=choices,
        engine=choose_engine(validate(config))[0],
        parameters=sum(tensor.numel() for tensor in checkpoint["state_dict"].values()),
        data=data,
        **shared,
    )


def _hydra_file(folder: Path, name: str) -> Any:
    """As plain values: no `${...}` is resolved."""
    return yaml.safe_load(read_bytes(folder / ".hydra" / name, nested=True))
