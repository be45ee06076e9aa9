"""Random stacks of trials, and ways to train them with no folder."""

from contextlib import closing

import torch
from hypothesis import strategies as st
from own_code import Blobs
from pytorch_lightning import Callback

from mlplab.config.build import build_network
from mlplab.config.schema import API_MLP, SCRATCH_MLP
from mlplab.config.validate import validate
from mlplab.models.activations import ACTIVATIONS
from mlplab.training.engines.autograd import AutogradModule
from mlplab.training.engines.stacked import StackedModule, left_to_lightning
from mlplab.training.steppers.batched import BatchedStepper
from mlplab.training.steppers.compiled import CompiledStepper
from mlplab.training.trainer import make_trainer, quiet_lightning, torch_settings

CPU = torch.device("cpu")
rates = st.sampled_from([0.003, 0.03, 0.1])
decays = st.sampled_from([0.0, 0.05])
plain_sgd = st.fixed_dictionaries({"name": st.just("sgd"), "lr": rates})
optimizers = st.one_of(
    plain_sgd,
    st.fixed_dictionaries(
        {"name": st.just("sgd"), "lr": rates, "momentum": st.just(0.9), "weight_decay": decays}
    ),
    st.fixed_dictionaries({"name": st.just("sgd"), "lr": rates, "weight_decay": st.just(0.05)}),
    st.fixed_dictionaries(
        {"name": st.just("sgd"), "lr": rates, "momentum": st.just(0.9), "nesterov": st.just(True)}
    ),
    # The default eps would magnify rounding noise wherever the true gradient is zero.
    st.fixed_dictionaries(
        {
            "name": st.sampled_from(["adam", "adamw"]),
            "lr": rates,
            "weight_decay": decays,
            "eps": st.just(1e-4),
        }
    ),
    st.fixed_dictionaries(
        {"name": st.just("adamw"), "lr": rates, "l1": st.just(0.2), "eps": st.just(1e-4)}
    ),
    st.fixed_dictionaries(
        {
            "name": st.just("rmsprop"),
            "lr": st.just(0.003),
            "weight_decay": decays,
            "momentum": st.sampled_from([0.0, 0.5]),
            "eps": st.just(1e-3),
        }
    ),
)


def make_config(batch_size, optimizer=None, trainer=None, more=None, **model):
    return validate(
        {
            "data": {"_target_": "own_code.Blobs", "batch_size": batch_size},
            "model": {"_target_": API_MLP} | model,
            "optimizer": optimizer or {"name": "sgd", "lr": 0.01},
            "trainer": {"max_epochs": 2} | (trainer or {}),
            **(more or {}),
        }
    )


@st.composite
def mixed_stacks(draw, precisions, widths=(1, 2, 3, 9, 16, 17, 40, 64, 70, 150)):
    """Configs and datamodules, of trials that the planner would put in one stack.

    The sizes lie on both sides of a strip, a panel, a word of rows, a chunk and a pass.
    """
    classes = draw(st.sampled_from([0, 2, 3, 10, 16, 37]))
    batch_size = draw(st.sampled_from([1, 3, 20, 32, 64, 65, 140, 256, 300, 530]))
    rows = 2 * batch_size + draw(st.integers(1, batch_size))  # so the last batch may be short
    shape = {
        "features": draw(st.sampled_from([1, 2, 5, 8, 16, 33, 100])),
        "zeros": draw(st.sampled_from([0, 0.7, 0.95])),
        "pixels": draw(st.booleans()),
        "targets": 1 if classes else draw(st.sampled_from([1, 1, 3, 20])),
        "standardize": draw(st.booleans()) and rows > 30,
    }
    seeds = draw(st.sampled_from([[0], [1], [0, 1, 2]]))
    sources = {
        seed: Blobs(
            rows + 5,
            classes=classes,
            batch_size=batch_size,
            val_fraction=5 / (rows + 5),
            seed=seed,
            split_seed=seed,
            **shape,
        )
        for seed in seeds
    }
    precision, plain = draw(st.sampled_from(precisions)), draw(st.booleans())
    configs = []
    for _ in range(draw(st.integers(1, 3))):
        model = {
            "_target_": draw(st.sampled_from([API_MLP, SCRATCH_MLP])),
            "hidden_sizes": draw(st.lists(st.sampled_from(widths), max_size=3)),
            "norm": draw(st.sampled_from(["none", "none", "layer", "batch"])),
            "activation": draw(st.sampled_from(list(ACTIVATIONS))),
            "dropout": draw(st.sampled_from([0.0, 0.0, 0.1, 0.4])),
            "bias_init": "uniform",
        }
        if draw(st.integers(0, 4)) == 0:
            model["dropout"] = [0.3, 0.0, 0.1][: len(model["hidden_sizes"])]
        if draw(st.integers(0, 3)) == 0:
            model["embedding"] = draw(st.sampled_from(["scale", "periodic", "piecewise_linear"]))
            model["embedding_size"] = draw(st.sampled_from([1, 5]))
            model["embedding_dropout"] = draw(st.sampled_from([0.0, 0.2]))
        class_weight = draw(st.sampled_from([None, None, "balanced"])) if classes else None
        smoothing = draw(st.sampled_from([0.0, 0.1])) if classes else 0.0
        for _ in range(draw(st.integers(1, 2))):
            optimizer = draw(plain_sgd if plain else optimizers)
            clip = draw(st.sampled_from([None, None, 0.3]))
            more = {
                "schedule": {
                    "name": draw(st.sampled_from(["constant", "cosine", "one_cycle", "step"])),
                    "warmup": draw(st.sampled_from([0.0, 0.4])),
                },
                "loss": {"label_smoothing": smoothing, "class_weight": class_weight},
                "seed": draw(st.sampled_from(seeds)),
                "monitor": "val/balanced_acc" if classes else "val/rmse",
                "decision": draw(st.sampled_from(["likeliest", "balanced"])),
            }
            # Squared error diverges at rates that suit cross-entropy.
            optimizer["lr"] /= 1 if classes else 30
            trainer = {"precision": precision, "gradient_clip_val": clip}
            configs.append(make_config(batch_size, optimizer, trainer, more, **model))
    return configs, [sources[config.seed] for config in configs]


class Watch(Callback):
    def __init__(self):
        self.weights, self.metrics = [], []

    def on_train_epoch_end(self, trainer, engine):
        self.weights.append([engine.snapshot(t).weights for t in range(len(engine.configs))])
        self.metrics.append(engine.metrics)

    def by_trial(self):
        columns = (zip(*epochs, strict=True) for epochs in (self.weights, self.metrics))
        return list(zip(*columns, strict=True))


def make_stepper(kind, configs, data, device=CPU, threads=1, snapshots=None):
    snapshots = snapshots or [None] * len(configs)
    if kind == "compiled":
        return closing(CompiledStepper(configs, data, snapshots, threads))
    return closing(BatchedStepper(configs, data, snapshots, device))


def fit(kind, configs, data, device=CPU, threads=1):
    """For each trial, its weights and its metrics after each epoch."""
    watch = Watch()
    with quiet_lightning(), torch_settings(threads=1):
        trainer = make_trainer(left_to_lightning(configs[0].trainer), device, ".", [watch])
        with make_stepper(kind, configs, data, device, threads) as stepper:
            engine = StackedModule(stepper)
            trainer.fit(engine, engine.loader("train"), engine.loader("val"))
    return watch.by_trial()


def fit_twin(config, data, device=CPU):
    """The same for one trial, on the autograd engine."""
    watch, network = Watch(), build_network(config, data.info)
    with quiet_lightning(), torch_settings(threads=1):
        engine = AutogradModule(config.model_dump(), data.info.model_dump(), network)
        make_trainer(config.trainer, device, ".", [watch]).fit(engine, data)
    return watch.by_trial()[0]


def check_twins(kind, configs, data, device=CPU, tolerance=1e-7):
    found = fit(kind, configs, data, device)
    for config, source, (weights, metrics) in zip(configs, data, found, strict=True):
        twin_weights, twin_metrics = fit_twin(config, source, device)
        assert len(weights) == config.trainer.max_epochs
        torch.testing.assert_close(weights, twin_weights, rtol=tolerance, atol=tolerance / 100)
        for ours, theirs in zip(metrics, twin_metrics, strict=True):
            torch.testing.assert_close(ours, theirs, rtol=tolerance, atol=tolerance / 100)
