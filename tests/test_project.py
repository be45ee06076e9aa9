"""A project of one's own, names for runs, and values on a log scale."""

import contextlib
import os
import re
import sys
from pathlib import Path

import pytest
from support import finish, record, result, spawn, trial_folders

import mlplab as package

TINY = "data=xor trainer=cpu trainer.max_epochs=1 watch=false"


def test_a_new_project_trains_and_its_code_runs_later_only_if_trusted(mlplab):
    def run(command, cwd):
        environment = {key: value for key, value in os.environ.items() if key != "PYTHONPATH"}
        return finish(spawn(command, cwd=cwd, env=environment))

    mlplab("init mine")
    with Path("mine/my_model.py").open("a") as file:
        file.write("\nprint('imported')\n")
    assert run("train experiment=first trainer=cpu trainer.max_epochs=1", "mine").status == 0
    [sweep] = Path("mine/outputs").iterdir()
    assert sweep.name.endswith("_first")
    assert [result(folder)["status"] for folder in trial_folders(sweep)] == ["finished"] * 4

    Path("points.csv").write_text("x,y\n0.1,0.2\n")
    refused = run(f"predict {sweep.absolute()} ../points.csv", "mine")
    assert (refused.status, refused.out) == (2, "")
    assert "--trust" in refused.err
    trusted = run(f"predict {sweep} points.csv --trust", ".")
    assert trusted.out.splitlines()[:2] == ["imported", "prediction,p_0,p_1"]


@pytest.fixture
def project(mlplab, monkeypatch):
    """A project's trained sweep, and a way to forget what training imported."""

    def forget():
        monkeypatch.setattr(sys, "path", list(path))
        sys.modules.pop("my_model", None)

    path = list(sys.path)
    forget()
    mlplab("init mine")
    with contextlib.chdir("mine/conf"):
        sweep = package.sweep("experiment=first trainer=cpu trainer.max_epochs=1 workers=1").folder
    forget()
    yield sweep
    forget()


def test_python_loads_a_projects_model_only_on_trust(project):
    with pytest.raises(package.InputError, match="trust=True"):
        package.load(project)
    assert type(package.load(project, trust=True).members[0].network).__module__ == "my_model"


def test_extending_a_run_imports_nothing_from_its_project_unless_trusted(mlplab, train):
    run = train(f"-m {TINY} seed=0,1 workers=1")
    (run / "mlplab.toml").touch()
    (run / "hydra_plugins").mkdir()
    (run / "hydra_plugins/beside.py").write_text("print('imported')")
    done = finish(spawn("extend . optimizer=adam", cwd=run))
    assert (done.status, len(trial_folders(run))) == (0, 4)
    assert "imported" not in done.out


def test_init_overwrites_nothing(mlplab):
    Path("my_model.py").write_text("mine")
    assert "already has 'my_model.py'" in mlplab("init .", status=2).err
    assert os.listdir() == ["my_model.py"]


def test_a_conf_folder_counts_only_in_a_project(mlplab):
    mlplab("init .")
    Path("mlplab.toml").unlink()
    assert "no such option" in mlplab("train experiment=first", status=2).err


@pytest.mark.parametrize("sweep", ["", "-m seed=0,1"])
def test_a_name_goes_into_the_usual_folders(mlplab, sweep):
    mlplab(f"train {sweep} {TINY} 'name=../Größe, 2' tags=a,b 'notes=lr (too high?), again'")
    [folder] = Path("outputs").iterdir()
    assert re.fullmatch(r"[\d_-]+_Größe-2", folder.name)
    config = record(folder / "0" if sweep else folder)["config"]
    assert (config["name"], config["tags"]) == ("../Größe, 2", ["a", "b"])
    assert config["notes"] == "lr (too high?), again"


def test_values_can_be_spaced_on_a_log_scale(mlplab):
    axes = "optimizer.lr=geomspace(0.001,0.1,5) model.width=geomspace(2,8,3)"
    swept = [trial.swept for trial in package.sweep(f"{TINY} workers=1 {axes}").trials]
    assert [s["optimizer.lr"] for s in swept[::3]] == [0.001, 0.00316, 0.01, 0.0316, 0.1]
    assert [s["model.width"] for s in swept[:3]] == [2, 4, 8]
    for wrong in ("logspace(-3,-1,5)", "geomspace(0,1,5)", "geomspace(1,2)", "geomspace(1,inf,3)"):
        assert "geomspace(0.001,0.1,5)" in mlplab(f"train -m optimizer.lr={wrong}", status=2).err
