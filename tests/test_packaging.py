import os
import subprocess
import sys
import zipfile
from pathlib import Path

from support import SMALL, leaderboard

ROOT = Path(__file__).parents[1]


def test_the_wheel_runs_a_sweep_outside_the_checkout(tmp_path):
    build = [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path / "dist"]
    subprocess.run(build, cwd=ROOT, check=True)
    with zipfile.ZipFile(next((tmp_path / "dist").iterdir())) as wheel:
        wheel.extractall("installed")
        assert "hydra_plugins/__init__.py" not in wheel.namelist()
    script = (
        "from mlplab.app.application import CONF; from mlplab.cli import main;"
        f"assert CONF.is_relative_to({str(tmp_path)!r}); main()"
    )
    command = [
        sys.executable,
        "-c",
        script,
        "train",
        "-m",
        *SMALL.split(),
        "seed=0,1",
        "hydra.sweep.dir=run",
    ]
    subprocess.run(
        command, env=os.environ | {"PYTHONPATH": str(tmp_path / "installed")}, check=True
    )
    assert len(leaderboard("run")) == 2
