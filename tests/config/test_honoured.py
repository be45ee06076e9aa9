"""Whatever Hydra would honour is honoured or refused."""

import logging
import shlex
import shutil
from pathlib import Path

import pytest
from support import SMALL, outcome, record, trial_folders

from mlplab.app.application import CONF
from mlplab.app.compose import parse
from mlplab.app.python_overrides import override_lines
from mlplab.app.spelling import respell
from mlplab.errors import Interrupted
from mlplab.sweeps.scheduler import Scheduler

pytestmark = pytest.mark.usefixtures("no_workers")
ENDINGS = "+hydra.callbacks.endings._target_=own_code.Endings"
RANDOM = "search=random search.trials=15000"


def write(path, text):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(text, encoding="utf-8")


@pytest.fixture
def jobs(monkeypatch, mlplab):
    """The jobs that a command would train."""

    def compose(command):
        found = []

        def create(jobs, *_, **__):
            found.extend(jobs)
            raise Interrupted(2)

        monkeypatch.setattr("mlplab.app.launch.create", create)
        mlplab(f"train {command}", status=130)
        return found

    return compose


@pytest.mark.parametrize("experiments", ["d2l_width,d2l_rate", "glob([d2l_width,d2l_rate])"])
def test_each_experiment_has_its_own_grid(jobs, experiments):
    found = jobs(f"-m 'experiment={experiments}' seed=0,1")
    alone = [
        job for name in ("width", "rate") for job in jobs(f"-m experiment=d2l_{name} seed=0,1")
    ]
    assert len(found) == 18
    assert sorted(job.config.model_dump_json() for job in found) == sorted(
        job.config.model_dump_json() for job in alone
    )


def test_an_experiment_with_no_grid_is_one_trial_and_the_command_line_beats_each_grid(jobs):
    for order in ("xor,d2l_rate", "d2l_rate,xor"):
        names = [job.choices["experiment"] for job in jobs(f"-m experiment={order}")]
        assert (names.count("xor"), names.count("d2l_rate")) == (1, 4)
    found = jobs("-m experiment=d2l_width,d2l_rate optimizer.lr=0.07")
    assert [job.config.optimizer.lr for job in found] == [0.07] * 6


def test_any_group_can_bring_a_grid_and_the_sweep_trains(train):
    for name, params in {"a": "optimizer.lr: 0.1,0.2", "b": "model.activation: tanh,gelu"}.items():
        write(f"mine/grid/{name}.yaml", f"# @package hydra.sweeper.params\n{params}\n")
    sweep = train(f"-m {SMALL} --config-dir mine +grid=a,b")
    configs = [record(folder)["config"] for folder in trial_folders(sweep)]
    assert [config["optimizer"]["lr"] for config in configs[:2]] == [0.1, 0.2]
    assert [config["model"]["activation"] for config in configs] == ["relu"] * 2 + ["tanh", "gelu"]


@pytest.mark.parametrize("flag", ["--config-dir", "--config-path"])
@pytest.mark.parametrize(
    ("text", "arguments", "expected"),
    [
        ("seed: 7\noptimizer: {lr: 0.25}", "data=xor", (7, "Xor", "sgd", 0.25)),
        ("seed: 7\noptimizer: {lr: 0.25}", "experiment=xor seed=8", (8, "Xor", "sgd", 0.5)),
        ("defaults: [data: moons, _self_]\noptimizer: {lr: 2}", "", (0, "Moons", "sgd", 2)),
        ("defaults: [config, override data: xor]\noptimizer: {lr: 2}", "", (0, "Xor", "sgd", 2)),
        ("defaults: [optimizer: adamw]\noptimizer: {lr: 2}", "data=xor", (0, "Xor", "adamw", 2)),
        ("optimizer: {name: adamw, lr: 2}", "data=xor", (0, "Xor", "adamw", 2)),
        ("optimizer: {name: adamw, lr: 2}", "data=xor optimizer=sgd", (0, "Xor", "sgd", 2)),
    ],
)
def test_a_users_config_yaml_is_laid_over_the_built_in_one(jobs, flag, text, arguments, expected):
    write("mine/config.yaml", text)
    [job] = jobs(f"{flag} mine {arguments}")
    config, data = job.config, job.config.data.target_class.removeprefix("mlplab.data.")
    assert (config.seed, data, config.optimizer.name, config.optimizer.lr) == expected
    assert job.hydra["runtime"]["choices"]["hydra/launcher"] == "stacked"


def test_folds_go_to_the_run_folder_that_a_file_names(jobs, tmp_path):
    write("mine/config.yaml", "hydra: {run: {dir: here}}")
    found = jobs("-cd mine data=table data.path=a.csv data.target=y data.folds=2")
    assert [job.folder for job in found] == [tmp_path / "here/0", tmp_path / "here/1"]


def test_an_edited_copy_of_conf_is_used(jobs):
    shutil.copytree(CONF, "mine")
    write("mine/config.yaml", (CONF / "config.yaml").read_text().replace("seed: 0", "seed: 4"))
    write("mine/schedule/constant.yaml", "name: constant\nwarmup: 0.25\n")
    [ours], [mine] = jobs("data=xor seed=4 schedule.warmup=0.25"), jobs("-cp mine data=xor")
    assert mine.config == ours.config


@pytest.mark.parametrize("text", ["seed: 7", "defaults: [config, _self_]\nseed: 7"])
def test_a_config_of_another_name(jobs, text):
    write("mine/other.yaml", text)
    found = jobs("-m -cd mine -cn other.yaml data=xor,moons")
    assert [job.config.seed for job in found] == [7, 7]


@pytest.mark.parametrize("text", ["seed: [", "- 1", "defaults: 3", "sede: 1"])
def test_a_bad_config_yaml_is_refused(mlplab, text):
    write("mine/config.yaml", text)
    error = mlplab("train --config-dir mine", status=2).err
    assert "config.yaml" in error or "sede=1: no such key" in error


def test_a_trials_hydra_folder_trains_it_again(mlplab, train, jobs):
    search = "search=random search.trials=2 'optimizer.lr=interval(0.001,0.1)'"
    trial = train(f"{SMALL} optimizer=adamw watch=false {search}") / "1"
    mlplab("train --config-path run/1/.hydra --config-name config hydra.run.dir=again")
    assert outcome("again") == outcome(trial)
    found = jobs("-m --config-dir run/1/.hydra seed=1,2 model=scratch trainer=auto")
    assert [job.config.seed for job in found] == [1, 2]
    assert found[0].config.model.target_class == "mlplab.models.ScratchMLP"
    assert (found[0].config.trainer.accelerator, found[0].config.trainer.max_epochs) == ("auto", 3)


@pytest.mark.parametrize(
    ("key", "reference"),
    [
        ("w", "${w}"),
        ("sizes.w", "${sizes.w}"),
        ("model.w", "${..w}"),
        ("w", "${oc.select:w,1}"),
    ],
)
def test_a_key_that_something_refers_to_is_a_helper(jobs, key, reference):
    found = jobs(f"-m data=xor +{key}=4,16 'model.hidden_sizes=[{reference},{reference}]'")
    assert [job.config.mlp.hidden_sizes for job in found] == [(4, 4), (16, 16)]


def test_a_swept_helper_is_recorded_as_a_number(train):
    sweep = train(f"-m {SMALL} +w=4,16 +v=${{w}} model.hidden_sizes=[${{v}}]")
    assert [record(folder)["swept"] for folder in trial_folders(sweep)] == [{"w": 4}, {"w": 16}]


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("+w=4 +ww=5 model.hidden_sizes=[${w}]", "ww=5: no such key"),
        ("-m seed=shuffle(range(1000000000))", "the limit is 20,000"),
        ("-m seed=sort(range(1000000000),reverse=true)", "the limit is 20,000"),
        ("-m seed=int(shuffle(range(1e18)))", "the limit is 20,000"),
        ("-m optimizer.lr=shuffle(range(0,1,1e-12))", "the limit is 20,000"),
        ("-m hydra/sweeper=basic seed=shuffle(range(1000000000))", "the limit is 20,000"),
        ("+hydra.sweeper.params.seed=\"'shuffle(range(1000000000))'\" -m", "the limit is 20,000"),
        ("search=random model.hidden_sizes=range(1,1000000)", "interval(low,high)"),
        ("-m seed=range(0,5,0)", "a step other than 0"),
        (f"{RANDOM} seed=0,1,2 optimizer.lr=interval(0.1,1)", "45,000"),
        (
            f"{RANDOM} data=table data.path=a.csv data.target=y data.folds=5 "
            "optimizer.lr=interval(0.1,1)",
            "75,000",
        ),
        ("search=random experiment=d2l_width,d2l_rate", "one at a time"),
        ("search=random hydra/sweeper=basic optimizer.lr=0.1,0.2", "hydra/sweeper=mlplab"),
        ("-m seed=1,2 hydra.sweep.dir=out/${seed}", "hydra.sweep.dir: it belongs to the whole"),
        ("-m seed=1,2 +hydra.job.env_set.X=${seed}", "hydra.job.env_set: it belongs to the whole"),
        ("-m seed=1,2 hydra/job_logging=default", "hydra/launcher=basic"),
        ("-m hydra/sweeper=basic hydra.sweeper.max_batch_size=1 seed=0,1", "all jobs at once"),
        ("-m workers=1,2", "workers: it belongs to the whole sweep"),
        ("hydra.output_subdir=null", "hydra.output_subdir"),
        ("hydra.job.env_copy=[NO_SUCH_VARIABLE]", "NO_SUCH_VARIABLE"),
        ("--resolve", "go with --cfg"),
        ("--package model", "go with --cfg"),
        ("--run -m", "Choose one of"),
        ("--config-path nowhere", "no such folder"),
        ("+note=Höhe", "\"+note='Größe (cm)'\""),
        ("hydra.run.dir=run seed 3", "key=value"),
    ],
)
def test_what_cannot_be_honoured_is_refused(mlplab, tmp_path, arguments, words):
    assert words in mlplab(f"train {arguments}", status=2).err
    assert not any(tmp_path.iterdir())


def test_a_search_that_runs_out_of_values_first_is_not_too_large(jobs):
    found = jobs(f"data=xor {RANDOM} seed=0,1,2 optimizer.lr=0.1,0.2")
    assert {job.config.optimizer.lr for job in found} == {0.1, 0.2}


@pytest.mark.parametrize("key", ["data.drop", "data.keep", "data.categorical", "++data.missing"])
@pytest.mark.parametrize(
    ("words", "names"),
    [
        (["[Höhe]"], ["Höhe"]),
        (["[mass (g)]"], ["mass (g)"]),
        (["[mass", "(g),", "Höhe]"], ["mass (g)", "Höhe"]),
        (
            ["[size (w, h),mass [g],owner's,n°,#]"],
            ["size (w, h)", "mass [g]", "owner's", "n°", "#"],
        ),
        (["['a, b',Höhe,\"c]\"]"], ["a, b", "Höhe", "c]"]),
        (["[1.50,true,null,1e3,2]"], ["1.50", "true", "null", "1e3", 2]),
        (["Höhe über NN"], "Höhe über NN"),
        (["[]"], []),
    ],
)
def test_names_are_taken_as_typed(key, words, names):
    line, after = respell([f"{key}={words[0]}", *words[1:], "seed=1"])
    assert (parse(line).value(), after) == (names, "seed=1")
    assert respell([line]) == [line]


def test_lists_of_names_can_be_swept_and_any_list_may_have_spaces(jobs):
    table = "data=table data.path=a.csv data.target=Höhe,Breite in m"
    found = jobs(f"-m {table} data.drop=[],[mass (g),ü] model.hidden_sizes=[8, 4]")
    assert [(job.config.data.target, job.config.data.drop) for job in found] == [
        ([target], drop) for target in ("Höhe", "Breite in m") for drop in ([], ["mass (g)", "ü"])
    ]
    assert found[0].config.mlp.hidden_sizes == (8, 4)


@pytest.mark.parametrize(
    "path", [r"C:\new\table.csv", r"C:\my data\(old)\b.csv", r"\\server\share\b.csv", r"..\a\b.csv"]
)
def test_a_windows_path_keeps_its_backslashes(path):
    for spelt in (path, f'"{path}"', shlex.quote(path)):
        lines = respell(override_lines(f"data.path={spelt} seed=1", sweep=False))
        assert [parse(line).value() for line in lines] == [path, 1]


@pytest.mark.parametrize(
    ("arguments", "notes"),
    [
        ("", ["job FAILED", "run FAILED"]),
        ("-m seed=0,1", ["job COMPLETED", "job FAILED", "sweep"]),
        ("-m seed=0,1 hydra/launcher=basic", ["job COMPLETED", "job FAILED", "sweep"]),
    ],
)
def test_hydras_callbacks_hear_of_the_end_after_ctrl_c(train, monkeypatch, arguments, notes):
    whole = Scheduler.train

    def only_the_first(self, trials, until=None):
        whole(self, [trial for trial in trials if trial.folder.name == "0"], until)
        if trials[-1].folder.name != "0":
            raise Interrupted(2)

    monkeypatch.setattr(Scheduler, "train", only_the_first)
    train(f"{SMALL} {ENDINGS} {arguments}", status=130)
    assert Path("notes.txt").read_text().splitlines() == notes


@pytest.fixture
def _logging_put_back():
    root, own = logging.getLogger(), logging.getLogger("own")
    handlers, level = root.handlers[:], root.level
    yield
    for handler in set(root.handlers) - set(handlers):
        handler.close()
    root.handlers[:], root.level, own.level = handlers, level, logging.NOTSET


@pytest.mark.usefixtures("_logging_put_back")
def test_hydras_logging_can_be_turned_on(train, monkeypatch):
    monkeypatch.setattr(Scheduler, "train", lambda *_: logging.getLogger("own").debug("a detail"))
    train(f"{SMALL} hydra/job_logging=default hydra.verbose=own", status=1)
    assert "[own][DEBUG] - a detail" in Path("run/train.log").read_text()


def test_partial_and_positional_arguments_reach_a_users_class(train):
    make = "+model.make={_target_:torch.nn.Tanh,_partial_:true}"
    last = "+model.last={_target_:torch.nn.Linear,_args_:[3,5],_convert_:all}"
    run = train(f"{SMALL} watch=false model._target_=own_code.Activated {make} {last}")
    assert record(run)["parameters"] == (2 + 1) * 3 + (3 + 1) * 5 + (5 + 1) * 2
