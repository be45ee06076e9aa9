import os
import signal

import pytest
import torch
from support import epochs_logged, finish, fork, outcome, points, result, spawn, wait_until, weights

DDP = "trainer.strategy=ddp trainer.devices=2"
# 97 training rows: the last batch has one row, which leaves the second process with none.
RECIPE = "trainer=cpu data=spirals data.rows=121 optimizer=adamw schedule=cosine watch=false"


def test_two_processes_give_one_folder_and_the_metrics_of_one_process(train, tmp_path):
    arguments = f"{RECIPE} trainer.max_epochs=3 trainer.precision=64-true"
    done = finish(spawn(f"train {arguments} {DDP}"))
    assert (done.status, done.err) == (0, "")
    [run] = (tmp_path / "outputs").iterdir()
    alone = train(f"{arguments} engine=autograd")
    torch.testing.assert_close(weights(run), weights(alone), rtol=1e-8, atol=1e-10)
    assert result(run)["metrics"] == pytest.approx(result(alone)["metrics"], rel=1e-9)
    assert [point[:2] for point in points(run)] == [point[:2] for point in points(alone)]


def test_it_resumes_to_the_bit(mlplab, train):
    arguments = f"{RECIPE} {DDP} trainer.max_epochs=25 model.dropout=0.1"
    process = fork(f"train {arguments} hydra.run.dir=run")
    wait_until(lambda: epochs_logged("run") > 1)
    os.killpg(process.pid, signal.SIGINT)
    assert finish(process).status == 130
    assert 0 < len(result("run")["history"]) < 25
    mlplab("resume run")
    assert outcome("run") == outcome(train(arguments, "unbroken"))


def test_a_failure_ends_every_process(train):
    run = train(f"{RECIPE} {DDP} model._target_=own_code.Net +model.trouble=raise", status=1)
    assert "out of order" in result(run)["error"]


@pytest.mark.parametrize(
    ("arguments", "words"),
    [(f"-m {DDP}", "for a single run"), ("trainer.strategy=ddp_spawn", "choose from auto, ddp")],
)
def test_what_is_not_supported_is_refused(mlplab, arguments, words):
    assert words in mlplab(f"train {RECIPE} {arguments}", status=2).err
