"""Downloads, against a server of our own on loopback."""

import hashlib
import io
import pickle
import socket
import tarfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest
from support import idx_files, result
from torchvision import datasets

from mlplab.data import CIFAR10, MNIST, download


def md5(content):
    return hashlib.md5(content).hexdigest()


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests.append(self.path)
        if self.server.detours:
            status, seconds = self.server.detours.pop(0)
            time.sleep(seconds)
            self.send_response(status)
            self.send_header("Location", self.path)
            self.end_headers()
            return
        content = self.server.files[self.path[1:]]
        self.send_response(200)
        self.send_header("Content-Length", len(content))
        self.end_headers()
        self.server.send(self.wfile, content)

    def log_message(self, *_):
        pass


@pytest.fixture
def server(monkeypatch):
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.files, server.requests, server.detours = idx_files(), [], []
        server.send = lambda file, content: file.write(content)
        server.url = f"http://127.0.0.1:{server.server_port}"
        checksums = [(name, md5(content)) for name, content in server.files.items()]
        monkeypatch.setattr(datasets.MNIST, "resources", checksums)
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


def files_in(folder):
    return sorted(
        path.name for path in folder.rglob("*") if path.is_file() and path.name != ".lock"
    )


def test_it_downloads_once_with_a_progress_bar(mlplab, server, tmp_path):
    command = f"train data=mnist data.mirror={server.url} trainer.max_epochs=1 watch=false"
    assert "Downloading train-images-idx3-ubyte.gz" in mlplab(command).err
    mlplab(command)
    assert len(server.requests) == 4
    assert files_in(tmp_path / "data") == sorted(server.files)


def test_simultaneous_loads_share_one_download(server):
    server.send = lambda file, content: (time.sleep(0.05), file.write(content))
    with ThreadPoolExecutor() as threads:
        hashes = set(threads.map(lambda _: MNIST(mirror=server.url).info.hash, range(3)))
    assert len(hashes) == 1
    assert len(server.requests) == 4


@pytest.mark.parametrize(
    ("detours", "retries"),
    [([(302, 0), (302, 0.7), (302, 0.7)], 0), ([(503, 0), (429, 0)], 2), ([(302, 0.8)], 1)],
    ids=["slow redirects", "busy", "slow to answer"],
)
def test_a_slow_or_busy_host_is_waited_for(server, monkeypatch, capfd, detours, retries):
    monkeypatch.setattr(download, "CONNECT_SECONDS", 0.6)
    server.detours = detours
    assert MNIST(mirror=server.url).info.rows["test"] == 60
    assert capfd.readouterr().err.count("Trying again") == retries


def test_a_missing_file_is_asked_for_once(mlplab, server):
    server.detours = [(404, 0)]
    assert "404" in mlplab(f"train data=mnist data.mirror={server.url}", status=2).err
    assert len(server.requests) == 1


@pytest.mark.parametrize(
    ("send", "cause"),
    [
        (lambda file, content: file.write(content[::-1]), "its checksum is"),
        (lambda file, content: file.write(content[:100]), "bytes early"),
        (lambda file, content: (file.write(content[:100]), time.sleep(1)), "timed out"),
    ],
    ids=["corrupt", "cut short", "stalled"],
)
def test_a_bad_download_leaves_nothing(mlplab, server, tmp_path, monkeypatch, send, cause):
    monkeypatch.setattr(download, "STALL_SECONDS", 0.15)
    server.send = send
    assert cause in mlplab(f"train data=mnist data.mirror={server.url}", status=2).err
    assert files_in(tmp_path) == []


@pytest.mark.parametrize("listening", [False, True], ids=["refused", "silent"])
def test_offline_it_says_what_is_missing_and_how_to_get_it(mlplab, monkeypatch, listening):
    monkeypatch.setattr(download, "CONNECT_SECONDS", 0.05)
    monkeypatch.setattr("mlplab.data.idx.SYSTEM_COPIES", {})
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with socket.socket() as port:
        port.bind(("127.0.0.1", 0))
        if listening:
            port.listen()
        error = mlplab(f"train data.mirror=http://127.0.0.1:{port.getsockname()[1]}", status=2).err
    for words in ("FashionMNIST is not in", "train-images", "data.root", "dataset-fashion-mnist"):
        assert words in error


def test_cifar10_is_fetched_unpacked_and_trained_on(train, server, monkeypatch, tmp_path):
    pixels = np.random.default_rng(0).integers(0, 256, (20, 3072), dtype=np.uint8)
    batch = pickle.dumps({"data": pixels, "labels": list(range(10)) * 2})
    meta = pickle.dumps({"label_names": list("abcdefghij")})
    archive = io.BytesIO()
    with tarfile.open(fileobj=archive, mode="w:gz") as tar:
        for name, content in {
            "data_batch_1": batch,
            "test_batch": batch,
            "batches.meta": meta,
        }.items():
            member = tarfile.TarInfo(f"cifar-10-batches-py/{name}")
            member.size = len(content)
            tar.addfile(member, io.BytesIO(content))
    server.files = {"cifar-10-python.tar.gz": archive.getvalue()}
    source = datasets.CIFAR10
    monkeypatch.setattr(source, "tgz_md5", md5(archive.getvalue()))
    monkeypatch.setattr(source, "train_list", [["data_batch_1", md5(batch)]])
    monkeypatch.setattr(source, "test_list", [["test_batch", md5(batch)]])
    monkeypatch.setitem(source.meta, "md5", md5(meta))

    run = train(f"data=cifar10 data.mirror={server.url} trainer.max_epochs=1")
    assert result(run)["status"] == "finished"
    images = CIFAR10(mirror=server.url).load().test.x
    assert np.array_equal(images.numpy(), pixels.reshape(20, 3, 32, 32))
    assert len(server.requests) == 1
