"""Nothing of the validation or test rows reaches training."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from tables import birds, info_of, save, summary

from mlplab import InputError
from mlplab.data import Table
from mlplab.data.table.split import join_units


def numbered(rows, **columns):
    """The first input of row i is i + 0.5, so that it can be found again."""
    return {"x": np.arange(rows) + 0.5, "y": np.arange(rows) % 2} | columns


def split(table, **options):
    found = Table(save(table), "y", **options).splits.rows
    return {name: rows.x[:, 0].long().numpy() for name, rows in found.items()}


def test_splits_are_stratified_and_follow_the_split_seed_alone():
    y = np.repeat([0, 1, 2], [150, 40, 10])
    rows = split(numbered(200, y=y), val_fraction=0.25)
    assert sorted(np.concatenate(list(rows.values()))) == list(range(200))
    assert [np.bincount(y[r]).tolist() for r in rows.values()] == [
        [90, 24, 6],
        [30, 8, 2],
        [30, 8, 2],
    ]
    assert list(split(numbered(200, y=y), seed=1)["test"]) == list(rows["test"])
    assert list(split(numbered(200, y=y), split_seed=1)["test"]) != list(rows["test"])


def test_only_training_rows_are_fitted():
    table = numbered(100, size=np.sqrt(np.arange(100)), kind=np.array(["a", "b", "c", "d"] * 25))
    train = split(table)["train"]
    held = ~np.isin(np.arange(100), train)
    before = info_of(table, "y")
    changed = {
        "size": np.where(held, np.nan, table["size"]),
        "kind": np.where(held, "z", table["kind"]),
    }
    after = info_of(table | changed, "y")
    assert after.details["columns"] == before.details["columns"]
    assert (after.offset, after.scale) == (before.offset, before.scale)
    assert after.offset[1] == pytest.approx(table["size"][train].mean())
    assert after.scale[1] == pytest.approx(table["size"][train].std())


@pytest.mark.parametrize("options", [{}, {"folds": 3, "fold": 1}])
def test_duplicates_and_groups_stay_on_one_side(options):
    x = np.arange(240) // 2
    table = {"row": np.arange(240), "x": x + 0.5, "y": x % 2}
    sides = split(table, **options).values()
    assert sum(len(set(side)) for side in sides) == 120
    assert sum(len(set(side)) for side in split(table, duplicates="anywhere").values()) > 120

    sides = split(table | {"bird": [f"b{i % 30}" for i in x]}, group="bird", **options).values()
    assert sum(len(set(side % 30)) for side in sides) == 30


@settings(max_examples=50)
@given(st.lists(st.tuples(st.integers(0, 15), st.integers(0, 15)), min_size=1, max_size=25))
def test_units_are_the_connected_rows(pairs):
    a, b = np.array(pairs).T
    linked = (a[:, None] == a) | (b[:, None] == b)
    for _ in range(5):
        linked = linked @ linked
    assert join_units([a, b], len(a)).tolist() == linked.argmax(1).tolist()


@pytest.mark.parametrize("options", [{}, {"folds": 3, "fold": 0}, {"folds": 3, "fold": 2}])
def test_time_runs_from_training_to_test(options):
    day = np.random.default_rng(0).permutation(120) // 3
    rows = split(numbered(120, when=np.datetime64("2024-01-01") + day), time="when", **options)
    train, val, test = (day[index] for index in rows.values())
    assert train.max() < val.min() <= val.max() < test.min()
    assert len(test) == 24


def test_folds_cover_the_rows_once_and_share_a_split():
    table = numbered(100)
    folds = [split(table, folds=5, fold=fold) for fold in range(5)]
    test = folds[0]["test"]
    assert all(list(fold["test"]) == list(test) for fold in folds)
    assert sorted(np.concatenate([test, *(fold["val"] for fold in folds)])) == list(range(100))

    def name(table=table, **options):
        return info_of(table, "y", **options).details["split"]

    assert name(folds=5, fold=0) == name(folds=5, fold=4)
    others = [name(), name(folds=4), name(folds=5), name(split_seed=1), name(test_fraction=0.3)]
    assert len({*others, name(table | {"x": table["x"] * 2})}) == 6


def test_a_separate_test_file():
    own, other = birds(), birds(30, seed=1)
    test = {name: other[name] + own[name][:2] for name in reversed(own)}
    test["species"][0] = "Emperor"
    info = info_of(own, test_path=save(test, "test.csv"))
    assert (info.rows["train"] + info.rows["val"], info.rows["test"]) == (88, 32)
    assert "left out 2 rows that duplicate test rows" in summary(info)
    assert "only in the test rows: 'Emperor'" in summary(info)


def test_the_baseline_and_the_monitor():
    uneven = info_of(numbered(100, y=np.arange(100) < 20), "y", val_fraction=0.25)
    assert uneven.monitor == "val/balanced_acc"
    assert uneven.details["baseline"]["metrics"] == {
        f"{split}/{name}": value
        for split in ("val", "test")
        for name, value in (("acc", 0.8), ("balanced_acc", 0.5))
    }
    assert info_of(numbered(100), "y").monitor == "val/acc"

    y = np.arange(100) ** 1.5
    rows, info = split(numbered(100, y=y)), info_of(numbered(100, y=y), "y")
    rmse = np.sqrt(np.mean((y[rows["test"]] - y[rows["train"]].mean()) ** 2))
    assert info.details["baseline"]["metrics"]["test/rmse"] == pytest.approx(rmse)


def test_too_few_distinct_rows():
    with pytest.raises(InputError, match=r"data\.duplicates=anywhere"):
        split({"x": [0.5, 1.5] * 20, "y": [0, 1] * 20})
