import json
import os
import signal
from collections import Counter
from pathlib import Path

import pytest
from support import (
    finish,
    fork,
    leaderboard,
    outcome,
    points,
    record,
    result,
    sweep_outcome,
    train_in_this_process,
    trial_folders,
    wait_until,
)

MOONS = "data=moons data.rows=300 trainer.max_epochs=8"
GRID = (
    f"-m {MOONS} model.hidden_sizes=2,16,8x8 optimizer.lr=0.001,0.03,0.3 seed=0,1 schedule=cosine"
)
SPACE = f"{MOONS} optimizer.lr=tag(log,interval(1e-4,1)) model.hidden_sizes=[4,4],16,8x8"


@pytest.mark.usefixtures("no_workers")
def test_halvings_survivors_are_the_full_grids_trials_to_the_bit(mlplab, train):
    full, halved = train(GRID, "full"), train(f"{GRID} search=halving")
    lengths = Counter()
    for whole, cut in zip(trial_folders(full), trial_folders(halved), strict=True):
        history = result(cut)["history"]
        lengths[result(cut)["status"], len(history)] += 1
        if result(cut)["status"] == "finished":
            assert outcome(cut) == outcome(whole)
        assert history == result(whole)["history"][: len(history)]
        assert [s for tag, s, _ in points(cut) if tag == "val/acc"] == list(
            range(1, len(history) + 1)
        )
    # 9 configurations, then 3, then 2; a configuration's two seeds live or die together.
    assert lengths == {("pruned", 1): 12, ("pruned", 3): 2, ("finished", 8): 4}
    assert [row["status"] for row in leaderboard(halved)] == ["finished"] * 4 + ["pruned"] * 14
    assert leaderboard(halved)[0]["trial"] == leaderboard(full)[0]["trial"]
    assert "Identical" in mlplab(f"reproduce run/{leaderboard(halved)[-1]['trial']}").out


def statuses(sweep):
    return [(result(f)["status"], len(result(f)["history"])) for f in trial_folders(sweep)]


@pytest.mark.parametrize(
    "unlike",
    [
        "trainer.max_epochs=4,20 schedule=one_cycle",
        "trainer.max_epochs=4,20",
        "schedule.warmup=0.0,0.9",
        "schedule=constant,one_cycle",
    ],
)
@pytest.mark.usefixtures("no_workers")
def test_halving_sets_only_like_against_like(train, unlike):
    same = "data=moons data.rows=300 workers=1" + (
        "" if "epochs" in unlike else " trainer.max_epochs=8"
    )
    sweep = train(f"search=halving {same} {unlike} optimizer.lr=0.0001,0.03,0.1")
    found = statuses(sweep)
    assert [status for status, _ in found] == ["pruned", "finished", "finished"] * 2
    # Each is cut at a tenth of its own epochs.
    assert [found[0][1], found[3][1]] == ([1, 2] if "epochs" in unlike else [1, 1])


@pytest.mark.usefixtures("no_workers")
def test_a_sweep_that_was_cut_across_schedules_resumes_with_its_survivors(mlplab, train):
    grid = "data=moons data.rows=300 trainer.max_epochs=10,50 optimizer.lr=0.0001,0.03,0.1"
    full, sweep = train(f"-m {grid} workers=1", "full"), train(f"-m {grid} workers=1")
    manifest = json.loads((sweep / "sweep.json").read_text())
    (sweep / "sweep.json").write_text(json.dumps(manifest | {"search": {"name": "halving"}}))
    # One cut at epoch 5 for all, which the worst trial is taken to have survived.
    for folder in trial_folders(sweep)[:3]:
        stored = result(folder) | {"status": "interrupted" if folder.name == "0" else "pruned"}
        (folder / "result.json").write_text(json.dumps(stored | {"history": stored["history"][:5]}))
    mlplab("resume run")
    assert statuses(sweep)[:3] == [("finished", 10), ("pruned", 5), ("pruned", 5)]
    assert result(sweep / "0")["metrics"] == result(full / "0")["metrics"]


@pytest.mark.usefixtures("no_workers")
def test_halving_ranks_each_data_set_apart(train):
    sweep = train(
        "search=halving data=moons,spirals trainer.max_epochs=2 optimizer.lr=0.01,0.1,0.2,0.3"
    )
    finished = [
        record(f)["swept"]["data"]
        for f in trial_folders(sweep)
        if result(f)["status"] == "finished"
    ]
    assert finished == ["moons", "moons", "spirals", "spirals"]


@pytest.mark.parametrize("name", ["random", "tpe"])
def test_a_search_is_seeded_and_keeps_to_its_space(train, monkeypatch, name):
    arguments = f"search={name} search.trials=10 search.batch=4 {SPACE} optimizer=sgd,adamw"
    sweep = train(arguments)
    train_in_this_process(monkeypatch)
    swept = [record(folder)["swept"] for folder in trial_folders(sweep)]
    assert len({trial["optimizer.lr"] for trial in swept}) == 10
    assert all(1e-4 <= trial["optimizer.lr"] <= 1 for trial in swept)
    assert {trial["model.hidden_sizes"] for trial in swept} == {"4x4", "16", "8x8"}
    assert sweep_outcome(sweep) == sweep_outcome(train(f"{arguments} workers=1", "again"))
    assert leaderboard(sweep) != leaderboard(train(f"{arguments} search.seed=1", "other"))
    overrides = " ".join(o for o in result(sweep / "9")["overrides"] if not o.startswith("search"))
    alone = train(f"{overrides} workers=1 watch=false", "alone")
    assert outcome(alone) == outcome(sweep / "9")


@pytest.mark.usefixtures("no_workers")
def test_tpe_learns_where_to_look_and_outlives_divergence(train):
    rates = "optimizer.lr=tag(log,interval(1e-9,1e12))"
    good = {}
    for name in ("tpe", "random"):
        sweep = train(f"search={name} search.trials=48 search.batch=8 {MOONS} {rates}", name)
        results = [result(folder) for folder in trial_folders(sweep)]
        assert "diverged" in {r["status"] for r in results}
        good[name] = sum((r["metrics"].get("val/acc") or 0) > 0.8 for r in results[8:])
    assert good["tpe"] >= 2 * good["random"] > 0


def test_a_failed_trial_does_not_end_a_search(train):
    own = "model._target_=own_code.Net +model.trouble=raise,null"
    sweep = train(
        f"search=tpe search.trials=6 search.batch=3 {MOONS} {own} optimizer.lr=interval(0.01,0.1)",
        status=1,
    )
    statuses = [result(folder)["status"] for folder in trial_folders(sweep)]
    assert len(statuses) == 6
    assert set(statuses) == {"failed", "finished"}


@pytest.mark.usefixtures("no_workers")
def test_a_small_space_is_tried_once_with_every_seed(train):
    sweep = train(f"search=tpe search.batch=2 {MOONS} optimizer.lr=0.1,0.2,0.3 seed=0,1")
    tried = sorted(tuple(record(folder)["swept"].values()) for folder in trial_folders(sweep))
    assert tried == [(rate, seed) for rate in (0.1, 0.2, 0.3) for seed in (0, 1)]


@pytest.mark.parametrize(
    ("arguments", "moment"),
    [
        (f"{GRID} search=halving trainer.max_epochs=60 search.first_epoch=2", "*/result.json"),
        (f"search=tpe search.trials=16 search.batch=4 {SPACE}", "5/*tfevents*"),
    ],
    ids=["halving", "tpe"],
)
def test_a_killed_search_resumes_to_the_same_result(mlplab, train, monkeypatch, arguments, moment):
    process = fork(f"train trainer=cpu {arguments} save_seconds=0.05 hydra.sweep.dir=run")
    wait_until(lambda: len(list(Path("run").glob(moment))) > (17 if "halving" in arguments else 0))
    os.killpg(process.pid, signal.SIGKILL)
    finish(process)
    assert not Path("run/leaderboard.csv").exists()
    train_in_this_process(monkeypatch)
    expected = sweep_outcome(train(arguments, "unbroken"))
    monkeypatch.setattr("mlplab.app.application.CONF", Path("gone"))
    mlplab("resume run")
    assert sweep_outcome("run") == expected


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (
            "search=halving hydra/launcher=basic seed=0,1",
            "hydra/launcher=basic can only run a grid",
        ),
        ("search=tpe hydra/launcher=joblib optimizer.lr=0.1,0.2", "can only run a grid"),
        ("search=halving data.val_fraction=0 optimizer.lr=0.1,0.2", "decides on validation"),
        ("search=halving trainer.check_val_every_n_epoch=2", "validation at every epoch"),
        ("search=halving search.factor=1", "search.factor=1"),
        ("search=halving search.factor=2,3", "cannot be swept"),
        ("search=random", "needs values to choose from"),
        ("search=random optimizer.lr=interval(-1,1)", "optimizer.lr=-1.0"),
        ("search=random optimizer.lr=tag(log,interval(0,1))", "low > 0"),
        ("search=random search.trials=1 model.activation=relu,tanh,nope", "model.activation=nope"),
        ("search=tpe data.split_seed=0,1", "the same data"),
    ],
)
def test_a_search_that_cannot_run_says_why(mlplab, tmp_path, arguments, words):
    assert words in mlplab(f"train -m {MOONS} {arguments}", status=2).err
    assert not any(tmp_path.iterdir())


@pytest.mark.usefixtures("no_workers")
def test_a_search_resumed_elsewhere_reads_the_table_that_it_began_with(mlplab, train, monkeypatch):
    Path("elsewhere").mkdir()
    for path, step in (("t.csv", 7), ("elsewhere/t.csv", 5)):
        Path(path).write_text(
            "x,y\n" + "".join(f"{i % step}.{i},{'ab'[i % 2]}\n" for i in range(40))
        )
    table = "data=table data.path=t.csv data.target=y trainer.max_epochs=1"
    sweep = train(f"search=random search.trials=1 {table} optimizer.lr=interval(0.01,0.1)")
    manifest = json.loads((sweep / "sweep.json").read_text())
    manifest["search"]["trials"] = 2  # as if it had been stopped between two batches
    (sweep / "sweep.json").write_text(json.dumps(manifest))
    monkeypatch.chdir("elsewhere")
    mlplab(f"resume {sweep}")
    assert record(sweep / "1")["data"] == record(sweep / "0")["data"]


@pytest.mark.usefixtures("no_workers")
def test_python_dicts_take_intervals_and_log_scales():
    import mlplab

    search = {"search": "random", "search.trials": 2, "optimizer.lr": "tag(log,interval(1e-3,1))"}
    short = {"data": "xor", "trainer.max_epochs": 1}
    results = mlplab.sweep(short | search)
    assert len({trial.swept["optimizer.lr"] for trial in results.trials}) == 2
    results = mlplab.sweep(short | {"optimizer.lr": "geomspace(0.01,1,3)"})
    assert [trial.swept["optimizer.lr"] for trial in results.trials] == [0.01, 0.1, 1]
