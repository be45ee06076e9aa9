"""Each stepper against its plain twin, the autograd engine."""

import pytest
import torch
from hypothesis import given, settings
from own_code import Blobs
from stacks import check_twins, fit, fit_twin, make_config, make_stepper, mixed_stacks

from mlplab.data import Dataset, Rows, TensorDataModule
from mlplab.models.activations import ACTIVATIONS
from mlplab.training.engines.base import Snapshot

STEPPERS = ["compiled", "batched"]


@settings(max_examples=100)
@given(mixed_stacks(["64-true"]))
def test_each_kernel_follows_its_autograd_twin(case):
    check_twins("compiled", *case)


@settings(max_examples=25)
@given(mixed_stacks(["64-true"], widths=(1, 3, 9)))
def test_the_batched_stepper_follows_autograd(case):
    check_twins("batched", *case)


@pytest.mark.parametrize("optimizer", [{"name": "sgd"}, {"name": "adamw", "eps": 1e-3}])
@pytest.mark.parametrize("activation", list(ACTIVATIONS))
@pytest.mark.parametrize(("batch_size", "zeros"), [(7, 0), (64, 0.8)])
def test_the_float32_kernels_match_autograd(batch_size, zeros, activation, optimizer):
    data = Blobs(3 * batch_size + 8, 40, zeros=zeros, batch_size=batch_size, standardize=True)
    model = {"hidden_sizes": "300x100x16", "activation": activation, "norm": "layer"}
    config = make_config(batch_size, optimizer | {"lr": 0.001}, {"max_epochs": 1}, **model)
    [(weights, [metrics])] = fit("compiled", [config], [data])
    twin_weights, [twin_metrics] = fit_twin(config, data)
    torch.testing.assert_close(weights, twin_weights, rtol=1e-4, atol=2e-6)
    assert metrics == pytest.approx(twin_metrics, rel=1e-5)


class OneRow(TensorDataModule):
    def __init__(self, x, y):
        super().__init__()
        self.rows = Rows(torch.tensor([[x]]), torch.tensor([y]))

    def load(self):
        return Dataset(self.rows, self.rows, ["a", "b"], self.rows)


def through_one_unit(name, x):
    """The kernels' loss, and gradient of the hidden bias, where the outputs are f(x) and 0."""
    config = make_config(1, {"name": "sgd", "lr": 1.0}, hidden_sizes=1, activation=name)
    weights = {"linear0.weight": torch.ones(1, 1), "linear0.bias": torch.zeros(1)}
    weights |= {"linear1.weight": torch.tensor([[1.0], [0.0]]), "linear1.bias": torch.zeros(2)}
    weights["activation0.weight"] = torch.tensor([0.25])  # which only prelu reads
    start = [Snapshot(weights, {})]
    with make_stepper("compiled", [config], [OneRow(x, int(x >= 0))], snapshots=start) as stepper:
        loss = stepper.train(0)[0, 0].item()
        return loss, -stepper.snapshot(0).weights["linear0.bias"].item()


@pytest.mark.parametrize("name", ACTIVATIONS)
def test_the_float32_kernels_are_right_at_the_extremes(name):
    for size in [0.0, 1e-30, 1e-4, 0.3, 3.0, 20.0, 100.0, 1e4, 1e30]:
        for x in (size, -size):
            exact = torch.tensor([[x]], dtype=torch.float64, requires_grad=True)
            outputs = torch.cat([ACTIVATIONS[name].module().double()(exact), torch.zeros(1, 1)], 1)
            loss = torch.nn.functional.cross_entropy(outputs, torch.tensor([int(x >= 0)]))
            expected = loss.item(), torch.autograd.grad(loss, exact)[0].item()
            assert through_one_unit(name, x) == pytest.approx(expected, rel=2e-6, abs=2e-7), x
    assert through_one_unit(name, torch.nan)[0] == pytest.approx(torch.nan, nan_ok=True)


@pytest.mark.parametrize("precision", [None, "64-true"])
def test_adamw_with_a_tiny_eps_follows_autograd_where_gradients_vanish(precision):
    model = {"hidden_sizes": [8] * 7, "activation": "sigmoid", "init": "normal"}
    optimizer = {"name": "adamw", "lr": 0.001, "eps": 1e-20}
    config = make_config(16, optimizer, {"precision": precision}, **model)
    data = Blobs(batch_size=16)
    [(weights, _)] = fit("compiled", [config], [data])
    torch.testing.assert_close(weights, fit_twin(config, data)[0], rtol=0, atol=1e-4)


def test_a_small_rate_still_moves_the_weights_of_a_large_batch():
    """Added to a weight one row at a time, each row's part would be rounded away."""
    data = Blobs(256, 8, batch_size=256, val_fraction=0)
    config = make_config(256, {"name": "sgd", "lr": 2e-6}, {"max_epochs": 1}, hidden_sizes=16)
    with make_stepper("compiled", [config], [data]) as stepper:
        before = stepper.snapshot(0).weights["linear1.weight"]
        stepper.train(0)
        after = stepper.snapshot(0).weights["linear1.weight"]
    assert (before != after).float().mean() > 0.8


@pytest.mark.parametrize("kind", [*STEPPERS, "autograd"])
def test_bf16_mixed_rounds_products_and_keeps_float32_weights(kind):
    def change(precision, kind):
        trainer, data = {"precision": precision}, Blobs(64, 40, batch_size=64)
        config = make_config(64, None, trainer, hidden_sizes="300x128", activation="gelu")
        found = fit_twin(config, data) if kind == "autograd" else fit(kind, [config], [data])[0]
        (first, second), _ = found
        return torch.cat([(second[name] - first[name]).flatten() for name in first])

    exact, rounded = change(None, "autograd"), change("bf16-mixed", kind)
    assert rounded.dtype == torch.float32
    assert 5e-4 < (rounded - exact).norm() / exact.norm() < 3e-2


@pytest.mark.parametrize("first", STEPPERS)
@pytest.mark.parametrize("second", STEPPERS)
@pytest.mark.parametrize("optimizer", [{"name": "sgd", "momentum": 0.9}, {"name": "adamw"}])
def test_either_stepper_goes_on_from_eithers_snapshot(first, second, optimizer):
    data, trainer = Blobs(batch_size=16), {"precision": "64-true"}
    config = make_config(16, optimizer | {"lr": 0.01}, trainer, hidden_sizes="20x3", dropout=0.2)
    with make_stepper(first, [config], [data]) as stepper:
        stepper.train(0)
        halfway = [stepper.snapshot(0)]
    with make_stepper(second, [config], [data], snapshots=halfway) as stepper:
        stepper.train(1)
        torch.testing.assert_close(stepper.snapshot(0).weights, fit_twin(config, data)[0][1])
