import gc
import multiprocessing
import os
import pickle
import shlex
from functools import cache
from pathlib import Path

os.environ.setdefault("GOMP_SPINCOUNT", "1000")  # as the command does, before torch loads

import pytest
import torch
from hypothesis import HealthCheck, Phase, settings
from omegaconf import OmegaConf, grammar_parser
from support import FASHION_MNIST, Completed, train_in_this_process

from mlplab import cli

gc.set_threshold(100_000)  # with torch loaded, a full collection takes a fifth of a second
settings.register_profile(
    "seeded",
    derandomize=True,
    phases=[Phase.explicit, Phase.generate],  # shrinking a case that trains takes minutes
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture(autouse=True, scope="session")
def _forkable():
    """After an export, a first backward pass would start threads, and workers would be spawned."""
    torch.ones(1, requires_grad=True).backward()


@pytest.fixture(autouse=True, scope="session")
def _each_text_parsed_once():
    """Parsing the same YAML and `${...}` again is nearly half of each of Hydra's compositions."""
    load, parsed = OmegaConf.load, {}

    def load_once(file):
        if not hasattr(file, "read"):
            return load(file)
        if (text := file.read()) not in parsed:
            file.seek(0)
            parsed[text] = pickle.dumps(load(file))
        return pickle.loads(parsed[text])

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(OmegaConf, "load", staticmethod(load_once))
        patch.setattr("omegaconf.base.parse", cache(grammar_parser.parse))
        yield


@pytest.fixture(autouse=True)
def _sandbox(tmp_path, monkeypatch):
    """Each test has its own working directory and data folder, and can import own_code.py."""
    tests = Path(__file__).parent
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MLPLAB_DATA", str(tmp_path / "data"))
    monkeypatch.setenv("PYTHONPATH", str(tests), prepend=os.pathsep)


@pytest.fixture(autouse=True)
def _no_process_left():
    """A test that fails while its fork is training would otherwise keep pytest from ending."""
    yield
    for process in multiprocessing.active_children():
        process.kill()


@pytest.fixture
def mlplab(capfd):
    """Run a command line through the CLI's entry point, and check its exit status."""

    def run(command, status=0):
        capfd.readouterr()
        try:
            found = cli.run(shlex.split(command))
        except SystemExit as stop:
            found = stop.code
        done = Completed(found, *capfd.readouterr())
        assert found == status, done
        assert "Traceback (most recent" not in done.err
        return done

    return run


@pytest.fixture
def train(mlplab, tmp_path):
    """`mlplab train` on the CPU, in a folder of a known name, which is returned."""

    def run(arguments, name="run", status=0):
        folders = f"hydra.run.dir={name} hydra.sweep.dir={name}"
        mlplab(f"train trainer=cpu {arguments} {folders}", status)
        return tmp_path / name

    return run


@pytest.fixture
def no_workers(monkeypatch):
    """Sweeps train in the test's own process, which is quicker."""
    train_in_this_process(monkeypatch)


@pytest.fixture
def fashion_mnist():
    if not FASHION_MNIST.is_dir():
        pytest.skip("needs real Fashion-MNIST: apt install dataset-fashion-mnist")
    return FASHION_MNIST
