"""The default recipe for tables, and experiment=table_best."""

import numpy as np
import pytest
import torch
from support import read_json, record, result, trial_folders
from tables import save

from mlplab.data.splits import _quantiles
from mlplab.models.layers import mlp_layers

TABLE = "data.path=birds.csv data.target=y watch=false workers=1"


@pytest.fixture
def stripes():
    """The class flips eight times along one column, which a plain MLP is slow to learn."""
    a, b = np.random.default_rng(0).uniform(0, 8, (2, 600))
    save({"a": a, "b": b, "y": a.astype(int) % 2})


def test_the_default_learns_what_a_plain_network_does_not(train, stripes):
    short = f"data=table {TABLE} trainer.max_epochs=15"
    assert result(train(short))["metrics"]["test/acc"] > 0.9
    assert result(train(f"{short} model.embedding=none", "plain"))["metrics"]["test/acc"] < 0.7


def test_classes_keep_the_epoch_of_least_loss_unless_a_monitor_is_named(train):
    a, b = np.random.default_rng(0).normal(size=(2, 300))
    save({"a": a, "y": a + b > 0})
    options = f"data=table {TABLE} trainer.max_epochs=15 optimizer.lr=0.01 data.val_fraction=0.3"
    by_loss, by_accuracy = result(train(options)), result(train(f"{options} monitor=val/acc", "b"))
    losses, accuracies = ([e[f"val/{m}"] for e in by_loss["history"]] for m in ("loss", "acc"))
    assert by_loss["metrics"]["val/loss"] == min(losses) < by_accuracy["metrics"]["val/loss"]
    assert by_accuracy["metrics"]["val/acc"] == max(accuracies)
    assert record("run")["config"]["monitor"] == "val/acc"


def test_sgd_trains_the_default_network(train, stripes):
    run = train(f"data=table {TABLE} optimizer=sgd optimizer.momentum=0.9 trainer.max_epochs=30")
    assert record(run)["config"]["model"]["embedding_haste"] == 1
    assert result(run)["metrics"]["test/acc"] > 0.85


@pytest.mark.parametrize(("columns", "functions"), [(3, 48), (100, 500), (600, 0)])
def test_a_wide_table_gets_fewer_ramps(columns, functions):
    quantiles = dict.fromkeys(range(columns), range(33))
    settings = {"embedding": "piecewise_linear", "embedding_size": 16, "quantiles": quantiles}
    assert mlp_layers(columns, 2, **settings)[0].outputs == columns + functions


def test_a_typed_size_that_does_not_fit_is_named(train, caplog):
    save(
        {f"x{i}": x for i, x in enumerate(np.random.default_rng(0).normal(size=(40, 50)))}
        | {"y": [0, 1] * 25}
    )
    train(f"data=table {TABLE} trainer.max_epochs=1 model.embedding_size=32")
    assert "each of these 40 numbers gets 12." in caplog.text


def test_a_typed_key_that_the_embedding_lacks_is_named(train, stripes, caplog):
    typed = "model.embedding=periodic model.embedding_jumps=5 model.embedding_size=4"
    train(f"data=table {TABLE} trainer.max_epochs=1 {typed}")
    assert caplog.messages == ["model.embedding_jumps has no effect with model.embedding=periodic."]


def test_a_column_of_mostly_zeros_gets_its_ramps_where_it_varies():
    x = torch.cat([torch.zeros(3000), torch.arange(1.0, 201)])[:, None]
    assert len(set(_quantiles(x, [0], [1])[0])) == 23  # the zeros count as 100 rows of 300


def test_table_best_blends_its_candidates_and_can_grow(mlplab, train, stripes):
    run = train(f"experiment=table_best {TABLE} trainer.max_epochs=4 data.folds=2")
    assert len({record(trial)["choices"]["candidate"] for trial in trial_folders(run)}) == 7
    blend = read_json(run / "blend.json")
    assert (blend["candidates"], len(blend["finished"])) == (7, 14)
    assert blend["fitted"]["val/loss"] <= blend["winner"]["val/loss"]
    assert "a blend of" in mlplab("evaluate run").out
    mlplab("extend run --top 1 trainer.max_epochs=8")
    assert read_json(run / "blend.json")["candidates"] == 8
    assert "was not refitted" in mlplab("refit run -o refitted").out


def test_table_best_answers_with_a_rare_class_too(train):
    a, b = np.random.default_rng(0).normal(size=(2, 600))
    save({"a": a, "y": a + b > 2})
    train(f"experiment=table_best {TABLE} trainer.max_epochs=4 data.folds=2 candidate=ramps,fine")
    assert record("run/0")["config"]["decision"] == "balanced"
    assert result("run/0")["metrics"]["test/balanced_acc"] > 0.7


def test_a_blend_needs_a_sweep(mlplab):
    assert "a blend needs a sweep" in mlplab("train data=xor ensemble=true", status=2).err
