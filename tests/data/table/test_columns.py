"""What each column becomes."""

import itertools

import numpy as np
import pytest
import torch
from tables import (
    birds,
    feature,
    info_of,
    inputs_of,
    normal,
    places,
    respelt,
    save,
    summary,
    with_cell,
)

from mlplab import InputError
from mlplab.data import Table
from mlplab.data.preprocess import Preprocess
from mlplab.data.table.recorded import encode

BIRDS = birds()


def kinds(info):
    return {column["name"]: column["kind"] for column in info.details["columns"]}


def test_kinds_and_what_is_left_out():
    extra = {
        "n": np.random.default_rng(0).permutation(90).tolist(),
        "tag": [f"B-{i:04}" for i in range(90)],
        "nest_id": [1000 + 7 * (i // 2) for i in range(90)],
        "site_id": [i % 4 for i in range(90)],
        "notes": [f"seen near rock number {i} today" for i in range(90)],
        "planet": ["Earth"] * 90,
    }
    info = info_of(BIRDS | extra)
    assert kinds(info) == {
        "bill length": "number",
        "mass": "number",
        "island": "category",
        "ringed": "boolean",
        "seen": "date",
        "site_id": "category",
    }
    assert [line for line in summary(info).splitlines() if line.startswith("left out")] == [
        "left out (row number): 'n'",
        "left out (identifier): 'tag', 'nest_id'",
        "left out (free text): 'notes'",
        "left out (constant): 'planet'",
    ]
    chosen = kinds(info_of(BIRDS | extra, keep=["N"], drop=["seen"], categorical=["mass"]))
    assert (chosen["n"], chosen["mass"], "seen" in chosen) == ("number", "category", False)


@pytest.mark.parametrize(
    ("cells", "task", "classes"),
    [
        ([10, 2, -1], "auto", ["-1", "2", "10"]),
        (["1", "1.0", "1", "02"], "auto", ["1", "02"]),
        ([10, 2, -1], "regression", None),
        ([0.5, 1.5, 2.25], "auto", None),
        ([0.5, 1.5, 2.25], "classification", ["0.5", "1.5", "2.25"]),
        (list(range(30)), "auto", None),
        (["0", "1", "2+"], "auto", ["0", "1", "2+"]),
        (["None", "+", "-"], "auto", ["+", "-", "None"]),
    ],
)
def test_the_task(cells, task, classes):
    assert info_of(BIRDS | {"species": (cells * 90)[:90]}, task=task).classes == classes


def test_letters_are_truths_only_in_pairs():
    info = info_of(BIRDS | {"a": list("yn" * 45), "b": list("fny" * 30)})
    assert (kinds(info)["a"], kinds(info)["b"]) == ("boolean", "category")


def test_a_stray_cell_does_not_make_a_quantity_into_classes():
    with pytest.raises(InputError, match="'heavy' in column 'mass' is not a number"):
        info_of(with_cell(BIRDS, "mass", 5, "heavy"), target="mass")


def test_encode_takes_files_and_columns_in_any_order():
    info = info_of(with_cell(BIRDS, "mass", 0, None))
    new = with_cell(with_cell(birds(3, seed=1), "island", 0, "Atlantis"), "mass", 1, None)
    new = with_cell(new, "island", 2, " DREAM")
    x = encode(dict(reversed(new.items())), info)
    assert torch.equal(x, encode(save(new, "new.csv"), info))
    arrays = new | {
        "seen": np.array(new["seen"], "datetime64[ns]"),
        "mass": np.array(new["mass"], float),
    }
    assert torch.equal(x, encode(arrays, info))

    bill, mass, island = (x[:, places(info, name)] for name in ("bill length", "mass", "island"))
    assert feature(info, "island").categories == ["biscoe", "dream", "tromsø, north"]
    assert bill[:, 0].tolist() == pytest.approx(new["bill length"])
    assert mass[1].tolist() == pytest.approx([feature(info, "mass").fill, 1])
    assert (island[0].tolist(), island[2].tolist()) == ([0, 0, 0], [0, 1, 0])


def test_small_differences_between_large_numbers_survive():
    shifted = respelt(BIRDS, "bill length", lambda length: length + 1e9)
    near, far = (
        Preprocess(i := info_of(t))(encode(t, i))[:, places(i, "bill length")]
        for t in (BIRDS, shifted)
    )
    torch.testing.assert_close(near, far, atol=1e-5, rtol=0)


def test_arrays_are_read_as_the_lists_that_they_hold():
    info, new = info_of(with_cell(BIRDS, "mass", 0, None)), birds(4, seed=1)
    gaps = with_cell(with_cell(new, "mass", 1, None), "seen", 2, None)
    arrays = new | {
        "mass": np.ma.array(new["mass"], mask=[0, 1, 0, 0]),
        "seen": np.ma.array(np.array(new["seen"], "datetime64[s]"), mask=[0, 0, 1, 0]),
        "island": np.array(new["island"]),
    }
    assert torch.equal(encode(arrays, info), encode(gaps, info))
    for stray in (np.full(4, np.inf), np.ones((4, 2)), [10**400] * 4):
        with pytest.raises(InputError, match="column 'mass' is not a number"):
            encode(new | {"mass": stray}, info)


def test_a_category_that_is_a_number_may_be_spelt_another_way():
    info = info_of(BIRDS | {"dose": ["0.3", "007", "01", "1", "2.5"] * 18}, categorical=["dose"])
    assert feature(info, "dose").categories == ["0.3", "007", "01", "1", "2.5"]
    for spelt in (["3e-1", "7", "01", "001", "2.50"], ["0,3", "7", "01", "001", "2,5"]):
        x = inputs_of(info, "dose", birds(5) | {"dose": spelt})
        assert torch.equal(x, torch.tensor([1.0, 1, 1, 0, 1]).diag())  # 001 could be 01 or 1


def test_the_order_of_a_files_columns_changes_nothing():
    a, b = normal(90, 2)
    table = BIRDS | {"a": a, "b": b, "left": list("ab" * 45), "right": list("abc" * 30)}
    names, info = list(table), info_of(table)
    for seed in range(3):
        order = np.random.default_rng(seed).permutation(names).tolist()
        other = info_of({name: table[name] for name in order})
        assert (other.hash, other.offset, other.scale) == (info.hash, info.offset, info.scale)


@pytest.mark.parametrize(
    ("cells", "classes", "note"),
    [
        (
            ["AA", "Aa", "aa", "BB"],
            4,
            "kept apart spellings that differ in letter case: 'AA/Aa/aa'",
        ),
        (["AABB", "AaBb", "AAbb", "aabb"], 4, "kept apart"),
        (["mM", "MM", "nM"], 3, "kept apart"),
        (["Male", "male", "FEMALE", "Female "], 2, "merged spellings that differ in letter case"),
        (["M", "m", "F", "f"], 2, "merged"),
        (["NY"] * 44 + ["ny"] + ["CA"] * 45, 2, "merged spellings that differ in letter case"),
        (["NA", "EU", "AS"], 3, "'NA' is read as a code"),
        (["NA", "EMEA", "APAC", "LATAM"], 4, "'NA' is read as a code"),
        (["Na", "K", "Ca"], 3, "'Na' is read as a code"),
    ],
)
def test_which_spellings_are_one_class_or_category(cells, classes, note):
    table = BIRDS | {"c": (cells * 90)[:90]}
    as_target, as_input = info_of(table, "c"), info_of(table)
    assert (len(as_target.classes), sum(as_target.rows.values())) == (classes, 90)
    assert note in summary(as_target)
    assert note in summary(as_input)
    x = inputs_of(as_input, "c", table)
    assert len(x.unique(dim=0)) == classes
    assert x.any(dim=1).all()


@pytest.mark.parametrize(
    ("cells", "options"),
    [
        (["NA", "YES", "NO"], {}),
        (["NA", "oak", "elm"], {}),
        (["NA", "EU", "AS"], {"missing": ["NA"]}),
    ],
)
def test_a_label_that_means_missing_is_named(cells, options):
    info = info_of(BIRDS | {"c": cells * 30}, "c", **options)
    assert (len(info.classes), sum(info.rows.values())) == (2, 60)
    assert "'c': 'NA' means missing" in summary(info)


def test_years_and_days_are_no_row_numbers():
    counts = {"when": 1901 + np.arange(90), "day": np.arange(90), "case": 5001 + np.arange(90)}
    info = info_of(BIRDS | counts)
    assert kinds(info)["when"] == kinds(info)["day"] == "number"
    assert "left out (row number): 'case'\nto use a column that was left out" in summary(info)


@pytest.mark.parametrize(("cell", "value"), [("<0.{}", 0.1), ("≥ 1{}", 11), ("2{}+", 21)])
def test_a_bound_is_read_as_its_number(cell, value):
    level = [cell.format(1 + i % 5) if i % 4 == 0 else 0.37 * i for i in range(90)]
    info = info_of(table := BIRDS | {"level": level})
    assert inputs_of(info, "level", table)[:2, 0].tolist() == pytest.approx([value, 0.37])
    assert "'level': 23 cells with a bound" in summary(info)


def test_numbers_among_many_words_are_named():
    info = info_of(BIRDS | {"level": [f"see {i}b" if i % 4 == 0 else 0.37 * i for i in range(90)]})
    assert "'level' is not read as numbers, because of 'see 0b'" in summary(info)


@pytest.mark.parametrize(
    "cells", [["0", "1", "2", "3+"], ["1", "2", "many"], ["<1", "1", "2", ">2"]]
)
def test_a_few_numbers_and_a_word_are_categories(cells):
    info = info_of(BIRDS | {"rooms": (cells * 90)[:90]})
    assert feature(info, "rooms").categories == sorted(cells)


def test_bad_cells_of_every_column_are_reported_at_once():
    bad = with_cell(with_cell(BIRDS, "mass", 5, "heavy"), "mass", 8, "light")
    bad = with_cell(with_cell(bad, "bill length", 6, "4o.1"), "seen", 7, "Tuesday")
    attempts = [
        lambda: info_of(bad),
        lambda: info_of(bad, "mass"),
        lambda: info_of(birds(seed=1), test_path=save(bad, "test.csv")),
        lambda: encode(bad, info_of(BIRDS)),
    ]
    for attempt in attempts:
        with pytest.raises(InputError) as error:
            attempt()
        assert len(str(error.value).splitlines()) == 3
        assert all(cell in str(error.value) for cell in ("heavy", "light", "4o.1", "Tuesday"))


@pytest.mark.parametrize(("values", "name"), [(19, "mark"), (11, "rating")])
def test_many_whole_numbers_in_order_are_a_quantity(values, name):
    y, (a, b) = np.arange(400) % values, normal(400, 2)
    info = info_of({"a": y + a, "b": b, name: y}, name)
    assert info.classes is None
    assert "taken for a quantity. If that is wrong, give data.task=classification" in summary(info)


@pytest.mark.parametrize("name", ["y", "crop_code"])
def test_whole_numbers_in_no_order_are_classes(name):
    y, noise = np.arange(450) % 15, normal(450, 4)
    centres = normal(15, 4, seed=1)[:, y] if name == "y" else 0
    info = info_of(dict(zip("abcd", noise + 3 * centres, strict=True)) | {name: y}, name)
    assert len(info.classes) == 15
    assert "taken for classes. If that is wrong, give data.task=regression" in summary(info)


def test_a_column_that_gives_the_target_away_is_named():
    a, b = normal(200, 2)
    kind = np.sort(np.arange(200) % 3)  # a sorted file must not make every column look telling
    honest = {"a": a + kind, "b": b, "c": list("pq" * 100)}
    amount = a + b
    cases = [
        (kind, kind),
        (kind, [f"code {2 * k + i % 2}" for i, k in enumerate(kind)]),
        (kind > 0, np.where(kind > 0, b, np.nan)),
        (amount, np.exp(amount)),
    ]
    for y, copy in cases:
        assert "almost exactly" not in summary(info_of(honest | {"y": y}, "y"))
        assert "almost exactly from 'z'. If" in summary(info_of(honest | {"z": copy, "y": y}, "y"))


def scaled(table, **options):
    data = Table(save(table), "y", **options)
    return data.info, Preprocess(data.info)(data.splits.rows["train"].x)


@pytest.mark.parametrize(
    ("rows", "value"), [([7], 999999), (range(0, 400, 10), -999), ([1, 9], 1e30)]
)
def test_extreme_values_leave_the_others_their_spread(rows, value):
    a, b = normal(400, 2)
    a[rows] = value
    info, x = scaled({"a": a, "b": b, "y": np.arange(400) % 2})
    assert x[:, places(info, "a").start].std() == pytest.approx(1, abs=0.15)
    assert f"replaced by ordinary ones: 'a' ({len(rows)} cell" in summary(info)
    assert feature(info_of({"a": a, "y": np.arange(400) % 2}, "y", keep=["a"]), "a").limits is None


def test_no_input_can_be_far_larger_than_in_training():
    a, b = normal(400, 2)
    table = {
        "bell": a,
        "skewed": np.exp(3 * b),
        "sparse": np.arange(400) % 100 == 3,
        "gaps": np.where(a > 0, 7, np.nan),
        "when": np.datetime64("2020-01-01") + np.arange(400),
    }
    table["sparse"] = table["sparse"] * 0.01
    info, _ = scaled(table | {"y": np.arange(400) % 2})
    for value, day in itertools.product([-1e36, -12, 12, 1e4, 1e36], ["1800-01-01", "2024-01-01"]):
        x = Preprocess(info)(encode({name: [value] for name in table} | {"when": [day]}, info))
        assert x.abs().max() <= 10.001


def test_a_skewed_column_is_also_given_as_its_logarithm():
    [a] = normal(400, 1)
    info, _ = scaled(table := {"a": np.exp(2.5 * a), "y": np.arange(400) % 2})
    assert "skewed, so also given as a logarithm: 'a'" in summary(info)
    assert np.corrcoef(inputs_of(info, "a", table)[:, 1], a)[0, 1] > 0.97


@pytest.mark.parametrize(
    ("early", "late"),
    [(0, 25000), ("old", "new"), (None, 3.5), ("no", "yes"), (None, "2024-01-31")],
)
def test_a_column_that_is_constant_in_the_training_rows_has_no_input(early, late):
    a, y = normal(100, 2)
    table = {"day": range(100), "a": a, "levy": [early] * 90 + [late] * 10, "y": y}
    info = info_of(table, "y", time="day")
    assert info.in_features == encode(table, info).shape[1] == 1
    assert "no effect, being constant in the training rows: 'levy'" in summary(info)


def test_codes_whose_neighbours_are_alike_are_classes():
    """Like vowels, which go round a loop."""
    y, (a, b) = np.arange(440) % 11, normal(440, 2)
    table = {"a": 3 * np.cos(y / 1.6) + a, "b": 3 * np.sin(y / 1.2) + b, "y": y}
    assert len(info_of(table, "y").classes) == 11


def test_a_count_with_rare_values_is_a_quantity_even_in_no_order():
    y = np.random.default_rng(0).poisson(8, 600)
    table = dict(zip("abcd", normal(600, 4) + 3 * normal(30, 4, seed=1)[:, y], strict=True))
    assert info_of(table | {"y": y}, "y").classes is None


def test_a_test_file_may_have_only_short_durations():
    def flights(longest, spell):
        return birds(seed=longest) | {"flight": [spell(i * 7 % longest) for i in range(90)]}

    clock, hours = (
        info_of(flights(40, spell), test_path=save(flights(23, spell), "test.csv"))
        for spell in ("{}:30:00".format, "{}.5".format)
    )
    assert clock.hash == hours.hash


def test_several_targets_in_a_file_with_no_header():
    rows = [",".join(map(str, row)) for row in normal(40, 4).T]
    info = info_of("\n".join(rows), ["0", "1"])
    without_targets = "\n".join(row.split(",", 2)[2] for row in rows)
    assert torch.equal(encode(save(without_targets, "new.csv"), info), encode("birds.csv", info))


@pytest.mark.parametrize(("most", "kept"), [(None, 120), (3, 3), (1000, 150)])
def test_beyond_the_first_100_a_category_needs_ten_rows_unless_told(most, kept):
    town = [f"t{i}" for i in [*range(120)] * 10 + [*range(120, 150)] * 2]
    table = {"town": town, "a": normal(1260, 1)[0], "y": np.arange(1260) % 2}
    info = info_of(table, "y", max_categories=most, test_fraction=0, val_fraction=0)
    assert feature(info, "town").width == kept
