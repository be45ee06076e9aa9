"""Splits, folds, groups, smaller training sets and noisy labels, whatever the source."""

import json
from pathlib import Path

import numpy as np
import pytest
import torch
from support import idx_files, record, write_files

from mlplab.data import MNIST, Dataset, Rows, Spirals, Table, TensorDataModule, Xor
from mlplab.errors import InputError

QUICK = "trainer.max_epochs=1 model.hidden_sizes=4 watch=false workers=1"


class Numbered(TensorDataModule):
    """Each row's input is its number. One row in ten is of the class `rare`."""

    def __init__(self, regression=False, groups=None, own=("test",), **options):
        super().__init__(**options)
        self.regression, self.groups, self.own = regression, groups, own

    def load(self):
        n = torch.arange(600)
        rows = Rows(n[:, None].float(), n.double() if self.regression else (n % 10 == 0).long())
        own = {"val": rows.take(n[400:500]), "test": rows.take(n[500:])}
        return Dataset(
            train=rows.take(n[:400]),
            classes=None if self.regression else ["usual", "rare"],
            groups=self.groups,
            **{split: part if split in self.own else None for split, part in own.items()},
        )


class Strict(Numbered):
    def __init__(self, batch_size, val_fraction, split_seed, standardize, seed):
        super().__init__(batch_size=batch_size, val_fraction=val_fraction)


def numbers(data, split):
    return data.splits.rows[split].x.flatten().long().tolist()


def labels(data):
    return dict(zip(numbers(data, "train"), data.splits.rows["train"].y.tolist(), strict=True))


def own_yaml(name):
    Path("conf/data").mkdir(parents=True)
    Path("conf/data/own.yaml").write_text(f"_target_: {__name__}.{name}\n")
    return f"--config-dir conf data=own {QUICK}"


def test_the_default_split_of_shipped_data_keeps_its_rows():
    assert Spirals(val_fraction=0.2).info.hash[:16] == "212f3883b3f5eb91"
    assert "split" not in Spirals(train_fraction=1, label_noise=0).info.details


@pytest.mark.parametrize("seed", range(3))
def test_a_stratified_split_keeps_each_class_in_proportion(seed):
    data = Numbered(stratify=True, split_seed=seed)
    assert data.splits.rows["val"].y.bincount().tolist() == [36, 4]
    assert numbers(data, "test") == list(range(500, 600))


@pytest.mark.parametrize(("own", "rows"), [(["test"], 400), (["val", "test"], 500)])
def test_folds_validate_on_each_row_once(own, rows):
    folds = [Numbered(own=own, folds=5, fold=fold) for fold in range(5)]
    assert sorted(n for fold in folds for n in numbers(fold, "val")) == list(range(rows))
    for fold in folds:
        assert sorted(numbers(fold, "train") + numbers(fold, "val")) == list(range(rows))
        assert fold.splits.rows["val"].y.sum() == rows / 50
    [split] = {fold.info.details["split"] for fold in folds}
    assert split != Numbered(own=own, folds=5, split_seed=1).info.details["split"]


@pytest.mark.parametrize("options", [{}, {"folds": 3, "fold": 1}, {"stratify": False}])
@pytest.mark.parametrize("from_file", [False, True])
def test_a_group_stays_in_one_split(options, from_file):
    np.save("groups.npy", groups := np.char.add("p", (np.arange(400) // 8).astype(str)))
    given = {"group_path": "groups.npy"} if from_file else {"groups": groups}
    data = Numbered(own=[], **given, **options)
    found = [{n // 8 for n in numbers(data, split)} for split in ("train", "val", "test")]
    assert sum(map(len, found)) == 50
    assert len(found[2]) == 10
    assert len(set(data.splits.val_groups)) == len(found[1])


def test_groups_that_do_not_fit_are_named():
    np.save("groups.npy", np.arange(7))
    with pytest.raises(InputError, match=r"its shape is \[7\]. It should be \[400\]"):
        Numbered(group_path="groups.npy").sample()
    with pytest.raises(InputError, match=r"groups have the shape \[7\]"):
        Numbered(groups=np.arange(7)).sample()


def test_smaller_fractions_lie_within_larger_ones_and_keep_every_class():
    runs = [Numbered(train_fraction=f, stratify=True) for f in (0.01, 0.25, 0.5, 1)]
    kept = [set(numbers(data, "train")) for data in runs]
    assert list(map(len, kept)) == [4, 90, 180, 360]
    assert kept[0] < kept[1] < kept[2] < kept[3]
    assert [data.info.class_rows for data in runs] == [[3, 1], [81, 9], [162, 18], [324, 36]]
    with pytest.raises(InputError, match="of 360 training rows, that leaves none"):
        Numbered(train_fraction=0.001).sample()


@pytest.mark.parametrize("regression", [False, True])
def test_noise_changes_exactly_its_share_of_the_labels(regression):
    clean, some, more = (labels(Numbered(regression, label_noise=p)) for p in (0, 0.1, 0.5))
    wrong = [{n: y for n, y in found.items() if y != clean[n]} for found in (some, more)]
    assert list(map(len, wrong)) == [36, 180]
    assert wrong[0].items() <= wrong[1].items()
    assert set(more.values()) <= set(clean.values())
    fewer = labels(Numbered(regression, label_noise=0.5, train_fraction=0.3))
    assert fewer.items() <= more.items()


def table(**options):
    rows = np.random.default_rng(0).normal(size=(100, 2))
    Path("t.csv").write_text("a,b,y\n" + "".join(f"{a:.3f},{b:.3f},{a + b:.3f}\n" for a, b in rows))
    return Table("t.csv", "y", **options)


def mnist(**options):
    write_files(Path("mnist"), idx_files())
    return MNIST(root="mnist", **options)


def folded(**options):
    return Spirals(rows=100, folds=3, fold=2, standardize=True, **options)


@pytest.mark.parametrize("source", [table, mnist, folded, Xor, Numbered])
def test_held_out_rows_stay_fixed_and_clean(source):
    whole, weak = source(), source(train_fraction=0.5, label_noise=0.5)
    for loader in ("val_dataloader", "test_dataloader"):
        batches = [list(getattr(data, loader)()) for data in (whole, weak)]
        torch.testing.assert_close(*batches, rtol=0, atol=0)
    assert weak.info.rows["train"] == round(whole.info.rows["train"] / 2)
    assert weak.info.hash != whole.info.hash
    assert weak.info.details["split"] == whole.info.details.get("split", whole.info.hash)


@pytest.mark.parametrize(
    "data", ["data=moons data.rows=100", "data=table data.path=t.csv data.target=y"]
)
def test_fractions_and_noise_share_a_leaderboard_table(mlplab, train, data):
    table()
    train(f"-m {data} {QUICK} data.train_fraction=0.5,1 +data.label_noise=0,0.2")
    assert [record(f"run/{i}")["data"]["rows"]["train"] for i in (0, 2)] in ([40, 80], [36, 72])
    rows = json.loads(mlplab("leaderboard run --format json").out)
    assert sorted(row["rank"] for row in rows) == [1, 2, 3, 4]


@pytest.mark.parametrize("own", [False, True])
def test_folds_are_repeats_of_one_configuration(mlplab, train, own):
    data = f"{own_yaml('Numbered')} +" if own else f"data=moons data.rows=60 {QUICK} "
    train(f"{data}data.folds=2")
    assert [record(f"run/{i}")["config"]["data"]["fold"] for i in (0, 1)] == [0, 1]
    [row] = json.loads(mlplab("leaderboard run --format json").out)
    assert row["n"] == 2


def test_an_own_datamodule_need_not_take_keys_that_are_not_in_use(train):
    assert record(train(own_yaml("Strict")))["data"]["rows"]["val"] == 40
