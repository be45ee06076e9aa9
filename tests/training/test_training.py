import subprocess
import sys

import pytest
import torch
from own_code import Blobs, Net
from support import SMALL, outcome, points, record, result, weights
from torch.optim import lr_scheduler

from mlplab import AutogradModule, InputError
from mlplab.config.schema import ScheduleConfig
from mlplab.data import Spirals
from mlplab.training.schedule import rate_factors

ENGINES = ["stacked", "autograd"]


@pytest.mark.parametrize(
    ("experiment", "engine"),
    [("d2l_scratch", "autograd"), ("d2l_concise", "stacked")],
)
def test_the_books_figures(train, fashion_mnist, experiment, engine):
    found = result(train(f"experiment={experiment} engine={engine} workers=1 watch=false"))
    assert (found["engine"], found["best_epoch"]) == (engine, 10)
    assert all("test/acc" in epoch for epoch in found["history"])
    # The book's plots and plain PyTorch together span 0.379 to 0.387 and 0.863 to 0.867.
    assert 0.379 <= found["metrics"]["train/loss"] <= 0.387
    assert 0.863 <= round(found["metrics"]["train/acc"], 3) <= 0.867
    assert found["metrics"]["test/acc"] >= 0.821


@pytest.mark.parametrize("engine", ENGINES)
def test_the_best_epochs_weights_are_stored_and_tested(train, engine):
    run = train(f"data=spirals trainer.max_epochs=8 optimizer.lr=1 engine={engine}")
    found = result(run)
    best = max(found["history"], key=lambda epoch: (epoch["val/acc"], -epoch["val/loss"]))
    assert best != found["history"][-1]
    assert best == found["history"][found["best_epoch"] - 1]

    data = Spirals(val_fraction=0.2, standardize=True, batch_size=1000)
    for which, split, metrics in [
        ("best", "val", best),
        ("best", "test", found["metrics"]),
        ("last", "val", found["history"][-1]),
    ]:
        module = AutogradModule.load_from_checkpoint(
            run / f"checkpoints/{which}.ckpt", weights_only=True
        )
        [(x, y)] = getattr(data, f"{split}_dataloader")()
        outputs = module.cpu().eval()(x)
        loss = torch.nn.functional.cross_entropy(outputs, y).item()
        assert metrics[f"{split}/loss"] == pytest.approx(loss, rel=1e-4)
        assert metrics[f"{split}/acc"] == pytest.approx(
            (outputs.argmax(1) == y).double().mean().item()
        )
    assert [step for tag, step, _ in points(run) if tag == "test/acc"] == [found["best_epoch"]]


@pytest.mark.parametrize(
    "option",
    ["val_check_interval=13", "callbacks={_target_:pytorch_lightning.callbacks.WeightAveraging}"],
)
def test_the_best_weights_are_those_that_validation_saw(train, option):
    run = train(f"data=spirals trainer.max_epochs=2 trainer.{option}")
    module = AutogradModule.load_from_checkpoint(run / "checkpoints/best.ckpt", map_location="cpu")
    [(x, y)] = Spirals(val_fraction=0.2, standardize=True).val_dataloader()
    loss = torch.nn.functional.cross_entropy(module(x), y).item()
    assert result(run)["metrics"]["val/loss"] == pytest.approx(loss, rel=1e-5)


def test_equal_seeds_give_both_engines_and_both_models_the_same_run(train):
    recipe = f"{SMALL} trainer.precision=64-true model.dropout=0.2 schedule=cosine seed=5"
    stacked, *others = (
        weights(train(f"{recipe} {choice}", choice.replace("=", "-")))
        for choice in ("engine=stacked", "engine=autograd", "model=scratch")
    )
    for other in others:
        torch.testing.assert_close(stacked, other, rtol=1e-9, atol=1e-11)


@pytest.mark.parametrize("engine", ENGINES)
def test_seed_zero_seeds(train, engine):
    first, again, other = (
        outcome(train(f"{SMALL} engine={engine} model.dropout=0.1 seed={seed} workers=2", name))
        for name, seed in zip("abc", (0, 0, 1), strict=True)
    )
    assert first == again
    assert first["last"] != other["last"]


@pytest.mark.parametrize(
    ("overrides", "reason"),
    [
        ("model=scratch", "model=scratch runs its own code"),
        ("model._target_=own_code.Net", "model._target_=own_code.Net"),
        ("trainer.accumulate_grad_batches=2", "trainer.accumulate_grad_batches"),
        ("trainer.precision=bf16-true", "trainer.precision=bf16-true"),
    ],
)
def test_auto_says_why_it_takes_autograd(mlplab, overrides, reason):
    assert reason in mlplab(f"train {SMALL} {overrides} trainer=cpu hydra.run.dir=run").out
    assert (result("run")["engine"], result("run")["status"]) == ("autograd", "finished")


def test_the_init_in_force_is_recorded(train):
    assert record(train(f"{SMALL} model.activation=tanh"))["config"]["model"]["init"] == "xavier"


@pytest.mark.parametrize("engine", ENGINES)
def test_patience_stops_a_trial(train, engine):
    found = result(train(f"data=spirals optimizer.lr=1 patience=2 engine={engine}"))
    assert found["status"] == "finished"
    assert len(found["history"]) == found["best_epoch"] + 2 < 200


def test_lightnings_own_callbacks_and_limits_work(train):
    callbacks = (
        "[{_target_:pytorch_lightning.callbacks.EarlyStopping,monitor:val/loss,patience:2,min_delta:9},"
        "{_target_:pytorch_lightning.callbacks.LearningRateMonitor}]"
    )
    run = train(f"data=spirals trainer.callbacks={callbacks}")
    assert (result(run)["status"], len(result(run)["history"])) == ("finished", 3)
    assert "lr-SGD" in {tag for tag, _, _ in points(run)}
    assert len(result(train("data=spirals trainer.max_steps=30", "steps"))["history"]) == 2
    sparse = result(train(f"{SMALL} trainer.check_val_every_n_epoch=2", "sparse"))
    assert ["val/acc" in epoch for epoch in sparse["history"]] == [False, True, True]
    assert sparse["best_epoch"] in (2, 3)
    brief = result(train("data=moons trainer.max_steps=20", "brief"))
    assert ["val/acc" in epoch for epoch in brief["history"]] == [True]
    patient = result(train("data=moons optimizer.lr=3 patience=1 trainer.min_steps=500", "patient"))
    assert len(patient["history"]) >= 20


def test_a_checkpoint_of_a_users_model_imports_nothing_by_itself(train):
    path = train(f"{SMALL} model._target_=own_code.Net") / "checkpoints/best.ckpt"
    with pytest.raises(InputError, match=r"own_code\.Net"):
        AutogradModule.load_from_checkpoint(path)
    module = AutogradModule.load_from_checkpoint(path, network=Net(2, 2), map_location="cpu")
    assert torch.equal(
        module.network.layers[0].bias, weights(path.parents[1], "best")["network.layers.0.bias"]
    )


def test_the_metrics_match_the_definitions():
    outputs, y = (
        torch.randint(3, [64, 3], generator=torch.manual_seed(0)).float(),
        torch.arange(64) % 5 // 2,
    )
    objective = Blobs().info.objective
    totals = sum(
        objective.tally(outputs[None, rows], y[None, rows]) for rows in torch.arange(64).split(50)
    )
    right = (outputs.argmax(1) == y).double()  # with many ties, which go to the first class
    assert objective.metrics(totals[0].tolist()) == pytest.approx(
        {
            "loss": torch.nn.functional.cross_entropy(outputs, y).item(),
            "acc": right.mean().item(),
            "balanced_acc": sum(right[y == k].mean().item() for k in range(3)) / 3,
        }
    )


@pytest.mark.parametrize(
    ("name", "warmup", "theirs"),
    [
        ("cosine", 0.0, lambda o: lr_scheduler.CosineAnnealingLR(o, 50)),
        (
            "cosine",
            0.2,
            lambda o: lr_scheduler.SequentialLR(
                o,
                [
                    lr_scheduler.LinearLR(o, 1 / 11, total_iters=10),
                    lr_scheduler.CosineAnnealingLR(o, 40),
                ],
                [10],
            ),
        ),
        ("constant", 0.2, lambda o: lr_scheduler.LinearLR(o, 1 / 11, total_iters=10)),
        ("one_cycle", 0.3, lambda o: lr_scheduler.OneCycleLR(o, 1, 50, cycle_momentum=False)),
    ],
)
def test_schedules_match_torchs(name, warmup, theirs):
    optimizer = torch.optim.SGD([torch.zeros(1, requires_grad=True)], lr=1)
    scheduler = theirs(optimizer)
    for ours in rate_factors(ScheduleConfig(name=name, warmup=warmup), 50, range(50), 5):
        assert ours == pytest.approx(optimizer.param_groups[0]["lr"], rel=1e-9)
        optimizer.step()
        scheduler.step()


@pytest.mark.parametrize("engine", ENGINES)
def test_accuracy_is_counted_exactly_in_bf16(train, engine):
    """Beyond 256, bfloat16 has no odd numbers. All outputs tie here, so class 0 is the answer."""
    data = "data=moons data.rows=602 data.batch_size=1024 trainer.max_epochs=1 watch=false"
    recipe = "model.hidden_sizes=[] model.init=ones optimizer.lr=1e-30"
    run = train(f"{data} {recipe} trainer.precision=bf16-mixed engine={engine}")
    assert result(run)["metrics"]["test/acc"] == 301 / 602


def test_a_lazy_layers_parameters_are_counted(train):
    run = train(f"{SMALL} model._target_=own_code.Lazy watch=false")
    assert record(run)["parameters"] == 5 * 3 + 2 * 6


def test_the_quick_import_skips_what_it_should_and_breaks_nothing():
    script = """
import sys
from mlplab import imports
imports.allowed = True
imports.import_lightning_quickly()
assert "pytorch_lightning" in sys.modules
assert not {"matplotlib", "torchvision", "torch._dynamo"} & set(sys.modules)
import matplotlib, torch, torchvision
from pytorch_lightning.utilities.compile import OptimizedModule
assert isinstance(torch.compile(torch.nn.ReLU()), OptimizedModule)
"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_the_quick_import_keeps_a_matplotlib_that_is_already_loaded():
    script = """
import sys
import matplotlib as loaded
from mlplab import imports
imports.allowed = True
imports.import_lightning_quickly()
assert "pytorch_lightning" in sys.modules
assert not {"matplotlib.pyplot", "torchvision", "torch._dynamo"} & set(sys.modules)
import matplotlib.pyplot
assert matplotlib is loaded
"""
    subprocess.run([sys.executable, "-c", script], check=True)
