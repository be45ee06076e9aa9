"""Tables through `mlplab train`."""

from pathlib import Path

import pytest
from support import record, result, trial_folders
from tables import birds, save

from mlplab.data.table import module

BIRDS = "data=table data.path=birds.csv watch=false"


@pytest.fixture(autouse=True)
def _birds(_sandbox):
    save(birds())


def test_the_defaults_learn_and_are_recorded(train):
    run = train(f"{BIRDS} data.target=species")
    config = record(run)["config"]
    assert (config["data"]["batch_size"], config["trainer"]["max_epochs"]) == (16, 100)
    assert config["optimizer"]["name"] == "adamw"
    assert result(run)["metrics"]["test/acc"] > 0.9


def test_regression_is_in_the_targets_units_on_both_engines(train):
    options = "'data.target=bill length' trainer.max_epochs=15 model.dropout=0"
    sweep = train(f"-m {BIRDS} {options} optimizer.lr=0.01 data.drop=seen engine=stacked,autograd")
    stacked, autograd = (result(trial)["metrics"] for trial in trial_folders(sweep))
    assert stacked == pytest.approx(autograd, rel=0.05)
    assert 0.7 < stacked["test/rmse"] < 3  # the noise is 1, and the spread 8


def test_folds_read_the_file_once_and_share_a_recipe(train, monkeypatch):
    readings, read = [], module.read_table
    monkeypatch.setattr(module, "read_table", lambda *a: readings.append(a) or read(*a))
    options = "data.folds=3 optimizer=sgd model.hidden_sizes=4,8 trainer.max_epochs=1"
    sweep = train(f"-m {BIRDS} data.target=species {options}")
    configs = [record(trial)["config"] for trial in trial_folders(sweep)]
    assert [config["data"]["fold"] for config in configs] == [0, 1, 2] * 2
    assert {(c["optimizer"]["lr"], c["data"]["batch_size"]) for c in configs} == {(0.1, 16)}
    assert len(readings) == 1


def test_reproduce_notices_a_changed_file(train, mlplab):
    train(f"{BIRDS} data.target=species trainer.max_epochs=2")
    assert "Identical" in mlplab("reproduce run").out
    save(birds(seed=1))
    assert "data: its hash" in mlplab("reproduce run", status=1).out


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ("", "data.target=COLUMN"),
        ("data.target=specis", "Its columns are 'bill length', 'mass'"),
        ("data.target=species data.drop=mas", "data.drop: birds.csv has no column 'mas'"),
        ("data.target=species data.task=regression", "is not a number"),
        ("data.target=species data.time=island", "neither dates nor numbers"),
        ("data.target=species data.folds=3 data.fold=3", "less than data.folds"),
        ("data.target=species data.batch_size=0", "greater than 0"),
        ("data.target=species data.path=nowhere.csv", "no such file"),
    ],
)
def test_bad_settings_stop_it_before_training(mlplab, overrides, message):
    assert message in mlplab(f"train {BIRDS} {overrides}", status=2).err
    assert not Path("outputs").exists()
