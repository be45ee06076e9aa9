"""Image files as pixels: the same for training on a folder and for `mlplab predict`."""

import os
import re
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from mlplab.errors import InputError

# Not every format that Pillow knows: it reads EPS, for one, by running Ghostscript.
FORMATS = ["PNG", "JPEG", "BMP", "GIF", "TIFF", "WEBP", "PPM"]
_HIDDEN = ".", "__MACOSX"
MAX_PIXELS = 40_000_000  # of one image, as it is decoded


def image_names(folder: Path) -> tuple[list[str], list[str]]:
    """The images anywhere below a folder, and the other files, each as `sub/folder/file`."""
    suffixes = tuple(s for s, name in Image.registered_extensions().items() if name in FORMATS)
    images: list[str] = []
    others: list[str] = []
    for name in sorted(_files_below(folder, "", []), key=lambda name: (natural_order(name), name)):
        (images if name.lower().endswith(suffixes) else others).append(name)
    return images, others


def _files_below(folder: Path, prefix: str, above: list[Path]) -> Iterator[str]:
    """Links are followed, unless they lead round in a circle. A broken one counts as a file."""
    if (real := folder.resolve()) in above:
        return
    try:
        entries = [entry for entry in os.scandir(folder) if not entry.name.startswith(_HIDDEN)]
        for entry in entries:
            if entry.is_dir():
                yield from _files_below(Path(entry), f"{prefix}{entry.name}/", [*above, real])
            elif entry.is_file() or not os.path.exists(entry):
                yield prefix + entry.name
    except OSError as error:
        raise InputError(f"{error.filename} cannot be read: {error.strerror}") from None


def stored_size(path: str) -> tuple[int, int] | None:
    """The height and width in an image's header, if it has one."""
    try:
        with _opened(path) as file:
            return file.height, file.width
    except InputError:
        return None


def read_image(path: Path | str, shape: Sequence[int]) -> tuple[np.ndarray, bool]:
    """uint8 pixels of this [channels, height, width], and whether they had to be resized."""
    channels, height, width = shape
    with _opened(path) as file:
        file.draft(None, (4 * width, 4 * height))  # a large JPEG is decoded small
        if file.width * file.height > MAX_PIXELS:
            size = f"{file.width:,} x {file.height:,}"
            raise ValueError(f"it has {size} pixels, and the limit is {MAX_PIXELS:,}")
        ImageOps.exif_transpose(file, in_place=True)
        image = _opaque(file).convert("L" if channels == 1 else "RGB")
    if resized := image.size != (width, height):
        image = image.resize((width, height), Image.Resampling.LANCZOS)
    return np.asarray(image).reshape(height, width, channels).transpose(2, 0, 1), resized


@contextmanager
def _opened(path: Path | str) -> Iterator[Image.Image]:
    try:
        with (
            warnings.catch_warnings(action="ignore", category=Image.DecompressionBombWarning),
            Image.open(path, formats=FORMATS) as file,
        ):
            yield file
    except Exception as error:  # Pillow has a different one for each kind of damage
        raise InputError(f"{path} cannot be read as an image ({error}).") from None


def _opaque(image: Image.Image) -> Image.Image:
    """As a viewer shows it: 8 bits a channel, and white behind whatever is transparent."""
    if image.mode.startswith("I"):  # Pillow's own conversion clips at 255
        return Image.fromarray((np.asarray(image).clip(0, 65535) >> 8).astype(np.uint8))
    if image.mode == "F":
        raise ValueError("its pixels are floats, whose range is unknown")
    if not image.has_transparency_data:
        return image
    return Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))


def natural_order(path: Path | str) -> list[str | int]:
    """2.png comes before 10.png."""
    return [int(part) if i % 2 else part for i, part in enumerate(re.split(r"(\d+)", str(path)))]
