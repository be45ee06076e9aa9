"""What a loaded model accepts. Anything that could mean two things is refused, never guessed."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from mlplab.data.info import DataInfo
from mlplab.errors import InputError


def is_table(info: DataInfo) -> bool:
    return "columns" in info.details


def as_batch(x: Any, shape: list[int], pixels: bool) -> Tensor:
    """`x` as a tensor of [rows, *shape]."""
    if not isinstance(x, Tensor):
        try:
            array = np.array(x)
            dtype = float if array.dtype == object and array.ndim else array.dtype.newbyteorder("=")
            x = torch.from_numpy(array.astype(dtype, copy=False))
        except (TypeError, ValueError) as error:
            raise InputError(
                f"The model takes a tensor, an array or nested lists of numbers, of shape "
                f"{_batch_of(shape)}, and cannot use this {type(x).__name__}: {error}"
            ) from None
    x = _with_shape(x, shape)
    if pixels:
        _check_pixels(x)
    elif x.dtype == torch.uint8 and len(shape) > 1:
        raise InputError(
            "The model was trained on floats, not on uint8 pixels: scale these as its training "
            "data was scaled"
        )
    return x


def _with_shape(x: Tensor, shape: list[int]) -> Tensor:
    found = list(x.shape)
    if found[1:] == shape:
        return x
    if len(shape) == 3 and [1, *found[1:]] == shape:  # as torchvision stores grey images
        return x[:, None]
    hint = ""
    if found == shape or [1, *found] == shape:
        hint = " For one example, pass x[None]."
    elif len(found) == 4 and [found[3], *found[1:3]] == shape:
        hint = " Its channels come first: pass x.permute(0, 3, 1, 2)."
    raise InputError(f"The model takes a batch of shape {_batch_of(shape)}, not {found}.{hint}")


def _check_pixels(x: Tensor) -> None:
    if x.dtype == torch.uint8:
        return
    if x.is_floating_point() or x.is_complex() or x.dtype == torch.bool:
        raise InputError(
            f"The model takes pixels as whole numbers from 0 to 255, and scales them itself; these "
            f"are {x.dtype}. For floats from 0 to 1, pass (x * 255).round().to(torch.uint8)."
        )
    if (x.long() != x.to(torch.uint8)).any():
        low, high = x.long().aminmax()
        raise InputError(f"The model takes pixels from 0 to 255; these run from {low} to {high}")


def _batch_of(shape: list[int]) -> str:
    return f"[rows, {', '.join(map(str, shape))}]"
