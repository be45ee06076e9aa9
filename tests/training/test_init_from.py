"""Starting from a stored run's weights."""

import shutil

import numpy as np
import pytest
import torch
from support import SMALL, outcome, record, result, trial_folders, weights
from tables import save

from mlplab.errors import Interrupted

pytestmark = pytest.mark.usefixtures("no_workers")
RECIPE = f"{SMALL} watch=false workers=1"


def test_every_engine_starts_from_the_stored_weights(train):
    source = train(RECIPE, "source")
    grid = "model=api,scratch engine=stacked,autograd trainer.precision=32,64-true"
    trials = trial_folders(train(f"-m {RECIPE} init_from=source optimizer.lr=1e-30 seed=4 {grid}"))
    for trial in trials:
        torch.testing.assert_close(weights(trial), weights(source, "best"), check_dtype=False)
        assert record(trial)["init_from"]["file"] == str(source / "checkpoints/best.ckpt")


def test_from_a_sweep_each_seed_takes_the_winners_same_seed(train):
    source = train(f"-m {RECIPE} optimizer.lr=1e9,0.01 seed=0,1", "source")
    trials = trial_folders(train(f"-m {RECIPE} init_from=source seed=1,0,7"))
    assert [record(trial)["init_from"]["file"] for trial in trials] == [
        str(source / name / "checkpoints/best.ckpt") for name in "322"
    ]


def test_weights_that_do_not_fit_are_refused_before_training(mlplab, train, tmp_path):
    train(RECIPE, "source")
    for overrides, words in [
        ("init_from=source model.hidden_sizes=64x64,8", "[64, 2] there and [8, 2] here"),
        ("init_from=source model.norm=batch", "norm0.weight is absent there and [64] here"),
        ("init_from=nowhere", "nowhere"),
        ("init_from=source/record.json", "record.json"),
    ]:
        assert words in mlplab(f"train -m {RECIPE} {overrides}", status=2).err
    assert not (tmp_path / "outputs").exists()


def test_resume_and_reproduce_use_the_same_weights_or_say_what_changed(mlplab, train, monkeypatch):
    def interrupt(*_):
        raise Interrupted(2)

    source = train(RECIPE, "source")
    unbroken = train(f"{RECIPE} init_from=source", "unbroken")
    with monkeypatch.context() as patch:
        patch.setattr("mlplab.training.state.TrialState.add_epoch", interrupt)
        run = train(f"{RECIPE} init_from=source", status=130)
    kept = source.rename("kept")
    assert "which is gone" in mlplab("resume run", status=2).err
    train(f"{RECIPE} seed=1", "source")
    assert "now holds other weights" in mlplab("reproduce unbroken", status=2).err
    shutil.rmtree(source)
    kept.rename(source)
    mlplab("resume run")
    assert outcome(run) == outcome(unbroken)
    assert result(run)["history"] != result(source)["history"]
    mlplab("reproduce run")


def test_a_sweep_grows_and_is_refitted_only_from_the_same_weights(mlplab, train):
    source = train(f"-m {RECIPE} optimizer.lr=1e-9", "source").rename("the source").absolute()
    sweep = train(f"-m {RECIPE} 'init_from=the source'")
    assert "Continuing 1 longer trial" in mlplab("extend run trainer.max_epochs=5").out
    longer = train(f"{RECIPE} 'init_from=the source' trainer.max_epochs=5", "longer")
    assert outcome(sweep / "1") == outcome(longer)
    mlplab("extend 'the source' optimizer.lr=0.1")
    assert "now leads to other weights" in mlplab("extend run seed=1", status=2).err
    mlplab("refit run -o final")
    assert record("final")["init_from"]["file"] == str(source / "0/checkpoints/best.ckpt")


def test_an_embedding_is_not_misread_under_another_haste(mlplab, train):
    embedded = "data=moons model.embedding=periodic trainer.max_epochs=1 watch=false"
    first = train(f"{embedded} optimizer=adamw", "first")
    error = mlplab(f"train {embedded} optimizer=sgd init_from={first}", status=2).err
    assert "stored for model.embedding_haste=60.0, and this run has 1.0" in error


def test_weights_are_not_given_to_other_columns_or_ramps(mlplab, train):
    a, b = np.random.default_rng(0).uniform(size=(2, 300))
    table = "data=table data.path=birds.csv data.target=y trainer.max_epochs=1 watch=false"
    save({"a": a + 1, "b": b, "y": a > 0.5})
    first = train(table, "first")
    train(f"{table} init_from={first}", "same")

    save({"a": a + 1, "b": b, "y": b > 0.5})
    assert "placed for other training rows" in mlplab(f"train {table} init_from={first}", 2).err
    save({"a": a, "b": b + 1, "y": a > 0.5})
    assert "in another order" in mlplab(f"train {table} init_from={first}", 2).err
