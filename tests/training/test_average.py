"""`average`: the weights that are validated and kept are a running average of the trained ones."""

import pytest
import torch
from support import result, weights

RUN = "data=moons data.rows=200 model.hidden_sizes=8 model.norm=batch checkpoint=last watch=false"


@pytest.fixture(params=["compiled", "batched", "autograd"])
def engine(request, monkeypatch):
    if request.param == "batched":
        monkeypatch.setattr("mlplab.sweeps.prepare.choose_stepper", lambda *_: "batched")
    return "engine=autograd" if request.param == "autograd" else "engine=stacked"


def test_it_is_the_average_of_the_epochs_and_leaves_training_alone(train, engine):
    plain = [train(f"{RUN} {engine} trainer.max_epochs={n}", f"plain{n}") for n in (2, 3, 4)]
    averaged = train(f"{RUN} {engine} trainer.max_epochs=4 average=0.5")
    second, third, fourth = (weights(run, "best") for run in plain)
    for name, found in weights(averaged, "best").items():
        expected = second[name] / 6 + third[name] / 3 + fourth[name] / 2
        torch.testing.assert_close(found, expected)
        assert torch.equal(weights(averaged, "last")[name], fourth[name])
    ours, theirs = (result(run)["history"] for run in (averaged, plain[-1]))
    assert [epoch["train/loss"] for epoch in ours] == [epoch["train/loss"] for epoch in theirs]
    assert ours[1] == theirs[1]
    assert ours[3]["val/loss"] != theirs[3]["val/loss"]


def test_the_validation_loss_is_that_of_the_kept_weights(mlplab, train, engine):
    frozen = f"{RUN} model.norm=none {engine}"
    first = train(f"{frozen} trainer.max_epochs=4 average=0.9", "first")
    again = train(f"{frozen} trainer.max_epochs=1 optimizer.lr=1e-30 init_from={first}", "again")
    losses = [result(run)["metrics"]["val/loss"] for run in (first, again)]
    assert losses[0] == pytest.approx(losses[1], rel=1e-6)


def test_more_epochs_go_on_from_the_stored_average(mlplab, train):
    grown = train(f"-m {RUN} average=0.5 trainer.max_epochs=4")
    assert "Continuing" in mlplab(f"extend {grown} trainer.max_epochs=7").out
    at_once = train(f"{RUN} average=0.5 trainer.max_epochs=7", "at_once")
    assert result(grown / "1")["history"] == result(at_once)["history"]


def test_it_needs_no_validation_rows(train):
    run = train(f"{RUN} average=0.5 trainer.max_epochs=4 data.val_fraction=0", "none")
    name = "network.linear0.weight"
    assert not torch.equal(weights(run, "best")[name], weights(run, "last")[name])
