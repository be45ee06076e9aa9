import csv
import shutil
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
import torch
from tables import save

from mlplab import InputError, load

TABLE = (
    "data=table data.path=birds.csv model.hidden_sizes=16 optimizer.lr=0.03 watch=false workers=1"
)


@pytest.fixture
def birds():
    generator = np.random.default_rng(0)
    wing = generator.normal(20, 5, 120).round(1)
    columns = {
        "wing": wing.tolist(),
        "coast": ["east", "west"] * 59 + ["north", "south"],
        "species": ["$tern$" if length < 20 else "<gull>" for length in wing],
        "stamp": (1e9 + wing).tolist(),
    }
    with Path("birds.csv").open("w", newline="") as file:
        csv.writer(file).writerows([columns, *zip(*columns.values(), strict=True)])
    return columns


def test_folds_of_different_widths_read_the_same_raw_rows(train, birds):
    model = load(train(f"{TABLE} data.target=species data.drop=[stamp] data.folds=3"))
    assert len({member.info.in_features for member in model.members}) > 1
    assert torch.equal(model("birds.csv"), model(dict(reversed(birds.items()))))
    new = {"coast": ["inland", None], "wing": [8, 33]}
    assert model.predict(new) == ["$tern$", "<gull>"]
    with pytest.raises(InputError, match="wing"):
        model({"coast": ["east"]})
    with pytest.raises(InputError, match="columns by name"):
        model(np.zeros((2, model.info.in_features)))


def test_a_large_target_keeps_its_digits(train, birds):
    plain = "data.task=regression model.dropout=0 model.embedding=none"
    model = load(train(f"{TABLE} data.target=stamp data.drop=[species] {plain}"))
    found = model.predict({"coast": ["east", "west"], "wing": [15, 25]})
    assert found == pytest.approx([1e9 + 15, 1e9 + 25], abs=1, rel=0)


def test_a_table_is_explained_by_its_columns(mlplab, train, birds):
    train(f"{TABLE} data.target=species data.drop=[stamp] trainer.max_epochs=2")
    assert "distinct" in mlplab("explain run run --draw net.svg").out
    texts = {node.text for node in ElementTree.parse("net.svg").iter()}
    assert {"wing", "coast[east]", "P($tern$)", "P(<gull>)"} <= texts
    assert "mlplab predict" in mlplab("explain run run --input 1,2,3,4", status=2).err
    shutil.move("birds.csv", "moved.csv")
    assert "Without its data" in mlplab("explain run run").out


def test_a_category_that_is_a_float32_is_the_one_that_was_trained_on(train, caplog):
    Path("doses.csv").write_text(
        "dose,x,y\n" + "".join(f"0.{i % 3},{i % 7},c{i % 3}\n" for i in range(90))
    )
    roles = "data.target=y data.categorical=[dose] data.duplicates=anywhere"
    model = load(train(f"{TABLE} data.path=doses.csv {roles}"))
    doses = np.float32([0, 0.1, 0.2])
    for column in (doses, doses.astype(np.float16), list(doses), torch.from_numpy(doses)):
        assert model.predict({"dose": column, "x": [1, 1, 1]}) == ["c0", "c1", "c2"]
    assert not caplog.text
    model.predict({"dose": [9], "x": [1]})
    assert "1 row with a new category, '9'" in caplog.text
    with pytest.raises(InputError, match="must be a list"):
        model({"dose": {0: 0.1}, "x": {0: 1}})
    with pytest.raises(InputError, match="convert the column"):
        model({"dose": [0.1], "x": ["oops"]})


def test_an_extreme_row_gets_an_ordinary_answer_and_a_note(train, birds, caplog):
    model = load(train(f"{TABLE} data.target=stamp data.drop=[species] trainer.max_epochs=20"))
    low, high = model.predict({"coast": ["east", "west"], "wing": [-1e30, 999999]})
    assert min(birds["stamp"]) < low < 1e9 + 15 < 1e9 + 25 < high < max(birds["stamp"])
    assert "'wing': 2 rows well outside the training range" in caplog.text


def test_rare_categories_are_named_in_training_and_are_not_called_new(mlplab, train, caplog):
    rows = "".join(f"t{i % 300},{i / 7},{'ab'[i % 7 % 2]}\n" for i in range(3000))
    Path("towns.csv").write_text(f"town,x,y\n{rows}")
    command = f"train {TABLE} data.path=towns.csv data.target=y trainer.max_epochs=1"
    out = " ".join(mlplab(f"{command} hydra.run.dir=run").out.split())
    assert "'town' has 300 categories in the training rows. The 100 most common" in out
    load("run").predict("towns.csv")
    assert "2,000 rows with a category outside the 100 that were most common" in caplog.text
    assert "new" not in caplog.text


def test_an_array_holds_the_columns_in_the_files_order(mlplab, train, birds):
    save({"small": np.arange(120) % 7, "large": birds["stamp"], "y": birds["species"]})
    train(f"{TABLE} data.target=y trainer.max_epochs=5")
    np.save("rows.npy", np.array([np.arange(120) % 7, birds["stamp"]]).T)
    assert mlplab("predict run rows.npy").out == mlplab("predict run birds.csv").out
