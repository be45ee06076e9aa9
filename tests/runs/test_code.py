"""What a run keeps of the user's code: a hash of its source, and code.diff."""

import importlib
import subprocess
import sys
from pathlib import Path

import pytest
from support import SMALL, record

from mlplab.runs.sources import source_of

pytestmark = pytest.mark.usefixtures("no_workers")
MODEL = """
from torch import nn
from .parts import WIDTH

class Net(nn.Sequential):
    def __init__(self, in_features, out_features):
        from toolbox import layer
        super().__init__(layer(in_features, WIDTH), layer(WIDTH, out_features))
"""
PROJECT = {
    "lab/__init__.py": "",
    "lab/model.py": MODEL,
    "lab/parts.py": "WIDTH = 4\n",
    "lab/unused.py": "",
    "toolbox.py": "from torch.nn import Linear as layer\n",
    "configs/experiment/mine.yaml": "# @package _global_\nseed: 1\n",
    "configs/experiment/other.yaml": "# @package _global_\nseed: 2\n",
    "key.pem": "",
    "patients.csv": "name\n",
}
OWN = f"{SMALL} watch=false model._target_=lab.model.Net"


def forget_imports():
    for name in [name for name in sys.modules if name.partition(".")[0] in ("lab", "toolbox")]:
        del sys.modules[name]
    importlib.invalidate_caches()


def append(name, text):
    with Path(name).open("a") as file:
        file.write(text)
    forget_imports()


@pytest.fixture
def project(tmp_path, monkeypatch):
    for name, text in PROJECT.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text)
    monkeypatch.syspath_prepend(tmp_path)
    yield
    forget_imports()


@pytest.fixture
def checkout(project):
    for command in ("init", "add .", "-c user.name=a -c user.email=a@example.com commit -m Start"):
        subprocess.run(["git", *command.split()], check=True, capture_output=True)


@pytest.mark.parametrize("name", PROJECT)
def test_the_hash_covers_the_modules_that_a_class_imports_and_no_others(project, name):
    before = source_of("lab.model.Net").hash
    append(name, "extra = 1\n")
    counts = name.endswith(".py") and "unused" not in name
    assert (source_of("lab.model.Net").hash != before) == counts


def test_the_hash_is_the_same_in_another_folder_and_with_other_line_ends(project, monkeypatch):
    before = source_of("lab.model.Net").hash
    Path("copy").mkdir()
    for name in ("lab", "toolbox.py"):
        Path(name).rename(Path("copy", name))
    Path("copy/lab/model.py").write_bytes(MODEL.replace("\n", "\r\n").encode())
    monkeypatch.syspath_prepend(Path("copy").absolute())
    forget_imports()
    assert source_of("lab.model.Net").hash == before


def test_a_class_in_a_notebook_has_a_hash_too(monkeypatch):
    def hash_of(width):
        notebook = type(sys)("notebook")
        cell = f"def width(): return {width}\nclass Net:\n  def size(self): return width()"
        exec(cell, vars(notebook))
        monkeypatch.setitem(sys.modules, "notebook", notebook)
        return source_of("notebook.Net").hash

    assert hash_of(4) == hash_of(4) != hash_of(5)


def test_every_foreign_target_is_recorded_and_no_shipped_one(train, project):
    timer = "pytorch_lightning.callbacks.Timer"
    run = train(f"{OWN} trainer.callbacks=[{{_target_:{timer}}}]")
    assert record(run)["sources"].keys() == {"lab.model.Net", timer}


def test_reproduce_and_resume_say_that_the_source_changed_outside_git(mlplab, train, project):
    train(OWN)
    changed = "the source of lab.model.Net has changed"
    assert changed not in mlplab("reproduce run --trust").out + mlplab("resume run --trust").out
    append("lab/parts.py", "WIDTH = 5\n")
    assert changed in mlplab("reproduce run --trust -o again", status=1).out
    assert record("again")["sources"] != record("run")["sources"]
    assert changed in mlplab("resume run --trust").out


def test_code_diff_has_only_what_the_run_used_once_and_is_announced(mlplab, checkout):
    used = ["configs/experiment/mine.yaml", "lab/parts.py", "toolbox.py"]
    for name in PROJECT.keys() - {"lab/__init__.py", "lab/model.py"}:
        append(name, "# in use\n" if name in used else "# hunter2\n")
    arguments = f"--config-dir configs experiment=mine {OWN} optimizer.lr=0.1,0.2 workers=1"
    out = mlplab(f"train -m {arguments} hydra.sweep.dir=run").out
    assert f"code.diff keeps your uncommitted changes to {', '.join(used)}." in out
    assert list(Path("run").rglob("code.diff")) == [Path("run/code.diff")]
    assert Path("run/code.diff").read_text().count("+# in use") == 3
    assert not any(b"hunter2" in p.read_bytes() for p in Path("run").rglob("*") if p.is_file())
    subprocess.run(["git", "apply", "--reverse", "--check", "run/code.diff"], check=True)


def test_code_diff_is_capped(mlplab, checkout):
    append("lab/parts.py", f"TABLE = {list(range(100_000))}\n")
    append("toolbox.py", "# small\n")
    assert "Changes to lab/parts.py are not kept" in mlplab(f"train {OWN} hydra.run.dir=run").out
    assert 0 < Path("run/code.diff").stat().st_size < 1000


def test_a_run_with_no_changed_code_keeps_no_diff(mlplab, checkout):
    append("lab/parts.py", "# not used by this run\n")
    assert "code.diff" not in mlplab(f"train {SMALL} watch=false hydra.run.dir=run").out
    assert not Path("run/code.diff").exists()
