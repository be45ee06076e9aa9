"""Image files as a model's inputs."""

import itertools
import re
import warnings
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import torch
from PIL import Image, ImageOps
from torch import Tensor

from mlplab.data.info import DataInfo
from mlplab.errors import InputError
from mlplab.text import counted, listed

# Not every format that Pillow knows: it reads EPS, for one, by running Ghostscript.
_FORMATS = ["PNG", "JPEG", "BMP", "GIF", "TIFF", "WEBP", "PPM"]
_LIGHT_ON_DARK = ("FashionMNIST", "MNIST", "KMNIST")
_BATCH_FILES = 1024
MAX_PIXELS = 40_000_000  # of one image, as it is decoded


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
        suffixes = {s for s, name in Image.registered_extensions().items() if name in _FORMATS}
        found = []
        for path in sorted(folder.rglob("*"), key=_natural_order):
            hidden = any(part.startswith(".") for part in path.relative_to(folder).parts)
            if path.is_file() and not hidden:
                if path.suffix.lower() in suffixes:
                    found.append(path)
                else:
                    self._skipped.append(path.name)
        if not found:
            raise InputError(f"{folder} holds no images ({', '.join(_FORMATS)})")
        return found

    def _read(self, path: Path) -> np.ndarray:
        channels, height, width = self.info.input_shape
        try:
            with (
                warnings.catch_warnings(action="ignore", category=Image.DecompressionBombWarning),
                Image.open(path, formats=_FORMATS) as file,
            ):
                file.draft(None, (4 * width, 4 * height))  # a large JPEG is decoded small
                if file.width * file.height > MAX_PIXELS:
                    size = f"{file.width:,} x {file.height:,}"
                    raise ValueError(f"it has {size} pixels, and the limit is {MAX_PIXELS:,}")
                image = _opaque(ImageOps.exif_transpose(file)).convert(["L", "RGB"][channels > 1])
        except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
            raise InputError(
                f"{path} cannot be read as an image ({error}). This model, trained on "
                f"{self.info.name}, takes images, folders of them, or one .npy array."
            ) from None
        if image.size != (width, height):
            self._resized += 1
            image = image.resize((width, height), Image.Resampling.LANCZOS)
        pixels = np.asarray(ImageOps.invert(image) if self.invert else image)
        self._light += bool(pixels[[0, 0, -1, -1], [0, -1, 0, -1]].mean() > 127)
        return pixels.reshape(height, width, channels).transpose(2, 0, 1)


def _opaque(image: Image.Image) -> Image.Image:
    """As a viewer shows it: 8 bits a channel, and white behind whatever is transparent."""
    if image.mode.startswith("I"):  # Pillow's own conversion clips at 255
        return Image.fromarray((np.asarray(image).clip(0, 65535) >> 8).astype(np.uint8))
    if image.mode == "F":
        raise ValueError("its pixels are floats, whose range is unknown")
    if not image.has_transparency_data:
        return image
    return Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))


def _natural_order(path: Path) -> list[str | int]:
    """2.png comes before 10.png."""
    return [int(part) if i % 2 else part for i, part in enumerate(re.split(r"(\d+)", str(path)))]
