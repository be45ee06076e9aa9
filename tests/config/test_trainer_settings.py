"""Whatever Lightning's Trainer would honour is honoured or refused."""

import csv
import logging
import os
from pathlib import Path

import pytest
import torch
import yaml
from pytorch_lightning.loggers import CSVLogger
from support import SMALL, outcome, points, result, trial_folders

import mlplab as package
from mlplab.config.schema import TrainerConfig
from mlplab.training.lightning_private import take_own_folder
from mlplab.training.trainer import make_trainer, quiet_lightning, torch_settings

pytestmark = pytest.mark.usefixtures("no_workers")
QUIET = f"{SMALL} watch=false"
CSV = "trainer.logger={_target_:pytorch_lightning.loggers.CSVLogger,save_dir:logs}"
RATES = "trainer.callbacks=[{_target_:pytorch_lightning.callbacks.LearningRateMonitor}]"


def logged(folder, metric):
    with Path(folder, "metrics.csv").open(newline="") as file:
        return [(int(r["step"]), float(r[metric])) for r in csv.DictReader(file) if r.get(metric)]


def curve(folder, metric):
    return [(n, epoch[metric]) for n, epoch in enumerate(result(folder)["history"], 1)]


def test_a_logger_gets_the_settings_and_metrics_and_the_trials_own_file_stays_whole(train):
    arguments = f"{QUIET} {RATES} trainer.log_every_n_steps=2 optimizer.lr=0.07"
    run = train(f"{arguments} {CSV}")
    [logs] = Path("logs/lightning_logs").iterdir()
    for metric in ("train/loss", "val/acc"):
        assert logged(logs, metric) == curve(run, metric)
    assert logged(logs, "test/acc") == [(3, result(run)["metrics"]["test/acc"])]
    assert {rate for _, rate in logged(logs, "lr-SGD")} == {0.07}
    settings = yaml.safe_load((logs / "hparams.yaml").read_text())
    assert (settings["optimizer.lr"], settings["model.hidden_sizes"]) == (0.07, "64x64")
    assert outcome(run) == outcome(train(arguments, "plain"))


def test_true_means_lightnings_default_logger(train):
    run = train(f"{QUIET} trainer.logger=true +trainer.default_root_dir=elsewhere")
    found = points("elsewhere/lightning_logs/version_0")
    assert [p for p in found if p[0] == "val/loss"] == [
        p for p in points(run) if p[0] == "val/loss"
    ]


def test_a_trial_that_was_paused_logs_its_whole_curve(train):
    sweep = train(f"{QUIET} {CSV} search=halving search.first_epoch=1 optimizer.lr=0.1,0.2,0.3")
    curves = [logged(logs, "val/loss") for logs in Path("logs/lightning_logs").iterdir()]
    for folder in trial_folders(sweep):
        assert curve(folder, "val/loss") in curves


def test_loggers_that_found_the_same_version_free_get_one_each(monkeypatch):
    monkeypatch.setattr(CSVLogger, "_get_next_version", lambda self: 0)
    loggers = [CSVLogger("logs") for _ in range(3)]
    for logger in loggers:
        take_own_folder(logger)
    assert [logger.version for logger in loggers] == [0, 1, 2]


@pytest.mark.parametrize(
    ("setting", "words"),
    [
        ("trainer.logger=csv", "CSVLogger"),
        ("trainer.callbacks=early", "[{_target_:"),
        ("+trainer.num_nodes=2", "one machine"),
        ("+trainer.enable_checkpointing=false", "always keeps"),
        ("+trainer.barebones=true", "always keeps"),
    ],
)
def test_what_cannot_be_honoured_is_refused(mlplab, setting, words):
    assert words in mlplab(f"train {QUIET} {setting}", status=2).err


def test_a_profiler_reports(train, caplog, monkeypatch):
    monkeypatch.setattr(logging.getLogger("pytorch_lightning"), "propagate", True)
    train(f"{QUIET} trainer.profiler=simple")
    assert "FIT Profiler Report" in caplog.text


def test_overfit_batches_repeats_the_same_batches(train):
    frozen = f"{QUIET} data.batch_size=8 optimizer.lr=1e-30 trainer.precision=64-true"
    losses = [
        len({loss for _, loss in curve(train(f"{frozen} trainer.{key}=2", key), "train/loss")})
        for key in ("overfit_batches", "limit_train_batches")
    ]
    assert losses == [1, 3]


def torch_flags():
    return (
        torch.are_deterministic_algorithms_enabled(),
        torch.is_deterministic_algorithms_warn_only_enabled(),
        torch.backends.cudnn.benchmark,
        os.environ.get("CUBLAS_WORKSPACE_CONFIG"),
    )


@pytest.mark.parametrize(
    ("warns", "setting"),
    [
        (False, "deterministic=warn"),
        (False, "benchmark=false"),
        (True, "deterministic=true"),
        (True, "deterministic=false"),
    ],
)
def test_the_callers_flags_and_gpu_generators_are_left_alone(monkeypatch, warns, setting):
    seeded = []
    monkeypatch.setattr(torch.cuda, "manual_seed_all", seeded.append)
    monkeypatch.setattr(torch.backends.cudnn, "benchmark", True)
    torch.use_deterministic_algorithms(warns, warn_only=warns)
    try:
        before = torch_flags()
        package.train(f"{QUIET} trainer=cpu engine=autograd trainer.{setting}")
        assert (torch_flags(), seeded) == (before, [])
    finally:
        torch.use_deterministic_algorithms(False)


@pytest.fixture
def two_gpus(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)


@pytest.mark.usefixtures("two_gpus")
def test_every_gpus_generator_is_put_back(monkeypatch):
    states = {0: "first", 1: "second"}
    monkeypatch.setattr(torch.cuda, "is_initialized", lambda: True)
    monkeypatch.setattr(torch.cuda, "get_rng_state", states.get)
    monkeypatch.setattr(torch.cuda, "set_rng_state", lambda state, n: states.update({n: state}))
    with torch_settings(1):
        states.update({0: "reseeded", 1: "reseeded"})
    assert states == {0: "first", 1: "second"}


@pytest.mark.usefixtures("two_gpus")
@pytest.mark.parametrize(
    ("devices", "used"),
    [(None, [1]), (1, [1]), ("1", [1]), ("auto", [1]), ([0], [0]), (2, [0, 1]), (-1, [0, 1])],
)
def test_one_device_is_the_workers_own_gpu(devices, used):
    with quiet_lightning():
        trainer = make_trainer(TrainerConfig(devices=devices), torch.device("cuda:1"), Path())
    assert trainer.device_ids == used
    assert (type(trainer.strategy).__name__ == "DDPStrategy") == (len(used) > 1)
