"""A Lightning `Trainer` for a trial's config, and the process settings that it runs under."""

import logging
import os
import warnings
import weakref
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from pytorch_lightning import Callback, Trainer
from pytorch_lightning.callbacks import Checkpoint
from pytorch_lightning.loggers import Logger, TensorBoardLogger
from pytorch_lightning.plugins.environments import ClusterEnvironment, LightningEnvironment

from mlplab.config.build import instantiate
from mlplab.config.schema import TrainerConfig
from mlplab.errors import InputError
from mlplab.training import lightning_private
from mlplab.training.callbacks import Recorder
from mlplab.training.loggers import LoggerFeed

_FEEDS: dict[int, LoggerFeed] = {}  # by the id of a trial's config, for as long as that lives
# Profilers and verbose callbacks speak only when asked to.
_LOG_LEVELS = {
    "pytorch_lightning": logging.WARNING,
    "lightning_fabric": logging.WARNING,
    "pytorch_lightning.profilers": logging.INFO,
    "pytorch_lightning.callbacks": logging.INFO,
}
_CUBLAS = "CUBLAS_WORKSPACE_CONFIG"


def make_trainer(
    config: TrainerConfig,
    device: torch.device,
    folder: Path,
    callbacks: Sequence[Callback] = (),
    logger: Logger | None = None,
) -> Trainer:
    own = instantiate({key: value for key, value in config.others.items() if key != "logger"})
    _check(own)
    # A sweep gives each worker a GPU, and "one device" means that one. Lightning would take the
    # first for 1, and start DDP on all of them for auto.
    if is_distributed(config):
        own = {"devices": "auto", "strategy": "ddp"} | own
    elif not isinstance(own.get("devices"), list):
        own["devices"] = 1 if device.index is None else [device.index]
    plugins = _as_list(own.pop("plugins", []))
    if not any(isinstance(plugin, ClusterEnvironment) for plugin in plugins):
        # Or Lightning would take a Slurm job's other tasks for processes of this trial.
        plugins.append(LightningEnvironment())
    all_callbacks = [*_as_list(own.pop("callbacks", [])), *callbacks]
    loggers = [] if logger is None else [logger]
    if config.others.get("logger"):
        feed = _feed(config, Path(own.get("default_root_dir", folder)), callbacks)
        all_callbacks.append(feed)
        loggers = [*feed.loggers, *loggers]
    options = {
        "deterministic": "warn" if device.type == "cuda" else None,
        "enable_progress_bar": False,
        "enable_model_summary": False,
        "num_sanity_val_steps": 0,
        "default_root_dir": folder,
        **own,
        # Left on with no such callback, Lightning would add a ModelCheckpoint of its own.
        "enable_checkpointing": any(isinstance(c, Checkpoint) for c in all_callbacks),
    }
    trainer = Trainer(
        accelerator=device.type,
        max_epochs=config.max_epochs,
        precision=config.precision,  # type: ignore[arg-type]
        gradient_clip_val=config.gradient_clip_val,
        callbacks=all_callbacks,
        logger=loggers or False,
        plugins=plugins,
        **options,
    )
    lightning_private.leave_signals_alone(trainer)
    return trainer


def is_distributed(config: TrainerConfig) -> bool:
    devices = config.others.get("devices", 1)
    several = len(devices) > 1 if isinstance(devices, list) else devices not in (1, "1", "auto")
    return several or config.others.get("strategy", "auto") != "auto"


def _check(options: dict[str, Any]) -> None:
    if not all(isinstance(c, Callback) for c in _as_list(options.get("callbacks", []))):
        raise InputError("write [{_target_:pytorch_lightning.callbacks.LearningRateMonitor}]")
    if options.get("num_nodes", 1) != 1:
        raise InputError("a trial trains on one machine; a sweep can use several, through Ray")
    if options.get("enable_checkpointing") is False or options.get("barebones"):
        raise InputError("a trial always keeps its best and last checkpoints")


def _feed(config: TrainerConfig, folder: Path, callbacks: Sequence[Callback]) -> LoggerFeed:
    """A trial's fit and its test have a Trainer each, and must log to the same loggers."""
    if id(config) not in _FEEDS:
        node = config.others["logger"]
        loggers = [TensorBoardLogger(folder)] if node is True else _as_list(instantiate(node))
        if not all(isinstance(logger, Logger) for logger in loggers):
            raise InputError("write {_target_:pytorch_lightning.loggers.CSVLogger,save_dir:logs}")
        _FEEDS[id(config)] = LoggerFeed(loggers)
        weakref.finalize(config, _FEEDS.pop, id(config))
    feed = _FEEDS[id(config)]
    for recorder in callbacks:
        if isinstance(recorder, Recorder):
            feed.follow(recorder.states[0])
            if not is_distributed(config):
                for logger in feed.loggers:
                    lightning_private.take_own_folder(logger)
    return feed


def _as_list(objects: Any) -> list[Any]:
    """One object, a list of them, or a mapping from names of the user's choice to them."""
    if isinstance(objects, dict):
        return [value for value in objects.values() if value is not None]
    return objects if isinstance(objects, list) else [objects]


@contextmanager
def quiet_lightning() -> Iterator[None]:
    """Silence Lightning's banners, and its advice about choices that mlplab makes on purpose.

    The flags that a Trainer sets for the whole process are put back afterwards.
    """
    loggers = [logging.getLogger(name) for name in _LOG_LEVELS]
    levels = [logger.level for logger in loggers]
    with warnings.catch_warnings(), _keeping_torch_flags():
        for message in (
            ".*configure_optimizers` returned `None`",
            "GPU available but not used",
            "The `srun` command is available",
            "The number of training batches",
            "Total length of .* is zero",  # with neither validation nor test rows
            ".*LeafSpec",
        ):
            warnings.filterwarnings("ignore", message)
        try:
            for logger in loggers:
                logger.setLevel(_LOG_LEVELS[logger.name])
            yield
        finally:
            for logger, level in zip(loggers, levels, strict=True):
                logger.setLevel(level)


@contextmanager
def _keeping_torch_flags() -> Iterator[None]:
    deterministic = torch.get_deterministic_debug_mode()
    benchmark, workspace = torch.backends.cudnn.benchmark, os.environ.get(_CUBLAS)
    try:
        yield
    finally:
        if torch.get_deterministic_debug_mode() != deterministic:  # setting it is a slow import
            torch.use_deterministic_algorithms(deterministic > 0, warn_only=deterministic == 1)
        torch.backends.cudnn.benchmark = benchmark
        os.environ.pop(_CUBLAS, None)
        if workspace is not None:
            os.environ[_CUBLAS] = workspace


@contextmanager
def torch_settings(threads: int) -> Iterator[None]:
    """Use this many threads, and leave a caller's own threads and random state as they were."""
    before = torch.get_num_threads()
    # Asking for a GPU's state would start CUDA, after which no worker can be forked.
    gpus = range(torch.cuda.device_count() if torch.cuda.is_initialized() else 0)
    torch.set_num_threads(threads)
    try:
        with torch.random.fork_rng(devices=gpus, device_type="cuda"):
            yield
    finally:
        torch.set_num_threads(before)
