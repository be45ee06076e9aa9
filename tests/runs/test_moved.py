"""A table that has moved is found near its run, or at a new path, by its hash."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from support import outcome, record, sweep_outcome

pytestmark = pytest.mark.usefixtures("no_workers")
TABLE = "data=table data.target=y trainer.max_epochs=2 model.hidden_sizes=4 watch=false"


def write_table(path, seed=0):
    rows = np.random.default_rng(seed).normal(size=(80, 2))
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text("a,b,y\n" + "".join(f"{a:.3f},{b:.3f},{a > b}\n" for a, b in rows))


def undo(trial):
    shutil.rmtree(Path(trial, "checkpoints"))
    Path(trial, "result.json").unlink()


def test_a_project_that_moved_whole_finds_its_table(mlplab, train):
    write_table("old/data/t.csv")
    before = outcome(train(f"{TABLE} data.path=old/data/t.csv", "old/outputs/run"))
    Path("old").rename("new")
    write_table("old/data/t.csv", seed=1)  # another table has taken its place
    assert "Identical" in mlplab("reproduce new/outputs/run -o again").out
    assert record("again")["config"]["data"]["path"] == str(Path("new/data/t.csv").absolute())
    assert "Left out" not in mlplab("report new/outputs/run").out
    undo("new/outputs/run")
    assert "new/data/t.csv" in mlplab("resume new/outputs/run").out
    assert outcome("new/outputs/run") == before


def test_new_paths_are_taken_if_the_hash_matches(mlplab, train):
    for seed, name in enumerate(["a.csv", "b.csv", "other.csv"]):
        write_table(name, seed)
    before = outcome(train(f"{TABLE} data.path=a.csv data.test_path=b.csv"))
    wrong = "data.path=other.csv"
    assert "not this run's data" in mlplab(f"resume run {wrong}", status=2).err
    Path("a.csv").rename("my rows.csv")
    Path("b.csv").rename("d.csv")
    paths = "'data.path=my rows.csv' data.test_path=d.csv"
    assert "data.path=FILE" in mlplab("reproduce run", status=2).err
    assert "has changed" in mlplab(f"reproduce run {wrong} data.test_path=d.csv", status=2).err
    assert "keeps its settings" in mlplab("resume run seed=1", status=2).err
    assert "Identical" in mlplab(f"reproduce run -o again {paths}").out
    assert "Left out" not in mlplab(f"report run {paths}").out
    undo("run")
    mlplab(f"resume run --trust {paths}")
    assert outcome("run") == before


def test_a_search_proposes_its_next_trials_on_the_moved_table(mlplab, train, monkeypatch):
    write_table("a.csv")
    search = f"-m {TABLE} data.path=a.csv search=random search.trials=4 search.batch=2 workers=2"
    search += " optimizer.lr=interval(0.01,0.1)"
    expected = sweep_outcome(train(search, "whole"))
    with monkeypatch.context() as patch:
        patch.setattr("mlplab.app.launch.train", lambda *_: None)
        train(search, status=1)
    Path("a.csv").rename("b.csv")
    mlplab("resume run data.path=b.csv")
    assert sweep_outcome("run") == expected


@pytest.mark.parametrize("linked", [False, True])
def test_a_table_in_the_runs_folder_is_found_unless_it_is_a_link(mlplab, train, linked):
    write_table("a.csv")
    train(f"{TABLE} data.path=a.csv")
    Path("a.csv").rename("b.csv" if linked else "run/a.csv")
    if linked:
        Path("run/a.csv").symlink_to("../b.csv")
    mlplab("reproduce run", status=2 if linked else 0)


def test_a_report_quotes_nothing_from_a_file_that_is_not_the_table(mlplab, train, tmp_path):
    write_table("a.csv")
    train(f"{TABLE} data.path=a.csv")
    Path("a.csv").write_text("user,hunter2\nme,1\n")
    left_out = mlplab("report run").out
    assert "a.csv cannot be read as this run's data" in left_out
    assert str(tmp_path) not in left_out
    assert "hunter2" not in Path("run/report.html").read_text()
