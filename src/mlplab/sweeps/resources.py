"""What the machine offers, and what a trial needs of it."""

import math
import os
from pathlib import Path

import psutil
import torch

from mlplab.config.schema import MLPConfig, TrialConfig
from mlplab.runs.trial import Record
from mlplab.training.stack.layout import FEW_INPUTS, batch_rows, padded
from mlplab.training.stacked import BLOCK_ROWS
from mlplab.training.trainer import is_distributed


def usable_cores() -> int:
    """Physical cores, within this process's affinity and its container's quota."""
    limits = [psutil.cpu_count(logical=False) or os.cpu_count() or 1]
    if hasattr(os, "sched_getaffinity"):
        limits.append(len(os.sched_getaffinity(0)))
    if quota := _cgroup("cpu.max"):
        limits.append(math.ceil(quota[0] / quota[1]))
    return min(limits)


def threads_for(config: TrialConfig, parameters: int) -> int:
    """For a single run. A step of under 0.1 ms of arithmetic only loses by being shared out."""
    if is_distributed(config.trainer):
        return 1  # in each of its processes
    small = isinstance(config.model, MLPConfig) and parameters * config.data.batch_size < 4e6
    return config.workers or (1 if small else usable_cores())


def free_memory(device: str) -> int:
    if device == "cuda":
        return min(torch.cuda.mem_get_info(gpu)[0] for gpu in range(torch.cuda.device_count()))
    return min([psutil.virtual_memory().available, *_cgroup("memory.max")])


def _cgroup(name: str) -> list[int]:
    path = Path("/sys/fs/cgroup", name)
    words = path.read_text().split() if path.exists() else ["max"]
    return [] if words[0] == "max" else [int(word) for word in words]


def memory_needed(config: TrialConfig, record: Record) -> int:
    """An upper estimate, in bytes."""
    # Weights live in the stack, in the last and best snapshots, and in a checkpoint being written;
    # an optimiser's averages do too.
    averages = 2 if config.optimizer.name == "adamw" else 1
    numbers = record.parameters * (7 + 4 * averages)
    rows = padded(batch_rows(config, record.data))
    hidden = sum(config.model.hidden_sizes) if isinstance(config.model, MLPConfig) else 0
    numbers += 7 * rows * hidden + max(rows, BLOCK_ROWS) * (
        5 * record.data.out_features + 2 * FEW_INPUTS
    )
    shuffling = 20 * record.data.rows["train"]
    return numbers * (8 if config.trainer.float64 else 4) + shuffling


def epoch_cost(config: TrialConfig, record: Record) -> float:
    """Roughly, in multiply-adds. Its ratios balance the workers and tell the time left."""
    batch_size = batch_rows(config, record.data)
    steps = math.ceil(record.data.rows["train"] / batch_size)
    hidden = sum(config.model.hidden_sizes) if isinstance(config.model, MLPConfig) else 0
    per_row = 2 * record.parameters + 100 * hidden + 500 * record.data.out_features
    overhead = 50e6 if record.engine == "autograd" else 0
    return steps * (padded(batch_size) * per_row + overhead) + 20e6
