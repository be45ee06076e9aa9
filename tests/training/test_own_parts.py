"""An activation, a loss, an optimiser and a metric of the user's own."""

from functools import partial
from pathlib import Path

import pytest
import torch
from plain_torch import BASE, in_plain_torch, stop_after_the_first_epoch
from pytorch_lightning import Trainer
from support import SMALL, leaderboard, outcome, record, result, trial_folders, weights
from torch import nn

from mlplab import AutogradModule, InputError
from mlplab.data import Spirals

WRONG = "metric._target_=own_code.wrong_share metric.direction=min"
ALL_FOUR = (
    f"{SMALL} +model.activation._target_=own_code.Snake optimizer._target_=torch.optim.Adagrad "
    f"loss._target_=torch.nn.MultiMarginLoss {WRONG} monitor=val/metric"
)


@pytest.mark.parametrize(
    ("overrides", "parts"),
    [
        (
            "+optimizer._target_=torch.optim.Adagrad +optimizer.lr_decay=0.1",
            {"optimizer": partial(torch.optim.Adagrad, lr=0.1, lr_decay=0.1)},
        ),
        (
            "optimizer=adamw optimizer._target_=torch.optim.Rprop",
            {"optimizer": partial(torch.optim.Rprop, lr=0.001)},
        ),
        (
            "+loss._target_=torch.nn.MultiMarginLoss +loss.margin=2",
            {"loss": nn.MultiMarginLoss(margin=2)},
        ),
        (
            "loss._target_=torch.nn.functional.l1_loss +data.classes=0 monitor=auto",
            {"loss": nn.L1Loss()},
        ),
        (
            "model.activation={_target_:torch.nn.Softplus,beta:2}",
            {"activation": partial(nn.Softplus, 2)},
        ),
        ("model=scratch +model.activation._target_=torch.tanh", {"activation": nn.Tanh}),
    ],
)
def test_a_part_trains_as_in_plain_torch(mlplab, overrides, parts):
    said = mlplab(f"train {BASE} {overrides} trainer=cpu hydra.run.dir=run").out
    [target] = record("run")["sources"].keys() - {"own_code.Blobs"}
    assert f"_target_={target}" in said  # as the reason for the engine
    torch.testing.assert_close(weights("run"), in_plain_torch("run", **parts))


def test_they_are_recorded_resumed_and_reproduced_but_only_on_trust(mlplab, train, monkeypatch):
    unbroken = train(ALL_FOUR, "unbroken")
    stop_after_the_first_epoch(monkeypatch)
    run = train(ALL_FOUR, status=130)
    refusal = mlplab("resume run", status=2).err
    assert len(sources := record(run)["sources"]) == 4
    assert all(target in refusal for target in sources)
    mlplab("resume run --trust")
    assert outcome(run) == outcome(unbroken)
    assert record(run)["parameters"] == sum(tensor.numel() for tensor in weights(run).values())
    assert b"watch/left_out" not in next(run.glob("*tfevents*")).read_bytes()
    mlplab("reproduce run", status=2)
    mlplab("reproduce run --trust")
    Path("rows.csv").write_text("x,y\n0.5,0.5\n")
    assert "own_code.Snake" in mlplab("predict run rows.csv", status=2).err
    assert len(mlplab("predict run rows.csv --trust").out.splitlines()) == 2


def test_a_checkpoint_imports_no_part_by_itself(train):
    path = train(f"{SMALL} {WRONG} watch=false") / "checkpoints/best.ckpt"
    module = AutogradModule.load_from_checkpoint(path, map_location="cpu")
    with pytest.raises(InputError, match="wrong_share"):
        Trainer(accelerator="cpu", logger=False).test(module, Spirals())


def test_a_metric_ranks_in_its_direction_on_both_engines(train):
    grid = "optimizer.lr=1e-6,0.3 engine=auto,autograd workers=1"
    sweep = train(f"-m {SMALL} {WRONG} +metric.times=100 monitor=val/wrong_share {grid}")
    assert [record(trial)["engine"] for trial in trial_folders(sweep)[:2]] == [
        "stacked",
        "autograd",
    ]
    for found in map(result, trial_folders(sweep)):
        metrics, name = found["metrics"], "val/wrong_share_error"
        assert metrics[name] == min(epoch[name] for epoch in found["history"])
        assert metrics["test/wrong_share_error"] == pytest.approx(100 - 100 * metrics["test/acc"])
    assert float(leaderboard(sweep)[0]["optimizer.lr"]) == 0.3


def test_a_metric_can_take_probabilities_and_need_not_be_the_monitor(train):
    even = "model.hidden_sizes=[] model.init=ones optimizer.lr=1e-30"
    brier = "metric._target_=own_code.brier metric.takes=probabilities metric.direction=max"
    assert result(train(f"{SMALL} {even} {brier}"))["metrics"]["val/brier"] == 0.25


@pytest.mark.parametrize(
    ("overrides", "words"),
    [
        ("optimizer._target_=torch.optim.Adagrad optimizer.momentum=0.9", "momentum=0.9: torch"),
        ("optimizer._target_=torch.optim.Adagard", "Adagard"),
        ("optimizer._target_=torch.optim.Adagrad engine=stacked", "cannot run optimizer._target_"),
        ("optimizer._target_=own_code.IgnoresClosure", "must begin by calling closure()"),
        ("optimizer._target_=own_code.TakesNoClosure", "must begin by calling closure()"),
        ("optimizer._target_=torch.optim.SparseAdam", "does not support dense gradients"),
        ("model._target_=own_code.Subclass model.depth=2", "has no such argument"),
        ("model._target_=own_code.Subclass model.embedding=periodic", "has no such argument"),
        ("loss._target_=torch.nn.BCEWithLogitsLoss", "It was given outputs [8, 2]"),
        ("loss._target_=torch.nn.NLLLoss +loss.reduction=none", "must return one number"),
        ("loss._target_=torch.nn.NLLLoss loss.class_weight=balanced", "weigh the classes itself"),
        ("loss._target_=torch.nn.NLLLoss loss.label_smoothing=0.1", "label_smoothing"),
        ("+model.activation._target_=torch.nn.GLU", "keep the shape"),
        ("model.activation._target_=torch.nn.Softplus", "write a plus sign before it"),
        ("model.activation=torch.nn.Softplus", "{_target_:torch.nn.Softplus}"),
        ("metric._target_=own_code.brier", "metric.direction=None: should be 'max' or 'min'"),
        ("metric.direction=max", "metric._target_ is missing"),
        (f"{WRONG} metric.name=acc", "metric.name=my_acc"),
        (f"{WRONG} monitor=val/wrong", "val/wrong_share_error"),
        ("model.width=8 model.hidden_sizes=8x8", "both give the layers' sizes"),
        ("data._target_=own_code.Blobs +data.pixels=true model.embedding=periodic", "no numeric"),
    ],
)
def test_a_mistake_is_named_before_training(mlplab, overrides, words):
    assert words in mlplab(f"train {SMALL} {overrides}", status=2).err
    assert not Path("outputs").exists()


def test_a_key_that_a_file_sets_is_not_dropped_for_a_class_that_lacks_it(mlplab):
    Path("mine").mkdir()
    Path("mine/config.yaml").write_text("model: {_target_: own_code.Net, dropout: 0.5}")
    error = mlplab(f"train --config-dir mine {SMALL}", status=2).err
    assert "model.dropout=0.5: own_code.Net has no such argument" in error


def test_a_subclass_of_a_built_in_model_gets_the_models_keys(train):
    run = train(f"{SMALL} model._target_=own_code.Subclass model.hidden_sizes=7 watch=false")
    assert weights(run)["network.linear0.weight"].shape == (7, 2)


@pytest.mark.parametrize(
    ("overrides", "widths"),
    [("", [4]), ("model.width=8,32", [8, 32]), ("+model.width=8,32", [8, 32])],
)
def test_a_class_keeps_its_default_width_unless_one_is_given(train, overrides, widths):
    sweep = train(f"-m {SMALL} model._target_=own_code.Wide {overrides} workers=1")
    assert [len(weights(trial)["network.0.bias"]) for trial in trial_folders(sweep)] == widths


def test_only_a_trial_with_an_embedding_records_quantiles(train):
    sweep = train(f"-m {SMALL} model.embedding=none,piecewise_linear workers=1")
    assert [len(record(trial)["data"]["quantiles"]) for trial in trial_folders(sweep)] == [0, 2]
