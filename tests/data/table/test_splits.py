"""Nothing of the validation or test rows reaches training."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from tables import birds, info_of, normal, places, respelt, save, summary

from mlplab import InputError
from mlplab.data import Table
from mlplab.data.splitter import join_units


def numbered(rows, **columns):
    """Column x of row i is i + 0.5, so that it can be found again."""
    return {"x": np.arange(rows) + 0.5, "y": np.arange(rows) % 2} | columns


def split(table, **options):
    found = Table(save(table), "y", keep=["x"], **options).splits
    x = places(found.info, "x").start
    return {name: rows.x[:, x].long().numpy() for name, rows in found.rows.items()}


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
    size = places(after, "size").start
    assert after.offset[size] == pytest.approx(table["size"][train].mean())
    assert after.scale[size] == pytest.approx(table["size"][train].std())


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
        split({"x": [0.5, 1.5] * 4, "y": [0, 1] * 4})


def rows_in_both(table, **options):
    """How many test rows have the inputs of a training row, and how many there are."""
    rows = Table(save(table), "y", **options).splits.rows
    seen = set(map(tuple, rows["train"].x.tolist()))
    return sum(tuple(row) in seen for row in rows["test"].x.tolist()), len(rows["test"].x)


def combinations(rows, seed=0):
    generator = np.random.default_rng(seed)
    plan, region = generator.integers(0, 3, rows), generator.integers(0, 2, rows)
    y = ((plan + region) % 2 == 0) ^ (generator.random(rows) < 0.1)
    return {"plan": np.array(["basic", "plus", "pro"])[plan], "region": region, "y": y}


@pytest.mark.parametrize("seed", range(3))
def test_every_common_combination_reaches_training(seed):
    table = combinations(600)
    assert rows_in_both(table, split_seed=seed) == (120, 120)
    echoes = {f"{name} {i}": table[name] for name in ("plan", "region") for i in range(6)}
    assert rows_in_both(table | echoes, split_seed=seed) == (120, 120)
    answers = np.random.default_rng(seed).integers(0, 2, (6, 2000))
    assert rows_in_both(dict(zip("abcdey", answers, strict=True))) == (400, 400)


def test_a_test_file_may_hold_the_same_combinations():
    info = info_of(combinations(600), "y", test_path=save(combinations(100, 1), "test.csv"))
    assert (info.rows["train"] + info.rows["val"], info.rows["test"]) == (600, 100)
    with pytest.raises(InputError, match="every training row is also among the test rows"):
        info_of(combinations(600), "y", test_path="birds.csv")


@pytest.mark.parametrize(("rows", "times"), [(200, 2), (40, 10)])
@pytest.mark.parametrize("binary", [False, True])
def test_true_copies_in_a_wide_table_stay_together(rows, times, binary):
    cells = np.tile(normal(rows, 30), times)
    table = {f"c{i}": column > 0 if binary else column for i, column in enumerate(cells)}
    table["y"] = np.arange(rows * times) % 2
    assert rows_in_both(table) == (0, 80)
    assert set(np.unique(Table("birds.csv", "y").splits.val_groups, return_counts=True)[1]) == {
        times
    }


def visits(name, ids, patients=60):
    """Six visits of each patient, whose label is a coin's."""
    patient = np.arange(6 * patients) // 6
    cells = normal(patients, 4)[:, patient] + 0.03 * normal(6 * patients, 4, seed=1)
    table = dict(zip("abcd", cells, strict=True)) | {name: [ids.format(p) for p in patient]}
    return numbered(6 * patients, **table, y=normal(patients, 1, seed=2)[0, patient] > 0)


@pytest.mark.parametrize(
    ("name", "ids", "patients", "options"),
    [
        ("patient_id", "P{}", 60, {}),
        ("patient_id", "P{}", 60, {"drop": ["patient_id"]}),
        ("customer", "10{}", 60, {"folds": 3}),
        ("Subject", "{}", 12, {}),
        ("ring", "R-{}", 60, {}),
    ],
)
def test_a_repeated_identifier_keeps_its_rows_together(name, ids, patients, options):
    table = visits(name, ids, patients)
    sides = split(table, **options)
    assert sum(len(set(side // 6)) for side in sides.values()) == patients
    found = Table("birds.csv", "y", keep=["x"], **options).splits
    assert f"'{name}' repeats, so rows that share it stay on one side" in summary(found.info)
    assert found.val_groups.tolist() == (sides["val"] // 6 * 6).tolist()
    free = split(table, duplicates="anywhere", **options)
    assert sum(len(set(side // 6)) for side in free.values()) > patients


def test_an_identifier_that_cannot_be_kept_together_is_named():
    table = visits("patient_id", "P{}") | {"nurse_id": np.arange(360) % 31}
    found = summary(info_of(table, "y"))
    assert "'patient_id' repeats, so rows that share it stay on one side" in found
    assert "'nurse_id' repeats, and rows that share it may be on both sides" in found
    for options in ({"time": "x"}, {"keep": ["patient_id"]}):
        assert "'patient_id' repeats, and rows" in summary(info_of(table, "y", **options))


def test_independent_rows_have_no_validation_groups():
    assert Table(save(numbered(50)), "y").splits.val_groups is None


@pytest.mark.parametrize("options", [{}, {"folds": 3, "fold": 0}, {"folds": 3, "fold": 2}])
@pytest.mark.parametrize("stay", [3, 40, 400])
def test_groups_and_periods_are_both_kept_apart(options, stay):
    generator, bird = np.random.default_rng(0), np.arange(1000) // 10
    day = generator.integers(0, 100, 100)[bird] + generator.integers(0, stay, 1000)
    rows = split(numbered(1000, bird=bird, day=day), group="bird", time="day", **options)
    train, val, test = rows.values()
    assert day[train].max() < day[val].min() <= day[val].max() < day[test].min()
    assert sum(len(set(bird[side])) for side in rows.values()) == len(
        set(bird[np.r_[train, val, test]])
    )
    if stay == 3 and not options:
        assert len(train) + len(val) + len(test) > 950


def test_training_rows_end_before_a_test_file_begins():
    test = save(numbered(40, day=np.arange(80, 120)) | {"x": np.arange(40) + 0.25}, "test.csv")
    table = numbered(100, day=np.arange(100))
    rows = split(table, time="day", test_path=test)
    assert max(*rows["train"], *rows["val"]) == 79
    with pytest.raises(InputError, match="are no earlier than the first test row"):
        split(table | {"day": np.arange(100, 200)}, time="day", test_path=test)


@pytest.mark.parametrize("classes", [1, 2])
@pytest.mark.parametrize("seed", range(3))
def test_a_rare_class_has_a_row_in_every_split(classes, seed):
    y = np.where(np.arange(1000) < 4, 9, np.arange(1000) % classes)
    rows = split(numbered(1000, y=y), split_seed=seed)
    assert [np.count_nonzero(y[side] == 9) for side in rows.values()] == [2, 1, 1]
    assert "val/balanced_acc noisy: '9'" in summary(info_of(numbered(1000, y=y), "y"))


@pytest.mark.parametrize(
    ("positives", "options"), [(1, {}), (4, {"time": "x"}), (4, {"folds": 10, "fold": 0})]
)
def test_validation_rows_of_one_class_stop_the_run(positives, options):
    table = numbered(
        300, a=normal(300, 1)[0], y=np.where(np.arange(300) < positives, "ill", "well")
    )
    with pytest.raises(InputError, match="No validation row has the class 'ill'"):
        info_of(table, "y", **options)


@pytest.mark.parametrize(
    ("target", "name", "spell", "message"),
    [
        ("species", "species", "{}.".format, "The target 'species' has 'Adélie.'"),
        ("species", "species", lambda cell: cell.replace("é", "e"), "'Adelie' in 10 test rows"),
        ("species", "island", lambda cell: cell[0], "data.test_path: 'island' has "),
        ("species", "mass", lambda grams: grams / 1000, "data.test_path: 'mass' is from 2."),
        ("species", "mass", lambda _: None, "'mass' has no usable value"),
        ("species", "ringed", {True: "ja", False: "nein"}.get, "'ringed' has no usable value"),
        ("mass", "mass", lambda grams: grams * 1000, "The target 'mass' is from 2"),
    ],
)
def test_a_test_file_that_cannot_be_compared_stops_the_run(target, name, spell, message):
    test = save(respelt(birds(30, seed=1), name, spell), "test.csv")
    with pytest.raises(InputError, match=message):
        info_of(birds(), target, test_path=test)
    if name != "species":
        assert info_of(birds(), target, test_path=test, keep=[name]).rows["test"] == 30


def test_classes_that_never_reach_training_stop_the_run():
    table = numbered(
        100, day=np.arange(100), y=np.minimum(np.arange(100) % 2 + np.arange(100) // 80 * 2, 2)
    )
    with pytest.raises(InputError, match="The test rows cannot be scored"):
        info_of(table, "y", time="day")


def test_each_split_knows_its_rows_in_the_file():
    y = ["" if i % 10 == 3 else i % 2 for i in range(100)]
    table = numbered(100, y=y, tag=[f"B-{i}" for i in range(100)], n=range(100))
    rows, data = split(table, folds=3, fold=1), Table("birds.csv", "y", folds=3, fold=1)
    assert {name: list(found - 1) for name, found in data.row_numbers().items()} == {
        name: list(found) for name, found in rows.items()
    }
    assert data.info.details["identifiers"] == ["tag", "n"]
