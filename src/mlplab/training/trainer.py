"""A Lightning `Trainer` for a trial's config, and the process settings that it runs under."""

import logging
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from pytorch_lightning import Callback, Trainer
from pytorch_lightning.callbacks import Checkpoint
from pytorch_lightning.loggers import Logger
from pytorch_lightning.plugins.environments import LightningEnvironment

from mlplab.config.build import instantiate
from mlplab.config.schema import TrainerConfig


def make_trainer(
    config: TrainerConfig,
    device: torch.device,
    folder: Path,
    callbacks: Sequence[Callback] = (),
    logger: Logger | None = None,
) -> Trainer:
    options = {
        "devices": 1 if device.index is None else [device.index],
        "deterministic": "warn" if device.type == "cuda" else None,
        "logger": logger or False,
        "enable_progress_bar": False,
        "enable_model_summary": False,
        "num_sanity_val_steps": 0,
        # Or Lightning would take a Slurm job's other tasks for processes of this trial.
        "plugins": LightningEnvironment(),
    } | instantiate(config.others)
    if is_distributed(config):
        options |= {"devices": config.others.get("devices", "auto")}
        options.setdefault("strategy", "ddp")
    all_callbacks = [*_as_list(options.pop("callbacks", [])), *callbacks]
    trainer = Trainer(
        accelerator=device.type,
        max_epochs=config.max_epochs,
        precision=config.precision,  # type: ignore[arg-type]
        gradient_clip_val=config.gradient_clip_val,
        callbacks=all_callbacks,
        # Left on with no such callback, Lightning would add a ModelCheckpoint of its own.
        enable_checkpointing=any(isinstance(callback, Checkpoint) for callback in all_callbacks),
        default_root_dir=folder,
        **options,
    )
    # mlplab handles SIGTERM. Lightning's handler exits with status 0 and, under DDP, can deadlock.
    trainer._signal_connector.register_signal_handlers = lambda: None  # type: ignore[method-assign]
    return trainer


def is_distributed(config: TrainerConfig) -> bool:
    devices = config.others.get("devices", 1)
    several = len(devices) > 1 if isinstance(devices, list) else devices not in (1, "1", "auto")
    return several or config.others.get("strategy", "auto") != "auto"


def _as_list(callbacks: Any) -> list[Callback]:
    if isinstance(callbacks, dict):
        return list(callbacks.values())
    return callbacks if isinstance(callbacks, list) else [callbacks]


@contextmanager
def quiet_lightning() -> Iterator[None]:
    """Silence Lightning's banners, and its advice about choices that mlplab makes on purpose."""
    loggers = [logging.getLogger(name) for name in ("pytorch_lightning", "lightning_fabric")]
    levels = [logger.level for logger in loggers]
    with warnings.catch_warnings():
        for message in (
            ".*configure_optimizers` returned `None`",
            "GPU available but not used",
            "The `srun` command is available",
            "The number of training batches",
            ".*LeafSpec",
        ):
            warnings.filterwarnings("ignore", message)
        try:
            for logger in loggers:
                logger.setLevel(logging.WARNING)
            yield
        finally:
            for logger, level in zip(loggers, levels, strict=True):
                logger.setLevel(level)


@contextmanager
def torch_settings(threads: int) -> Iterator[None]:
    """Use this many threads, and leave a caller's own settings and random state as they were."""
    before = torch.get_num_threads()
    deterministic = torch.are_deterministic_algorithms_enabled()
    torch.set_num_threads(threads)
    try:
        with torch.random.fork_rng(devices=[]):
            yield
    finally:
        torch.set_num_threads(before)
        if torch.are_deterministic_algorithms_enabled() != deterministic:
            torch.use_deterministic_algorithms(deterministic)
