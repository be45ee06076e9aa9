"""`average`: the weights that are validated and kept are a running average of the trained ones."""

import numpy as np
import pytest
import torch
from support import idx_files, outcome, result, weights, write_files

RUN = "data=moons data.rows=200 model.hidden_sizes=8 model.norm=batch checkpoint=last watch=false"


@pytest.fixture(params=["compiled", "batched", "autograd"])
def engine(request, monkeypatch):
    if request.param == "batched":
        monkeypatch.setattr("mlplab.sweeps.prepare.choose_stepper", lambda *_: "batched")
    return "engine=autograd" if request.param == "autograd" else "engine=stacked"


@pytest.mark.parametrize(("batch", "quarters"), [(27, [2, 3, 5, 6]), (80, [1, 1, 2, 2])])
def test_it_averages_the_quarters_and_leaves_training_alone(train, engine, batch, quarters):
    run, steps = (
        f"{RUN} data.batch_size={batch}",
        [*quarters, *(quarters[-1] + n for n in quarters)],
    )
    stopped = {
        n: weights(train(f"{run} trainer.max_epochs=2 +trainer.max_steps={n}", f"steps{n}"), "last")
        for n in set(steps[3:])
    }
    plain = train(f"{run} {engine} trainer.max_epochs=2", "plain")
    averaged = train(f"{run} {engine} trainer.max_epochs=2 average=0.25")
    for name, found in weights(averaged, "best").items():
        expected = stopped[steps[3]][name]
        for count, step in enumerate(steps[4:], 5):
            expected = expected.lerp(stopped[step][name], 4 / count)
        torch.testing.assert_close(found, expected)
        assert torch.equal(weights(averaged, "last")[name], weights(plain, "last")[name])
    ours, theirs = (result(run)["history"] for run in (averaged, plain))
    assert [epoch["train/loss"] for epoch in ours] == [epoch["train/loss"] for epoch in theirs]
    assert ours[0] == theirs[0]
    assert ours[1]["val/loss"] != theirs[1]["val/loss"]


def test_a_neighbour_that_averages_changes_no_bit_of_shifted_images(train):
    write_files("data", idx_files(images=np.arange(3000 * 16).reshape(-1, 4, 4).astype(np.uint8)))
    run = "data=mnist data.shift=1 data.batch_size=50 model.hidden_sizes=8 trainer.max_epochs=2"
    alone, beside = train(f"-m {run}", "alone") / "0", train(f"-m {run} average=0,0.5 workers=1")
    assert outcome(beside / "0") == outcome(alone)


def test_a_run_may_end_before_its_first_quarter(train):
    run = f"{RUN} data.batch_size=8 +trainer.max_steps=2"
    assert outcome(train(f"{run} average=0.5")) == outcome(train(run, "plain"))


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
