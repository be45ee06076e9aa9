"""The kernels are compiled once for each machine, and a stale or damaged file is never run."""

import os
import re
import signal
import subprocess
import sys
import time
from importlib.util import find_spec
from pathlib import Path

import pytest
from support import SMALL, finish, outcome, result, spawn, wait_until

from mlplab.training.kernels import library
from mlplab.training.kernels.target import this_machine


def test_two_first_runs_at_once_compile_once_and_say_so(tmp_path, train):
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}
    command = f"train trainer=cpu {SMALL} hydra.run.dir="
    first = list(map(finish, [spawn(command + name, env=environment) for name in "ab"]))
    assert [done.status for done in first] == [0, 0]
    assert sorted(done.err for done in first) == [
        "",
        "Compiling the float32 kernels for this CPU. This happens once.\n",
    ]
    assert outcome("a") == outcome("b") == outcome(train(SMALL))


def test_a_later_run_neither_compiles_nor_imports_numba(train):
    train(SMALL)
    script = """
import sys
from mlplab import cli, imports
imports.allowed = True
sys.exit(cli.run(sys.argv[1:]) or "numba" in sys.modules)
"""
    command = [sys.executable, "-c", script, "train", "trainer=cpu", *SMALL.split()]
    done = subprocess.run(command, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")


@pytest.fixture
def compiles(monkeypatch, tmp_path):
    """Fetch the kernels, and say whether that took a compile, which here is only pretended."""
    notes = []
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setattr(library, "_compile", lambda _, note: notes.append(note) or b"code")

    def fetch(target=None):
        notes.clear()
        assert library._stored_or_compiled(target or this_machine()) == b"code"
        return "".join(notes)

    return fetch


def test_a_change_to_any_source_file_compiles_again(compiles, monkeypatch, tmp_path):
    copies = [tmp_path / source.name for source in library._SOURCES]
    for source, copy in zip(library._SOURCES, copies, strict=True):
        copy.write_bytes(source.read_bytes())
    monkeypatch.setattr(library, "_SOURCES", copies)
    assert compiles()
    for copy in copies:
        assert not compiles()
        copy.write_bytes(copy.read_bytes() + b"\n")
        assert compiles()


def test_the_kernels_import_no_source_that_is_not_hashed():
    folder = Path(library.__file__).parent
    texts = [path.read_text() for path in folder.glob("*.py") if path.name != "library.py"]
    imported = set(re.findall(r"^ *(?:from|import) (mlplab\S*)", "\n".join(texts), re.M))
    assert "mlplab.portable" in imported
    assert {Path(find_spec(name).origin) for name in imported} <= set(library._SOURCES)


def test_another_processor_or_numba_compiles_again(compiles, monkeypatch):
    assert compiles()
    assert compiles(this_machine()._replace(features="+fma"))
    assert not compiles()
    monkeypatch.setattr(library.metadata, "version", lambda package: "99")
    assert compiles()


@pytest.mark.parametrize("damage", [lambda b: b"", lambda b: b[:-1], lambda b: b[:-1] + b"!"])
def test_a_damaged_file_is_replaced(compiles, damage):
    compiles()
    path = library.stored_at(this_machine())
    path.write_bytes(damage(path.read_bytes()))
    assert compiles()
    assert not compiles()


def test_with_nowhere_to_keep_them_they_are_compiled_each_time(compiles):
    Path("cache").touch()
    assert "Set NUMBA_CACHE_DIR" in compiles()


@pytest.mark.parametrize("threads", [1, 2])
def test_ctrl_c_does_not_wait_for_the_end_of_an_epoch(train, threads):
    train(SMALL, "compiled")
    endless = (
        "data=spirals data.rows=1000000 model.hidden_sizes=2048x2048x2048 data.batch_size=800000"
    )
    process = spawn(f"train trainer=cpu {endless} workers={threads} hydra.run.dir=run")
    wait_until(lambda: list(Path("run").glob("*tfevents*")))
    time.sleep(1.5)
    process.send_signal(signal.SIGINT)
    assert finish(process, timeout=20).status == 130  # the step would take several minutes
    assert not Path("run/result.json").exists() or result("run")["history"] == []
