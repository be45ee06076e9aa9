"""Which of two sets of metrics is better."""

import math
from collections.abc import Mapping

from mlplab.monitors import higher_is_better as higher_is_better

Metrics = dict[str, float | None]


def diverged(metrics: Metrics) -> bool:
    return any(value is None for name, value in metrics.items() if name.endswith("/loss"))


def score(metrics: Mapping[str, float | None], monitor: str) -> tuple[float, float]:
    """Larger is better: `monitor`, with ties broken by the validation loss."""

    def signed(name: str) -> float:
        value = metrics.get(name)
        if value is None or not math.isfinite(value):
            return -math.inf
        return value if higher_is_better(name) else -value

    return signed(monitor), signed("val/loss")
