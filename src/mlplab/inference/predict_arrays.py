"""NumPy arrays as a model's inputs."""

from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from mlplab.data.info import DataInfo
from mlplab.errors import InputError


def takes_images(info: DataInfo) -> bool:
    """Whether it was trained on pixels from 0 to 255, with one channel or three."""
    return len(info.input_shape) == 3 and info.input_shape[0] in (1, 3) and info.pixels


def load_array(path: Path) -> np.ndarray:
    try:
        # Mapped, so that a header which claims more than the file holds allocates nothing.
        array = np.lib.format.open_memmap(path, mode="r")
    except (ValueError, OSError, OverflowError) as error:
        raise InputError(f"{path} is not a .npy array of numbers: {error}") from None
    if array.dtype.kind not in "buif" or not array.size:
        raise InputError(f"{path} holds no numbers: it is {array.dtype}, of shape {array.shape}")
    return np.asarray(array)


def as_inputs(source: Path, array: np.ndarray, info: DataInfo) -> Tensor:
    x = torch.from_numpy(np.array(_as_rows(source, array, info), np.float32, order="C"))
    if not len(x):
        raise InputError(f"{source} has no rows")
    if len(bad := x.flatten(1).isfinite().all(1).logical_not().nonzero()):
        raise InputError(f"{source}, row {int(bad[0]) + 1:,}: a value is missing or infinite")
    if not takes_images(info):
        return x
    if x.min() < 0 or x.max() > 255:
        raise InputError(
            f"{source} has values from {x.min():g} to {x.max():g}. Pixels run from 0 to 255, or "
            "as floats from 0 to 1; the model does its own scaling."
        )
    return x * 255 if array.dtype.kind in "bf" and x.max() <= 1 else x


def _as_rows(source: Path, array: np.ndarray, info: DataInfo) -> np.ndarray:
    shape = tuple(info.input_shape)
    layouts = [shape, (info.in_features,)]
    channels_last = (*shape[1:], shape[0])
    if takes_images(info):
        layouts += [channels_last, shape[1:]] if shape[0] == 1 else [channels_last]
    for rows in (array, array[None]):
        if rows.shape[1:] in layouts:
            moved = rows.shape[1:] == channels_last != shape
            return (np.moveaxis(rows, -1, 1) if moved else rows).reshape(-1, *shape)
    taken = " or ".join(f"(rows, {', '.join(map(str, s))})" for s in dict.fromkeys(layouts))
    raise InputError(f"{source} has the shape {array.shape}, and the model takes {taken}")
