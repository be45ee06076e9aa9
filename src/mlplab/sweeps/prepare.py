"""Jobs to trials. Every check that needs the data or torch is made here, before anything trains."""

import logging
import math
from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path

import torch
from torch.nn.parameter import is_lazy

from mlplab.config.build import build_network
from mlplab.config.inherited import without_inherited_keys
from mlplab.config.keys import by_key
from mlplab.config.optimizers import OwnOptimizer
from mlplab.config.schema import MLPConfig, OwnModel, TrainerConfig, TrialConfig
from mlplab.config.validate import foreign_targets, load_stored
from mlplab.data.info import DataInfo
from mlplab.errors import InputError
from mlplab.models.builder import resolve_init
from mlplab.models.layers import MOST_FUNCTIONS, count_parameters, functions_each
from mlplab.runs.datasets import Datasets
from mlplab.runs.moved import check_new_paths_matched, describe_moves
from mlplab.runs.provenance import Provenance
from mlplab.runs.sources import changed_sources, source_of
from mlplab.runs.trial import Record, Setting, Trial
from mlplab.sweeps.job import Job
from mlplab.sweeps.resources import check_memory, free_memory, threads_for
from mlplab.terminal import make_console
from mlplab.training.choice import choose_device, choose_engine, choose_stepper
from mlplab.training.init_from import WeightFinder, load_recorded_weights
from mlplab.training.own_parts import check_own_parts
from mlplab.training.steppers.probes import why_not_batched
from mlplab.training.trainer import make_trainer, quiet_lightning

log = logging.getLogger(__name__)

_NOT_ZERO = [f"limit_{split}_batches" for split in ("train", "val", "test")]
_NOT_ZERO += ["max_steps", "accumulate_grad_batches"]
_STRATEGIES = ["auto", "ddp", "ddp_find_unused_parameters_true"]
_WITH_FUNCTIONS = ("piecewise_linear", "periodic")
_EMBEDDINGS_OF = {
    "model.embedding_size": _WITH_FUNCTIONS,
    "model.embedding_jumps": ("piecewise_linear",),
    "model.embedding_frequency": ("periodic",),
    "model.embedding_dropout": ("scale", *_WITH_FUNCTIONS),
    "model.embedding_haste": ("scale", *_WITH_FUNCTIONS),
}


def prepare(
    jobs: Sequence[Job],
    swept: Sequence[dict[str, Setting]],
    datasets: Datasets,
    provenance: Provenance,
    *,
    single: bool,
) -> list[Trial]:
    device_for, memory_of = cache(choose_device), cache(free_memory)
    source = cache(source_of)
    devices = [device_for(job.config.trainer.accelerator) for job in jobs]
    checked: set[str] = set()
    infos: dict[tuple[str, bool], DataInfo] = {}
    trials, weights, warn_once = [], WeightFinder(), cache(log.warning)
    for job, device, varied in zip(jobs, devices, swept, strict=True):
        if (key := job.config.trainer.model_dump_json()) not in checked:
            _check_trainer(job.config.trainer, device)
            checked.add(key)
        if (reading := (job.config.data.model_dump_json(), job.config.needs_jumps)) not in infos:
            infos[reading] = datasets.load(job.config).info
        if single and job.config.ensemble:
            raise InputError("ensemble=true: a blend needs a sweep, so add -m and several values")
        info = infos[reading]
        config = _resolve(job, info)
        if isinstance(config.model, MLPConfig):
            _check_mlp(job, info, warn_once)
        if config.own_parts:
            check_own_parts(config, info.objective.under(config))
        if not isinstance(config.model, MLPConfig) or config.model.embedding == "none":
            info = info.model_copy(update={"quantiles": {}})  # they would be most of the record
        if not config.needs_jumps:
            info = info.model_copy(update={"jumps": None})
        parameters = _count_parameters(config, info)
        engine, _ = choose_engine(config)
        if engine == "stacked" and isinstance(config.model, OwnModel):
            _check_batchable(config, datasets, checked)
        record = Record(
            overrides=job.overrides,
            config=config.model_dump(mode="json"),
            choices=job.choices,
            swept=varied,
            engine=engine,
            stepper=choose_stepper(config, infos[reading], device) if engine == "stacked" else None,
            device=device,
            threads=threads_for(config, parameters) if single else 1,
            parameters=parameters,
            data=info,
            init_from=weights.find(config, info),
            provenance=provenance,
            sources={target: source(target).hash for target in foreign_targets(config)},
            moved=datasets.moved,
        )
        trials.append(Trial(job.folder, record))
        check_memory(trials[-1], memory_of(device))
    return trials


def check_stored(
    trials: Sequence[Trial], needed: Sequence[Trial], datasets: Datasets, provenance: Provenance
) -> None:
    """That the needed ones could train here, on the data that they had. Says what has changed."""
    for trial in needed:
        load_stored(trial.record.config, trust=datasets.trusted)
    for trial in needed:
        if trial.record.device != "cpu":
            choose_device("gpu")
        datasets.load_recorded(trial.config, trial.record)
        check_memory(trial, free_memory(trial.record.device))
        if trial.record.init_from and not trial.checkpoint("last").exists():
            load_recorded_weights(trial.record.init_from)
    check_new_paths_matched()

    changes = provenance.changes_since(needed[0].record.provenance) if needed else []
    if datasets.trusted:
        # Reversed, so that a target has the hash of its first trial.
        sources = {k: v for t in reversed(trials) for k, v in t.record.sources.items()}
        changes += changed_sources(sources)
    for change in changes + describe_moves(datasets.moved):
        make_console().print(f"Changed since this run began: {change}")


def _resolve(job: Job, info: DataInfo) -> TrialConfig:
    """Replace each `auto` that the data or the model settles, and check what depends on data."""
    config = job.config
    monitor = info.monitor if config.monitor == "auto" else config.monitor
    valid = info.objective.monitors + ([f"val/{config.metric.label}"] if config.metric else [])
    if monitor not in valid:
        raise InputError(f"monitor={monitor}: for this data choose from auto, {', '.join(valid)}")
    info.objective.check(config.loss)
    decision = config.decision
    if decision == "auto":
        decision = "balanced" if monitor == "val/balanced_acc" else "likeliest"
    if decision == "balanced" and info.classes is None:
        raise InputError("decision=balanced: it chooses among classes, and this is a regression")
    checkpoint = config.checkpoint
    if checkpoint == "auto":  # the most accurate epoch on few rows is often very overconfident
        by_loss = config.monitor == "auto" and info.classes is not None
        checkpoint = "least_loss" if by_loss else "best"
    if not info.rows["val"] and config.patience:
        raise InputError(f"patience={config.patience}: this needs data.val_fraction above 0")
    model, optimizer, typed = config.model, config.optimizer, by_key(job.overrides)
    if isinstance(model, MLPConfig):
        init, bias_init = resolve_init(model.activation, model.init, model.bias_init)
        settled: dict[str, object] = {"init": init, "bias_init": bias_init}
        if model.embedding_haste is None:  # under SGD, the gains' steps would grow as its square
            hurried = optimizer.adaptive and model.embedding != "none"
            settled["embedding_haste"] = 60.0 if hurried else 1.0
        model = model.model_copy(update=settled)
    elif isinstance(model, OwnModel):
        model = without_inherited_keys("model", model, typed, job.choices)
    if isinstance(optimizer, OwnOptimizer):
        optimizer = without_inherited_keys("optimizer", optimizer, typed, job.choices)
    # Every fold gets the same recipe, or they would not count as one configuration.
    rows = info.details.get("non_test_rows", info.rows["train"] + info.rows["val"])
    batch_size = config.data.batch_size or _batch_size(rows)
    data = config.data.model_copy(update={"batch_size": batch_size})
    epochs = config.trainer.max_epochs or _epochs(rows)
    trainer = config.trainer.model_copy(update={"max_epochs": epochs})
    changes = {"monitor": monitor, "model": model, "data": data, "trainer": trainer}
    changes |= {"decision": decision, "checkpoint": checkpoint, "optimizer": optimizer}
    return config.model_copy(update=changes)


def _check_mlp(job: Job, info: DataInfo, warn: Callable[[str], None]) -> None:
    model, typed = job.config.mlp, by_key(job.overrides)
    if "model.hidden_sizes" in typed and model.width is not None:
        raise InputError(
            f"model.hidden_sizes={typed['model.hidden_sizes']} and model.width={model.width} both "
            "give the layers' sizes. Leave one out, or add model.width=null."
        )
    if model.embedding in _WITH_FUNCTIONS and not info.quantiles:
        problem = f"model.embedding={model.embedding}: this data has no numeric column to embed"
        # A recipe or an experiment is meant for any table, so it has to go on.
        if "model.embedding" in typed and "experiment" not in job.choices:
            raise InputError(f"{problem}; choose from none, scale")
        warn(f"{problem}, so it acts as model.embedding=scale.")
    for key in sorted(typed.keys() & _EMBEDDINGS_OF.keys()):
        if model.embedding not in _EMBEDDINGS_OF[key]:
            warn(f"{key} has no effect with model.embedding={model.embedding}.")
    size = functions_each(model.embedding_size, numbers := len(info.quantiles))
    if "model.embedding_size" in typed and size < model.embedding_size:
        warn(
            f"model.embedding_size={model.embedding_size}: an embedding has at most "
            f"{MOST_FUNCTIONS} ramps or cosines, so each of these {numbers:,} numbers gets {size}."
        )


def _batch_size(rows: int) -> int:
    """The power of two nearest the square root: 16 for 150 rows, 1,024 for a million."""
    return min(max(16, 2 ** round(math.log2(rows) / 2)), 1024)


def _epochs(rows: int) -> int:
    """More rows get more steps but fewer passes: 100 up to 2,500 rows, 10 from 250,000."""
    return min(max(10, round(5000 / math.sqrt(rows))), 100)


def _count_parameters(config: TrialConfig, info: DataInfo) -> int:
    if isinstance(model := config.model, MLPConfig) and isinstance(model.activation, str):
        return count_parameters(model.layers(info))
    try:
        network = build_network(config, info)
    except InputError:
        raise
    except Exception:
        return 0  # it will raise again in its own trial, which then fails alone
    return sum(parameter.numel() for parameter in network.parameters() if not is_lazy(parameter))


def _check_batchable(config: TrialConfig, datasets: Datasets, checked: set[str]) -> None:
    if (key := config.model_dump_json(include={"model", "data"})) in checked:
        return
    checked.add(key)
    data = datasets.load(config)

    def build() -> torch.nn.Module:
        return build_network(config, data.info)

    try:
        reason = why_not_batched(build, data.sample())
    except Exception:
        return  # it will raise again in its own trial, which then fails alone
    if reason:
        raise InputError(
            f"engine=stacked: torch.func.vmap cannot batch {config.model.target_class}, so use "
            f"engine=autograd. The reason: {reason}"
        )


def _check_trainer(config: TrainerConfig, device: str) -> None:
    if config.precision is None and not config.others:
        return
    settings = config.others | ({"precision": config.precision} if config.precision else {})
    spelt = " ".join(f"trainer.{key}={value}" for key, value in settings.items())
    if config.others.get("strategy", "auto") not in _STRATEGIES:
        raise InputError(f"{spelt}: for a strategy, choose from {', '.join(_STRATEGIES)}")
    for key in _NOT_ZERO:
        if config.others.get(key) == 0:
            hint = "; for no validation, set data.val_fraction=0" if "val" in key else ""
            raise InputError(f"trainer.{key}=0: should be greater than 0{hint}")
    if "StochasticWeightAveraging" in spelt:
        raise InputError(
            "trainer.callbacks: StochasticWeightAveraging's weights are never validated, so they "
            "could not be the best. Lightning's WeightAveraging works."
        )
    try:
        with quiet_lightning():
            make_trainer(config, torch.device(device), Path())
    except Exception as error:
        raise InputError(f"{spelt}: {error}") from None
