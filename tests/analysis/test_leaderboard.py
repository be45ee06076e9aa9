import csv
import io
import json
import os
import re
import subprocess
import sys

import numpy as np
import pytest
from rich.console import Console
from support import SMALL, leaderboard, result

from mlplab import Results
from mlplab.analysis.leaderboard.board import Leaderboard
from mlplab.analysis.leaderboard.cells import ranking_grid, trial_names
from mlplab.analysis.leaderboard.levels import SIZES, levels
from mlplab.errors import InputError
from mlplab.runs.curves import EventFile
from mlplab.runs.live import is_locked
from mlplab.runs.ranking import winning_trials
from mlplab.runs.run import Run
from mlplab.runs.validation import Validation, write_validation


def seeds(lr, *scores, **more):
    return [{"optimizer__lr": lr, "seed": s, "acc": acc, **more} for s, acc in enumerate(scores)]


def rows(mlplab, folders="sweep"):
    return json.loads(mlplab(f"leaderboard {folders} --format json").out)


def winners(folder):
    return [trial.name for trial in winning_trials(Run.open(folder).trials())]


def test_the_mean_wins_and_not_the_luckiest_seed(mlplab, stored):
    sweep = stored(*seeds(0.1, 0.99, 0.60, 0.60), *seeds(0.2, 0.79, 0.80, 0.81))
    best, other = rows(mlplab)
    assert (best["optimizer.lr"], best["n"], best["winner"], other["winner"]) == (
        0.2,
        3,
        True,
        False,
    )
    assert (best["val/acc"], best["val/acc_std"]) == pytest.approx((0.8, 0.01))
    assert winners(sweep) == ["3", "4", "5"]
    out = mlplab("leaderboard sweep").out
    assert "0.8000 ± 0.0100" in out
    assert "ranked by mean val/acc" in out


@pytest.mark.parametrize("form", ["table", "markdown", "csv", "json"])
def test_only_the_winners_test_metrics_are_shown(mlplab, stored, form):
    stored(*seeds(0.1, 0.7), *seeds(0.2, 0.8))
    out = mlplab(f"leaderboard sweep --format {form}").out
    assert "0.2011" in out
    assert "0.3011" not in out


@pytest.mark.parametrize(
    ("first", "second", "said"),
    [
        ([0.80, 0.82, 0.84], [0.79, 0.81, 0.83], "within noise: #1 and 1 other, marked ≈"),
        ([0.90, 0.91, 0.92], [0.79, 0.80, 0.81], "by more than the noise"),
        ([0.9, 0.9], [0.9, 0.9], "≈2"),
        ([0.9], [0.5], "One seed cannot tell"),
    ],
)
def test_it_says_whether_the_lead_is_noise(mlplab, stored, first, second, said):
    stored(*seeds(0.1, *first), *seeds(0.2, *second))
    assert said in mlplab("leaderboard sweep").out


@pytest.mark.parametrize("unstable", [(0.10, 0.38), (0.10, 0.80), (0.02, 0.90)])
@pytest.mark.parametrize("val", [80, 1000, 100_000])
def test_an_unstable_configuration_far_below_is_never_within_noise(mlplab, stored, unstable, val):
    data = {"data": {"rows": {"train": 9, "val": val, "test": 9}}}
    stored(*seeds(0.1, 0.829, 0.831, **data), *seeds(0.3, *unstable, **data))
    assert not rows(mlplab)[1]["within_noise"]
    assert "by more than the noise" not in mlplab("leaderboard sweep").out
    stored(*seeds(0.2, 0.809, 0.811, **data), name="close")
    marks = [bool(row["within_noise"]) for row in rows(mlplab, "sweep close")]
    assert marks == [False, val < 100_000, False]


def test_the_marks_end_in_the_same_place_however_many_tie(mlplab, stored):
    scores = [0.9 - i / 10_000 for i in range(40)] + [0.5 - i / 10_000 for i in range(10)]
    stored(*(trial for i, acc in enumerate(scores) for trial in seeds(1.0 + i, acc, acc)))
    assert [row["within_noise"] for row in rows(mlplab)] == [None] + [True] * 39 + [False] * 10


def test_stored_predictions_pair_the_rows_and_keep_groups_whole(mlplab, stored):
    def predict(groups):
        y = np.arange(1000) % 2
        for trial in Run.open(sweep).trials():
            wrong = np.arange(1000) >= 1000 * trial.result().metrics["val/acc"]
            write_validation(trial, Validation(np.zeros((1000, 2)), y, y ^ wrong, groups))
        return mlplab("leaderboard sweep").out

    sweep = stored(*seeds(0.1, 0.82, 0.82), *seeds(0.2, 0.8, 0.8))
    assert "≈2" in mlplab("leaderboard sweep").out
    assert "by more than the noise" in predict(None)
    assert "≈2" in predict(np.arange(1000) // 20)  # the whole lead is one patient
    predict(None)
    (sweep / "3" / "validation.npz").write_bytes(b"")
    assert "≈2" in mlplab("leaderboard sweep").out


@pytest.mark.parametrize(("acc", "remark", "hint"), [(0.4, 1, 0), (0.51, 1, 1), (0.6, 0, 0)])
def test_a_small_gain_on_the_baseline_is_called_unproved(mlplab, stored, acc, remark, hint):
    baseline = {"name": "majority class", "metrics": {"val/acc": 0.5}}
    stored({"acc": acc, "data": {"details": {"baseline": baseline}}})
    out = mlplab("leaderboard sweep").out
    assert (out.count("Nothing here beats"), out.count("1,000 validation rows")) == (remark, hint)


def test_no_lead_is_claimed_on_groups_without_predictions(mlplab, stored):
    grouped = {"fixed": {"data.group": "patient"}}
    stored(*seeds(0.1, 0.9, 0.9, **grouped), *seeds(0.2, 0.7, 0.7, **grouped))
    assert "#1's lead cannot be tested" in mlplab("leaderboard sweep").out


@pytest.mark.parametrize("monitor", ["val/acc", "val/loss"])
def test_the_baseline_remark_tells_coin_flips_from_signal(mlplab, train, tmp_path, monitor):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(600, 2))
    for name, y in {"coin": rng.random(600) < 0.5, "signal": x[:, 0] > 0}.items():
        lines = (f"{a},{b},{'ht'[int(side)]}\n" for (a, b), side in zip(x, y, strict=True))
        (tmp_path / f"{name}.csv").write_text("a,b,y\n" + "".join(lines))
        table = f"data=table data.path={name}.csv data.target=y monitor={monitor} workers=1"
        train(f"-m {table} trainer.max_epochs=10 model.hidden_sizes=4,32 seed=0,1", name)
    out = mlplab("leaderboard coin").out
    assert "Nothing here beats the baseline" in out
    assert "leads #2" not in out
    assert "Nothing here beats" not in mlplab("leaderboard signal").out


def test_a_diverged_seed_is_counted_and_its_survivors_never_win(mlplab, stored):
    lost = {"optimizer__lr": 9.0, "seed": 2, "acc": 0.1, "status": "diverged"}
    sweep = stored(*seeds(9.0, 0.99, 0.99), lost, *seeds(0.1, 0.5, 0.5, 0.5))
    best, other = rows(mlplab)
    assert (best["optimizer.lr"], other["diverged"], other["val/acc"]) == (0.1, 1, 0.99)
    assert "1/3 diverged" in mlplab("leaderboard sweep").out
    assert winners(sweep) == ["3", "4", "5"]


def test_the_order_of_unfinished_trials(mlplab, stored):
    stored(
        {"optimizer__lr": 1.0, "acc": [0.9], "status": "pruned"},
        {"optimizer__lr": 2.0, "acc": [0.5, 0.6], "status": "pruned"},
        {"optimizer__lr": 3.0, "acc": None},
        {"optimizer__lr": 4.0, "acc": [0.95], "status": "interrupted"},
        {"optimizer__lr": 5.0, "acc": 0.4},
        {"optimizer__lr": 6.0, "acc": 0.99, "status": "diverged"},
    )
    assert [row["optimizer.lr"] for row in rows(mlplab)] == [5, 4, 3, 2, 1, 6]
    out = mlplab("leaderboard sweep").out
    assert all(said in out for said in ("not begun", "pruned at 2", "Not finished: 2 trials"))
    assert "0.9900" not in out


def test_a_damaged_result_is_shown_as_damaged(mlplab, stored):
    sweep = stored(*seeds(0.1, 0.9, 0.9), *seeds(0.2, 0.5, 0.5))
    (sweep / "0" / "result.json").write_text("")
    assert "1/2 damaged" in mlplab("leaderboard sweep").out
    assert [row["optimizer.lr"] for row in rows(mlplab)] == [0.2, 0.1]


def test_a_rerun_counts_once_and_every_difference_has_a_column(mlplab, stored):
    stored(*seeds(0.1, [0.2], status="interrupted"), name="a")
    stored(*seeds(0.1, 0.7, 0.9, fixed={"workers": 7}), name="b")
    stored(*seeds(0.1, 0.6, fixed={"data.batch_size": 8}), name="c")
    best, other = rows(mlplab, "a b c b")
    assert (best["trials"], best["val/acc"]) == (["b/0", "b/1"], pytest.approx(0.8))
    assert (best["data.batch_size"], other["data.batch_size"]) == (32, 8)
    assert "workers" not in best
    assert "1 rerun" in mlplab("leaderboard .").out


@pytest.mark.parametrize(
    "other", [{"data": {"hash": "another"}}, {"fixed": {"monitor": "val/loss"}}]
)
def test_other_data_or_another_monitor_is_ranked_apart(mlplab, stored, other):
    sweep = stored(*seeds(0.1, 0.5), *seeds(0.2, 0.9, **other))
    assert [(row["group"], row["rank"]) for row in rows(mlplab)] == [(1, 1), (2, 1)]
    assert "each is ranked on its own" in mlplab("leaderboard sweep").out
    with pytest.raises(InputError, match="has no winner: its trials differ in data"):
        winners(sweep)


def test_a_title_names_only_what_parts_the_rankings(stored):
    for name, fixed in {
        "a": {"data.target": "y", "data.drop": ["z"], "optimizer.lr": 0.5},
        "b": {"data.target": "z", "data.drop": ["y"], "data.batch_size": 8},
        "c": {"data.target": "z", "data.drop": ["y"], "data.split_seed": 1},
        "d": {"data.target": "y", "data.drop": ["z"]},  # as a, but the file was edited
    }.items():
        stored(
            {"acc": 0.5, "fixed": {"data.split_seed": 0} | fixed, "data": {"hash": name}}, name=name
        )
    assert [standings.title for standings in Leaderboard.read(".").standings] == [
        "Spirals (data.target=y hash a)",
        "Spirals (data.target=z data.split_seed=0)",
        "Spirals (data.target=z data.split_seed=1)",
        "Spirals (data.target=y hash d)",
    ]


def folds(lr, scores, seed=0):
    """`scores` has the accuracy on each fold, by its number."""
    data = {k: {"hash": f"fold{k}", "details": {"split": "file"}} for k in scores}
    same = {"optimizer__lr": lr, "seed": seed, "fixed": {"data.folds": 3}}
    return [same | {"data__fold": k, "acc": acc, "data": data[k]} for k, acc in scores.items()]


@pytest.mark.parametrize("some", [{0: 0.95}, {0: 0.95, 2: 0.95}])
def test_an_easy_fold_does_not_beat_a_full_set(mlplab, stored, some):
    sweep = stored(*folds(0.2, some), *folds(0.1, {0: 0.99, 1: 0.6, 2: 0.6}))
    assert [(r["group"], r["optimizer.lr"]) for r in rows(mlplab)] == [(1, 0.1), (2, 0.2)]
    assert "Spirals (data.fold=0,1,2)" in mlplab("leaderboard sweep").out
    assert winners(sweep) == [str(len(some) + k) for k in range(3)]


def test_different_folds_have_no_winner(stored):
    with pytest.raises(InputError, match="differ in data, split, folds"):
        winners(stored(*folds(0.1, {0: 0.9, 1: 0.9}), *folds(0.2, {2: 0.5})))


def test_more_seeds_on_an_easy_fold_do_not_raise_the_mean(mlplab, stored):
    padded = [*folds(0.1, {0: 0.9, 1: 0.5}), *folds(0.1, {0: 0.9}, seed=1)]
    sweep = stored(*padded, *folds(0.2, {0: 0.9, 1: 0.52}))
    assert [row["val/acc"] for row in rows(mlplab)] == pytest.approx([0.71, 0.7])
    assert winners(sweep) == ["3", "4"]


def test_an_edited_class_is_another_configuration(mlplab, stored):
    for name, digest, acc in [("a", "1" * 64, 0.6), ("b", "2" * 64, 0.9), ("c", "2" * 64, 0.9)]:
        stored({"acc": acc, "record": {"sources": {"mine.Net": digest}}}, name=name)
    stored({"acc": 0.5}, name="d")  # stored before sources were recorded
    found = [(row["trials"], row["code"]) for row in rows(mlplab, "a b c d")]
    assert found == [(["b/0"], "22222222"), (["a/0"], "11111111"), (["d/0"], None)]
    out = mlplab("leaderboard .").out
    assert "The source of mine.Net differs" in out
    assert "1 rerun" in out


def test_keys_added_by_a_later_release_count_only_away_from_their_default(mlplab, stored):
    path = stored({"seed": 0, "acc": 0.6}, name="old") / "0" / "record.json"
    old = json.loads(path.read_text())
    del old["sources"], old["config"]["loss"], old["config"]["patience"]
    del old["config"]["model"]["dropout"]
    path.write_text(json.dumps(old))
    stored({"seed": 1, "acc": 0.8}, {"seed": 1, "acc": 0.5, "model__dropout": 0.5}, name="new")
    found = [(row["trials"], row["model.dropout"]) for row in rows(mlplab, "old new")]
    assert found == [(["old/0", "new/0"], 0), (["new/1"], 0.5)]


def test_running_trials_show_their_epochs_and_looking_writes_nothing(mlplab, stored):
    def files():
        return {path: path.stat().st_mtime_ns for path in [sweep, *sweep.rglob("*")]}

    saved = {"optimizer__lr": 0.2, "acc": [0.1], "status": "interrupted"}
    sweep = stored(*seeds(0.1, None), saved, *seeds(0.3, None))
    run = Run.open(sweep)
    for trial, scores in zip(run.trials(), [[0.25, 0.75, 0.5], [0.1, 0.5]], strict=False):
        curves = EventFile(trial)
        curves.rewind(0, [{"train/loss": 1.0, "val/loss": 1 - a, "val/acc": a} for a in scores])
        with curves.path.open("ab") as file:
            file.write(curves.path.read_bytes()[:20])  # an event that is half written
    with run.lock():
        before = files()
        out = mlplab("leaderboard sweep").out
        assert re.findall(r"running|waiting|not begun", out) == ["running", "running", "waiting"]
        assert [row["val/acc"] for row in rows(mlplab)] == [0.75, 0.5, None]
        assert {row["status"] for row in rows(mlplab)} == {"running"}
        epochs = json.loads(mlplab("leaderboard sweep --epochs --format json").out)
        assert [row["val/acc"] for row in epochs] == [0.25, 0.75, 0.5, 0.1, 0.5]
        assert "running, 3 epochs so far" in mlplab("leaderboard sweep/0").out
        mlplab("report sweep -o live.html")
        assert "set1-learning_curves" in (sweep.parent / "live.html").read_text()
        assert files() == before
        assert is_locked(sweep)
    assert {row["status"] for row in rows(mlplab)} == {"interrupted"}
    assert [row["val/acc"] for row in rows(mlplab)] == [0.1, None, None]


@pytest.mark.parametrize("form", ["table", "markdown", "csv", "json"])
def test_no_escape_gets_through(mlplab, stored, tmp_path, form):
    bad = "\x1b]0;x\x07\x9b2J"
    data = {"name": bad, "details": {"baseline": {"name": bad, "metrics": {"val/acc": 0.9}}}}
    same = {"data": data, "record": {"sources": {bad: bad}}, f"model__{bad}": bad}
    stored(
        {"acc": 0.5, **same}, {"acc": 0.4, "data": data}, {"acc": 0.1, "fixed": {"monitor": bad}}
    )
    out = mlplab(f"leaderboard sweep --format {form}").out
    if form != "table":
        mlplab(f"leaderboard sweep --format {form} -o out")
        out += (tmp_path / "out").read_text()
    assert "2J" in out
    assert not set(out) & set("\x1b\x07\x9b")


def test_folds_are_one_split_with_their_mean_baseline(mlplab, stored):
    def fold(k, lr, acc):
        baseline = {"name": "majority class", "metrics": {"val/acc": 0.6 + 0.2 * k}}
        data = {"hash": f"fold{k}", "details": {"split": "file", "baseline": baseline}}
        return {"optimizer__lr": lr, "data__fold": k, "acc": acc, "data": data}

    stored(fold(0, 0.1, 0.5), fold(1, 0.1, 0.7), fold(0, 0.2, 0.4), fold(1, 0.2, 0.5))
    assert [(row["rank"], row["n"]) for row in rows(mlplab)] == [(1, 2), (2, 2)]
    out = mlplab("leaderboard sweep").out
    assert "Baseline (majority class): val/acc 0.7000" in out
    assert "Nothing here beats the baseline" in out


def test_without_validation_trials_are_listed_and_none_wins(mlplab, train):
    sweep = train(f"-m {SMALL} data.val_fraction=0 optimizer.lr=1e-6,0.3 workers=1")
    assert [row["trial"] for row in leaderboard(sweep)] == ["0", "1"]
    out = mlplab("leaderboard run").out
    assert "No winner: there is no validation split" in out
    assert "test/" not in out
    assert f"{result(sweep / '1')['metrics']['test/acc']:.4f}" in mlplab("leaderboard run/1").out
    with pytest.raises(InputError, match="no validation split"):
        winners(sweep)
    assert winners(sweep / "1") == ["1"]


def test_leaderboard_csv_and_the_tidy_epochs(mlplab, train):
    sweep = train(f"-m {SMALL} model.hidden_sizes=4,8x8 seed=0,1 workers=1")
    found = leaderboard(sweep)
    metrics = [f"{split}/{kind}" for split in ("train", "val", "test") for kind in ("loss", "acc")]
    assert list(found[0]) == [
        "trial",
        "status",
        "model.hidden_sizes",
        "seed",
        *metrics,
        "parameters",
    ]
    for row in found:
        assert {name: float(row[name]) for name in metrics} == result(sweep / row["trial"])[
            "metrics"
        ]
    scores = [float(row["val/acc"]) for row in found]
    assert sum(scores[:2]) >= sum(scores[2:])
    timed = list(csv.DictReader(io.StringIO(mlplab("leaderboard run --trials").out)))
    assert list(timed[0]) == [*found[0], "started", "ended", "seconds"]
    assert [{key: row[key] for key in found[0]} for row in timed] == found

    mlplab("leaderboard run --epochs -o epochs.csv")
    epochs = list(csv.DictReader(io.StringIO((sweep.parent / "epochs.csv").read_text())))
    assert len(epochs) == 4 * 3
    for row in epochs:
        logged = result(sweep / row["trial"])["history"][int(row["epoch"]) - 1]
        assert float(row["val/loss"]) == logged["val/loss"]


@pytest.mark.parametrize("width", [80, 50])
def test_the_table_fits_the_terminal_and_cuts_no_score(stored, width):
    more = {"model__hidden_sizes": 1024, "model__activation": "leaky_relu"}
    less = {"model__hidden_sizes": 8, "model__activation": "tanh"}
    sweep = stored(*seeds(0.0123456789, 0.79, 0.81, **more), *seeds(0.2, 0.5, 0.6, **less))
    console = Console(file=io.StringIO(), width=width, markup=False, soft_wrap=True)
    Leaderboard.read(sweep).show(console)
    out = console.file.getvalue()
    assert max(map(len, out.splitlines())) <= width
    assert "0.8000 ± 0.0141" in out
    assert "…" not in out


@pytest.mark.parametrize("form", ["table", "markdown", "latex"])
def test_a_portfolio_shows_its_candidates_and_names_what_they_set(mlplab, portfolio, form):
    out = mlplab(f"leaderboard sweep --format {form}").out.replace("\\", "")
    [header] = [line for line in out.splitlines() if "params" in line]
    assert " ".join(re.findall(r"[\w/]+", header)) == (
        "trial candidate hidden_sizes lr val/acc val/loss n params"
    )
    assert " 6-8 " in out
    assert "candidate sets them: activation, dropout, weight_decay, max_epochs" in out.replace(
        "{}", ""
    )
    assert rows(mlplab)[0]["model.dropout"] == 0.3


@pytest.mark.parametrize(
    ("names", "shown"),
    [
        ("8 9 10", "8-10"),
        ("a1/0 a1/1 a1/2", "a1/0-2"),
        ("0 1", "0, 1"),
        ("0 2 3", "0, 2, 3"),
        ("a/0 b/1 b/2", "a/0, b/1, b/2"),
        ("x y z", "x, y, z"),
    ],
)
def test_trials_in_a_row_are_named_as_a_range(names, shown):
    assert trial_names(names.split()) == shown


def test_users_text_stays_text(mlplab, stored):
    names = ["=1+1", " @x", "a\r=b", "[red]|<b>\x1b[2J"]
    stored(
        *(
            {"model__note": name, "model__shift": -0.5 * i, "acc": 0.5}
            for i, name in enumerate(names)
        )
    )
    for option in ("--trials", "--epochs", "--format csv"):
        found = list(csv.DictReader(io.StringIO(mlplab(f"leaderboard sweep {option}").out)))
        notes = list(dict.fromkeys(row["model.note"] for row in found))
        assert notes == ["'=1+1", "' @x", "a\n'=b", "[red]|<b>\\u001b[2J"]
        assert found[-1]["model.shift"] == "-1.5"
    assert "[red]|<b> [2J" in mlplab("leaderboard sweep").out
    assert "&#91;red&#93;&#124;&#60;b&#62;" in mlplab("leaderboard sweep --format markdown").out


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        ("missing", "no such folder"),
        ("sweep --top 0", "at least 1"),
        ("sweep -o table.xlsx", "--format"),
        ("sweep -o sweep --format csv", "not a regular file"),
    ],
)
def test_bad_arguments(mlplab, stored, arguments, said):
    stored(*seeds(0.1, 0.5))
    assert said in mlplab(f"leaderboard {arguments}", status=2).err


def test_it_imports_nothing_heavy(stored):
    stored(*seeds(0.1, 0.5, 0.6), *seeds(0.2, 0.5, 0.7))
    code = "import sys, mlplab.cli; mlplab.cli.run(['leaderboard', 'sweep']); print(*sys.modules)"
    out = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout
    assert "Best by val/acc" in out
    assert not {"torch", "numpy", "matplotlib", "scipy", "hydra"} & set(out.split())


@pytest.fixture
def two_sweeps(stored):
    sizes = [{"model__hidden_sizes": size, "acc": size / 100} for size in (8, 64)]
    stored(*(t | {"optimizer__lr": 0.1} for t in sizes), name="a")
    tagged = {
        "optimizer__lr": 0.3,
        "fixed": {"tags": ["paper", "v2"], "data.path": "/x/y/birds.csv"},
    }
    stored(*(t | tagged for t in sizes), name="b")


@pytest.mark.parametrize(
    ("where", "kept"),
    [
        ("optimizer.lr=1e-1", ["a/0", "a/1"]),
        ("lr=.3", ["b/0", "b/1"]),
        ("model.hidden_sizes=[64]", ["a/1", "b/1"]),
        ("model.hidden_sizes=8,[64] --where optimizer.lr=0.30", ["b/0", "b/1"]),
        ("model.width=8 --where model.depth=1", ["a/0", "b/0"]),
        ("data.path=y/birds.csv", ["b/0", "b/1"]),
        ("tags=v2", ["b/0", "b/1"]),
        ("optimizer=sgd --where patience=null --where seed=0", ["a/0", "a/1", "b/0", "b/1"]),
    ],
)
def test_where_keeps_the_trials_that_match(mlplab, two_sweeps, where, kept):
    assert sorted(row["trials"][0] for row in rows(mlplab, f"a b --where {where}")) == kept


@pytest.mark.parametrize(
    ("where", "said"),
    [
        ("optimizer.lr=0.1,0.2", "No trial has optimizer.lr=0.2. The values are: 0.1, 0.3"),
        ("model.hidden_sizes=8x8", "The values are: 8, 64"),
        ("optimiser.lr=0.1", "Did you mean optimizer.lr? The keys that differ are: model.hidden"),
        ("optimizer.lr", "write KEY=VALUE"),
        ("lr=0.1 --where tags=paper", "No trial has lr=0.1 and tags=paper together"),
    ],
)
def test_a_where_that_matches_nothing_says_what_there_is(mlplab, two_sweeps, where, said):
    assert said in mlplab(f"leaderboard . --where {where}", status=2).err


@pytest.mark.parametrize(
    "where",
    ["lr=0.3", ["optimizer.lr=0.3"], {"optimizer.lr": 0.3, "model.hidden_sizes": [8, [64]]}],
)
def test_results_of_several_folders(two_sweeps, tmp_path, where):
    found = Results("a", "b", where=where)
    assert [trial.name for trial in found.trials] == ["b/0", "b/1"]
    assert (found.best.folder, found.leaderboard[0]["trials"]) == (tmp_path / "b/1", ["b/1"])
    with pytest.raises(InputError, match=r"such as results\.best"):
        os.fspath(found)
    assert len(Results(tmp_path).trials) == 4


def test_times_are_shown_for_each_trial(mlplab, stored):
    path = stored({"acc": 0.5}) / "0/result.json"
    times = {"started": "2020-01-01T10:00:00+00:00", "ended": "2020-01-01T10:00:09+00:00"}
    times |= {"seconds": 8.5}
    path.write_text(json.dumps(json.loads(path.read_text()) | times))
    assert times.items() <= rows(mlplab, "sweep --trials")[0].items()
    assert times.items() <= vars(Results("sweep").trials[0]).items()


def test_latex_is_a_booktabs_table_with_text_escaped(mlplab, stored, tmp_path):
    odd = {"model__my_key": "50%&#$_{}~^\\x[<é中--"}
    stored(*seeds(0.1, 0.79, 0.81, **odd), *seeds(0.1, 0.78, 0.8, model__my_key="b"))
    mlplab("leaderboard sweep -o table.tex")
    text = (tmp_path / "table.tex").read_text()
    spelt = r"50\%\&\#\$\_\{\}\textasciitilde{}\textasciicircum{}\textbackslash{}x{[}\textless{}"
    assert [line for line in text.splitlines() if not line.startswith("%")] == [
        r"\begin{tabular}{rllrrrr}",
        r"\toprule",
        r"\# & trial & my\_key & val/acc & val/loss & n & params \\",
        r"\midrule",
        rf"1 & 0, 1 & {spelt}\'{{e}}U+4E2D-{{}}- "
        r"& 0.8000 $\pm$ 0.0141 & 0.2000 $\pm$ 0.0141 & 2 & 322 \\",
        r"$\approx$2 & 2, 3 & b & 0.7900 $\pm$ 0.0141 & 0.2100 $\pm$ 0.0141 & 2 & 322 \\",
        r"\bottomrule",
        r"\end{tabular}",
    ]
    assert spelt in mlplab("leaderboard sweep --trials --format latex").out


def commands(mlplab, arguments="sweep"):
    out = mlplab(f"leaderboard {arguments}").out
    return re.findall(r"^  mlplab (.*)", out, re.MULTILINE)


def axis(key, values, best):
    """Two seeds each, so that none are asked for."""
    return [
        {key: value, "seed": seed, "acc": 0.9 if value == best else 0.5}
        for value in values
        for seed in (0, 1)
    ]


@pytest.mark.parametrize(
    ("key", "values", "best", "beyond"),
    [
        ("optimizer.lr", [0.03, 0.1, 0.3], 0.3, "1,3"),
        ("optimizer.lr", [0.03, 0.1, 0.3], 0.03, "0.01,0.003"),
        ("optimizer.lr", [0.03, 0.1, 0.3], 0.1, None),
        ("optimizer.lr", [0.1, 0.3], 0.3, None),
        ("optimizer.weight_decay", [0.0, 1e-4, 1e-3], 1e-3, "0.01,0.1"),
        ("optimizer.momentum", [0.0, 0.5, 0.9], 0.9, "0.95,0.975"),
        ("model.dropout", [0.0, 0.1, 0.2], 0.2, "0.3,0.4"),
        ("model.dropout", [0.0, 0.1, 0.2], 0.0, None),
        ("model.depth", [1, 2, 3], 1, "0"),
        ("model.hidden_sizes", [8, 32, 128], 128, "256,512"),
        ("data.batch_size", [16, 32, 64], 16, "8,4"),
        ("data.batch_size", [1, 4, 16], 1, None),
    ],
)
def test_a_best_value_at_an_edge_comes_with_the_next_ones(
    mlplab, stored, key, values, best, beyond
):
    trials = axis(key, values, best)
    if key == "model.depth":
        trials = [t | {"fixed": {"model.hidden_sizes": [8] * t[key]}} for t in trials]
    stored(*trials)
    assert commands(mlplab) == ([f"extend sweep {key}={beyond}"] if beyond else [])


def test_an_edge_that_only_where_made_gets_no_advice(mlplab, stored):
    stored(*axis("optimizer.lr", [0.03, 0.1, 0.3, 1.0], 0.3))
    assert commands(mlplab, "sweep --where lr=0.03,0.1,0.3") == []


def test_advice_on_seeds_and_epochs(mlplab, stored):
    rising = [0.5, 0.6, 0.9]
    stored(*seeds(0.1, rising), *seeds(0.2, 0.5), name="my sweep")
    assert commands(mlplab, "'my sweep'") == [
        "extend 'my sweep' seed=1,2",
        "extend 'my sweep' --top 2 trainer.max_epochs=9",
    ]
    assert commands(mlplab, "'my sweep/0'") == [
        "train optimizer.lr=0.1 trainer.max_epochs=9 seed=0"
    ]
    stored(*seeds(0.1, rising, fixed={"trainer.max_epochs": 9}), name="longer")
    assert not any(
        "max_epochs=9" in line and "seed=1" not in line for line in commands(mlplab, ".")
    )
    stored(*seeds(0.1, rising), *seeds(0.2, None), name="unfinished")
    assert commands(mlplab, "unfinished") == []


def test_width_and_depth_are_the_hidden_sizes_by_another_name(mlplab, stored):
    def trial(width, depth):
        sizes = {"model.hidden_sizes": [width] * depth}
        return {"model__width": width, "model__depth": depth, "fixed": sizes, "acc": width / 10}

    stored(trial(4, 1), trial(8, 2), name="a")
    stored({"seed": 1, "fixed": {"model.hidden_sizes": [8, 8]}, "acc": 0.8}, name="b")
    stored({"fixed": {"model.hidden_sizes": [2, 2, 2]}, "acc": 0.1}, name="c")
    found = [(row["model.width"], row["model.depth"], row["n"]) for row in rows(mlplab, ".")]
    assert found == [(8, 2, 2), (4, 1, 1), (2, 3, 1)]


def test_sizes_sort_in_the_table_as_figures_order_them(stored):
    sizes = [[128], [16, 16], [8], [4, 4]]
    sweep = stored(*({"fixed": {"model.hidden_sizes": size}, "acc": 0.5} for size in sizes))
    [standings] = Leaderboard.read(sweep).standings
    [column] = [column for column in ranking_grid(standings) if column.header == "hidden_sizes"]
    in_table = [cell.text for cell in sorted(column.cells, key=lambda cell: cell.value)]
    assert in_table == levels(standings.entries, SIZES).labels == ["4x4", "8", "16x16", "128"]


def test_with_checkpoint_last_no_epoch_is_called_the_best(mlplab, stored):
    last = {"fixed": {"checkpoint": "last"}}
    sweep = stored(*seeds(0.1, 0.5, 0.6, **last))
    assert "each at its last epoch" in mlplab("leaderboard sweep").out
    assert "the last one counts" in mlplab("leaderboard sweep/0").out
    (sweep / "0/result.json").unlink()
    history = [{"train/loss": 1.0, "val/loss": 1.0, "val/acc": acc} for acc in (0.75, 0.25)]
    EventFile(Run(sweep).trials()[0]).rewind(0, history)
    with Run(sweep).lock():
        assert rows(mlplab, "sweep/0")[0]["val/acc"] == 0.25


@pytest.mark.parametrize("monitor", ["val/f1", "val/ap", "val/mine"])
def test_nothing_is_claimed_of_a_metric_whose_noise_is_not_known(mlplab, stored, monitor):
    baseline = {"name": "majority class", "metrics": {"val/acc": 0.95}}
    same = {"fixed": {"monitor": monitor}, "data": {"details": {"baseline": baseline}}}
    sweep = stored(*seeds(0.1, 0.9, 0.9, **same), *seeds(0.2, 0.2, 0.2, **same))
    for path in sweep.glob("*/result.json"):
        path.write_text(re.sub(r'"val/acc"(: [\d.]+)', rf'\g<0>, "{monitor}"\1', path.read_text()))
    out = mlplab("leaderboard sweep").out
    assert f"not tested, because the noise of {monitor} is not known" in out
    assert "Nothing here beats" not in out
    assert [row["within_noise"] for row in rows(mlplab)] == [None, None]
