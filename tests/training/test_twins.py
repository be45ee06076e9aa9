"""The stack against its plain twin, and against itself alone."""

import os
import subprocess
import sys
from typing import get_args

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from own_code import Blobs
from pytorch_lightning import Callback

from mlplab.config.schema import API_MLP, SCRATCH_MLP
from mlplab.config.validate import validate
from mlplab.models.builder import ActivationName
from mlplab.training import stacked
from mlplab.training.autograd import AutogradModule
from mlplab.training.stack.layout import FEW_INPUTS, trains_alone
from mlplab.training.stacked import StackedModule, left_to_lightning
from mlplab.training.trainer import make_trainer, quiet_lightning, torch_settings

CPU = torch.device("cpu")
rates = st.sampled_from([0.003, 0.03, 0.1])
plain_sgd = st.fixed_dictionaries({"name": st.just("sgd"), "lr": rates})
decays = st.sampled_from([0.0, 0.05])
stateful = st.one_of(
    st.fixed_dictionaries(
        {"name": st.just("sgd"), "lr": rates, "momentum": st.just(0.9), "weight_decay": decays}
    ),
    st.fixed_dictionaries({"name": st.just("sgd"), "lr": rates, "weight_decay": st.just(0.05)}),
    # The default eps would magnify rounding noise wherever the true gradient is zero.
    st.fixed_dictionaries(
        {"name": st.just("adamw"), "lr": rates, "weight_decay": decays, "eps": st.just(1e-4)}
    ),
)


@st.composite
def mixed_stacks(draw, widths, features, precisions):
    """Datamodules and configs, of trials that the planner would put in one stack."""
    classes = draw(st.sampled_from([0, 2, 3, 10]))
    batch_size = draw(st.sampled_from([3, 8, 20, 32, 50, 128]))
    rows = 2 * batch_size + draw(st.integers(1, batch_size - 1))  # so the last batch is short
    inputs = draw(features)
    seeds = draw(st.sampled_from([[0], [1], [0, 1, 2] if inputs <= FEW_INPUTS else [2]]))
    sources = {
        seed: Blobs(
            rows + 5,
            inputs,
            classes,
            batch_size=batch_size,
            val_fraction=5 / (rows + 5),
            seed=seed,
            split_seed=seed,
        )
        for seed in seeds
    }
    precision = draw(st.sampled_from(precisions))
    folded = draw(st.booleans())
    configs = []
    for _ in range(draw(st.integers(1, 4))):
        shape = {
            "_target_": draw(st.sampled_from([API_MLP, SCRATCH_MLP])),
            "hidden_sizes": draw(st.lists(widths, max_size=3)),
            "norm": draw(st.sampled_from(["none", "none", "layer"])),
        }
        dropouts = draw(st.sampled_from([[0.0], [0.0], [0.1, 0.4]]))
        for _ in range(draw(st.integers(1, 3))):
            model = shape | {
                "activation": draw(st.sampled_from(get_args(ActivationName))),
                "dropout": draw(st.sampled_from(dropouts)),
                "bias_init": "uniform",
            }
            clip = None if folded else draw(st.sampled_from([None, 0.3]))
            values = {
                "data": {"_target_": "own_code.Blobs", "batch_size": batch_size},
                "model": model,
                "optimizer": draw(plain_sgd if folded else stateful),
                "schedule": {
                    "name": draw(st.sampled_from(["constant", "cosine", "one_cycle"])),
                    "warmup": draw(st.sampled_from([0.0, 0.4])),
                },
                "loss": {"label_smoothing": draw(st.sampled_from([0.0, 0.1])) if classes else 0.0},
                "trainer": {"max_epochs": 2, "precision": precision, "gradient_clip_val": clip},
                "seed": draw(st.sampled_from(seeds)),
                "monitor": "val/balanced_acc" if classes else "val/rmse",
            }
            configs.append(validate(values))
    return [sources[config.seed] for config in configs], configs


class Watch(Callback):
    def __init__(self):
        self.steps, self.epochs = [], []

    def on_train_batch_end(self, trainer, engine, *_):
        self.steps.append([engine.snapshot(t).weights for t in range(len(engine.configs))])

    def on_train_epoch_end(self, trainer, engine):
        self.epochs.append(engine.metrics)


def fit(configs, data, device=CPU, twin=False):
    """For each trial, its weights after each of Lightning's steps and its metrics each epoch."""
    config, watch = configs[0].trainer, Watch()
    if not twin:
        config = left_to_lightning(config)
    with quiet_lightning(), torch_settings(threads=1):
        trainer = make_trainer(config, device, ".", [watch])
        if twin:
            trainer.fit(AutogradModule(configs[0].model_dump(), data[0].info.model_dump()), data[0])
        else:
            engine = StackedModule(configs, data, device)
            trainer.fit(engine, *(engine.loader(split, trainer) for split in ("train", "val")))
    return list(zip(zip(*watch.steps, strict=True), zip(*watch.epochs, strict=True), strict=True))


def check_twins(data, configs, device=CPU):
    # The last trial once more by itself, which in float64 has another layout and no padding.
    found = fit(configs, data, device) + fit(configs[-1:], data[-1:], device)
    for config, source, (steps, epochs) in zip(
        configs + configs[-1:], data + data[-1:], found, strict=True
    ):
        [(twin_steps, twin_epochs)] = fit([config], [source], device, twin=True)
        assert len(steps) == 6
        torch.testing.assert_close(steps, twin_steps, rtol=1e-7, atol=1e-9)
        for metrics, twin_metrics in zip(epochs, twin_epochs, strict=True):
            assert metrics == pytest.approx(twin_metrics, rel=1e-7)


@settings(max_examples=60)
@given(mixed_stacks(st.integers(1, 9), st.sampled_from([1, 2, 5, 33, 40]), ["64-true"]))
def test_each_trial_follows_its_autograd_twin_step_for_step(case):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(stacked, "BLOCK_ROWS", 1)  # one batch a step, to see the weights after each
        check_twins(*case)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")
@settings(max_examples=20)
@given(mixed_stacks(st.integers(1, 9), st.sampled_from([1, 2, 5, 33, 40]), ["64-true"]))
def test_twins_on_cuda(case):
    data, configs = case
    # CUDA's dropout kernel draws its masks another way.
    configs = [
        c.model_copy(update={"model": c.model.model_copy(update={"dropout": 0.0})}) for c in configs
    ]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(stacked, "BLOCK_ROWS", 1)
        check_twins(data, configs, torch.device("cuda", 0))


def bits(weights):
    return {name: tensor.nan_to_num().numpy().tobytes() for name, tensor in weights.items()}


@settings(max_examples=int(os.environ.get("STACK_EXAMPLES", 120)))
@given(
    mixed_stacks(
        st.one_of(st.integers(1, 4), st.sampled_from([5, 7, 16, 33, 64, 130, 300])),
        st.sampled_from([1, 2, 3, 17, 32, 33, 100, 784]),
        [None, None, "bf16-mixed"],
    )
)
def test_in_float32_and_bf16_a_trial_has_the_same_bits_as_in_a_stack_of_one(case):
    data, configs = case
    together = fit(configs, data)
    for config, source, (steps, epochs) in zip(configs, data, together, strict=True):
        if trains_alone(config, source.info, "cpu"):
            continue
        [(alone_steps, alone_epochs)] = fit([config], [source])
        assert bits(steps[-1]) == bits(alone_steps[-1]), (config, source.features)
        assert epochs == alone_epochs


@pytest.mark.skipif(
    torch.backends.cpu.get_cpu_capability() != "AVX512", reason="there are no older kernels to try"
)
def test_the_same_holds_with_avx2_kernels():
    avx2 = {"ATEN_CPU_CAPABILITY": "avx2", "ONEDNN_MAX_CPU_ISA": "AVX2", "STACK_EXAMPLES": "30"}
    avx2["MKL_ENABLE_INSTRUCTIONS"] = "AVX2"
    command = [sys.executable, "-m", "pytest", "-q", __file__, "-k", "stack_of_one"]
    done = subprocess.run(command, env=os.environ | avx2, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout


@pytest.mark.parametrize("optimizer", [{"name": "sgd"}, {"name": "sgd", "momentum": 0.9}])
@pytest.mark.parametrize("activation", get_args(ActivationName))
@pytest.mark.parametrize("batch_size", [7, 64])
def test_the_float32_kernels_for_large_layers_match_autograd(batch_size, activation, optimizer):
    data = Blobs(3 * batch_size + 8, 40, batch_size=batch_size)
    config = validate(
        {
            "data": {"_target_": "own_code.Blobs", "batch_size": batch_size},
            "model": {"_target_": API_MLP, "hidden_sizes": "900x300x128", "activation": activation},
            "optimizer": optimizer | {"lr": 0.01},
            "trainer": {"max_epochs": 1},
        }
    )
    assert trains_alone(config, data.info, "cpu") == (batch_size == 7)
    [(steps, _)] = fit([config], [data])
    [(twin_steps, _)] = fit([config], [data], twin=True)
    torch.testing.assert_close(steps[-1], twin_steps[-1], rtol=1e-4, atol=2e-6)


@pytest.mark.parametrize("inputs", [5, 40])
def test_bf16_mixed_rounds_products_on_both_engines_and_keeps_float32_weights(inputs):
    def change(precision, twin):
        config = validate(
            {
                "data": {"_target_": "own_code.Blobs", "batch_size": 64},
                "model": {"_target_": API_MLP, "hidden_sizes": "300x128", "activation": "gelu"},
                "optimizer": {"name": "sgd", "lr": 0.01},
                "trainer": {"max_epochs": 2, "precision": precision},
            }
        )
        data = Blobs(64, inputs, batch_size=64)
        [((first, second), _)] = fit([config], [data], twin=twin)
        return torch.cat([(second[name] - first[name]).flatten() for name in first])

    exact = change(None, twin=True)
    for twin in (False, True):
        rounded = change("bf16-mixed", twin)
        assert rounded.dtype == torch.float32
        assert 5e-4 < (rounded - exact).norm() / exact.norm() < 3e-2
