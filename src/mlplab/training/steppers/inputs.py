"""A data set as the kernels read it, and whether its zeros are worth skipping."""

import math

import numpy as np
import torch
from torch import Tensor

from mlplab.data.info import DataInfo
from mlplab.data.preprocess import Preprocess, with_edges
from mlplab.data.splits import Rows, Splits
from mlplab.training.kernels.plan import GROUP, WORD, Inputs
from mlplab.training.steppers.matrices import Memory, round_up

_AT_ONCE = 128  # images, so that their copies as floats stay in the cache
_SAMPLE = 256  # training rows that are looked at
# An input that is zero this often has a mean of at most 4.4 deviations, so centring it after the
# product, as `Inputs.base` does, loses few digits.
_OFTEN = 0.05
_WORTH_SKIPPING = 0.9  # of the work, at most, must remain

Stored = tuple[np.ndarray, np.ndarray, np.ndarray]  # a `Block`'s pixels, numbers and targets


def before_scaling(x: Tensor, info: DataInfo) -> Tensor:
    """`Preprocess` up to the scaling, which the kernels do."""
    return torch.cat(list(map(with_edges, x.split(_AT_ONCE)))) if info.edges else x


def stored(rows: Rows, info: DataInfo) -> Stored:
    x = before_scaling(rows.x, info).reshape(len(rows.y) * info.in_features).contiguous()
    nothing, targets = np.empty(0), rows.y.float().flatten().contiguous().numpy()
    if x.numpy().dtype == np.uint8:
        return x.numpy(), nothing, targets
    return nothing, x.float().numpy(), targets


def plan_inputs(
    splits: Splits, batch_rows: int, pass_rows: int, memory: Memory, threads: int
) -> list[Inputs]:
    """For each thread. Its choices change last bits, so only the data and the batch size decide."""
    info, preprocess = splits.info, Preprocess(splits.info)
    width = info.in_features

    def for_each_input(values: np.ndarray, padding: float) -> np.ndarray:
        padded = np.full(round_up(width), padding, np.float32)
        padded[:width] = np.broadcast_to(values, info.network_shape).ravel()
        return padded

    offset = for_each_input(preprocess.offset.numpy(), 0)
    scale = for_each_input(preprocess.scale.numpy(), 1)
    x = splits.rows["train"].x
    sample = before_scaling(x[:: math.ceil(len(x) / _SAMPLE)], info).reshape(-1, width).numpy()
    is_zero = np.pad(sample == 0, [(0, 0), (0, len(offset) - width)], constant_values=True)
    base = np.where(is_zero.mean(0) >= _OFTEN, (0 - offset) / scale, 0)
    skippable = (is_zero & ((offset == 0) | (base != 0)))[:, : round_up(width, GROUP)]
    work = 1 - skippable.reshape(len(sample), -1, GROUP).all(2).mean() + base.any() / batch_rows
    skips = work <= _WORTH_SKIPPING

    # Evaluation takes as many rows at a time as there is room for, so at least 32. The last row is
    # for `base`, and an odd height also spreads the strips over the cache.
    rows = round_up(max(pass_rows, 32)) + 1
    words = math.ceil(rows / WORD) * math.ceil(width / GROUP)
    return [
        Inputs(
            x=memory.shared(("inputs", thread), rows, width),
            targets=memory.matrix(math.prod(splits.rows["train"].y.shape[1:]), rows),
            offset=offset,
            scale=scale,
            base=base.astype(memory.dtype) if skips and base.any() else memory.zeros(0),
            in_use=np.zeros(words if skips else 0, np.int64),
        )
        for thread in range(threads)
    ]
