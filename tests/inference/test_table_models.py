import csv
import shutil
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
import torch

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
    model = load(train(f"{TABLE} data.target=stamp data.drop=[species] data.task=regression"))
    found = model.predict({"coast": ["east", "west"], "wing": [15, 25]})
    assert found == pytest.approx([1e9 + 15, 1e9 + 25], abs=1, rel=0)


def test_a_table_is_explained_by_its_columns_and_is_not_exported(mlplab, train, birds):
    train(f"{TABLE} data.target=species data.drop=[stamp] trainer.max_epochs=2")
    assert "distinct" in mlplab("explain run run --draw net.svg").out
    texts = {node.text for node in ElementTree.parse("net.svg").iter()}
    assert {"wing", "coast[east]", "P($tern$)", "P(<gull>)"} <= texts
    assert "mlplab predict" in mlplab("explain run run --input 1,2,3,4", status=2).err
    assert "cannot be exported" in mlplab("export run -o m.onnx", status=2).err
    assert not Path("m.onnx").exists()
    shutil.move("birds.csv", "moved.csv")
    assert "Without its data" in mlplab("explain run run").out
