"""Image files as a model's inputs."""

import itertools
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from mlplab.data.image_cache import Decoded, decode
from mlplab.data.image_files import FORMATS, image_names
from mlplab.data.info import DataInfo
from mlplab.errors import InputError
from mlplab.text import counted, listed

_LIGHT_ON_DARK = ("FashionMNIST", "MNIST", "KMNIST")
_BATCH_FILES = 1024


class Images:
    def __init__(self, paths: Sequence[Path], info: DataInfo, invert: bool) -> None:
        self.info, self.invert = info, invert
        self.files: list[str] = []
        self._skipped: list[str] = []
        self._resized = self._light = 0
        for path in paths:
            self.files += self._images_in(path) if path.is_dir() else [str(path)]

    def batches(self) -> Iterator[Tensor]:
        images = map(self._pixels, decode(self.files, self.info.input_shape))
        while batch := list(itertools.islice(images, _BATCH_FILES)):
            x = 255 - np.stack(batch) if self.invert else np.stack(batch)
            corners = x[:, :, [0, 0, -1, -1], [0, -1, 0, -1]]
            self._light += int((corners.mean((1, 2)) > 127).sum())
            yield torch.from_numpy(x)

    def notes(self) -> list[str]:
        """What reading the batches has shown."""
        notes = []
        if self._skipped:
            count = counted(len(self._skipped), "file")
            notes.append(f"skipped {count} that are not images: {listed(self._skipped, 3)}")
        if self._resized:
            _, height, width = self.info.input_shape
            notes.append(f"resized {counted(self._resized, 'image')} to {width}x{height}")
        if self.info.name in _LIGHT_ON_DARK and 2 * self._light > len(self.files):
            notes.append(
                f"{self.info.name} has dark backgrounds and these have light ones: "
                f"try {'without' if self.invert else 'with'} --invert"
            )
        return notes

    def _images_in(self, folder: Path) -> list[str]:
        found, others = image_names(folder)
        self._skipped += [Path(name).name for name in others]
        if not found:
            raise InputError(f"{folder} holds no images ({', '.join(FORMATS)})")
        return [str(folder / name) for name in found]

    def _pixels(self, image: Decoded) -> np.ndarray:
        if isinstance(image, InputError):
            raise InputError(
                f"{image} This model, trained on {self.info.name}, takes images, folders of them, "
                "or one .npy or .npz file."
            )
        pixels, resized = image
        self._resized += resized
        return pixels
