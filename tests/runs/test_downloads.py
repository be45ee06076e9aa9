"""A stranger's run never chooses where a download goes."""

import json
import shutil
from pathlib import Path

import pytest
from support import idx_files, read_json, write_files

from mlplab.data import CIFAR10

pytestmark = pytest.mark.usefixtures("no_workers")
MNIST = "-m data=mnist model.hidden_sizes=2 trainer.max_epochs=1"


@pytest.fixture
def asked(monkeypatch):
    """The files that mlplab has tried to download."""
    paths = []

    def download(urls, path, md5):
        paths.append(path)
        raise OSError("offline")

    monkeypatch.setattr("mlplab.data.images.download", download)
    return paths


@pytest.fixture
def needs_trust(mlplab, asked, tmp_path):
    def check(command):
        assert "pass --trust" in mlplab(command, 2).err
        assert not asked
        assert not Path("theirs").exists()
        mlplab(f"{command} --trust", 2)
        assert asked.pop().is_relative_to(tmp_path / "theirs")

    return check


def test_a_folder_in_the_record(train, needs_trust):
    write_files("theirs/MNIST/raw", idx_files())
    sweep = train(f"{MNIST} data.root=theirs")
    shutil.rmtree("theirs")
    for command in ("reproduce run/0", "refit run", "extend run seed=1"):
        needs_trust(command)
    (sweep / "0/result.json").unlink()
    needs_trust("resume run")


def test_a_folder_in_hydras_files(train, needs_trust):
    write_files("data/MNIST/raw", idx_files())
    config = train(MNIST) / "0/.hydra/config.yaml"
    shutil.rmtree("run/.backup")
    config.write_text(config.read_text().replace("root: null", "root: theirs"))
    needs_trust("extend run seed=1")


def test_a_folder_in_a_searchs_space(mlplab, train, needs_trust):
    write_files("data/MNIST/raw", idx_files())
    path = train(f"{MNIST} search=random search.trials=1 optimizer.lr=0.1,0.2") / "sweep.json"
    manifest = read_json(path)
    manifest["search"]["trials"], template = 2, manifest["space"]["templates"][""]
    template["data"]["root"] = "theirs"
    path.write_text(json.dumps(manifest))
    needs_trust("resume run")
    template["data"]["root"], template["trainer"]["default_root_dir"] = None, "theirs"
    path.write_text(json.dumps(manifest))
    assert "may write outside its folder" in mlplab("resume run", 2).err


def test_an_archive_is_not_unpacked_into_their_folder(monkeypatch):
    def extract(archive, folder):
        assert not Path(folder).is_relative_to(Path("theirs").absolute())
        Path(folder, "cifar-10-batches-py").mkdir()

    write_files("theirs", {"cifar-10-python.tar.gz": b""})
    monkeypatch.setattr("torchvision.datasets.utils.check_integrity", lambda *_: True)
    monkeypatch.setattr("torchvision.datasets.utils.extract_archive", extract)
    monkeypatch.setattr(CIFAR10, "_read", lambda *_: "rows")
    data = CIFAR10(root=Path("theirs").absolute())
    data.read_only = True
    assert data.load() == "rows"
    assert [path.name for path in Path("theirs").iterdir()] == ["cifar-10-python.tar.gz"]
