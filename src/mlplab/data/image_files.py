"""Image files as pixels: the same for training on a folder and for `mlplab predict`."""

import os
import re
import warnings
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from mlplab.errors import InputError

# Not every format that Pillow knows: it reads EPS, for one, by running Ghostscript.
FORMATS = ["PNG", "JPEG", "BMP", "GIF", "TIFF", "WEBP", "PPM"]
MAX_PIXELS = 40_000_000  # of one image, as it is decoded


def find_images(folder: Path) -> tuple[list[Path], list[Path]]:
    """The images anywhere below a folder, and the other files. Hidden ones count as neither."""
    suffixes = {s for s, name in Image.registered_extensions().items() if name in FORMATS}
    paths = []
    for parent, folders, names in os.walk(folder):
        folders[:] = [name for name in folders if not name.startswith(".")]
        paths += [Path(parent, name) for name in names if not name.startswith(".")]
    paths = sorted(filter(Path.is_file, paths), key=natural_order)
    images = [path for path in paths if path.suffix.lower() in suffixes]
    return images, [path for path in paths if path.suffix.lower() not in suffixes]


def read_image(path: Path, shape: Sequence[int]) -> tuple[np.ndarray, bool]:
    """uint8 pixels of this [channels, height, width], and whether they had to be resized."""
    channels, height, width = shape
    try:
        with (
            warnings.catch_warnings(action="ignore", category=Image.DecompressionBombWarning),
            Image.open(path, formats=FORMATS) as file,
        ):
            file.draft(None, (4 * width, 4 * height))  # a large JPEG is decoded small
            if file.width * file.height > MAX_PIXELS:
                size = f"{file.width:,} x {file.height:,}"
                raise ValueError(f"it has {size} pixels, and the limit is {MAX_PIXELS:,}")
            image = _opaque(ImageOps.exif_transpose(file)).convert("L" if channels == 1 else "RGB")
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
        raise InputError(f"{path} cannot be read as an image ({error}).") from None
    if resized := image.size != (width, height):
        image = image.resize((width, height), Image.Resampling.LANCZOS)
    return np.asarray(image).reshape(height, width, channels).transpose(2, 0, 1), resized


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
