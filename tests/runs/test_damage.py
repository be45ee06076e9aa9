"""Damage stays with its trial, `resume` undoes it, and no link in a run's folder is followed."""

import json
import os
import shutil
from pathlib import Path

import numpy as np
import pytest
from support import SMALL, outcome, points, read_json, record, result, trial_folders

import mlplab as package
from mlplab import cli
from mlplab.runs.parcel import pack, unpack
from mlplab.runs.trial import Trial
from mlplab.runs.validation import Validation, read_validation, write_validation

pytestmark = pytest.mark.usefixtures("no_workers")
EVENTS = "events.out.tfevents.*.mlplab"
FILES = ["result.json", "record.json", "checkpoints/best.ckpt", "checkpoints/last.ckpt", EVENTS]
FILES += ["validation.npz"]
TINY = "trainer=cpu data=spirals data.rows=100 model.hidden_sizes=8 workers=1 trainer.max_epochs=4"
SWEEPS = {
    "grid": "optimizer.lr=0.001,0.3,0.01",
    "halving": "search=halving search.first_epoch=1 optimizer.lr=0.001,0.3,0.01,0.1",
    "tpe": "search=tpe search.trials=4 search.batch=2 optimizer.lr=interval(0.01,0.3)",
}
STORED_BY_0_2 = Path(__file__).parent / "stored_by_0.2.0"


@pytest.fixture(scope="module")
def originals(tmp_path_factory):
    folder = tmp_path_factory.mktemp("originals")
    for name, axes in SWEEPS.items():
        assert cli.run(f"train -m {TINY} {axes} hydra.sweep.dir={folder / name}".split()) == 0
    return folder


@pytest.fixture
def copy_of(originals):
    return lambda name, to="runs/run": Path(shutil.copytree(originals / name, to))


def contents(run):
    """Every file's bytes, but for times. Events and checkpoints count by what they say."""
    files = {
        path.relative_to(run).as_posix(): timeless(path)
        for path in run.rglob("*")
        if path.is_file() and not any(map(path.match, (EVENTS, "best.ckpt", "last.ckpt", ".lock")))
    }
    return files, [outcome(folder) for folder in trial_folders(run)]


def timeless(path):
    if path.name == "result.json":
        return read_json(path) | dict.fromkeys(["started", "ended", "seconds"])
    if path.name == ".summary":
        return read_json(path)["listing"] | {"date": None}
    return path.read_bytes()


def named(folder, pattern):
    """An event file's name has the time in it."""
    return next(folder.glob(pattern)).relative_to(folder).as_posix()


def cut(path, share):
    path = path.with_name(named(path.parent, path.name))
    os.truncate(path, int(path.stat().st_size * share))


@pytest.mark.parametrize("share", [0, 0.999])
@pytest.mark.parametrize("name", ["sweep.json", *(f"1/{name}" for name in FILES)])
def test_a_cut_file_is_named_blocks_nothing_and_is_rebuilt(mlplab, copy_of, name, share):
    run = copy_of("grid")
    before, name = contents(run), named(run, name)
    cut(run / name, share)
    done = mlplab("leaderboard runs --trials")
    assert f"runs/run/{name} is damaged" in done.err
    assert done.out.count("finished") == (2 if "result" in name else 3)
    assert package.load(run / "0").predict([[0.0, 0.0]])
    assert f"{name} is damaged" in mlplab("resume runs/run").err
    assert contents(run) == before
    assert not mlplab("leaderboard runs").err


@pytest.mark.parametrize("search", SWEEPS)
def test_any_deleted_trial_is_rebuilt(mlplab, copy_of, search):
    run = copy_of(search)
    before = contents(run)
    for folder in trial_folders(run):
        shutil.rmtree(folder)
        assert f"{folder}/record.json" in mlplab("leaderboard runs").err
        mlplab("resume runs/run")
        assert contents(run) == before


@pytest.mark.parametrize("search", ["halving", "tpe"])
def test_a_search_is_rebuilt_after_damage_everywhere(mlplab, copy_of, search):
    run = copy_of(search)
    before = contents(run)
    for shift in range(3):
        for number, folder in enumerate(trial_folders(run)):
            cut(folder / FILES[(number + 2 * shift) % len(FILES)], 0.5)
        (run / "sweep.json").unlink()
        mlplab("resume runs/run")
        assert contents(run) == before


def test_a_damaged_backup_is_made_again(mlplab, copy_of):
    run = copy_of("tpe")
    before = [record(folder) for folder in trial_folders(run)]
    for path in (run / ".backup").iterdir():
        cut(path, 0.9)
    mlplab("resume runs/run")
    shutil.rmtree(run / "3")
    cut(run / "sweep.json", 0)
    mlplab("resume runs/run")
    assert [record(folder) for folder in trial_folders(run)] == before


def test_a_changed_byte_or_a_file_of_zeros_is_found(mlplab, copy_of):
    run = copy_of("grid")
    before = contents(run)
    path = run / "1/checkpoints/best.ckpt"
    content = bytearray(path.read_bytes())
    content[content.index(before[1][1]["best"]["network.linear1.weight"])] ^= 1
    path.write_bytes(content)
    [events] = (run / "0").glob(EVENTS)
    events.write_bytes(bytes(events.stat().st_size))
    shutil.rmtree(run / "2/checkpoints")
    with pytest.raises(package.InputError, match=r"best\.ckpt is damaged"):
        package.load(run / "1")
    mlplab("resume runs/run")
    assert contents(run) == before


def test_a_sound_last_checkpoint_saves_training_again(mlplab, copy_of, monkeypatch):
    run = copy_of("grid")
    before = contents(run)
    for name in (
        "result.json",
        "checkpoints/best.ckpt",
        "validation.npz",
        named(run / "1", EVENTS),
    ):
        (run / "1" / name).write_bytes(bytes((run / "1" / name).stat().st_size))
    monkeypatch.setattr("mlplab.training.state.TrialState.add_epoch", lambda *_: 1 / 0)
    mlplab("resume runs/run")
    assert contents(run) == before


def test_a_repair_keeps_when_the_trial_ran_and_for_how_long(mlplab, copy_of):
    trial = copy_of("grid") / "1"
    times = {"started": "2020-01-01T00:00:00+00:00", "seconds": 500.0}
    (trial / "result.json").write_text(json.dumps(result(trial) | times))
    cut(trial / "checkpoints/best.ckpt", 0.5)
    mlplab("resume runs/run")
    assert result(trial)["started"] == times["started"]
    assert result(trial)["seconds"] >= 500


@pytest.mark.parametrize("name", FILES)
def test_a_single_run_is_rebuilt(mlplab, train, name):
    run = train(SMALL)
    before = outcome(run), record(run)
    cut(run / name, 0.5)
    mlplab("resume run")
    assert (outcome(run), record(run)) == before


def test_a_run_that_cannot_be_opened_leaves_the_others_open(mlplab, copy_of):
    copy_of("grid")
    Path("runs/broken").mkdir()
    Path("runs/broken/record.json").touch()
    for command in ("leaderboard runs", "leaderboard runs/broken runs/run", "report runs"):
        assert mlplab(command).err.count("runs/broken/record.json is damaged") == 1
    assert "record.json is damaged" in mlplab("resume runs/broken", status=2).err


def test_validation_travels_in_a_parcel_and_is_protected(mlplab, copy_of):
    run = copy_of("grid")
    first, second = Trial.open(run / "0"), Trial.open(run / "1")
    rows = np.arange(first.record.data.rows["val"])
    write_validation(first, Validation(rows[:, None], rows, rows))
    unpack(second, pack(first))
    assert read_validation(second).y.tolist() == rows.tolist()
    command = "leaderboard runs --format csv -o runs/run/0/validation.npz"
    assert "own files" in mlplab(command, status=2).err


def test_a_sweep_of_0_2_is_repaired_from_what_is_left(mlplab):
    run = Path(shutil.copytree(STORED_BY_0_2 / "table", "old"))
    shutil.copy(STORED_BY_0_2 / "birds.csv", ".")
    for name in ("sweep.json", "1/record.json", "0/result.json"):
        cut(run / name, 0.5)
    mlplab("resume old")
    manifest = read_json(STORED_BY_0_2 / "table/sweep.json") | {"extra": [], "swept": {}}
    assert read_json(run / "sweep.json") == manifest
    restored, original = Trial.open(run / "1"), Trial.open(STORED_BY_0_2 / "table/1")
    assert restored.record.model_dump() == original.record.model_dump()
    assert [result(folder)["status"] for folder in trial_folders(run)] == ["finished"] * 2
    before = outcome(run / "0")
    cut(run / "0" / EVENTS, 0.5)
    mlplab("resume old")
    assert outcome(run / "0") == before


def test_a_trial_that_a_sweep_of_0_2_has_lost_is_named(mlplab):
    run = Path(shutil.copytree(STORED_BY_0_2 / "table", "old"))
    shutil.copy(STORED_BY_0_2 / "birds.csv", ".")
    shutil.rmtree(run / "0")
    assert "old/0/record.json" in mlplab("leaderboard old").err
    assert "No copy is left" in mlplab("resume old", status=1).err
    assert result(run / "1")["status"] == "finished"


def snapshot(folder):
    return {path: path.is_file() and path.read_bytes() for path in Path(folder).rglob("*")}


LINKED = [".lock", ".backup", "sweep.json", "leaderboard.csv", "1", "1/checkpoints", "1/.hydra"]


@pytest.mark.parametrize("name", [*LINKED, *(f"1/{name}" for name in FILES)])
def test_resume_never_follows_a_link(mlplab, copy_of, name):
    run = copy_of("grid")
    before = contents(run)[1]
    Path("outside").mkdir()
    (run / ".lock").write_text("a key")
    name = named(run, name)
    (run / name).rename("outside/target")
    (run / name).symlink_to(Path("outside/target").absolute())
    if name != "1":
        (run / "1/result.json").unlink()
    outside = snapshot("outside")
    mlplab("resume runs/run")
    assert snapshot("outside") == outside
    assert contents(run)[1] == before
    assert name == "1/.hydra" or not (run / name).is_symlink()


def test_lightnings_own_logger_follows_no_link(mlplab, train):
    run = train(f"{SMALL} watch=false trainer.logger=true")
    shutil.rmtree(run / "checkpoints")
    (run / "lightning_logs").rename("outside")
    (run / "lightning_logs").symlink_to("../outside")
    outside = snapshot("outside")
    mlplab("resume run")
    assert snapshot("outside") == outside


def endless(path):
    path.symlink_to("/dev/zero")


def huge(path):
    path.touch()
    os.truncate(path, 2**40)


@pytest.mark.parametrize("make", [os.mkfifo, endless, huge, Path.mkdir])
def test_only_regular_files_of_a_sensible_size_are_read(mlplab, copy_of, make):
    run = copy_of("grid")
    before = contents(run)[1]
    for name in ["sweep.json", ".lock", *(named(run, f"1/{name}") for name in FILES)]:
        (run / name).unlink(missing_ok=True)
        make(run / name)
    assert mlplab("leaderboard runs").err.count("is damaged") >= len(FILES)
    mlplab("resume runs/run")
    assert contents(run)[1] == before


@pytest.mark.parametrize("name", [".hydra", ".hydra/config.yaml"])
def test_reproduce_copies_nothing_in_through_a_link(mlplab, copy_of, name):
    trial = copy_of("grid") / "1"
    (trial / ".hydra/config.yaml").write_text("hunter2")
    (trial / name).rename("outside")
    (trial / name).symlink_to(Path("outside").absolute())
    assert "Identical" in mlplab(f"reproduce {trial} -o again").out
    assert not any(b"hunter2" in content for content in snapshot("again").values() if content)


def test_no_weights_are_loaded_through_a_link(mlplab, copy_of):
    trial = copy_of("grid") / "1"
    (trial / "checkpoints").rename("outside")
    (trial / "checkpoints").symlink_to(Path("outside").absolute())
    np.save("rows.npy", np.zeros((1, 2)))
    for command in (f"predict {trial} rows.npy", f"reproduce {trial}"):
        assert "is a link" in mlplab(command, status=2).err


@pytest.mark.parametrize("name", ["figures", "figures/learning_curves.svg"])
def test_a_report_writes_nothing_outside(mlplab, copy_of, name):
    run = copy_of("grid")
    Path("outside").mkdir()
    Path("outside/notes").write_text("mine")
    (run / "report.html").symlink_to(Path("outside/notes").absolute())
    (run / name).parent.mkdir(exist_ok=True)
    (run / name).symlink_to(Path("outside" if name == "figures" else "outside/new").absolute())
    mlplab("report runs/run --figures svg")
    assert snapshot("outside") == {Path("outside/notes"): b"mine"}
    assert b"<svg" in (run / "figures/learning_curves.svg").read_bytes()


def test_a_link_that_the_user_names_works(mlplab, copy_of):
    Path("latest").symlink_to(copy_of("grid"))
    Path("table.json").symlink_to("real.json")
    mlplab("leaderboard latest -o table.json")
    assert len(json.loads(Path("real.json").read_text())) == 3
    Path("scratch").mkdir()
    Path("again").symlink_to("scratch")
    mlplab("reproduce latest/0 -o again")
    assert result("scratch")["status"] == "finished"
    assert not mlplab("resume latest").err


def test_resuming_a_copy_made_of_hard_links_leaves_the_first_alone(mlplab, copy_of):
    run = copy_of("grid")
    before = snapshot(run)
    shutil.copytree(run, "linked", copy_function=os.link)
    Path("linked/1/result.json").unlink()
    mlplab("resume linked")
    assert snapshot(run) == before
    assert points("linked/1") == points(run / "1")
