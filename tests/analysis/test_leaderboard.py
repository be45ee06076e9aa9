import csv
import io
import json
import subprocess
import sys

import pytest
from rich.console import Console
from support import SMALL, leaderboard, result

from mlplab.analysis.leaderboard import Leaderboard
from mlplab.analysis.noise import welch_p
from mlplab.errors import InputError
from mlplab.runs.ranking import winning_trials
from mlplab.runs.run import Run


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


@pytest.mark.parametrize(("t", "p"), [(2.776445, 0.05), (4.604095, 0.01), (0, 1)])
def test_welchs_test_matches_students_table_at_four_degrees_of_freedom(t, p):
    gap = t * (2 / 3) ** 0.5
    assert welch_p([-1, 0, 1], [gap - 1, gap, gap + 1]) == pytest.approx(p, abs=1e-4)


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
    assert mlplab("leaderboard run --trials").out == (sweep / "leaderboard.csv").read_text()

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
        assert notes == ["'=1+1", "' @x", "a\n'=b", names[3]]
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
