"""Where the files of MNIST and its relatives are, and their bytes. Needs no torch."""

import os
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path

import platformdirs
from isal import igzip

FILES = [
    f"{part}-{kind}-ubyte.gz"
    for part in ("train", "t10k")
    for kind in ("images-idx3", "labels-idx1")
]
SYSTEM_COPIES = {"FashionMNIST": Path("/usr/share/datasets/fashion-mnist")}
_read_ahead: dict[Path, Future[bytes]] = {}


def data_root(root: str | Path | None) -> Path:
    root = root or os.environ.get("MLPLAB_DATA") or platformdirs.user_cache_dir("mlplab")
    return Path(root).expanduser()


def local_copy(root: Path, title: str, name: str) -> Path | None:
    folders = [root / title / "raw", root, SYSTEM_COPIES.get(title)]
    paths = [folder / n for folder in folders if folder for n in (name, Path(name).stem)]
    return next(filter(Path.is_file, paths), None)


def read_ahead(root: str | None, title: str) -> None:
    """Start unpacking on another core, which is idle while torch is imported."""
    thread = ThreadPoolExecutor(1)
    for path in filter(None, (local_copy(data_root(root), title, name) for name in FILES)):
        _read_ahead[path] = thread.submit(_unpacked, path)
    thread.shutdown(wait=False)


def contents(path: Path) -> bytes:
    return _read_ahead.pop(path).result() if path in _read_ahead else _unpacked(path)


def _unpacked(path: Path) -> bytes:
    return igzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
