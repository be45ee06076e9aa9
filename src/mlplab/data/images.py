"""Image data sets. torchvision supplies their addresses, checksums and folder layout."""

import contextlib
import struct
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import torch
from isal.igzip_lib import IsalError
from torch import Tensor

from mlplab.data import idx
from mlplab.data.download import download
from mlplab.data.module import ShiftAndFlip
from mlplab.data.splits import Dataset, Rows
from mlplab.errors import InputError


class ImageDataModule(ShiftAndFlip):
    """uint8 images, [channels, height, width], scaled to [0, 1] a batch at a time."""

    title: ClassVar[str]
    other_way: ClassVar[str] = ""

    def __init__(
        self, root: str | Path | None = None, mirror: str | None = None, **options: Any
    ) -> None:
        super().__init__(**options)
        self.root = idx.data_root(root)
        self.mirror = mirror

    @property
    def source(self) -> Any:
        """torchvision's class of the same name. It is slow to import, so only on demand."""
        from torchvision import datasets

        return getattr(datasets, self.title)

    def fetch(self, path: Path, md5: str, mirrors: list[str]) -> Path:
        if self.read_only:
            raise InputError(f"{self.title} is not in its folder, and only training downloads it.")
        mirrors = [self.mirror] if self.mirror else mirrors
        try:
            download([f"{url.rstrip('/')}/{path.name}" for url in mirrors], path, md5)
        except OSError as error:
            raise InputError(
                f"{self.title} is not in {path.parent}, and downloading {path.name} "
                f"failed ({error}).\nCopy the data set's files into that folder, or point "
                f"data.root at a torchvision data folder that has them{self.other_way}. "
                "data=spirals needs no download."
            ) from None
        return path


class IdxDataModule(ImageDataModule):
    """MNIST and its relatives: four IDX files, gzipped or not."""

    classes: ClassVar[list[str]]

    def load(self) -> Dataset:
        paths = list(map(self._find, idx.FILES))
        with ThreadPoolExecutor() as threads:
            train_x, train_y, test_x, test_y = threads.map(read_idx, paths)
        if len(train_x) != len(train_y) or len(test_x) != len(test_y):
            raise InputError(f"{paths[0].parent} has different numbers of images and labels")
        return Dataset(
            train=Rows(train_x[:, None], train_y.long()),
            test=Rows(test_x[:, None], test_y.long()),
            classes=self.classes,
        )

    def _find(self, name: str) -> Path:
        own = self.root / self.title / "raw"
        return idx.local_copy(self.root, self.title, name) or self.fetch(
            own / name, dict(self.source.resources)[name], self.source.mirrors
        )


def read_idx(path: Path) -> Tensor:
    try:
        raw = idx.contents(path)
        shape = struct.unpack_from(f">{raw[3]}I", raw, offset=4)
        return torch.tensor(np.frombuffer(raw, np.uint8, offset=4 + 4 * len(shape)).reshape(shape))
    except (OSError, EOFError, ValueError, IndexError, struct.error, IsalError) as error:  # type: ignore[misc]
        raise InputError(f"{path} is damaged ({error}). Delete it and run again.") from None


class FashionMNIST(IdxDataModule):
    title = "FashionMNIST"
    classes = ["T-shirt/top", "Trouser", "Pullover", "Dress", "Coat"]
    classes += ["Sandal", "Shirt", "Sneaker", "Bag", "Ankle boot"]
    other_way = ", or on Debian and Ubuntu run `apt install dataset-fashion-mnist`"


class MNIST(IdxDataModule):
    title = "MNIST"
    classes = [str(digit) for digit in range(10)]


class KMNIST(IdxDataModule):
    title = "KMNIST"
    classes = ["o", "ki", "su", "tsu", "na", "ha", "ma", "ya", "re", "wo"]


class CIFAR10(ImageDataModule):
    title = "CIFAR10"

    def load(self) -> Dataset:
        from torchvision.datasets.utils import check_integrity, extract_archive

        if (self.root / self.source.base_folder).is_dir():
            return self._read(self.root)
        archive = self.root / self.source.filename
        if not archive.is_file():
            self.fetch(archive, self.source.tgz_md5, [self.source.url.rpartition("/")[0]])
        if not check_integrity(archive, self.source.tgz_md5):
            raise InputError(f"{archive} is damaged. Delete it and run again.")
        # Unpacked aside and then renamed, so that nobody finds half of it.
        with tempfile.TemporaryDirectory(dir=None if self.read_only else self.root) as unpacked:
            extract_archive(archive, unpacked)
            dataset = self._read(Path(unpacked))
            if self.read_only:
                return dataset
            with contextlib.suppress(OSError):  # another process got there first
                Path(unpacked, self.source.base_folder).rename(self.root / self.source.base_folder)
        return dataset

    def _read(self, root: Path) -> Dataset:
        try:
            parts = [self.source(root, train=train) for train in (True, False)]
        except RuntimeError:
            folder = root / self.source.base_folder
            raise InputError(f"{folder} is damaged. Delete it and run again.") from None
        train, test = (
            Rows(
                torch.tensor(part.data).permute(0, 3, 1, 2).contiguous(), torch.tensor(part.targets)
            )
            for part in parts
        )
        return Dataset(train=train, test=test, classes=list(parts[0].classes))
