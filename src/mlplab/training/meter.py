"""Row-weighted metrics over an epoch, for any number of trials. Nothing waits for the device.

Axes: S steps, T trials, C outputs, W rows of a step, and L, which is T or, where all trials read
the same rows, 1.
"""

import math
from collections.abc import Sequence
from functools import partial

import torch
from torch import Tensor
from torch.nn.functional import max_pool2d

from mlplab.data.info import DataInfo
from mlplab.runs.metrics import Metrics

_LOG2_E = math.log2(math.e)


class Meter:
    def __init__(self, infos: Sequence[DataInfo]) -> None:
        self.infos = infos  # each trial's
        self.sums: dict[str, Tensor] = {}  # each has the trial as its first axis

    def add(self, outputs: Tensor, y: Tensor, real: Tensor) -> None:
        """`outputs` is [S, T, C, W], `y` is [S, L, W], and `real`, 0 for padding, is [S, 1, W]."""
        if self.infos[0].classes is None:
            loss = (outputs[:, :, 0] - y).square()
            y = _by_trial(y * real)
            sums = {"rows": _total(_by_trial(real)), "y": _total(y), "squares": _total(y * y)}
        else:
            top, chosen = _max(outputs)
            own = outputs.gather(2, y[:, :, None].expand_as(top)) - top
            # Several times faster on this axis than logsumexp is.
            loss = (outputs - top).mul_(_LOG2_E).exp2_().sum(2).log_() - own[:, :, 0]
            by_class = partial(_by_class, _by_trial(y), outputs.shape[2])
            sums = {"rows": by_class(real.expand_as(y)), "hits": by_class((chosen == y) * real)}
        sums["loss"] = _total(_by_trial(loss * real))
        self.sums = {name: self.sums.get(name, 0) + total for name, total in sums.items()}

    def collect(self, prefix: str) -> list[Metrics]:
        """Each trial's metrics since the last call; nothing if no rows were added."""
        count = len(self.infos)
        sums = {k: total.expand(count, *total.shape[1:]).tolist() for k, total in self.sums.items()}
        self.sums = {}
        found = []
        for trial, info in enumerate(self.infos if sums else []):
            own = {name: totals[trial] for name, totals in sums.items()}
            metrics = _regression(info, **own) if info.classes is None else _classification(**own)
            found.append(
                {f"{prefix}/{k}": v if math.isfinite(v) else None for k, v in metrics.items()}
            )
        return found


def _regression(
    info: DataInfo, rows: float, y: float, squares: float, loss: float
) -> dict[str, float]:
    spread = squares - y**2 / rows
    return {
        "loss": loss / rows,
        "rmse": math.sqrt(loss / rows) * info.target_scale,
        "r2": 1 - loss / spread if spread > 1e-6 * squares else math.nan,
    }


def _classification(rows: list[float], hits: list[float], loss: float) -> dict[str, float]:
    recalls = [hit / count for hit, count in zip(hits, rows, strict=True) if count]
    return {
        "loss": loss / sum(rows),
        "acc": sum(hits) / sum(rows),
        "balanced_acc": sum(recalls) / len(recalls),
    }


def _max(outputs: Tensor) -> tuple[Tensor, Tensor]:
    """The largest output, [S, T, 1, W], and the first class that has it, [S, T, W].

    Pooling finds both ten times as fast as `max` does on this axis.
    """
    steps, trials, classes, rows = outputs.shape
    image = outputs.reshape(-1, classes, 1, rows).permute(0, 3, 1, 2)
    top, chosen = max_pool2d(image, (classes, 1), return_indices=True)
    return top.view(steps, trials, 1, rows), chosen.view(steps, trials, rows)


def _by_class(y: Tensor, classes: int, counts: Tensor) -> Tensor:
    """[T, C], from `counts` of [S, T, W] and `y` of [L, S * W]."""
    counts = _by_trial(counts)
    totals = counts.new_zeros(len(counts), classes).scatter_add_(1, y.expand_as(counts), counts)
    return _total(totals[..., None])


def _by_trial(values: Tensor) -> Tensor:
    """[S, T, W] to [T, S * W]: a sum along a contiguous row is the same for any number of rows."""
    return values.transpose(0, 1).flatten(1).contiguous()


def _total(values: Tensor) -> Tensor:
    return values.sum(-1, dtype=torch.float32 if values.is_mps else torch.float64)
