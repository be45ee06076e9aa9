"""Checkpoints: tensors and plain values only, so that opening one runs no code."""

import io
from pathlib import Path
from typing import Any

import torch

from mlplab.errors import InputError
from mlplab.runs.files import write_atomically


def save_checkpoint(path: Path, checkpoint: dict[str, Any]) -> None:
    buffer = io.BytesIO()  # torch reports a full disk as an unrelated RuntimeError
    torch.save(checkpoint, buffer)
    path.parent.mkdir(exist_ok=True)
    write_atomically(path, buffer.getbuffer())


def load_checkpoint(path: Path) -> dict[str, Any]:
    if not path.is_file():
        raise InputError(f"{path} does not exist")
    try:
        return torch.load(path, map_location="cpu", weights_only=True)
    except Exception as error:
        raise InputError(
            f"{path} is damaged, or holds more than tensors and plain values "
            f"({type(error).__name__})"
        ) from None
