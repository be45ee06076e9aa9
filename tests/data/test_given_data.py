"""`mlplab.train(..., data=...)`: data from Python is stored in the run's folder."""

import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from support import outcome, record

import mlplab as api
from mlplab.data import Arrays, Table
from mlplab.errors import InputError
from mlplab.runs.given_data import as_file

QUICK = "trainer=cpu trainer.max_epochs=2 model.hidden_sizes=4 watch=false workers=1"
X = np.random.default_rng(0).normal(size=(60, 2))
Y = np.where(X[:, 0] > 0, "yes", "no")


class DataFrame:
    """What mlplab uses of pandas' and Polars' class."""

    def __init__(self, **columns):
        self.columns, self._values = list(columns), columns

    def __getitem__(self, name):
        return self._values[name]


FRAME = DataFrame(**{'size "cm"': X[:, 0], "kind": [None, "a,b", "ü"] * 20})


def stored(data):
    file = as_file(data)
    file.write(Path(file.name))
    options = {key.removeprefix("data."): value for key, value in file.settings.items()}
    return {"arrays": Arrays, "table": Table}[file.source](file.name, **options).info


@pytest.mark.parametrize("data", [(X, Y), (FRAME, Y)])
def test_a_run_resumes_and_reproduces_after_its_folder_has_moved(mlplab, data):
    results = api.train(QUICK, data=data)
    assert api.load(results).predict(data[0])[0] in ("yes", "no")
    before = outcome(results.folder)
    results.folder.rename("moved")
    assert "Identical" in mlplab("reproduce moved").out
    shutil.rmtree("moved/checkpoints")
    Path("moved/result.json").unlink()
    mlplab("resume moved")
    assert outcome("moved") == before


def test_a_sweep_stores_one_copy_for_all_its_folds(mlplab):
    overrides = f"{QUICK} data.target=y data.folds=2 seed=0,1 'hydra.sweep.dir=my sweep'"
    results = api.sweep(overrides, data={"a": X[:, 0].tolist(), "y": [1, 2, 3] * 20})
    assert len(results.trials) == 4
    assert list(Path().rglob("data.*")) == [Path("my sweep/data.parquet")]
    Path("my sweep").rename("moved")
    assert record("moved/3")["data"]["classes"] == ["1", "2", "3"]
    assert "Identical" in mlplab("reproduce moved/3").out


@pytest.mark.parametrize(
    "data",
    [
        (X.tolist(), Y.tolist()),
        [torch.tensor(X, requires_grad=True), Y.astype(object)],
        (X.astype(object), Y[:, None]),
        {"x_train": X, "y_train": Y},
        {"images": X[:, None], "data": X, "target": Y, "frame": None},  # as scikit-learn's sets are
    ],
)
def test_any_kind_of_array_gives_the_same_rows(data):
    assert stored(data).hash == stored((X, Y)).hash


class Index(list):
    equals = list.__eq__

    def isin(self, other):
        return np.isin(self, other)


class Series(list):
    loc = index = None

    def __init__(self, values, index):
        super().__init__(values)
        self.index = Index(index)


def test_labels_whose_index_is_in_another_order_are_not_guessed_at():
    x = Series(X[:, 0], range(60))
    for index in range(60), range(100, 160):
        assert stored((x, Series(Y, index))).hash == stored((X[:, 0], Y)).hash
    with pytest.raises(InputError, match=r"y\.loc\[x\.index\].*y\.to_numpy"):
        stored((x, Series(Y, range(59, -1, -1))))


def test_groups_and_several_targets_are_taken():
    groups = np.arange(60) // 20
    assert set(stored((X, Y, groups)).rows.values()) == {20}
    assert set(stored((FRAME, Y, groups)).rows.values()) == {20}
    targets = DataFrame(u=X[:, 1], v=X[:, 1] ** 2)
    assert stored((FRAME, targets)).details["targets"] == ["u", "v"]


@pytest.mark.parametrize(
    ("overrides", "data", "words"),
    [
        ("", X, r"should be \(x, y\)"),
        ("", ([[1, 2], [3]], [0, 1]), "one shape"),
        ("", (X, [*Y[1:], None]), r"y\[59\] is missing"),
        ("", (X, Y[1:]), r"y has the shape \[59\]"),
        ("", (FRAME, DataFrame(kind=Y)), "so is a column of x"),
        ("", (FRAME, Y[1:]), "'target' of data has 59 rows, but .* has 60"),
        ("", FRAME, "data.target=COLUMN"),
        ("data=moons", (X, Y), "already sets this"),
        ("optimizer.lr=fast", (X, Y), "optimizer.lr=fast"),
    ],
)
def test_unusable_data_is_named_and_leaves_nothing_behind(overrides, data, words):
    with pytest.raises(InputError, match=words):
        api.train(overrides, data=data)
    assert not list(Path().iterdir())


def test_a_file_in_the_runs_folder_is_never_overwritten():
    Path("run").mkdir()
    Path("run/data.npz").write_text("mine")
    with pytest.raises(InputError, match="already exists"):
        api.train("hydra.run.dir=run", data=(X, Y))
    assert Path("run/data.npz").read_text() == "mine"
