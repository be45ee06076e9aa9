"""Whatever has no kernel trains on the batched stepper, and is never ignored."""

from dataclasses import dataclass

import pytest
import torch
from own_code import Blobs
from stacks import check_twins, fit_twin, make_config, make_stepper
from support import SMALL, record, result, trial_folders, weights

from mlplab.config import optimizers
from mlplab.config.schema import LossConfig, MLPConfig
from mlplab.models import layers
from mlplab.training.choice import choose_stepper
from mlplab.training.steppers.batched import BatchedStepper

FLOAT64 = {"precision": "64-true"}


def own_trials(name, optimizer):
    data = {seed: Blobs(batch_size=16, seed=seed) for seed in (0, 1)}
    configs = [
        make_config(
            16, optimizer | {"lr": lr}, FLOAT64, {"seed": seed}, _target_=f"own_code.{name}"
        )
        for seed in data
        for lr in (0.01, 0.03)
    ]
    return configs, [data[config.seed] for config in configs]


@pytest.mark.parametrize("optimizer", [{"name": "sgd"}, {"name": "adamw", "eps": 1e-4}])
@pytest.mark.parametrize(("name", "groups"), [("Odd", 1), ("Net", 2), ("Projected", 2)])
def test_a_users_model_trains_together_and_follows_autograd(name, groups, optimizer):
    configs, data = own_trials(name, optimizer)
    check_twins("batched", configs, data)
    stepper = BatchedStepper(configs, data, [None] * 4, torch.device("cpu"))
    assert sum(len(cohort.groups) for cohort in stepper._cohorts) == groups


@pytest.mark.parametrize("optimizer", [{"name": "sgd"}, {"name": "adamw", "eps": 1e-3}])
def test_wide_first_layers_in_float32_follow_autograd(optimizer):
    """Both layers are as wide as the inputs, and only the first reads the shared rows."""
    data = Blobs(features=128, batch_size=16)
    model = {"hidden_sizes": "128x8", "activation": "tanh"}
    configs = [make_config(16, optimizer | {"lr": lr}, **model) for lr in (0.001, 0.003)]
    check_twins("batched", configs, [data] * 2, tolerance=1e-3)


def test_models_with_odd_habits_follow_autograd_side_by_side():
    habits = ["clamp", "none", "flip", "skip", "max_norm", "batch_statistics"]
    optimizer = {"name": "sgd", "lr": 0.05, "momentum": 0.9}
    configs = [make_config(8, optimizer, _target_="own_code.Habits", habit=h) for h in habits]
    data = Blobs(104, features=130, batch_size=8, val_fraction=24 / 104)
    check_twins("batched", configs, [data] * len(habits), tolerance=1e-3)


def test_a_parameter_that_misses_some_steps_resumes_where_it_was():
    optimizer, data = {"name": "adamw", "lr": 0.01}, Blobs(batch_size=4)
    config = make_config(4, optimizer | {"eps": 1e-3}, _target_="own_code.Habits", habit="skip")
    with make_stepper("batched", [config], [data]) as stepper:
        stepper.train(0)
        halfway = [stepper.snapshot(0)]
    with make_stepper("batched", [config], [data], snapshots=halfway) as stepper:
        stepper.train(1)
        torch.testing.assert_close(stepper.snapshot(0).weights, fit_twin(config, data)[0][1])


@pytest.mark.parametrize("name", ["Net", "Lazy", "Odd"])
def test_engine_stacked_takes_a_users_model(mlplab, train, name):
    recipe = f"-m {SMALL} model._target_=own_code.{name} optimizer=adamw optimizer.lr=0.01,0.03"
    together = trial_folders(train(f"{recipe} engine=stacked trainer.precision=64-true workers=1"))
    apart = trial_folders(train(f"{recipe} trainer.precision=64-true", "apart"))
    assert [record(folder)["stepper"] for folder in together + apart] == ["batched"] * 2 + [
        None
    ] * 2
    for ours, theirs in zip(together, apart, strict=True):
        assert result(ours)["metrics"]["test/loss"] == pytest.approx(
            result(theirs)["metrics"]["test/loss"], rel=1e-4
        )
        assert weights(ours).keys() == weights(theirs).keys()


def test_a_model_that_draws_random_numbers_draws_the_same_beside_another():
    skipping = make_config(16, None, FLOAT64, _target_="own_code.Habits", habit="skip")
    check_twins("batched", [skipping], [Blobs(batch_size=16)])
    configs = [
        make_config(16, None, FLOAT64, _target_="own_code.Net", trouble=name) for name in "ab"
    ]
    check_twins("batched", configs, [Blobs(batch_size=16)] * 2)


@pytest.mark.parametrize(
    ("name", "reason"),
    [
        ("Branching", "control flow"),
        ("Replacing", "come out differently"),
        ("Habits +model.habit=hook", "gradient hook"),
        ("Habits +model.habit=pruning", "deepcopy"),
        ("Habits +model.habit=eval_branch", "control flow"),
    ],
)
def test_a_model_that_vmap_cannot_batch_is_refused_at_once(mlplab, tmp_path, name, reason):
    command = f"train -m {SMALL} model._target_=own_code.{name} engine=stacked hydra.run.dir=run"
    error = mlplab(command, status=2).err
    assert f"engine=stacked: torch.func.vmap cannot batch own_code.{name.split()[0]}" in error
    assert reason in error
    assert "engine=autograd" in error
    assert not (tmp_path / "run").exists()


class AdamaxConfig(optimizers.OptimizerConfig):
    torch_class = "Adamax"

    @property
    def averages(self):
        return ["exp_avg", "exp_inf"]


class DampenedConfig(optimizers.SGDConfig):
    dampening: float = 0.0


@pytest.mark.parametrize(
    ("kind", "settings"),
    [
        (AdamaxConfig, {"name": "adamax"}),
        (DampenedConfig, {"name": "sgd", "momentum": 0.9, "dampening": 0.5}),
    ],
)
def test_a_new_optimiser_or_setting_needs_only_its_entry(monkeypatch, kind, settings):
    monkeypatch.setitem(optimizers.OPTIMIZERS, settings["name"], kind)
    config = make_config(16, settings | {"lr": 0.01}, FLOAT64, hidden_sizes=4, activation="tanh")
    data = Blobs(batch_size=16)
    assert choose_stepper(config, data.info, "cpu") == "batched"
    check_twins("batched", [config], [data])


def test_a_new_layer_model_option_or_loss_setting_is_not_ignored(monkeypatch):
    config, info = make_config(16), Blobs().info
    assert choose_stepper(config, info, "cpu") == "compiled"

    class Focal(LossConfig):
        focus: float = 0.0

    focal = config.model_copy(update={"loss": Focal(focus=2.0)})
    assert choose_stepper(focal, info, "cpu") == "batched"

    class Skipping(MLPConfig):
        skip: bool = False

    with pytest.raises(TypeError, match="skip"):
        Skipping(_target_="any").layers(info)

    @dataclass(frozen=True)
    class GroupNorm(layers.Layer):
        pass

    monkeypatch.setattr(layers, "LayerNorm", GroupNorm)
    assert choose_stepper(make_config(16, norm="layer"), info, "cpu") == "batched"
