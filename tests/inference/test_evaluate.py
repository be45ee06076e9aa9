"""`mlplab evaluate`."""

import json
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from support import SMALL, idx_files, result, write_files
from tables import as_csv, birds, read_rows, respelt, save, with_cell

from mlplab import load

TABLE = "data=table data.path=birds.csv watch=false optimizer.lr=0.01 trainer.max_epochs=10"


@pytest.fixture
def evaluate(mlplab):
    return lambda arguments="": json.loads(mlplab(f"evaluate run {arguments} --format json").out)


def test_the_test_split_scores_as_training_recorded(train, evaluate, mlplab):
    save(birds())
    recorded = result(train(f"{TABLE} data.target=species"))["metrics"]
    found = evaluate()
    assert found["rows"] == 18
    for name in "loss", "acc":
        assert found["metrics"][name] == pytest.approx(recorded[f"test/{name}"], rel=1e-3, abs=1e-6)
    assert "trial run on 18 rows of the test split" in mlplab("evaluate run").out
    assert "none is named" in mlplab("evaluate run --no-header", status=2).err
    assert "was trained on" in evaluate("birds.csv")["notes"][-1]


def test_new_labels_are_named_and_wrong_and_missing_ones_are_left_out(train, evaluate, mlplab):
    save(birds())
    train(f"{TABLE} data.target=species data.drop=[mass,island,seen,ringed] optimizer.lr=0.1")
    new = birds(12, seed=1)
    clean = evaluate(save(new, "new.csv"))
    assert clean["metrics"]["acc"] == 1
    assert evaluate(save(respelt(new, "species", str.upper), "new.csv")) == clean

    for row, label in enumerate(["Emperor", " emperor", "", "NA"]):
        new = with_cell(new, "species", row, label)
    found = evaluate(save(new, "new.csv"))
    assert (found["rows"], found["unknown_labels"]) == (10, {"Emperor": 2})
    assert found["metrics"]["acc"] == 0.8
    assert found["metrics"]["balanced_acc"] == 0.75
    assert found["metrics"]["f1"] == pytest.approx((6 / 7 + 4 / 5 + 1 + 0) / 4)
    rest = evaluate(save({name: cells[4:] for name, cells in new.items()}, "rest.csv"))
    assert found["metrics"]["loss"] == pytest.approx(rest["metrics"]["loss"], rel=1e-3)
    out = mlplab("evaluate run new.csv").out
    assert "2 rows with a label that training never saw: 'Emperor'" in out
    assert "left out 2 rows with no target" in out

    for table, message in [
        (respelt(new, "species", lambda _: "x"), "None of the labels is a class"),
        (respelt(new, "species", lambda _: ""), "No row has a target"),
        ({k: v for k, v in new.items() if k != "species"}, "has no column 'species'"),
    ]:
        assert message in mlplab(f"evaluate run {save(table, 'bad.csv')}", status=2).err


def test_regression_is_scored_in_the_targets_units(train, evaluate):
    save(birds())
    model = load(train(f"{TABLE} data.target=mass"))
    new = birds(12, seed=1)
    errors = (model(new).numpy() - new["mass"])[1:]
    found = evaluate(save(with_cell(new, "mass", 0, ""), "new.csv"))["metrics"]
    assert found["rmse"] == pytest.approx(np.sqrt(np.mean(errors**2)))
    assert found["mae"] == pytest.approx(np.mean(abs(errors)))


def test_images_in_folders_and_in_arrays_score_alike(train, evaluate, mlplab):
    write_files("data", idx_files())
    model = load(train("model.hidden_sizes=8 trainer.max_epochs=1 watch=false"))
    x = np.random.default_rng(0).integers(0, 256, (12, 6, 6), dtype=np.uint8)
    y = np.arange(12) % 3 + 1
    names = np.array(model.classes)[y]
    for i, name in enumerate(names):
        Path("new", name).mkdir(parents=True, exist_ok=True)
        Image.fromarray(x[i]).save(f"new/{name}/{i}.png")
    expected = evaluate("new")["metrics"]
    assert expected["loss"] == pytest.approx(-model(x)[range(12), y].log().mean().item())
    for arrays in [
        {"x": x, "y": names},
        {"images": x / 255, "labels": y},
        {"x": x.astype(np.uint16), "y": np.eye(10)[y]},
        {"x_train": x[:2], "y_train": y[:2], "x_test": x, "y_test": y - 1, "classes": names[:3]},
    ]:
        np.savez("new.npz", **arrays)
        assert evaluate("new.npz")["metrics"] == pytest.approx(expected, rel=1e-5)

    np.savez("new.npz", x=x, y=y[1:])
    assert "must hold [12, 1] labels" in mlplab("evaluate run new.npz", status=2).err
    np.savez("new.npz", x=x)
    assert "needs arrays named x and y" in mlplab("evaluate run new.npz", status=2).err
    assert "a folder for each class" in mlplab("evaluate run new/Dress", status=2).err


def test_points_are_followed_by_their_label(train, evaluate, mlplab):
    model = load(train(f"{SMALL} watch=false"))
    table = {"a": [0.5, 0.1], "b": [0.2, -0.7]}
    first, second = model.predict([[0.5, 0.2], [0.1, -0.7]])
    labels = {"label": [f"{first}.0", "0" if second != "0" else "1"]}
    assert evaluate(save(table | labels))["metrics"]["acc"] == 0.5
    untidy = save(as_csv(table | labels).replace("\n", ",\n") + ",,,\n")
    assert evaluate(untidy)["metrics"]["acc"] == 0.5
    assert "and then 1 target" in mlplab(f"evaluate run {save(table)}", status=2).err


def test_several_targets_are_predicted_and_scored_by_name(train, evaluate, mlplab):
    save(birds() | {"wing": np.arange(90) % 3 + 0.5})
    model = load(train(f"{TABLE} data.target=[wing,mass] model.norm=batch"))
    new = birds(12, seed=1) | {"wing": np.arange(12) % 3 + 0.5}
    names = model.info.details["targets"]
    outputs = dict(zip(names, model(new).numpy().T, strict=True))
    mlplab(f"predict run {save(new, 'new.csv')} -o out.csv")
    found = evaluate("new.csv")
    errors = {name: np.mean(abs(outputs[name] - new[name])) for name in ("wing", "mass")}
    for name, error in errors.items():
        written = [float(row[f"prediction_{name}"]) for row in read_rows("out.csv")]
        assert written == pytest.approx(outputs[name], rel=1e-6)
        assert found["by_target"][name]["mae"] == pytest.approx(error)
    assert found["metrics"]["mae"] == pytest.approx(sum(errors.values()) / 2)
    assert mlplab("evaluate run new.csv").out.splitlines()[1].split() == ["mean", *names]


@pytest.mark.parametrize("shape", [(), (5,), (4, 5, 3)])
def test_new_arrays_come_as_the_training_arrays_did(train, evaluate, shape):
    x = np.random.default_rng(0).normal(size=(50, *shape))
    y = x.reshape(50, -1)[:, :1] * [1, 100]
    np.savez("all.npz", x_train=x[10:], y_train=y[10:], x_test=x[:10], y_test=y[:10])
    run = train("data=arrays data.path=all.npz trainer.max_epochs=2 watch=false")
    rmse = result(run)["metrics"]["test/rmse"]
    found = evaluate("all.npz")
    assert found["metrics"]["rmse"] == pytest.approx(rmse, rel=1e-4)
    assert found["notes"] == ["used x_test and y_test of all.npz"]
    errors = load(run)(x[:10]).numpy() - y[:10]
    assert np.sqrt(np.mean(errors**2, 0)).mean() == pytest.approx(rmse, rel=1e-4)
