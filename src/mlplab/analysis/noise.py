"""Whether two sets of repeats differ by more than chance."""

import math
from collections.abc import Sequence
from statistics import fmean

LEVEL = 0.05


def variance(values: Sequence[float]) -> float:
    """The sample variance. `statistics` computes it in fractions, too slowly for a large sweep."""
    mean = fmean(values)
    return math.fsum((value - mean) * (value - mean) for value in values) / (len(values) - 1)


def welch_p(a: Sequence[float], b: Sequence[float]) -> float:
    """The two-sided p-value of Welch's t-test. Each side needs two values or more."""
    gap = abs(fmean(a) - fmean(b))
    noise_a, noise_b = variance(a) / len(a), variance(b) / len(b)
    if not 0 < (noise := noise_a + noise_b) < math.inf:
        return float(gap == 0 or noise > 0)
    freedom = 1 / ((noise_a / noise) ** 2 / (len(a) - 1) + (noise_b / noise) ** 2 / (len(b) - 1))
    # With t = sqrt(freedom) * tan(angle), Student's density is a power of the angle's cosine.
    # Integrating that here spares a second of importing SciPy.
    steps = 100
    step = math.atan(gap / math.sqrt(noise * freedom)) / steps
    area = step * sum(math.cos((i + 0.5) * step) ** (freedom - 1) for i in range(steps))
    scale = math.exp(math.lgamma((freedom + 1) / 2) - math.lgamma(freedom / 2)) / math.sqrt(math.pi)
    return max(0.0, 1 - 2 * scale * area)
