import inspect
import subprocess
import sys

import pytest
import torch
import yaml
from omegaconf import OmegaConf
from pytorch_lightning import Trainer
from support import SMALL, finish, record, spawn, trial_folders

from mlplab.app.application import CONF, App
from mlplab.app.compose import Composer, as_tree, numbered

pytestmark = pytest.mark.usefixtures("no_workers")
SWEEP = "train -m data=spirals"


@pytest.mark.parametrize(
    ("overrides", "words"),
    [
        ("model.activation=relu,swish", ["model.activation=swish", "relu", "silu"]),
        ("model.hidden_sizes=8,0", ["model.hidden_sizes=0", "at least 1"]),
        ("model.hidden_sizes=8x0", ["model.hidden_sizes=8x0", "256x128"]),
        ("optimizer.lr=0.1,-0.1", ["optimizer.lr=-0.1", "greater than 0"]),
        ("optimizer.lr=nan", ["optimizer.lr=nan", "finite"]),
        ("optimizer.lr=fast", ["optimizer.lr=fast", "number"]),
        ("model.hiden_sizes=8", ["model.hiden_sizes=8", "hidden_sizes, width"]),
        ("model.hiden_sizes=8,16", ["model.hiden_sizes=8,16", "hidden_sizes, width"]),
        ("+model.breadth=8,16", ["model.breadth=8", "hidden_sizes, width"]),
        ("lr=0.1", ["lr=0.1", "optimizer"]),
        ("+lr=0.1", ["lr=0.1", "optimizer"]),
        ("optimizer=sgd,adamw optimizer.momentum=0.9", ["optimizer.momentum=0.9", "beta1"]),
        ("model=api,convnet", ["model=convnet", "api, scratch"]),
        ("data.batch_size=32,0", ["data.batch_size=0"]),
        ("data.val_fraction=0.2,0.00001", ["data.val_fraction=1e-05", "at least one"]),
        ("trainer.max_epochs=1,0", ["trainer.max_epochs=0"]),
        ("trainer.precision=32,17", ["trainer.precision=17", "bf16-mixed"]),
        ("+trainer.max_epoch=3", ["trainer.max_epoch=3"]),
        ("monitor=val/acc,test/acc", ["monitor=test/acc", "'val/loss'"]),
        ("trainer.limit_val_batches=0", ["trainer.limit_val_batches=0", "data.val_fraction=0"]),
        ("data=mnist data.path=birds.csv", ["data.path=birds.csv", "data=table"]),
        ("+hydra.sweeper.params.seed=[1,2]", ["could mean two things"]),
        ("monitor=val/rmse", ["monitor=val/rmse", "val/acc"]),
        ("seed=0,1.5", ["seed=1.5", "integer"]),
        ("engine=stacked trainer.max_steps=3", ["engine=stacked", "trainer.max_steps"]),
        ("model._target_=no.such.Net", ["no.such.Net"]),
        ("model._target_=own_code.Net model.activation=tanh", ["own_code.Net", "activation"]),
        ("model.hidden_sizes=8,1000000x1000000", ["1000000", "GiB is free"]),
        ("seed=range(1000000000)", ["the limit is 20,000"]),
        ("seed=range(200) data.split_seed=range(200)", ["40,000", "the limit is 20,000"]),
        ("optimizer.lr=interval(0.1,1)", ["optimizer.lr=interval(0.1,1)", "search=random"]),
        ("seed=0,1 hydra.sweep.subdir=same", ["a folder of its own"]),
        ("seed=0,1 hydra.sweep.subdir=../${seed}", ["directly in its sweep's"]),
        ("'model.hidden_sizes=[8'", ["[8"]),
        ("seed=${nowhere}", ["nowhere"]),
        pytest.param(
            "trainer=cpu,gpu",
            ["trainer=gpu", "auto, cpu"],
            marks=pytest.mark.skipif(
                torch.cuda.is_available() or torch.backends.mps.is_available(), reason="has a GPU"
            ),
        ),
    ],
)
def test_one_bad_job_stops_the_sweep_before_anything_is_written(mlplab, tmp_path, overrides, words):
    error = mlplab(f"{SWEEP} {overrides}", status=2).err
    for word in words:
        assert word in error
    assert not any(tmp_path.iterdir())


def test_a_list_without_m_says_what_to_do(mlplab):
    error = mlplab("train model.hidden_sizes=64,32", status=2).err
    assert "add -m" in error
    assert "256x128" in error


@pytest.mark.parametrize("arguments", [["--help"], ["train", "-m", "model.activation=relu,nope"]])
def test_help_and_simple_errors_need_no_torch(arguments):
    command = [sys.executable, "-X", "importtime", "-m", "mlplab", *arguments]
    imports = subprocess.run(command, capture_output=True, text=True).stderr
    assert "mlplab.cli\n" in imports
    assert " torch\n" not in imports


def test_the_command_line_beats_an_experiment_which_beats_the_recipe(mlplab):
    def sizes(overrides):
        return yaml.safe_load(mlplab(f"train --cfg job {overrides}").out)["model"]["hidden_sizes"]

    assert sizes("") == [256]
    assert sizes("data=xor") == [16]
    assert sizes("experiment=xor") != [16]
    assert sizes("experiment=xor model.hidden_sizes=[3]") == [3]


def test_a_users_config_dir_adds_options(train, tmp_path):
    (tmp_path / "mine/experiment").mkdir(parents=True)
    (tmp_path / "mine/experiment/own.yaml").write_text("# @package _global_\nseed: 7\n")
    assert record(train(f"{SMALL} --config-dir mine experiment=own"))["config"]["seed"] == 7


def test_help_lists_the_groups(mlplab):
    assert "data: arrays, cifar10, circles, fashion_mnist" in mlplab("train --help").out


def test_bash_completion():
    script = """
        eval "$(mlplab train -sc install=bash)"
        COMP_LINE="mlplab train model.act" COMP_CWORD=2 COMP_POINT=22 hydra_bash_completion
        echo "${COMPREPLY[@]}"
    """
    command = ["bash", "-c", f'PATH="{sys.prefix}/bin:$PATH"{script}']
    assert subprocess.run(command, capture_output=True, text=True).stdout == "model.activation=\n"


def test_every_trainer_key_is_an_argument_of_trainer():
    keys = yaml.safe_load((CONF / "trainer/auto.yaml").read_text())
    assert set(keys) <= set(inspect.signature(Trainer).parameters)


@pytest.mark.parametrize(
    "overrides",
    [
        [],
        ["model.hidden_sizes=[3,4]", "optimizer.lr=1e-3", "seed=3", "patience=2"],
        ["optimizer.lr=0.5", "optimizer=adamw", "data=spirals", "data.noise=0.2"],
        ["experiment=d2l_scratch", "model.init=ones", "data.root='a b'"],
        ["+extra.a=1", "extra.a=2"],
        ["seed=1", "++seed=2"],
        ["model.dropout=0.1", "~model.dropout"],
        ["loss={label_smoothing:0.2}", "loss.label_smoothing=0.3"],
        ["loss.label_smoothing=0.3", "loss={label_smoothing:0.2}"],
        ["+optimizer@second=adamw", "second.lr=0.2"],
        ["data.split_seed=${seed}", "seed=4", "model.hidden_sizes.0=9"],
    ],
)
def test_the_short_way_composes_what_hydra_does(overrides):
    app = App()
    master, _ = app._compose([])
    tree, _ = numbered(Composer(app.loader, master).tree(overrides), overrides, 5, master)
    full = app.loader.load_sweep_config(master, overrides)
    full.hydra.job.num, full.hydra.job.id = 5, "5"
    assert tree == as_tree(full)


def test_interpolations_resolve_for_each_job(train):
    sweep = train(f"-m {SMALL} optimizer.lr=0.1,0.2 seed=${{hydra:job.num}}")
    for number, folder in enumerate(trial_folders(sweep)):
        assert record(folder)["config"]["seed"] == number
        assert OmegaConf.to_container(OmegaConf.load(folder / ".hydra/config.yaml"))["seed"] == (
            "${hydra:job.num}"
        )


def test_the_hydra_files_are_those_that_hydra_writes(train):
    ours = train(f"-m {SMALL} seed=0,1", "ours") / "1/.hydra"
    theirs = train(f"-m {SMALL} seed=0,1 hydra/launcher=basic", "theirs") / "1/.hydra"
    for name in ("config.yaml", "overrides.yaml"):
        assert OmegaConf.load(ours / name) == OmegaConf.load(theirs / name)
    job, their_job = (OmegaConf.load(folder / "hydra.yaml").hydra.job for folder in (ours, theirs))
    assert job == their_job


def test_a_swept_group_may_have_keys_that_its_default_lacks(train):
    sweep = train("-m data=moons,circles data.noise=0.3 trainer.max_epochs=1")
    assert [record(folder)["swept"] for folder in trial_folders(sweep)] == [
        {"data": "moons"},
        {"data": "circles"},
    ]


def test_hydra_callbacks_hear_of_each_job(train, tmp_path):
    train("-m data=xor optimizer.lr=0.1,0.2 +hydra.callbacks.notes._target_=own_code.Notes")
    assert (
        tmp_path / "notes.txt"
    ).read_text() == "start 0 0.1\nstart 1 0.2\nend 0 1.0\nend 1 1.0\n"


def test_a_normal_run_prints_no_banner_and_no_warning():
    for arguments in (SMALL, f"-m {SMALL} engine=stacked,autograd"):
        done = finish(spawn(f"train trainer=cpu {arguments}"))
        assert (done.status, done.err) == (0, "")
        assert done.out.startswith("Data ")
        assert "2-64-64-2" in done.out
        assert "\x1b" not in done.out
        assert done.out.splitlines()[-1].startswith("See the curves:  mlplab board outputs/")


def test_names_that_hydra_would_refuse_need_no_quotes_of_its_own(mlplab, tmp_path):
    rows = "".join(f"{i % 7 + i / 100},{'ab'[i % 2]}\n" for i in range(40))
    (tmp_path / "Vögel (1).csv").write_text(f"x,Größe (cm)\n{rows}", encoding="utf-8")
    names = "'data.path=Vögel (1).csv' 'data.target=Größe (cm)' hydra.sweep.dir=läufe"
    mlplab(f"train -m data=table {names} trainer.max_epochs=1 seed=0,1")
    assert record("läufe/1")["config"]["data"]["target"] == "Größe (cm)"


@pytest.mark.parametrize("key", ["run", "sweep"])
@pytest.mark.parametrize("mode", ["", "-m", "search=halving"])
def test_either_folder_key_names_the_folder(mlplab, tmp_path, key, mode):
    mlplab(f"train {mode} {SMALL} watch=false hydra.{key}.dir=here")
    assert [path.name for path in tmp_path.iterdir()] == ["here"]
