"""The textbook's settings, through the command line, against a plain loop in torch."""

import pytest
import torch
from plain_torch import BASE, BLOBS, in_plain_torch, stop_after_the_first_epoch
from support import outcome, record, result, trial_folders, weights
from torch import nn
from torch.optim import SGD, Adam, RMSprop

from mlplab import load
from mlplab.config.validate import validate
from mlplab.models import ApiMLP, ScratchMLP
from mlplab.runs.datasets import Datasets

EVERYTHING = (
    "model.hidden_sizes=6x5 model.norm=batch model.activation=prelu model.dropout=[0.2,0] "
    "model.init=orthogonal model.init_scale=0.5 schedule=step loss.class_weight=balanced "
    "optimizer=rmsprop optimizer.momentum=0.5"
)


def weighted(*weights):
    return nn.CrossEntropyLoss(torch.tensor(weights, dtype=torch.float64))


@pytest.mark.parametrize(
    ("overrides", "parts"),
    [
        (
            "optimizer=adam optimizer.weight_decay=0.1 model.activation=prelu",
            {"optimizer": lambda p: Adam(p, weight_decay=0.1), "activation": nn.PReLU},
        ),
        (
            "optimizer=rmsprop optimizer.momentum=0.5 optimizer.alpha=0.9 model.activation=elu",
            {"optimizer": lambda p: RMSprop(p, 0.001, 0.9, momentum=0.5), "activation": nn.ELU},
        ),
        (
            "optimizer.momentum=0.9 optimizer.nesterov=true model.activation=selu",
            {"optimizer": lambda p: SGD(p, 0.1, 0.9, nesterov=True), "activation": nn.SELU},
        ),
        ("model.norm=batch model.activation=mish", {"norm": nn.BatchNorm1d, "activation": nn.Mish}),
        (
            "schedule=step schedule.step_size=2 schedule.gamma=0.3 loss.class_weight=[1,5,2]",
            {"step": [2, 0.3], "loss": weighted(1, 5, 2)},
        ),
        ("schedule=step loss.class_weight={2:3}", {"step": [1, 0.1], "loss": weighted(1, 1, 3)}),
    ],
)
def test_both_models_and_the_kernels_match_torch(train, overrides, parts):
    trials = trial_folders(train(f"-m {BASE} {overrides} model=api,scratch engine=auto,autograd"))
    assert [record(trial)["stepper"] for trial in trials] == ["compiled", None, None, None]
    expected = in_plain_torch(trials[0], **parts)
    for trial in trials:
        torch.testing.assert_close(weights(trial), expected, rtol=1e-7, atol=1e-9)


def test_balanced_weights_are_inverse_to_the_training_rows(train):
    run = train(f"{BASE} loss.class_weight=balanced")
    loss = weighted(*[1 / rows for rows in record(run)["data"]["class_rows"]])
    torch.testing.assert_close(weights(run), in_plain_torch(run, loss=loss))


@pytest.mark.parametrize("model", ["api", "scratch"])
def test_orthogonal_weights_are_scaled_as_by_torchs_gain(train, model):
    still = "optimizer.lr=1e-30 model.init=orthogonal model.init_scale=3"
    for name, weight in weights(train(f"{BASE} model={model} {still}")).items():
        if name.endswith("weight"):
            theirs = nn.init.orthogonal_(torch.empty_like(weight), gain=3)
            torch.testing.assert_close(
                *map(torch.linalg.svdvals, (weight, theirs)), atol=1e-5, rtol=0
            )


@pytest.mark.parametrize("kind", [ApiMLP, ScratchMLP])
def test_each_layer_drops_at_its_own_rate(kind):
    model, x = kind(3, 2, "9x9x9", dropout=[0.5, 0, 0.1]), torch.ones(50, 9)
    assert not hasattr(model, "dropout1")
    for layer, rate in [(model.dropout0, 0.5), (model.dropout2, 0.1)]:
        torch.manual_seed(0)
        expected = nn.Dropout(rate)(x)
        torch.manual_seed(0)
        assert torch.equal(layer(x), expected)


@pytest.mark.parametrize(
    "awkward",
    [
        "data.rows=10 data.batch_size=1",
        "data.rows=21 data.batch_size=8",  # of 17 training rows, the last batch has one
        "data.rows=700 data.batch_size=300",
        "data.rows=15 data.batch_size=4 +data.classes=20",  # most classes are never seen
        "data.rows=21 data.batch_size=8 loss.class_weight=null +data.classes=0 monitor=auto",
    ],
)
def test_awkward_batches_and_classes_train_alike_everywhere(train, awkward):
    recipe = f"{BLOBS} {EVERYTHING} optimizer.eps=1e-3 trainer.precision=64-true {awkward}"
    first, *others = trial_folders(train(f"-m {recipe} model=api,scratch engine=stacked,autograd"))
    for trial in others:
        assert result(trial)["status"] == result(first)["status"] == "finished"
        torch.testing.assert_close(weights(trial), weights(first), rtol=1e-6, atol=1e-8)


def test_they_train_in_bf16(train):
    recipe = f"data=moons data.rows=201 data.batch_size=16 trainer.max_epochs=5 {EVERYTHING}"
    grid = "model=api,scratch engine=stacked,autograd trainer.precision=bf16-mixed workers=1"
    sweep = train(f"-m {recipe} optimizer.lr=0.02 schedule.step_size=9 {grid}")
    assert min(result(trial)["metrics"]["test/acc"] for trial in trial_folders(sweep)) > 0.8


@pytest.mark.parametrize("model", ["api", "scratch"])
def test_they_resume_are_watched_and_predict(mlplab, train, monkeypatch, model):
    recipe = f"data=moons data.rows=101 data.batch_size=8 trainer.max_epochs=3 {EVERYTHING}"
    unbroken = train(f"{recipe} model={model}", "unbroken")
    stop_after_the_first_epoch(monkeypatch)
    run = train(f"{recipe} model={model}", status=130)
    before = result(run)
    mlplab("resume run")
    assert outcome(run) == outcome(unbroken)
    assert before["started"] == result(run)["started"] <= result(run)["ended"]
    assert 0 < before["seconds"] < result(run)["seconds"]
    events = next(run.glob("*tfevents*")).read_bytes()
    assert b"gradients/norm0.weight" in events
    assert b"watch/left_out" not in events
    rows = Datasets().load(validate(record(run)["config"])).splits.rows["test"]
    right = load(run)(rows.x).argmax(1) == rows.y
    assert right.double().mean().item() == pytest.approx(result(run)["metrics"]["test/acc"])
