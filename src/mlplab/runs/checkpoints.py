"""Checkpoints: tensors and plain values only, so that opening one runs no code."""

import io
from pathlib import Path
from typing import Any

import torch

from mlplab.errors import InputError
from mlplab.runs.damage import check_contents
from mlplab.runs.files import Damaged, make_folder, open_file, write_atomically
from mlplab.text import printable


def save_checkpoint(path: Path, checkpoint: dict[str, Any]) -> None:
    buffer = io.BytesIO()  # torch reports a full disk as an unrelated RuntimeError
    torch.save(checkpoint, buffer)
    make_folder(path.parent)
    write_atomically(path, buffer.getbuffer())


def load_checkpoint(path: Path) -> dict[str, Any]:
    # Named from its trial's folder, since the message may end up in a report.
    name = printable(Path(*path.parts[-3:]))
    try:
        with open_file(path, nested=True) as file:
            check_contents(file, path)
            try:
                return torch.load(file, map_location="cpu", weights_only=True)
            except Exception as error:
                raise InputError(
                    f"{name} holds more than tensors and plain values ({type(error).__name__})"
                ) from None
    except Damaged as damage:
        raise InputError(
            f"{name} is damaged: {damage.reason}. `mlplab resume` on its run rebuilds it."
        ) from None
