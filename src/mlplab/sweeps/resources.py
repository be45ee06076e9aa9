"""What the machine offers, and what a trial needs of it."""

from functools import cache
from typing import NamedTuple

import torch

from mlplab.config.schema import MLPConfig, TrialConfig
from mlplab.errors import InputError
from mlplab.machine import free_host_memory, usable_cores
from mlplab.runs.trial import Record, StepperName, Trial
from mlplab.training.choice import stepper_of
from mlplab.training.kernels.plan import LANES
from mlplab.training.steppers.base import batch_rows, steps_per_epoch
from mlplab.training.steppers.cohort import ROWS_AT_ONCE
from mlplab.training.steppers.compiled import pass_rows
from mlplab.training.trainer import is_distributed


def threads_for(config: TrialConfig, parameters: int) -> int:
    """For a single run. A thread only pays if it gets some 30 µs of each step."""
    if is_distributed(config.trainer):
        return 1  # in each of its processes
    worthwhile = usable_cores()
    if isinstance(config.model, MLPConfig):
        worthwhile = min(worthwhile, parameters * config.data.batch_size // 2_000_000)
    return config.workers or max(1, worthwhile)


def free_memory(device: str) -> int:
    """For CUDA, on each of the usable GPUs."""
    return min(map(_free_on_gpu, usable_gpus())) if device == "cuda" else free_host_memory()


@cache  # once training has begun, a GPU is busy with this run's own trials
def usable_gpus() -> list[int]:
    """The freest first. One with under half of that one's free memory is someone else's."""
    free = {gpu: _free_on_gpu(gpu) for gpu in range(torch.cuda.device_count())}
    usable = [gpu for gpu in free if 2 * free[gpu] >= max(free.values())]
    return sorted(usable, key=free.__getitem__, reverse=True)


def _free_on_gpu(gpu: int) -> int:
    try:
        return torch.cuda.mem_get_info(gpu)[0]
    except RuntimeError:  # it is too full even to be asked
        return 0


class Estimate(NamedTuple):
    """What it will take to train one trial."""

    trial: Trial
    stepper: StepperName | None
    cost: float  # of the epochs still to train; `estimate` gives that of one
    memory: int


def estimate(trial: Trial) -> Estimate:
    config, record = trial.config, trial.record
    stepper = stepper_of(record, config)
    cost, memory = _epoch_cost(config, record, stepper), _memory_needed(config, record, stepper)
    return Estimate(trial, stepper, cost, memory)


def check_memory(trial: Trial, free: int) -> None:
    if (needed := estimate(trial).memory) > free:
        record, batch_size = trial.record, trial.config.data.batch_size
        raise InputError(
            f"model.hidden_sizes={record.config['model'].get('hidden_sizes')}: "
            f"{record.parameters:,} parameters at data.batch_size={batch_size} need "
            f"about {needed / 2**30:,.1f} GiB to train, and {free / 2**30:,.1f} GiB is free"
        )


def _memory_needed(config: TrialConfig, record: Record, stepper: StepperName | None) -> int:
    """An upper estimate, in bytes."""
    # Weights live in the stack, in the last and best snapshots, and in a checkpoint being written;
    # an optimiser's averages do too.
    numbers = record.parameters * (7 + 4 * max(1, len(config.optimizer.averages)))
    numbers += 4 * record.parameters if config.average else 0
    rows, info = max(batch_rows(config, record.data.rows), 32), record.data
    if stepper == "compiled":
        rows = max(pass_rows(config, info), 32)
        numbers += 4 * LANES * info.in_features  # a narrow layer is padded
    else:
        numbers += 5 * ROWS_AT_ONCE * info.out_features  # outputs wait to be tallied together
    numbers += rows * (7 * _hidden_units(config) + 5 * info.out_features + 2 * info.in_features)
    shuffling = 20 * record.data.rows["train"]
    return numbers * (8 if config.trainer.float64 else 4) + shuffling


def _epoch_cost(config: TrialConfig, record: Record, stepper: StepperName | None) -> float:
    """Roughly, in multiply-adds. Its ratios balance the workers and tell the time left."""
    info, steps = record.data, steps_per_epoch(config, record.data.rows)
    per_row = 2 * record.parameters + 60 * _hidden_units(config) + 100 * info.out_features + 500
    per_step: float = 0 if config.optimizer.is_plain else 30 * record.parameters
    per_step += {None: 50e6, "batched": 4e6, "compiled": 0}[stepper]  # overheads
    return info.rows["train"] * per_row + steps * per_step + 20e6


def _hidden_units(config: TrialConfig) -> int:
    return sum(config.model.hidden_sizes) if isinstance(config.model, MLPConfig) else 0
