import json
import os
import shutil
from pathlib import Path

import pytest
from support import SMALL

from mlplab.analysis import listing
from mlplab.runs.run import Run

OLDER = Path(__file__).parents[1] / "runs"


def lines(mlplab, arguments="."):
    found = json.loads(mlplab(f"ls {arguments} --format json").out)
    return {line.pop("folder"): line for line in found}


def rates(*scores, **more):
    return [{"optimizer__lr": (i + 1) / 10, "acc": acc, **more} for i, acc in enumerate(scores)]


def edit(path, **changes):
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


def test_a_line_says_what_a_sweep_was_and_how_it_went(mlplab, train):
    about = "name=first tags=[paper,v2] notes=why"
    train(f"-m {SMALL} model.hidden_sizes=16,4 seed=0,1 workers=1 {about}", "outputs/june/a")
    train(f"{SMALL} watch=false workers=1", "outputs/b")
    sweep, single = lines(mlplab, "")["outputs/june/a"], lines(mlplab, "")["outputs/b"]
    best = json.loads(mlplab("leaderboard outputs/june --format json").out)[0]["val/acc"]
    assert sweep == {
        "name": "first",
        "date": sweep["date"],
        "data": ["Spirals"],
        "tags": ["paper", "v2"],
        "notes": "why",
        "swept": {"model.hidden_sizes": ["4", "16"], "seed": [0, 1]},
        "status": "finished",
        "trials": 4,
        "done": 4,
        "diverged": 0,
        "failed": 0,
        "monitor": "val/acc",
        "best": best,
    }
    assert (single["name"], single["swept"], single["done"]) == (None, {}, 1)
    [_, line] = mlplab("ls --tag v2").out.splitlines()
    assert line.split()[:2] == ["outputs/june/a", "first"]
    assert line.endswith(f"4/4       val/acc {best:.4f}  paper,v2  hidden_sizes=4,16 seed=0,1")


def test_the_order_is_by_date_and_filters_choose_whole_runs(mlplab, stored):
    for name, day, tags in [("a", 3, ["x"]), ("b", 1, ["x", "y"]), ("c", 2, [])]:
        sweep = stored(*rates(*[0.5] * day, fixed={"tags": tags}), name=name)
        edit(sweep / "0/result.json", started=f"2020-01-0{day}T12:00:00+00:00")
    assert list(lines(mlplab)) == ["b", "c", "a"]
    assert list(lines(mlplab, "a b a")) == ["b", "a"]
    assert list(lines(mlplab, "--tag x --tag y")) == ["b"]
    assert list(lines(mlplab, "--tag x,y")) == ["b", "a"]
    assert list(lines(mlplab, "--where optimizer.lr=0.2")) == ["c", "a"]
    assert "No run has the tag z. The tags are: x, y" in mlplab("ls --tag z", status=2).err


def test_no_runs(mlplab):
    assert (mlplab("ls").out, lines(mlplab)) == ("No runs in .\n", {})
    assert "no such folder" in mlplab("ls missing", status=2).err


def test_unfinished_and_damaged_runs(mlplab, stored):
    waiting = stored(*rates(0.6, None), name="waiting")
    stored(*rates(0.6), {"acc": 0.9, "status": "diverged"}, {"acc": 0.9, "status": "failed"})
    (stored(*rates(0.6, 0.9), name="cut") / "1/result.json").write_text("{")
    shutil.rmtree(stored(*rates(0.6), name="gone") / "0")
    stored(*rates(0.6), *rates(0.9, data={"hash": "other"}), name="apart")
    assert {name: (x["status"], x["done"], x["best"]) for name, x in lines(mlplab).items()} == {
        "waiting": ("interrupted", 1, 0.6),
        "sweep": ("finished", 2, 0.6),
        "cut": ("damaged", 1, 0.6),
        "gone": ("damaged", 0, None),
        "apart": ("finished", 2, None),
    }
    assert "2/3 (1 diverged) (1 failed)" in mlplab("ls sweep").out
    with Run(waiting).lock():
        assert "1/2 running" in mlplab("ls").out


def test_a_search_counts_the_trials_that_it_has_yet_to_draw(mlplab, stored):
    sweep = stored(*rates(0.6, 0.7))
    edit(sweep / "sweep.json", search={"name": "tpe", "trials": 6})
    assert "2/6 interrupted" in mlplab("ls").out
    mlplab("leaderboard sweep --trials -o all.csv")
    shutil.move("all.csv", sweep / "leaderboard.csv")  # as when a small space ends it early
    assert lines(mlplab)["sweep"]["status"] == "finished"


def test_runs_of_older_releases(mlplab):
    found = {Path(folder).name: line for folder, line in lines(mlplab, str(OLDER)).items()}
    assert (found["format1"]["done"], found["format1"]["best"]) == (2, 1)
    assert (found["table"]["data"], found["table"]["swept"]) == (
        ["birds.csv"],
        {"data.fold": [0, 1]},
    )
    assert (found["autograd"]["trials"], found["autograd"]["status"]) == (1, "interrupted")


@pytest.fixture
def summarised(stored):
    sweep = stored(*rates(0.6, 0.7))
    listing.write_listing(Run(sweep))
    return sweep


def test_a_summary_spares_the_ranking_even_in_a_copy(mlplab, summarised, monkeypatch):
    shutil.copytree(summarised, "copy", copy_function=shutil.copyfile)
    monkeypatch.delattr(listing, "describe")
    assert [line["best"] for line in lines(mlplab).values()] == [0.7, 0.7]


@pytest.mark.parametrize(
    ("name", "old", "new", "key", "value"),
    [
        ("1/result.json", "0.7", "0.8", "best", 0.8),
        ("1/record.json", '"tags": []', '"tags": ["t"]', "tags", ["t"]),
        ("sweep.json", ', "1"', "", "trials", 1),
        (".summary", '"best": 0.7', '"best": 0.9', "best", 0.7),
        (".summary", "{", "", "best", 0.7),
    ],
)
def test_a_stale_summary_is_not_used(mlplab, summarised, name, old, new, key, value):
    path = summarised / name
    later = path.stat().st_mtime + 1
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))
    os.utime(path, (later, later))
    assert lines(mlplab)["sweep"][key] == value


def test_a_summary_that_is_a_link_is_neither_read_nor_written_through(summarised, tmp_path):
    (summarised / ".summary").rename(tmp_path / "outside")
    (summarised / ".summary").symlink_to(tmp_path / "outside")
    before = (tmp_path / "outside").stat()
    listing.write_listing(Run(summarised))  # which would keep a summary that it could use
    assert not (summarised / ".summary").is_symlink()
    assert (tmp_path / "outside").stat().st_mtime_ns == before.st_mtime_ns


def test_a_name_cannot_steer_the_terminal(mlplab, stored):
    stored(*rates(0.6, fixed={"name": "a\x1b[2J\nb"}))
    assert "a [2J b" in mlplab("ls").out
