import math
from pathlib import Path
from statistics import median

import pytest
from support import (
    leaderboard,
    outcome,
    record,
    result,
    trial_folders,
)

pytestmark = pytest.mark.usefixtures("no_workers")
TABLE = "data=table data.path=rows.csv data.target=kind model.hidden_sizes=4 data.batch_size=16"


@pytest.fixture(autouse=True)
def _table(_sandbox):
    rows = (f"{i * 37 % 101},{i % 7},{'ab'[i * 37 % 101 > 50]}" for i in range(80))
    Path("rows.csv").write_text("\n".join(["x,z,kind", *rows]))


@pytest.mark.filterwarnings("error")
def test_the_winner_trains_on_every_row(mlplab, train):
    sweep = train(f"{TABLE} data.folds=2 optimizer.lr=1e-6,0.03 trainer.max_epochs=4 patience=3 -m")
    winners = leaderboard(sweep)[:2]
    epochs = math.ceil(median(result(sweep / row["trial"])["best_epoch"] for row in winners))
    mlplab("ensemble run")
    said = " ".join(mlplab("refit run -o final").out.split())
    assert "no honest score of its own" in said
    assert "blend in run was not refitted" in said
    assert record("final")["data"]["rows"] == {"train": 80, "val": 0, "test": 0}
    recipe = f"optimizer.lr={winners[0]['optimizer.lr']} trainer.max_epochs={epochs}"
    typed = train(f"{TABLE} {recipe} data.val_fraction=0 data.test_fraction=0", "typed")
    assert outcome("final") == outcome(typed)
    assert mlplab("predict final rows.csv").out == mlplab("predict typed rows.csv").out
    assert "already holds results" in mlplab("refit run -o final", 2).err


def test_each_seed_is_refitted_and_a_test_set_of_its_own_stays_out(mlplab, train):
    train("-m data=moons data.rows=60 model.hidden_sizes=4 trainer.max_epochs=2 seed=3,4")
    assert "60 test rows are a set of their own" in mlplab("refit run -o final").out
    records = list(map(record, trial_folders("final")))
    assert [found["config"]["seed"] for found in records] == [3, 4]
    assert records[0]["data"]["rows"] == {"train": 60, "val": 0, "test": 60}
    Path("points.csv").write_text("0.1,0.2\n")
    assert len(mlplab("predict final points.csv").out.splitlines()) == 2
