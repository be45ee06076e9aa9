import json
import re
import shutil
from pathlib import Path

import pytest
from support import (
    leaderboard,
    outcome,
    read_json,
    record,
    result,
    trial_folders,
)

from mlplab.errors import Interrupted
from mlplab.sweeps.scheduler import Scheduler

pytestmark = pytest.mark.usefixtures("no_workers")
TINY = "-m data=moons data.rows=60 model.hidden_sizes=4 trainer.max_epochs=2"
STORED_BY_0_2 = Path(__file__).parents[1] / "runs" / "stored_by_0.2.0"


def everything(sweep):
    """All that a sweep computed and shows, in its order, but for the names of folders."""
    rows = [[cell for cell in row.items() if cell[0] != "trial"] for row in leaderboard(sweep)]
    return [(record(t)["config"], outcome(t)) for t in trial_folders(sweep)], rows


def files(folder, pattern="*"):
    found = (path for path in folder.rglob(pattern) if path.is_file() and path.name != ".lock")
    return {path: path.read_bytes() for path in found}


def settings(sweep, section, key):
    return [record(trial)["config"][section][key] for trial in trial_folders(sweep)]


@pytest.mark.parametrize(
    ("first", "additions", "whole"),
    [
        (
            "optimizer.lr=0.1,0.2",
            ["optimizer.lr=0.20,1 seed=2", "model.activation=tanh"],
            "optimizer.lr=0.1,0.2,1 seed=0,2 model.activation=relu,tanh",
        ),
        ("", ["seed=1 optimizer=adamw"], "seed=0,1 optimizer=sgd,adamw"),
        ("data.folds=2", ["model.width=4,6"], "data.folds=2 model.hidden_sizes=4,6"),
        ("optimizer.lr=0.1 data.folds=2", ["data.folds=3"], "optimizer.lr=0.1 data.folds=2,3"),
        (
            "+rate=0.1,0.2 'optimizer.lr=${rate}'",
            ["rate=0.3"],
            "+rate=0.1,0.2,0.3 'optimizer.lr=${rate}'",
        ),
        (
            "search=tpe search.batch=2 search.trials=3 'optimizer.lr=interval(0.01,1)'",
            ["search.trials=5"],
            "search=tpe search.batch=2 search.trials=5 'optimizer.lr=interval(0.01,1)'",
        ),
        (
            "experiment=symmetry,d2l_rate",
            ["seed=1"],
            "experiment=symmetry,d2l_rate seed=0,1",
        ),
    ],
    ids=["values", "group", "folds", "more folds", "reference", "search", "experiments"],
)
def test_it_equals_the_larger_sweep(mlplab, train, monkeypatch, first, additions, whole):
    grown, at_once = train(f"{TINY} {first}"), train(f"{TINY} {whole}", "whole")
    earlier = files(grown, "re*.json") | files(grown, "*.ckpt")
    monkeypatch.chdir(at_once)
    for addition in additions:
        mlplab(f"extend {grown} {addition}")
    assert {path: path.read_bytes() for path in earlier} == earlier
    assert everything(grown) == everything(at_once)
    tables = [json.loads(mlplab(f"leaderboard {s} --format json").out) for s in (grown, at_once)]
    ours, theirs = ([list((row | {"trials": 0}).items()) for row in rows] for rows in tables)
    assert ours == theirs


def test_sizes_can_be_added_in_either_spelling(mlplab, train):
    sweep = train("-m data=moons data.rows=60 trainer.max_epochs=1 model.width=3 model.depth=2")
    assert "Training 1 of 2 trials" in mlplab("extend run model.width=4").out
    mlplab("extend run model.hidden_sizes=4x4,5x2")
    assert sorted(settings(sweep, "model", "hidden_sizes")) == [[3, 3], [4, 4], [5, 2]]


def test_a_value_can_replace_a_reference_to_a_helper(mlplab, train):
    sweep = train(f"{TINY} +rate=0.1,0.2 'optimizer.lr=${{rate}}'")
    mlplab("extend run optimizer.lr=0.2,0.3")
    assert sorted(settings(sweep, "optimizer", "lr")) == [0.1, 0.2, 0.3]


def test_a_blended_portfolio_over_folds_grows_and_resumes(mlplab, train, tmp_path, monkeypatch):
    for name, text in {
        "experiment/own": "defaults: [/recipe: a]\nensemble: true\ndata: {folds: 2}\n"
        "hydra: {mode: MULTIRUN, sweeper: {params: {recipe: 'a,b'}}}",
        "recipe/a": "model: {dropout: 0.1}",
        "recipe/b": "optimizer: {lr: 0.3}",
        "recipe/c": "model: {activation: tanh}",
    }.items():
        (file := tmp_path / f"mine/{name}.yaml").parent.mkdir(parents=True, exist_ok=True)
        file.write_text(f"# @package _global_\n{text}\n")
    sweep = train(f"-cd mine experiment=own {TINY}")
    whole = train(f"-cd mine experiment=own {TINY} recipe=a,b,c", "whole")
    mlplab("extend run recipe=c")
    shutil.rmtree(sweep / "1")
    mlplab("resume run")
    assert everything(sweep) == everything(whole)
    assert read_json(sweep / "blend.json") == read_json(whole / "blend.json")

    trusted = []
    monkeypatch.setattr(
        "mlplab.sweeps.sweep.choose_and_store_blend", lambda *_, trust: trusted.append(trust) or []
    )
    mlplab("resume run")
    mlplab("resume run --trust")
    assert trusted == [False, True]


def test_it_keeps_the_stored_settings_when_the_configs_change(mlplab, train, tmp_path):
    (own := tmp_path / "mine/experiment/own.yaml").parent.mkdir(parents=True)
    grid = "hydra: {mode: MULTIRUN, sweeper: {params: {optimizer.lr: '0.1,0.2'}}}"
    own.write_text(f"# @package _global_\nmodel: {{dropout: 0.25}}\n{grid}\n")
    sweep = train(f"-cd mine experiment=own {TINY[3:]}")
    own.write_text(own.read_text().replace("0.25", "0.5"))
    mlplab("extend run schedule=cosine")
    shutil.rmtree(tmp_path / "mine")
    mlplab("extend run optimizer.lr=0.3")
    assert settings(sweep, "model", "dropout") == [0.25] * 6
    assert settings(sweep, "schedule", "name") == ["constant", "cosine"] * 3
    assert "--config-dir" in mlplab("extend run schedule=step", 2).err


@pytest.mark.parametrize(
    ("recipe", "said"),
    [
        (
            "optimizer=adamw model.dropout=0.2 average=0.6",
            "Continuing 2 longer trials from checkpoints",
        ),
        ("engine=autograd optimizer.momentum=0.9", "Continuing 2 longer trials from checkpoints"),
        ("schedule=cosine", "Training 2 longer trials anew, because the cosine schedule"),
    ],
)
def test_the_leaders_get_more_epochs(mlplab, train, monkeypatch, recipe, said):
    sweep = train(f"{TINY} {recipe} optimizer.lr=1e-6,0.1 seed=0,1")
    best = leaderboard(sweep)[0]["optimizer.lr"]
    long = train(f"{TINY} {recipe} optimizer.lr={best} seed=0,1 trainer.max_epochs=4", "long")
    began, schedule = [], Scheduler.train

    def spy(self, trials, until=None):
        began.extend(len(t.result().history) for t in trials if t.name in ("4", "5"))
        schedule(self, trials, until)

    monkeypatch.setattr(Scheduler, "train", spy)
    assert said in mlplab("extend run --top 1 trainer.max_epochs=4").out
    assert began == ([2, 2] if "Continuing" in said else [0, 0])
    assert [outcome(sweep / name) for name in "45"] == list(map(outcome, trial_folders(long)))
    assert "has all of those" in mlplab("extend run --top 1 trainer.max_epochs=4").out


def test_an_extension_resumes_and_is_repaired(mlplab, train, monkeypatch):
    sweep = train(f"{TINY} optimizer.lr=0.1,0.2")
    whole = train(f"{TINY} optimizer.lr=0.1,0.2 trainer.max_epochs=2,3 seed=0,1", "whole")

    def interrupt(*_):
        raise Interrupted(2)

    with monkeypatch.context() as patch:
        patch.setattr(Scheduler, "train", interrupt)
        mlplab("extend run trainer.max_epochs=3", 130)
        assert "mlplab resume run" in mlplab("extend run --top 1 seed=1", 2).err
        mlplab("extend run seed=1", 130)
    for name in "05":
        shutil.rmtree(sweep / name)
    (sweep / "sweep.json").write_text("")
    mlplab("resume run")
    assert everything(sweep)[1] == everything(whole)[1]
    assert list(map(outcome, trial_folders(sweep))) == list(map(outcome, trial_folders(whole)))


def test_halving_cuts_new_values_but_not_the_leaders(mlplab, train):
    sweep = train(f"{TINY} search=halving search.first_epoch=1 optimizer.lr=1e-5,0.1,0.3")
    earlier = files(sweep, "result.json")
    assert "Earlier cuts stand" in " ".join(mlplab("extend run optimizer.lr=1e-6").out.split())
    assert result(sweep / "3")["status"] == "pruned"
    mlplab("extend run --top 3 trainer.max_epochs=3")
    mlplab("resume run")
    assert [len(result(sweep / name)["history"]) for name in "456"] == [3, 3, 3]
    assert {path: path.read_bytes() for path in earlier} == earlier


def test_a_search_does_not_count_its_leaders_longer_trials(mlplab, train):
    search = f"{TINY} search=tpe search.batch=2 'optimizer.lr=interval(0.01,1)'"
    sweep, whole = train(f"{search} search.trials=2"), train(f"{search} search.trials=3", "whole")
    assert "search.trials=4" in mlplab("extend run seed=1", 2).err
    assert "has 2 already" in mlplab("extend run search.trials=1", 2).err
    mlplab("extend run --top 1 trainer.max_epochs=9")
    mlplab("extend run search.trials=3")
    assert outcome(sweep / "3") == outcome(whole / "2")


def test_bad_values_are_refused_before_anything_is_written(mlplab, train):
    sweep = train(f"{TINY} optimizer.lr=0.1,0.2")
    before = files(sweep)
    for arguments, said in {
        "run optimizer.lr=1,-1": "greater than 0",
        "run optimizer.rate=1": "no such key",
        "run optimizer=adamz": "no such option",
        "run monitor=val/rmse": "for this data",
        "run optimizer.lr=interval(1,2)": "a list or a range",
        "run experiment=demo": "its grid",
        "run search.trials=9": "grid search",
        "run workers=1": "whole sweep",
        "run ensemble=true": "whole sweep",
        "run seed": "key=value",
        "run --top 0 seed=1": "at least 1",
        "run/0 seed=1": "one trial of a sweep",
    }.items():
        assert said in mlplab(f"extend {arguments}", 2).err, arguments
    assert files(sweep) == before
    shutil.copytree(sweep / "0", "single")
    assert "single run" in mlplab("extend single seed=1", 2).err


def test_a_strangers_hydra_files_run_nothing(mlplab, train):
    sweep = train(f"{TINY} optimizer.lr=0.1,0.2")
    shutil.rmtree(sweep / ".backup")
    config = sweep / "0/.hydra/config.yaml"
    text = config.read_text()
    for edited in (text + "other: ${oc.env:HOME}\n", text.replace("mlplab.data.", "own_code.")):
        config.write_text(edited)
        assert "--trust" in mlplab("extend run seed=1", 2).err


def test_the_advice_works_as_printed(mlplab, train):
    sweep = train(f"{TINY} optimizer.lr=0.003,0.01,0.03 monitor=val/loss")
    commands = re.findall(r"mlplab (extend .*)", mlplab("leaderboard run").out)
    assert [("--top" in c, "optimizer.lr" in c) for c in commands[-2:]] == [
        (False, True),
        (True, False),
    ]
    for command in commands:
        count = len(trial_folders(sweep))
        mlplab(command)
        assert len(trial_folders(sweep)) > count


def test_a_sweep_of_an_earlier_release(mlplab, tmp_path):
    shutil.copytree(STORED_BY_0_2, tmp_path / "old")
    mlplab("extend old/table model.width=3")
    assert read_json("old/table/sweep.json")["trials"] == ["0", "1", "2", "3"]
    for old, new in ("02", "13"):
        then, now = record(f"old/table/{old}"), record(f"old/table/{new}")
        assert now["data"]["hash"] == then["data"]["hash"]
        assert now["config"]["optimizer"].items() >= then["config"]["optimizer"].items()
        assert now["config"]["monitor"] == then["config"]["monitor"]
        assert now["config"]["model"]["hidden_sizes"] == [3]
