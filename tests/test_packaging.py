import os
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
from PIL import Image
from support import leaderboard, result

ROOT = Path(__file__).parents[1]
SHORT = "trainer=cpu trainer.max_epochs=1 watch=false"
COMMANDS = [
    "init .",
    f"train experiment=first {SHORT} hydra.sweep.dir=own",
    "report own --trust",
    f"train -m data=arrays data.path=rows.npz optimizer=adam,rmsprop {SHORT} hydra.sweep.dir=rows",
    f"train data=image_folder data.path=pictures model.norm=batch {SHORT} hydra.run.dir=images",
    f"train data=xor optimizer._target_=torch.optim.Adagrad {SHORT} hydra.run.dir=part",
]
SCRIPT = f"""
import os
from mlplab import cli, project
assert project.CONF.is_relative_to(os.environ["PYTHONPATH"])
for command in {COMMANDS}:
    assert cli.run(command.split()) == 0, command
"""


def test_the_wheel_works_outside_the_checkout(tmp_path):
    build = [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path / "dist"]
    subprocess.run(build, cwd=ROOT, check=True)
    with zipfile.ZipFile(next((tmp_path / "dist").iterdir())) as wheel:
        wheel.extractall("installed")
        assert "hydra_plugins/__init__.py" not in wheel.namelist()
    np.savez("rows.npz", x=np.arange(80.0).reshape(40, 2), y=np.arange(40) % 2)
    for colour in ("red", "blue"):
        Path("pictures", colour).mkdir(parents=True)
        for i in range(10):
            Image.new("RGB", (8, 8), colour).save(f"pictures/{colour}/{i}.png")

    environment = os.environ | {"PYTHONPATH": str(tmp_path / "installed")}
    subprocess.run([sys.executable, "-c", SCRIPT], env=environment, check=True)
    assert (len(leaderboard("own")), len(leaderboard("rows"))) == (4, 2)
    assert result("images")["status"] == result("part")["status"] == "finished"
    assert Path("own/report.html").is_file()
