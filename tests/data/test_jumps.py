"""Where the target jumps along each number, and the ramps that a model puts there."""

import numpy as np
import pytest
import torch
from support import outcome, record, result, trial_folders
from tables import save

from mlplab.data.jumps import _cuts, find_jumps
from mlplab.data.splits import Dataset, Rows, make_splits

TABLE = "data=table data.path=birds.csv data.target=y watch=false"


def jumps(x, y, classes=None):
    rows = Rows(torch.tensor(x, dtype=torch.float32), torch.tensor(y))
    splits = make_splits("test", Dataset(rows, rows, classes, rows), None, standardize=False)
    return find_jumps(splits.rows["train"], splits.info)


@pytest.mark.parametrize("task", ["classes", "number", "numbers"])
def test_each_jump_is_found_between_its_two_values_and_the_strongest_first(task):
    x = np.random.default_rng(0).integers(100, size=(3000, 3))
    y = 2 * (x[:, 2] > 30) + (x[:, 0] > 90)
    y = {"classes": y, "number": y * 1.0, "numbers": np.stack([y * 1.0, y * -2.0], 1)}[task]
    found = jumps(x, y, list("abcd") if task == "classes" else None)
    assert found[:2] == [(2, 30, 31.0001), (0, 90, 91.0001)]


def test_noise_passes_for_a_jump_about_once_in_a_column():
    generator = np.random.default_rng(0)
    assert len(jumps(generator.normal(size=(2000, 20)), generator.normal(size=2000))) < 30


def test_the_first_cut_is_the_best_of_all():
    generator = np.random.default_rng(0)
    x, outputs = generator.integers(30, size=200), generator.normal(size=(3, 200))

    def error(rows):
        return outputs[:, rows].var(1).sum() * rows.sum()

    cuts = [value for value in np.unique(x) if 5 <= (x < value).sum() <= 195]
    fall, above = max((error(x >= 0) - error(x < v) - error(x >= v), v) for v in cuts)
    assert next(_cuts(x, outputs)) == pytest.approx((fall, x[x < above].max(), above))


@pytest.fixture
def tariffs():
    """The target changes at a few exact prices, which lie close together."""
    price, other = np.random.default_rng(0).integers(100, size=(2, 2000))
    save({"price": price, "other": other, "y": np.isin(price // 2, [10, 12, 30, 32, 34])})


def test_the_default_learns_a_narrow_band_sooner_than_ramps_alone(train, tariffs):
    sweep = train(f"-m {TABLE} trainer.max_epochs=8 model.embedding_jumps=0,128")
    without, default = (result(trial)["metrics"]["test/loss"] for trial in trial_folders(sweep))
    assert default < without / 3


def test_a_neighbour_s_jumps_change_nothing(train, tariffs):
    short = f"-m {TABLE} trainer.max_epochs=2 workers=1"
    together = trial_folders(train(f"{short} model.embedding_jumps=2,0"))
    for trial, most in zip(together, (2, 0), strict=True):
        alone = train(f"{short} model.embedding_jumps={most}", f"alone{most}") / "0"
        assert outcome(trial) == outcome(alone)
        assert record(trial)["data"] == record(alone)["data"]
    assert record(together[1])["data"]["jumps"] is None


def test_only_the_labels_that_are_trained_on_place_the_jumps(train, tariffs):
    sweep = train(f"-m {TABLE} trainer.max_epochs=1 data.label_noise=0,0.5")
    clean, noise = (record(trial)["data"]["jumps"] for trial in trial_folders(sweep))
    assert len(clean) >= 10 > 2 * len(noise)
