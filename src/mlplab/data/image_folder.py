"""The datamodule for image files, with a folder for each class."""

import hashlib
import os
import re
from collections.abc import Hashable, Sequence
from dataclasses import astuple, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from mlplab.data.holdout import Holdout
from mlplab.data.image_cache import decode_all
from mlplab.data.image_files import FORMATS, image_names, natural_order, stored_size
from mlplab.data.info import SPLIT_NAMES, Split
from mlplab.data.labelled import Contents, LabelledFiles, Part
from mlplab.data.module import check_memory
from mlplab.data.splits import Dataset
from mlplab.errors import InputError
from mlplab.text import counted, listed

_USUAL_SIDE = 32
_SMALL = 64 * 64  # pixels: images that share a size of at most this keep it
_SAMPLE = 100


class _File(NamedTuple):
    path: str
    label: str
    name: str  # its path within its class's folder


class ImageFolder(LabelledFiles):
    """Takes the keys of conf/data/image_folder.yaml as arguments."""

    def __init__(
        self,
        path: str | Path,
        size: int | Sequence[int] | None = None,
        channels: int | None = None,
        **options: Any,
    ) -> None:
        super().__init__(path, **options)
        self.size = (size, size) if isinstance(size, int) else tuple(size or ())
        self.channels = channels

    def reading(self) -> tuple[Hashable, ...]:
        return self.size, self.channels

    def read(self) -> Contents:
        notes: list[str] = []
        splits = self._files(notes)
        files = [file for found in splits.values() for file in found]
        paths = [file.path for file in files]
        classes = sorted({file.label for file in files}, key=natural_order)
        numbers = {label: number for number, label in enumerate(classes)}
        y = np.array([numbers[file.label] for file in files], np.int64)
        groups = self._groups(files, notes) if self.group else None

        height, width = self.size or _usual_size(paths)
        shape = self.channels or 3, height, width
        what = f"{self.path}: {counted(len(paths), 'image')} of {width}x{height} pixels"
        needed = 2 * len(paths) * shape[0] * height * width  # as decoded, and as split
        check_memory(what, needed, "Give a smaller data.size, or data.channels=1.")
        x = decode_all(self.path, paths, shape, write=not self.read_only)
        if not self.channels and all((image == image[0]).all() for image in x):
            x = x[:, :1].copy()
        colour = "grey" if x.shape[1] == 1 else "colour"
        notes.insert(0, f"{len(classes):,} classes, as {colour} images of {width}x{height} pixels")

        parts, start = {}, 0
        for split, found in splits.items():
            rows = slice(start, start := start + len(found))
            parts[split] = Part(x[rows], y[rows], None if groups is None else groups[rows])
        names = [(file.label, file.name, os.path.getsize(file.path)) for file in files]
        details = {"split": _hash(names, [*map(len, splits.values())])}
        return Contents(parts, classes, notes, details, paths)

    def _divide(self, dataset: Dataset, holdout: Holdout) -> Dataset:
        """The split is named after files, not pixels, so that sizes share a leaderboard table."""
        settings = replace(holdout, fold=None, train_fraction=None, label_noise=None)
        split = _hash(dataset.details["split"], self.group, astuple(settings))
        dataset = super()._divide(dataset, holdout)
        return replace(dataset, details=dataset.details | {"split": split})

    def _files(self, notes: list[str]) -> dict[Split, list[_File]]:
        if not self.path.is_dir():
            problem = " is not a folder" if self.path.exists() else ": no such folder"
            raise InputError(f"{self.path}{problem}")
        images, others = image_names(self.path)
        folders = _split_folders(images)
        used = {folder: split for split, folder in folders.items()}
        splits: dict[Split, list[_File]] = {split: [] for split in folders}
        loose = []
        for name in images:
            top, _, below = name.partition("/")
            split, rest = ("train", name) if "" in used else (used.get(top), below)
            label, _, within = rest.partition("/")
            if split and within:
                splits[split].append(_File(f"{self.path}/{name}", label, within))
            else:
                loose.append(name)
        if others:
            notes.append(f"skipped {counted(len(others), 'file')}, not images: {listed(others, 3)}")
        if loose:
            count = counted(len(loose), "image")
            notes.append(f"skipped {count} outside the class folders: {listed(loose, 3)}")
        if len(labels := {file.label for file in splits["train"]}) < 2:
            inner = self.path / folders["train"]
            found = f"only {labels.pop()!r} does" if labels else "none does"
            raise InputError(
                f"{inner} needs a folder for each class, such as cat/1.png and dog/1.png. At "
                f"least two must hold images ({', '.join(FORMATS)}), and {found}."
            )
        return {split: files for split, files in splits.items() if files}

    def _groups(self, files: list[_File], notes: list[str]) -> np.ndarray:
        """An image whose name does not match is a group by itself."""
        try:
            pattern = re.compile(r"^([^/]+)/" if self.group == "folder" else str(self.group))
        except re.error as error:
            raise InputError(
                f"data.group={self.group}: not a regular expression ({error})"
            ) from None
        matches = [pattern.search(file.name) for file in files]
        keys = [match and match[min(1, pattern.groups)] for match in matches]
        if not (found := set(filter(None, keys))):
            raise InputError(
                f"data.group={self.group}: no image has such a group. It is looked for in an "
                f"image's path within its class's folder, such as {files[0].name!r}."
            )
        notes.append(f"{counted(len(found), 'group')}, each of which stays in one split")
        numbers = {key: number for number, key in enumerate(sorted(found))}
        return np.array([numbers[key] if key else -1 - row for row, key in enumerate(keys)])


def _hash(*facts: Any) -> str:
    return hashlib.sha256(ascii(facts).encode()).hexdigest()


def _split_folders(images: list[str]) -> dict[Split, str]:
    """A folder named `train` may be a class. As a split, it is alone or beside another split."""
    tops = {name.partition("/")[0] for name in images if "/" in name}
    found: dict[Split, str] = {}
    for split, words in SPLIT_NAMES.items():
        for top in sorted(tops, key=lambda top: (len(top), top)):
            if top not in found.values() and set(re.findall("[a-z]+", top.lower())) & set(words):
                found.setdefault(split, top)
    nested = {name.partition("/")[0] for name in images if name.count("/") > 1}
    if found.get("train") in nested and (len(found) > 1 or len(tops) == 1):
        return found
    return {"train": ""}


def _usual_size(paths: list[str]) -> tuple[int, int]:
    sizes = set(filter(None, map(stored_size, paths[:: 1 + len(paths) // _SAMPLE])))
    if len(sizes) == 1:
        [(height, width)] = sizes
        if height * width <= _SMALL:
            return height, width
    return _USUAL_SIDE, _USUAL_SIDE
