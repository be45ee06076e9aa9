"""A damaged record, rebuilt for a run that was stored without a backup."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import yaml

from mlplab.config.settings import by_key, flatten
from mlplab.config.validate import validate
from mlplab.runs.checkpoints import load_checkpoint
from mlplab.runs.provenance import Provenance
from mlplab.runs.salvage import read_hydra_file
from mlplab.runs.trial import Record, Trial
from mlplab.training.choice import choose_engine


def salvage_record(folder: Path, siblings: Sequence[Trial]) -> Record | None:
    """A checkpoint has the config and the data. The rest is as for the other trials, if any."""
    for name in ("best.ckpt", "last.ckpt"):
        with suppress(ValueError, yaml.YAMLError, LookupError, TypeError, AttributeError):
            return _record(folder, load_checkpoint(folder / "checkpoints" / name), siblings)
    return None


def _record(folder: Path, checkpoint: dict[str, Any], siblings: Sequence[Trial]) -> Record:
    config, data = (checkpoint["hyper_parameters"][key] for key in ("config", "data"))
    hydra = read_hydra_file(folder, "hydra.yaml")["hydra"]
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
