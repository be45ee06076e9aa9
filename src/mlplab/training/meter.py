"""Row-weighted metrics over an epoch, for any number of trials. Nothing waits for the device.

Axes: S steps, T trials, C outputs, W rows of a step.
"""

import math
from typing import Any

import torch
from torch import Tensor

from mlplab.data.info import DataInfo
from mlplab.runs.metrics import Metrics

_LOG2_E = math.log2(math.e)


class Meter:
    def __init__(self, info: DataInfo) -> None:
        self.info = info
        self.sums: dict[str, Tensor] = {}

    def add(self, outputs: Tensor, y: Tensor, real: Tensor) -> None:
        """`outputs` is [S, T, C, W]. `y` and `real`, which is 0 for padding, are [S, W]."""
        if self.info.classes is None:
            loss = (outputs[:, :, 0] - y[:, None]).square()
            y = y * real
            sums = {"rows": _total(real), "y": _total(y), "squares": _total(y * y)}
        else:
            classes = torch.arange(outputs.shape[2], device=y.device, dtype=outputs.dtype)
            below_top = outputs - outputs.amax(2, keepdim=True)
            own = below_top.gather(2, y[:, None, None].expand(-1, outputs.shape[1], 1, -1))
            # Both are several times faster on this axis than logsumexp and argmax are.
            loss = (below_top * _LOG2_E).exp2_().sum(2).log_() - own[:, :, 0]
            ranks = torch.add(
                -classes[:, None], below_top.sign_(), alpha=len(classes), out=below_top
            )
            predicted = -ranks.amax(2)  # the first of the largest outputs
            members = (y.view(-1, 1) == classes) * real.view(-1, 1)
            hits = _by_trial(predicted == y[:, None]).to(members.dtype) @ members
            sums = {"rows": _total(members.T, 1), "hits": _total(hits[..., None], 2)}
        sums["loss"] = _total(_by_trial(loss * real[:, None]), 1)
        self.sums = {name: self.sums.get(name, 0) + total for name, total in sums.items()}

    def collect(self, prefix: str) -> list[Metrics]:
        """Each trial's metrics since the last call; nothing if no rows were added."""
        sums: dict[str, Any] = {name: total.tolist() for name, total in self.sums.items()}
        self.sums = {}
        if not sums:
            return []
        if self.info.classes is None:
            rows = sums["rows"]
            spread = sums["squares"] - sums["y"] ** 2 / rows
            trials = [
                {
                    "loss": loss / rows,
                    "rmse": math.sqrt(loss / rows) * self.info.target_scale,
                    "r2": 1 - loss / spread if spread > 1e-6 * sums["squares"] else math.nan,
                }
                for loss in sums["loss"]
            ]
        else:
            rows = sum(sums["rows"])
            trials = []
            for loss, hits in zip(sums["loss"], sums["hits"], strict=True):
                recalls = [
                    hit / count for hit, count in zip(hits, sums["rows"], strict=True) if count
                ]
                balanced = sum(recalls) / len(recalls)
                trials.append(
                    {"loss": loss / rows, "acc": sum(hits) / rows, "balanced_acc": balanced}
                )
        return [
            {f"{prefix}/{name}": v if math.isfinite(v) else None for name, v in metrics.items()}
            for metrics in trials
        ]


def _by_trial(values: Tensor) -> Tensor:
    """[S, T, W] to [T, S * W]: a sum along a contiguous row is the same for any number of rows."""
    return values.transpose(0, 1).flatten(1)


def _total(values: Tensor, axis: int | None = None) -> Tensor:
    return values.sum(axis, dtype=torch.float32 if values.is_mps else torch.float64)
