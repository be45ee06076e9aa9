"""A project of one's own, names for runs, and values on a log scale."""

import os
import re
import sys
from contextlib import chdir
from pathlib import Path

import pytest
from support import record, result, trial_folders

import mlplab as package

TINY = "data=xor trainer=cpu trainer.max_epochs=1 watch=false"


@pytest.fixture
def forget(monkeypatch):
    """Undo what entering a project did to this process."""

    def forget():
        monkeypatch.setattr(sys, "path", list(path))
        sys.modules.pop("my_model", None)

    path = list(sys.path)
    forget()
    yield forget
    forget()


def test_a_new_project_trains_and_its_code_runs_later_only_if_trusted(mlplab, forget):
    mlplab("init mine")
    with Path("mine/my_model.py").open("a") as file:
        file.write("\nprint('imported')\n")
    with chdir("mine"):
        mlplab("train experiment=first trainer=cpu trainer.max_epochs=1")
    [sweep] = Path("mine/outputs").absolute().iterdir()
    assert sweep.name.endswith("_first")
    assert [result(folder)["status"] for folder in trial_folders(sweep)] == ["finished"] * 4

    forget()
    Path("points.csv").write_text("x,y\n0.1,0.2\n")
    with chdir("mine"):
        refused = mlplab(f"predict {sweep} ../points.csv", status=2)
    assert (refused.out, "--trust" in refused.err) == ("", True)
    trusted = mlplab(f"predict {sweep} points.csv --trust")
    assert trusted.out.splitlines()[:2] == ["imported", "prediction,p_0,p_1"]


def test_python_trains_below_a_project_and_loads_its_model_only_on_trust(mlplab, forget):
    mlplab("init mine")
    with chdir("mine/conf"):
        sweep = package.sweep("experiment=first trainer=cpu trainer.max_epochs=1 workers=1")
    forget()
    with pytest.raises(package.InputError, match="trust=True"):
        package.load(sweep)
    assert type(package.load(sweep, trust=True).members[0].network).__module__ == "my_model"


def test_extending_a_run_allows_no_import_from_beside_it(mlplab, train, forget):
    """Hydra would import any plugin that lay in a folder on the path."""
    run = train(f"-m {TINY} seed=0,1 workers=1")
    (run / "mlplab.toml").touch()
    with chdir(run):
        mlplab("extend . optimizer=adam")
    assert len(trial_folders(run)) == 4
    assert str(run) not in sys.path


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
