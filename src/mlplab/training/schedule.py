"""The learning rate at each step, as a multiple of `optimizer.lr`."""

import math

from mlplab.config.schema import ScheduleConfig

# OneCycleLR's defaults.
_FIRST, _LAST = 1 / 25, 1 / 25e4


def rate_factor(schedule: ScheduleConfig, total: int, step: int) -> float:
    if schedule.name == "one_cycle":
        peak = schedule.warmup * total - 1
        if step <= peak:
            return _anneal(_FIRST, 1, step / peak if peak else 1)
        return _anneal(1, _LAST, (step - peak) / (total - 1 - peak))
    warmup = int(schedule.warmup * total)
    if step < warmup:
        return (step + 1) / (warmup + 1)
    return _anneal(1, 0, (step - warmup) / (total - warmup)) if schedule.name == "cosine" else 1


def _anneal(start: float, end: float, progress: float) -> float:
    return end + (start - end) * (1 + math.cos(math.pi * progress)) / 2
