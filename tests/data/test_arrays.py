"""`data=arrays`: the names, shapes and labels that a .npz file may have."""

import zipfile
from pathlib import Path

import numpy as np
import pytest
import torch
from support import record, result

from mlplab.data import Arrays
from mlplab.errors import InputError

X = np.random.default_rng(0).normal(size=(60, 3))
Y = np.arange(60) % 3


def load(options=None, **arrays):
    np.savez("d.npz", **arrays)
    return Arrays("d.npz", **options or {})


def everything(data):
    return [torch.cat(parts) for parts in zip(*data.splits.rows.values(), strict=True)]


def with_cell(array, place, value):
    array = array.astype(float)
    array[place] = value
    return array


def test_the_recipe_learns_and_the_run_predicts_reports_and_reproduces(mlplab, train):
    x = np.random.default_rng(1).normal(size=(400, 2)) * [1, 1000] + [0, 5000]
    y = np.where(x[:, 0] * (x[:, 1] - 5000) > 0, "even", "odd")
    np.savez_compressed("d.npz", X=x, y=y)
    assert result(train("data=arrays data.path=d.npz watch=false"))["metrics"]["test/acc"] > 0.9
    np.save("new.npy", [[1, 6000], [-1, 6000]])
    lines = mlplab("predict run new.npy").out.splitlines()[1:]
    assert ["even" in lines[0], "odd" in lines[1]] == [True, True]
    Path("d.npz").rename("moved.npz")
    assert "Left out" not in mlplab("report run data.path=moved.npz").out
    np.savez("d.npz", X=x + 1, y=y)
    assert "has changed" in mlplab("reproduce run", status=2).err


def test_several_targets_are_learnt_and_named(train):
    x = np.random.default_rng(1).normal(size=(300, 2))
    np.savez("d.npz", data=x, target=x @ [[1, 100], [1, -100]], target_names=["sum", "gap"])
    run = train("data=arrays data.path=d.npz watch=false trainer.max_epochs=20")
    assert result(run)["metrics"]["test/r2"] > 0.97
    assert record(run)["data"]["details"]["targets"] == ["sum", "gap"]


@pytest.mark.parametrize(
    "names",
    ["X y", "images labels", "data target", "arr_0 arr_1", "train_x train_y", "trainX trainY"],
)
def test_the_usual_names_are_found(names):
    found = load(**dict(zip(names.split(), (X, Y), strict=True))).info
    assert found.rows == {"train": 43, "val": 5, "test": 12}
    assert found.hash == load(x=X, y=Y).info.hash


def test_other_names_can_be_given_and_unused_arrays_are_named():
    data = load({"inputs": "a", "target": "b"}, a=X, b=Y, y=Y % 2, meta=np.array([{}]))
    assert data.info.classes == ["0", "1", "2"]
    assert "arrays that are not used: 'y', 'meta'" in data.info.details["summary"]


def test_the_files_own_sets_are_kept():
    arrays = {"x_train": X[:30], "y_train": Y[:30], "X_valid": X[30:39], "y_valid": Y[30:39]}
    arrays |= {"test_images": X[39:], "test_labels": Y[39:]}
    x, y = everything(load(**arrays))
    assert (x.tolist(), y.tolist()) == (X.astype("f4").tolist(), Y.tolist())
    assert load({"folds": 3}, **arrays).info.rows == {"train": 26, "val": 13, "test": 21}
    assert load({"val_fraction": 0}, **arrays).info.rows == {"train": 39, "val": 0, "test": 21}


def test_a_test_set_without_labels_is_not_used():
    info = load(x_train=X, y_train=Y, x_test=X[:5]).info
    assert sum(info.rows.values()) == 60
    assert "arrays that are not used: 'x_test'" in info.details["summary"]


def test_groups_stay_apart_also_from_the_files_own_test_set():
    x, groups = np.arange(60.0) // 4, (np.arange(60) // 4).astype(str)
    arrays = {"x": x[:50], "y": Y[:50], "groups": groups[:50]}
    data = load(**arrays, x_test=x[50:], y_test=Y[50:], groups_test=groups[50:])
    assert sum(len(rows.x.unique()) for rows in data.splits.rows.values()) == 15
    assert "left out 2 train rows whose group is also in test" in data.info.details["summary"]


@pytest.mark.parametrize(
    ("arrays", "classes"),
    [
        ({"y": np.array(["c10", "c9", "é"])[Y]}, ["c10", "c9", "é"]),
        ({"y": np.array([b"b", b"a", b"c"])[Y]}, ["b", "a", "c"]),
        ({"y": np.array([-1.0, 10.0, 5.0])[Y]}, ["-1", "10", "5"]),
        ({"y": Y[:, None].astype(">u2")}, ["0", "1", "2"]),
        ({"y": np.eye(3)[Y], "class_names": ["x", "y", "a"]}, ["x", "y", "a"]),
        ({"y": Y + 1, "classes": ["none", "x", "y", "a"]}, ["x", "y", "a"]),
        ({"y": Y == 1}, ["False", "True", "False"]),
    ],
)
def test_each_row_keeps_its_label(arrays, classes):
    data = load(x=Y, **arrays)
    x, y = everything(data)
    assert [data.info.classes[i] for i in y] == [classes[int(i)] for i in x]


@pytest.mark.parametrize(
    ("arrays", "task", "classes"),
    [
        ({"y": np.arange(60) % 20}, "auto", 20),
        ({"y": np.arange(60) % 20 + 18}, "auto", None),
        ({"labels": np.arange(60) % 20 * 7}, "auto", 20),
        ({"y": np.arange(60)}, "auto", None),
        ({"y": Y + 0.5}, "auto", None),
        ({"y": Y + 0.5}, "classification", 3),
        ({"y": Y}, "regression", None),
    ],
)
def test_numbers_are_classes_or_amounts(arrays, task, classes):
    found = load({"task": task}, x=X, **arrays).info.classes
    assert (found and len(found)) == classes


@pytest.mark.parametrize("dtype", ["u1", "i8", "f8"])
def test_images_get_their_channels_first(dtype):
    first = np.random.default_rng(0).integers(256, size=(60, 3, 5, 4)).astype(dtype)
    data = load(x=first, y=Y).info
    assert (data.input_shape, data.pixels) == ([3, 5, 4], dtype != "f8")
    assert load(x=first.transpose(0, 2, 3, 1), y=Y).info.hash == data.hash
    assert load(x=first[:, 0], y=Y).info.hash == load(x=first[:, 0, ..., None], y=Y).info.hash
    plain, varied = (load(o, x=first, y=Y) for o in ({}, {"flip": True}))
    [(plain, _)], [(varied, _)] = plain.train_dataloader(), varied.train_dataloader()
    flipped = (varied == plain.flip(3)).flatten(1).all(1)
    assert 0 < flipped.sum() < 43
    assert torch.equal(varied[~flipped], plain[~flipped])


@pytest.mark.parametrize(
    ("arrays", "note"),
    [
        ({"x": X + np.array([0, 1e9, 0])}, "x[:, 1] varies too little for float32"),
        ({"x": X[:, 0] + 1e9}, "x[:] varies too little for float32"),
        ({"x_test": X, "y_test": Y}, "x_test is the same as x"),
        ({"x_test": X / 255, "y_test": Y}, "x_test is on another scale than x"),
        ({"x_val": X + 100, "y_val": Y}, "x_val is on another scale than x"),
        ({"y": np.array([1.5, 2.5, np.nan])[Y].astype(str)}, "y has the class 'nan'"),
        ({"y": X > 0}, "y is not one-hot"),
    ],
)
def test_what_may_spoil_a_run_gets_a_note(arrays, note):
    assert note in "\n".join(load(**{"x": X, "y": Y} | arrays).info.details["summary"])


def test_ordinary_arrays_get_no_such_note():
    x, y = X + 2000, Y.astype(str)
    notes = load(x=x[9:], y=y[9:], x_test=x[:9], y_test=y[:9]).info.details["summary"]
    assert notes == ["it has its own test set, which replaces data.test_fraction"]


def test_uneven_classes_are_ranked_by_balanced_accuracy_against_a_baseline():
    info = load(x=X, y=np.arange(60) % 6 == 0).info
    assert info.monitor == "val/balanced_acc"
    assert info.details["baseline"]["metrics"]["test/acc"] == 10 / 12


@pytest.mark.parametrize(
    ("arrays", "words"),
    [
        ({"a": X, "b": Y}, "It holds 'a', 'b'. Name the right one with data.inputs=NAME"),
        ({"x": X}, "data.target=NAME"),
        ({"x": X.T, "y": Y}, r"y has the shape \[60\], but x has 3 rows"),
        ({"x": X, "y": Y, "groups": Y[:9]}, r"groups has the shape \[9\]"),
        ({"x": X, "y": Y, "x_test": X[:, :2], "y_test": Y}, r"x_test has the shape \[60, 2\]"),
        ({"x": X, "y": Y, "y_test": Y}, "no test inputs"),
        ({"x": X[:0], "y": Y[:0]}, "is empty"),
        ({"x": X, "y": X[..., None]}, r"\[rows, targets\]"),
        ({"x": with_cell(X, (7, 1), np.nan), "y": Y}, r"x\[7, 1\] is nan"),
        ({"x": with_cell(X, (2, 0), 1e300), "y": Y}, r"x\[2, 0\] is 1e\+300"),
        ({"x": X, "y": with_cell(Y, 5, -np.inf)}, r"y\[5\] is -inf"),
        ({"x": X, "y": with_cell(Y, 5, np.inf).astype("f2")}, r"y\[5\] is inf"),
        ({"x": X.astype(str), "y": Y}, "inputs must be real numbers"),
        ({"x": X * 1j, "y": Y}, "inputs must be real numbers"),
        ({"x": X, "y": Y.astype(object)}, "y holds Python objects"),
        ({"x": X, "y": Y * 0}, "at least two classes"),
        ({"x": X, "y": np.arange(60).astype(str)}, "60 classes in 60 rows"),
        ({"x": X, "y": Y, "x_test": X, "y_test": Y + 3}, "test has classes that train lacks"),
    ],
)
def test_what_cannot_be_trained_on_is_named(arrays, words):
    with pytest.raises(InputError, match=words):
        load(**arrays).sample()


@pytest.mark.parametrize(
    ("damage", "more", "words"),
    [
        (lambda b: b[:-30], "", "cannot be read as a .npz file"),
        (lambda b: b[:400] + b"!" * 8 + b[408:], "", "the array x is damaged"),
        (lambda b: b, "data.shift=0,1 -m", "need images"),
        (lambda b: b, "data.path=null", "needs a .npz file"),
    ],
)
def test_the_command_stops_before_it_trains(mlplab, damage, more, words):
    load(x=X, y=Y)
    Path("d.npz").write_bytes(damage(Path("d.npz").read_bytes()))
    assert words in mlplab(f"train data=arrays data.path=d.npz {more}", status=2).err


def test_too_much_data_is_refused_from_its_headers_alone():
    with zipfile.ZipFile("d.npz", "w") as archive:
        for name, shape in {"x": (10**9, 10**4), "y": (10**9,)}.items():
            with archive.open(f"{name}.npy", "w") as file:
                header = {"descr": "<f4", "fortran_order": False, "shape": shape}
                np.lib.format.write_array_header_1_0(file, header)
    with pytest.raises(InputError, match=r"its arrays need about 74,5\d\d.\d GiB of memory"):
        Arrays("d.npz").sample()
