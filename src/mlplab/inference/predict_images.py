"""Image files as a model's inputs."""

import itertools
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from mlplab.data.image_files import FORMATS, image_names, read_image
from mlplab.data.info import DataInfo
from mlplab.errors import InputError
from mlplab.text import counted, listed

_LIGHT_ON_DARK = ("FashionMNIST", "MNIST", "KMNIST")
_BATCH_FILES = 1024


class Images:
    def __init__(self, paths: Sequence[Path], info: DataInfo, invert: bool) -> None:
        self.info, self.invert = info, invert
        self.files: list[Path] = []
        self._skipped: list[str] = []
        self._resized = self._light = 0
        for path in paths:
            self.files += self._images_in(path) if path.is_dir() else [path]

    def batches(self) -> Iterator[Tensor]:
        files = iter(self.files)
        while batch := [self._read(path) for path in itertools.islice(files, _BATCH_FILES)]:
            yield torch.from_numpy(np.stack(batch))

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

    def _images_in(self, folder: Path) -> list[Path]:
        found, others = image_names(folder)
        self._skipped += [Path(name).name for name in others]
        if not found:
            raise InputError(f"{folder} holds no images ({', '.join(FORMATS)})")
        return [folder / name for name in found]

    def _read(self, path: Path) -> np.ndarray:
        try:
            pixels, resized = read_image(path, self.info.input_shape)
        except InputError as error:
            raise InputError(
                f"{error} This model, trained on {self.info.name}, takes images, folders of them, "
                "or one .npy or .npz file."
            ) from None
        if self.invert:
            pixels = 255 - pixels
        self._resized += resized
        self._light += bool(pixels[:, [0, 0, -1, -1], [0, -1, 0, -1]].mean() > 127)
        return pixels
