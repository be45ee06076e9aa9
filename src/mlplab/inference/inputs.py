"""The arrays that a loaded model accepts, from Python and from files.

The rules are the same for both. Where an array needs another shape or scale, a caller in Python is
told how to convert it, and a file is converted.
"""

from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from mlplab.data.info import SPLIT_NAMES, DataInfo
from mlplab.data.npz import INPUTS, LABELS, Npz
from mlplab.errors import InputError


def is_table(info: DataInfo) -> bool:
    return "columns" in info.details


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


def arrays_in(file: Npz, settings: dict[str, Any], labelled: bool) -> tuple[list[str], list[str]]:
    """The names of a file's inputs and, if `labelled`, its labels; and notes.

    `settings` is the `data` section that was trained with. Of several splits, the test rows count.
    """
    wanted = {"inputs": INPUTS, "target": LABELS} if labelled else {"inputs": INPUTS}
    found = [
        file.find_by_split([settings[key], *usual] if settings.get(key) else usual)
        for key, usual in wanted.items()
    ]
    splits = [s for s in reversed(SPLIT_NAMES) if all(s in names for names in found)]
    if not splits:
        needed = "arrays named x and y" if labelled else "an array named x"
        raise InputError(f"{file.path} needs {needed}, or the like. {file.contents()}")
    used = [names[splits[0]] for names in found]
    return used, [f"used {' and '.join(used)} of {file.path.name}"] if len(splits) > 1 else []


def as_batch(x: Any, info: DataInfo, file: Path | None = None) -> Tensor:
    """`x` as a tensor of [rows, *input_shape]. `file` is where it was read from, if anywhere."""
    x = _with_shape(x if isinstance(x, Tensor) else _as_tensor(x, info), info, file)
    if file and not len(x):
        raise InputError(f"{file} has no rows")
    if file and (row := first_not_finite(x)) is not None:
        raise InputError(f"{file}, row {row + 1:,}: a value is missing or infinite")
    if info.pixels:
        return _as_pixels(x, info, file)
    if x.dtype == torch.uint8 and len(info.input_shape) > 1:
        raise InputError(
            "The model was trained on floats, not on uint8 pixels: scale these as its training "
            "data was scaled"
        )
    return x


def first_not_finite(x: Tensor) -> int | None:
    """The first row that holds NaN or an infinity."""
    found = x.isfinite().logical_not().nonzero()
    return int(found[0, 0]) if len(found) else None


def _as_tensor(x: Any, info: DataInfo) -> Tensor:
    try:
        array = x.toarray() if hasattr(x, "toarray") else np.array(x)  # it may be sparse
        dtype = float if array.dtype == object and array.ndim else array.dtype.newbyteorder("=")
        return torch.from_numpy(array.astype(dtype, copy=False))
    except (TypeError, ValueError) as error:
        raise InputError(
            f"The model takes a tensor, an array or nested lists of numbers, of shape "
            f"{_batch_shape(info)}, and cannot use this {type(x).__name__}: {error}"
        ) from None


def _with_shape(x: Tensor, info: DataInfo, file: Path | None) -> Tensor:
    batch, fix = _rearranged(x, info)
    if batch is None and (batch := _rearranged(x[None], info)[0]) is not None:
        fix = " For one example, pass x[None]."
    if batch is not None and (file or not fix):
        return batch
    model = f"{file}: the model" if file else "The model"
    raise InputError(
        f"{model} takes a batch of shape {_batch_shape(info)}, not {list(x.shape)}.{fix}"
    )


def _rearranged(x: Tensor, info: DataInfo) -> tuple[Tensor | None, str]:
    """A batch in the model's own layout, and the advice for a caller who must convert it."""
    found, shape = list(x.shape[1:]), info.input_shape
    if found == shape:
        return x, ""
    if x.ndim and [1, *found] == shape and len(shape) != 2:  # grey images, or a lone input
        return x[:, None], ""
    if len(shape) == 3 and found == [*shape[1:], shape[0]]:
        fix = " Its channels come first: pass x.permute(0, 3, 1, 2)."
        return x.permute(0, 3, 1, 2), "" if info.details.get("channels_last") else fix
    if found == [info.stored_inputs]:
        return x.reshape(-1, *shape), f" For flat rows, pass x.reshape{(-1, *shape)}."
    return None, ""


def _as_pixels(x: Tensor, info: DataInfo, file: Path | None) -> Tensor:
    if x.dtype == torch.uint8 or not len(x):
        return x
    whole = not (x.is_floating_point() or x.is_complex() or x.dtype == torch.bool)
    if not (whole or file):
        raise InputError(
            f"The model takes pixels as whole numbers from 0 to 255, and scales them itself; these "
            f"are {x.dtype}. For floats from 0 to 1, pass (x * 255).round().to(torch.uint8)."
        )
    x = x.float()
    low, high = x.aminmax()
    if low < 0 or high > 255:
        raise InputError(
            f"Pixels run from 0 to 255, and the model does its own scaling; these run from "
            f"{low:g} to {high:g}"
        )
    return x * 255 if takes_images(info) and not whole and high <= 1 else x


def _batch_shape(info: DataInfo) -> str:
    return f"[rows, {', '.join(map(str, info.input_shape))}]"
