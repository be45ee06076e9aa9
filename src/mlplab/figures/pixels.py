"""Pictures that are only pixels, and the counts behind a confusion matrix. Needs no matplotlib."""

import io
import math

import numpy as np
from PIL import Image


def is_image(shape: list[int]) -> bool:
    return len(shape) == 3 and shape[0] in (1, 3)


def to_rgb(images: np.ndarray) -> np.ndarray:
    """[n, channels, height, width], uint8 or on any scale, to uint8 [n, height, width, 3]."""
    if images.dtype != np.uint8:
        images = np.nan_to_num(images.astype(float), posinf=0, neginf=0)
        images = (255 * (images - images.min()) / (np.ptp(images) or 1)).astype(np.uint8)
    return images.transpose(0, 2, 3, 1).repeat(3 // images.shape[1], axis=3)


def signed(weights: np.ndarray) -> np.ndarray:
    """Like `to_rgb`, each on its own scale. One channel is blue below zero and red above."""
    weights = np.nan_to_num(weights, posinf=0, neginf=0)
    largest = np.abs(weights).max(axis=(1, 2, 3), keepdims=True)
    unit = weights / np.where(largest > 0, largest, 1)
    if unit.shape[1] == 1:
        unit = 1 - np.concatenate([-unit, np.abs(unit), unit], axis=1).clip(0) * 0.85
    else:
        unit = (unit + 1) / 2
    return to_rgb((255 * unit).astype(np.uint8))


def mosaic(tiles: np.ndarray) -> np.ndarray:
    """uint8 [n, height, width, 3], in a square grid with grey lines between."""
    count, height, width, _ = tiles.shape
    columns = math.ceil(math.sqrt(count))
    spare = -count % columns
    tiles = np.pad(tiles, [(0, spare), (0, 1), (0, 1), (0, 0)], constant_values=128)
    grid = tiles.reshape(-1, columns, height + 1, width + 1, 3).swapaxes(1, 2)
    return grid.reshape(-1, columns * (width + 1), 3)[:-1, :-1]


def png(image: np.ndarray) -> bytes:
    buffer = io.BytesIO()
    Image.fromarray(image).save(buffer, "png", compress_level=1)
    return buffer.getvalue()


def confusion_counts(true: np.ndarray, predicted: np.ndarray, most: int) -> tuple[np.ndarray, ...]:
    """The classes with most rows, up to `most`, and counts [true, predicted] among them.

    Where classes are left out, a last column counts the predictions of any of those.
    """
    size = int(max(true.max(), predicted.max())) + 1
    rows, guesses = np.bincount(true, minlength=size), np.bincount(predicted, minlength=size)
    seen = np.flatnonzero(rows + guesses)
    kept = np.sort(seen[np.argsort(-rows[seen], kind="stable")[:most]])
    position = np.full(size, len(kept))
    position[kept] = np.arange(len(kept))
    counts = np.zeros((len(kept) + 1, len(kept) + 1), dtype=int)
    np.add.at(counts, (position[true], position[predicted]), 1)
    return kept, counts[:-1] if len(kept) < len(seen) else counts[:-1, :-1]
