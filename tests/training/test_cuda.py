"""The batched stepper on a GPU."""

import pytest
import torch
from hypothesis import given, settings
from own_code import Blobs
from stacks import check_twins, make_config, make_stepper, mixed_stacks
from support import record, result, weights

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")
CUDA = torch.device("cuda", 0)


@settings(max_examples=20)
@given(mixed_stacks(["64-true"], widths=(1, 3, 9, 40)))
def test_each_trial_follows_its_autograd_twin(case):
    check_twins("batched", *case, CUDA)


@pytest.mark.parametrize("precision", [None, "bf16-mixed"])
@pytest.mark.parametrize("optimizer", [{"name": "sgd"}, {"name": "adamw", "eps": 1e-3}])
def test_it_agrees_with_the_cpus_kernels(optimizer, precision):
    data, more = Blobs(300, batch_size=16), {"schedule": {"name": "cosine"}}
    configs = [
        make_config(16, optimizer | {"lr": lr}, {"precision": precision}, more, **model)
        for model in [{"activation": "tanh"}, {"activation": "gelu", "dropout": 0.2}]
        for lr in (0.001, 0.003)
    ]
    found = {}
    for kind in ("compiled", "batched"):
        with make_stepper(kind, configs, [data] * 4, CUDA) as stepper:
            found[kind] = [stepper.train(epoch)[:, 0] for epoch in range(2)]
    torch.testing.assert_close(*found.values(), rtol=1e-2 if precision else 1e-5, atol=0)


@pytest.mark.parametrize(
    "recipe", ["engine=stacked", "engine=autograd", "engine=stacked model._target_=own_code.Odd"]
)
def test_a_sweep_learns_and_its_checkpoints_open_on_a_cpu(mlplab, recipe):
    sweep = f"data=moons trainer=gpu {recipe} optimizer.lr=0.1,0.3 trainer.max_epochs=30"
    mlplab(f"train -m {sweep} hydra.sweep.dir=run")
    assert record("run/1")["device"] == "cuda"
    assert result("run/1")["metrics"]["test/acc"] > 0.95
    assert all(tensor.is_cpu for tensor in weights("run/1").values())


@pytest.mark.parametrize("engine", ["stacked", "autograd"])
def test_a_single_run_is_reproduced(mlplab, engine):
    recipe = "data=moons optimizer=adamw model.dropout=0.1 trainer.max_epochs=3"
    mlplab(f"train trainer=gpu {recipe} engine={engine} hydra.run.dir=run")
    assert "Identical" in mlplab("reproduce run").out
