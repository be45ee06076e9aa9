"""The learning rate at each step, as a multiple of `optimizer.lr`."""

import math

import numpy as np

from mlplab import portable
from mlplab.config.schema import ScheduleConfig, StepSchedule

# OneCycleLR's defaults.
_FIRST, _LAST = 1 / 25, 1 / 25e4


def rate_factors(schedule: ScheduleConfig, total: int, steps: range, epochs: int) -> np.ndarray:
    """For some of the `total` steps of `epochs` epochs. They are counted from 0."""
    step = np.arange(steps.start, steps.stop)
    if schedule.name == "one_cycle":
        peak = schedule.warmup * total - 1
        rising = _anneal(_FIRST, 1, step / peak) if peak > 0 else 1
        return np.where(step <= peak, rising, _anneal(1, _LAST, (step - peak) / (total - 1 - peak)))
    warmup = int(schedule.warmup * total)
    later: np.ndarray | float = 1.0
    if schedule.name == "cosine":
        later = _anneal(1, 0, (step - warmup) / (total - warmup))
    elif isinstance(schedule, StepSchedule):
        drops = step * epochs // total // (schedule.step_size or math.ceil(epochs / 3))
        later = np.cumprod([1.0] + [schedule.gamma] * epochs)[drops]
    return np.where(step < warmup, (step + 1) / (warmup + 1), later)


def _anneal(start: float, end: float, progress: np.ndarray) -> np.ndarray:
    """Along half a cosine: (1 + cos(pi p)) / 2 is the square of sin(pi (1 - p) / 2)."""
    sine = portable.sin(math.pi / 2 * (1 - progress))
    return end + (start - end) * sine * sine
