"""What each column becomes."""

import numpy as np
import pytest
import torch
from tables import birds, info_of, respelt, save, summary, with_cell

from mlplab import InputError
from mlplab.data.preprocess import Preprocess
from mlplab.data.table import encode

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
    assert summary(info).splitlines()[-4:] == [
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

    _, mass, island, *_ = info.details["columns"]
    assert island["categories"] == ["biscoe", "dream", "tromsø, north"]
    assert x[:, 0].tolist() == pytest.approx(new["bill length"])
    assert x[1, 1:3].tolist() == pytest.approx([mass["fill"], 1])
    assert (x[0, 3:6].tolist(), x[2, 3:6].tolist()) == ([0, 0, 0], [0, 1, 0])


def test_small_differences_between_large_numbers_survive():
    shifted = respelt(BIRDS, "bill length", lambda length: length + 1e9)
    near, far = (Preprocess(i := info_of(t))(encode(t, i)) for t in (BIRDS, shifted))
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
    assert info.details["columns"][-1]["categories"] == ["0.3", "007", "01", "1", "2.5"]
    for spelt in (["3e-1", "7", "01", "001", "2.50"], ["0,3", "7", "01", "001", "2,5"]):
        x = encode(birds(5) | {"dose": spelt}, info)[:, -5:]
        assert torch.equal(x, torch.tensor([1.0, 1, 1, 0, 1]).diag())  # 001 could be 01 or 1
