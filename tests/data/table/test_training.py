"""Tables through `mlplab train`."""

from pathlib import Path

import numpy as np
import pytest
from support import record, result, trial_folders
from tables import birds, normal, read_rows, save, with_cell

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
    assert "The data has changed" in mlplab("reproduce run", status=2).err


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ("", "data.target=COLUMN"),
        ("data.target=specis", "Its columns are 'bill length', 'mass'"),
        ("data.target=species data.drop=mas", "data.drop: birds.csv has no column 'mas'"),
        ("data.target=species data.task=regression", "is not a number"),
        ("data.target=[mass,species]", "'species' is taken for classes, and several targets"),
        ("data.target=[mass,null]", "data.target.1=None: should be a valid string"),
        ("data.target=[mass,MASS]", "names a column twice"),
        ("data.target=species data.time=island", "neither dates nor numbers"),
        ("data.target=species data.folds=3 data.fold=3", "less than data.folds"),
        ("data.target=species data.batch_size=0", "greater than 0"),
        ("data.target=species data.path=nowhere.csv", "no such file"),
    ],
)
def test_bad_settings_stop_it_before_training(mlplab, overrides, message):
    assert message in mlplab(f"train {BIRDS} {overrides}", status=2).err
    assert not Path("outputs").exists()


@pytest.fixture
def scores(train):
    """The test scores of the default recipe, cut short, on a table whose target is y."""

    def run(table, options="", name="run"):
        save(table)
        short = "trainer.max_epochs=20 watch=false workers=1"
        metrics = result(train(f"{BIRDS} data.target=y {short} {options}", name))["metrics"]
        return {key.removeprefix("test/"): value for key, value in metrics.items()}

    return run


@pytest.mark.parametrize("seed", [0, 1])
def test_a_table_of_few_combinations_is_learnt(scores, seed):
    plan, region, luck = np.random.default_rng(0).integers(0, [3, 2, 10], (1200, 3)).T
    table = {"plan": np.array(list("abc"))[plan], "region": np.array(list("ns"))[region]}
    table["y"] = (plan + region + (luck == 0)) % 2
    assert scores(table, f"data.split_seed={seed}")["acc"] == pytest.approx(0.9, abs=0.05)


def test_one_outlier_does_not_wreck_a_classifier(scores):
    a, b = normal(1000, 2)
    assert scores(with_cell({"a": a, "b": b, "y": a > 0}, "a", 7, 999999))["acc"] > 0.97


@pytest.mark.parametrize("column", ["a", "y"])
def test_outliers_in_every_split_do_not_wreck_a_regression(scores, column):
    a, b = normal(1000, 2)
    table = {"day": np.arange(1000), "a": a, "b": b, "y": 3 * a + b}
    table[column][[7, 760, 900]] = 999999, -1e9, 5e4  # in training, validation and test rows
    found = scores(table, "data.time=day")
    assert found["r2"] > 0.95
    assert found["val/r2"] > 0.85
    assert "extreme values" in "".join(record("run")["data"]["details"]["summary"])


@pytest.mark.parametrize("target", ["logarithm", "itself"])
def test_a_skewed_column_is_learnt_on_either_scale(scores, target):
    a, b = normal(1000, 2)
    amount = np.exp((3 if target == "logarithm" else 1.2) * a)
    assert scores({"a": amount, "b": b, "y": a if target == "logarithm" else amount})["r2"] > 0.95


def test_a_late_column_has_no_effect(scores):
    [size], day = normal(400, 1), np.arange(400)
    table = {"day": day, "size": size, "levy": (day >= 330) * 25000, "y": 50 + 5 * size}
    assert scores(table, "data.time=day")["rmse"] < 0.5


def test_patients_do_not_give_their_labels_away(scores):
    patient = np.arange(1200) // 6
    cells = normal(200, 12)[:, patient] + 0.03 * normal(1200, 12, seed=1)
    table = {f"c{i}": column for i, column in enumerate(cells)} | {"patient_id": patient}
    table["y"] = normal(200, 1, seed=2)[0, patient] > 0
    assert scores(table, "monitor=val/acc")["acc"] < 0.7
    assert scores(table, "monitor=val/acc data.duplicates=anywhere", "leaky")["acc"] > 0.9


def test_marks_are_a_regression(scores):
    hours, noise = normal(400, 2)
    assert scores({"hours": hours, "y": (10 + 4 * hours + noise).round().clip(1, 19)})["r2"] > 0.9


def test_a_table_may_have_no_test_rows(train, mlplab):
    run = train(f"{BIRDS} data.target=species data.test_fraction=0 trainer.max_epochs=20")
    assert record(run)["data"]["rows"] == {"train": 81, "val": 9, "test": 0}
    assert not [name for name in result(run)["metrics"] if name.startswith("test/")]
    mlplab("predict run birds.csv -o out.csv")
    assert [next(iter(row.values())) for row in read_rows("out.csv")] == birds()["species"]


def test_with_no_held_out_rows_there_is_no_baseline(mlplab):
    options = "data.test_fraction=0 data.val_fraction=0 trainer.max_epochs=1"
    assert "Baseline" not in mlplab(f"train {BIRDS} data.target=species {options}").out


def test_inputs_that_would_not_fit_in_memory_are_refused(mlplab, monkeypatch):
    monkeypatch.setattr("mlplab.data.module.free_host_memory", lambda: 1000)
    error = mlplab(f"train {BIRDS} data.target=species", status=2).err
    assert "birds.csv: 90 rows of 11 inputs need about" in error


def test_categories_beyond_the_commonest_100_are_learnt(scores):
    town = np.arange(4000) % 200
    table = {"town": [f"t{i}" for i in town], "a": normal(4000, 1)[0], "y": normal(200, 1)[0, town]}
    assert scores(table)["r2"] > 0.95
    assert scores(table, "data.max_categories=100", "few")["r2"] < 0.6
    assert "The 100 most common" in "".join(record("few")["data"]["details"]["summary"])


def test_several_targets_are_learnt_in_their_own_units(train):
    a, b = normal(300, 2)
    table = {"a": a, "b": b, "y": a + b, "z": 1000 + 100 * (a - b)}
    save(with_cell(table, "z", 5, None))
    run = train(f"{BIRDS} data.target=[z,Y] trainer.max_epochs=20")
    data = record(run)["data"]
    assert (data["details"]["targets"], sum(data["rows"].values())) == (["z", "y"], 299)
    assert data["target_offset"] == pytest.approx([1000, 0], rel=0.02, abs=0.2)
    assert data["details"]["baseline"]["metrics"]["test/rmse"] == pytest.approx(71, rel=0.15)
    assert result(run)["metrics"]["test/r2"] > 0.98
