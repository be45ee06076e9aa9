"""The arrays in a .npz file, found by their usual names. No pickle is ever loaded."""

import math
import re
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import IO, NamedTuple

import numpy as np
from numpy.lib import format as npy

from mlplab.data.info import SPLIT_NAMES, Split
from mlplab.errors import InputError
from mlplab.text import listed

# np.savez(FILE, x, y) names its arrays arr_0 and arr_1.
INPUTS = ["x", "inputs", "input", "data", "images", "image", "imgs", "features", "arr_0"]
LABELS = ["y", "labels", "label", "targets", "target", "outputs", "output", "arr_1"]
GROUPS = ["groups", "group"]
NAMES = ["class_names", "target_names", "label_names", "classes"]


class ArrayHeader(NamedTuple):
    shape: tuple[int, ...]
    dtype: np.dtype

    @property
    def size(self) -> int:
        return math.prod(self.shape)


class Npz:
    def __init__(self, path: Path) -> None:
        self.path = path
        if not path.is_file():
            raise InputError(f"{path} is not a file" if path.exists() else f"{path}: no such file")
        try:
            with zipfile.ZipFile(path) as archive:
                self.names = [n[:-4] for n in archive.namelist() if n.endswith(".npy")]
            if not self.names:
                raise zipfile.BadZipFile("it holds no arrays")
        except (OSError, zipfile.BadZipFile) as error:
            raise InputError(
                f"{path} cannot be read as a .npz file ({error}). "
                "np.savez(FILE, x=inputs, y=labels) writes one. For a CSV file, use data=table."
            ) from None
        self.unused = list(self.names)

    def find(self, spellings: Sequence[str]) -> str | None:
        """The array with the first of these names, whatever its capitals and punctuation."""
        for spelling in spellings:
            found = [name for name in self.names if _plain(name) == _plain(spelling)]
            if found:
                return spelling if spelling in found else found[0]
        return None

    def find_by_split(self, spellings: Sequence[str]) -> dict[Split, str]:
        """For `x`, these are x_train or train_x and so on. A bare `x` holds training rows."""
        found = {}
        for split, words in SPLIT_NAMES.items():
            names = [n for s in spellings for word in words for n in (s + word, word + s)]
            if name := self.find([*names, *spellings] if split == "train" else names):
                found[split] = name
        return found

    def header(self, name: str) -> ArrayHeader:
        """Read without unpacking the array."""
        with self._open(name) as file:
            if npy.read_magic(file) == (1, 0):
                shape, _, dtype = npy.read_array_header_1_0(file)
            else:
                shape, _, dtype = npy.read_array_header_2_0(file)
        return ArrayHeader(shape, dtype)

    def read(self, name: str) -> np.ndarray:
        if self.header(name).dtype.hasobject:
            raise InputError(
                f"{self.path}: {name} holds Python objects, and loading those could run code. "
                f"Save {name}.astype(str) or {name}.astype(float), with rows of one shape."
            )
        self.unused = [other for other in self.unused if other != name]
        with self._open(name) as file:
            return npy.read_array(file, allow_pickle=False)

    def label_names(self) -> list[str]:
        """Of the classes or the targets, if the file gives them."""
        if not (name := self.find(NAMES)) or self.header(name).dtype.hasobject:
            return []
        return self.read(name).ravel().astype(str).tolist()

    def contents(self) -> str:
        return f"It holds {listed(self.names, 12)}."

    @contextmanager
    def _open(self, name: str) -> Iterator[IO[bytes]]:
        try:
            with zipfile.ZipFile(self.path) as archive, archive.open(f"{name}.npy") as file:
                yield file
        except (OSError, ValueError, EOFError, RuntimeError, zipfile.BadZipFile, zlib.error) as e:
            raise InputError(f"{self.path}: the array {name} is damaged ({e})") from None


def _plain(name: str) -> str:
    return re.sub(r"[\W_]", "", name.lower())
