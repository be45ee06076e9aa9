"""`mlplab ensemble`, and the commands that use its blend."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image
from support import SMALL, read_json
from tables import birds, normal, read_rows, save

from mlplab import InputError, cli, load
from mlplab.data import Table
from mlplab.data.table import recorded
from mlplab.inference import table_rows
from mlplab.inference.ensemble import greedy_weights
from mlplab.runs.trial import Trial
from mlplab.runs.validation import read_validation, write_validation

SWEEP = (
    "train -m trainer=cpu data=table data.target=y data.folds=3 data.batch_size=16 watch=false "
    "workers=1 trainer.max_epochs=8 optimizer.lr=0.02 model.hidden_sizes=4 "
    "data.drop=[mass],[wing] model.activation=relu,tanh data.duplicates=anywhere"
)


def table():
    """Each configuration lacks one of the two columns that make `y`, so blending must help."""
    mass, wing = normal(150, 2)
    names = [f"{i:05}" for i in range(150)]
    y = (100 + 10 * (mass + wing)).round(2)
    return {"bird_id": names, "mass": mass, "wing": wing, "island": birds(150)["island"], "y": y}


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder = tmp_path_factory.mktemp("blend")
    path = save(table(), folder / "birds.csv")
    assert not cli.run([*SWEEP.split(), f"data.path={path}", f"hydra.sweep.dir={folder}/run"])
    return folder


@pytest.fixture
def run(trained):
    shutil.copytree(trained, ".", dirs_exist_ok=True)
    return Path("run")


def weights_of(run):
    parts = read_json(run / "blend.json")["ingredients"]
    return {name: share for part in parts for name, share in part["trials"].items()}


def test_the_search_repeats_a_candidate_and_leaves_out_a_useless_one():
    errors = np.array([[1.0, 1.0], [-3.0, -3.0], [9.0, -9.0]])
    assert greedy_weights(errors, np.square).tolist() == [0.75, 0.25, 0]


def test_a_blend_is_the_weighted_mean_of_its_trials(run, mlplab, monkeypatch):
    winner = mlplab("predict run birds.csv").out
    out = mlplab("ensemble run").out
    assert 'data.drop=["mass"]' in out
    assert 'data.drop=["wing"]' in out
    assert "% below the winner's" in out
    weights = weights_of(run)
    expected = sum(share * load(run / name)("birds.csv") for name, share in weights.items())

    calls = []
    monkeypatch.setattr(table_rows, "encode", lambda *a: calls.append(1) or recorded.encode(*a))
    model = load(run)
    torch.testing.assert_close(model("birds.csv"), expected)
    assert len(calls) == 2 * 3  # sets of columns times folds
    assert model.blend.describe() in repr(model)

    assert "Using a blend of" in mlplab("predict run birds.csv -o out.csv").err
    found = [float(row["prediction"]) for row in read_rows("out.csv")]
    assert found == pytest.approx(expected.tolist(), rel=1e-6)
    assert mlplab("predict run birds.csv --no-blend") == (0, winner, "")
    assert len(load(run, blend=False).members) == 3


def test_its_score_is_that_of_each_fold_in_the_targets_units(run, mlplab):
    mlplab("ensemble run")
    blended, y = np.zeros(150), np.array(table()["y"])
    for name, share in weights_of(run).items():
        fold = Trial.open(run / name).config.data.fold
        data = Table("birds.csv", "y", folds=3, fold=fold, duplicates="anywhere")
        rows = data.row_numbers()["val"] - 1
        blended[rows] += 3 * share * load(run / name)("birds.csv").numpy()[rows]
    stored = read_json(run / "blend.json")
    assert stored["rows"] == np.count_nonzero(blended) == 120
    rmse = np.sqrt(np.square(blended - y)[blended != 0].mean())
    assert stored["fitted"]["val/rmse"] == pytest.approx(rmse, rel=1e-5)
    assert rmse < stored["cross_validated"]["val/rmse"] < stored["winner"]["val/rmse"]


def test_cross_validation_exposes_a_blend_of_noise(train, mlplab):
    rates = ",".join(f"0.0{i}" for i in range(1, 10))
    run = train(f"-m {SMALL} data.rows=100 optimizer.lr={rates} watch=false workers=1")
    generator = np.random.default_rng(0)
    for i in range(9):
        found = read_validation(trial := Trial.open(run / str(i)))
        noise = generator.normal(0, 3, found.outputs.shape).astype(np.float32)
        write_validation(trial, found._replace(outputs=noise))
    mlplab("ensemble run")
    stored = read_json(run / "blend.json")
    assert stored["cross_validated"]["val/loss"] > 1.1 * stored["fitted"]["val/loss"]


def test_stored_predictions_need_no_torch_and_missing_ones_are_computed(run, mlplab):
    code = "import sys; from mlplab import cli; cli.run(['ensemble', 'run'])\n"
    subprocess.run([sys.executable, "-c", code + "assert 'torch' not in sys.modules"], check=True)
    stored = weights_of(run)
    for path in run.glob("*/validation.npz"):
        path.unlink()
    mlplab("ensemble run")
    assert weights_of(run) == stored


def test_a_blend_is_stale_once_more_trials_finish(run, mlplab, caplog):
    Trial.open(run / "0").write_result(status="interrupted")
    mlplab("ensemble run")
    assert "0" not in weights_of(run)
    load(run)
    assert "stale" not in caplog.text
    Trial.open(run / "0").write_result(status="finished")
    assert load(run).blend
    assert "The blend is stale: 1 trial finished after it was chosen" in caplog.text


def test_a_damaged_blend_is_named_and_can_be_passed_over(run, mlplab):
    mlplab("ensemble run")
    stored = read_json(run / "blend.json")
    for trials in {"../run/0": 1}, {"0": 2, "1": -1}, {}:
        stored["ingredients"] = [{"settings": {}, "trials": trials}]
        (run / "blend.json").write_text(json.dumps(stored))
        with pytest.raises(InputError, match=r"blend.json is damaged.*mlplab ensemble run"):
            load(run)
    mlplab("predict run birds.csv --no-blend")


def test_what_cannot_be_blended_is_explained(train, mlplab):
    run = train(f"-m {SMALL} seed=0,1 watch=false workers=1")
    assert "nothing to blend" in mlplab("ensemble run").out
    assert not (run / "blend.json").exists()
    train(f"-m {SMALL} data.split_seed=0,1 watch=false workers=1", "splits")
    assert "differ in data" in mlplab("ensemble splits", status=2).err


def test_images_of_another_size_are_left_out_of_a_blend(train, mlplab):
    for i in range(40):
        Path("pics", "ab"[i % 2]).mkdir(parents=True, exist_ok=True)
        Image.new("L", (3, 3), 100 * (i % 2) + i).save(f"pics/{'ab'[i % 2]}/{i}.png")
    options = "model.hidden_sizes=4 trainer.max_epochs=1 watch=false workers=1"
    run = train(f"-m data=image_folder data.path=pics data.size=2,3 optimizer.lr=0.1,0.2 {options}")
    assert "Left out 2 configurations whose inputs have another" in mlplab("ensemble run").out
    assert read_json(run / "blend.json")["candidates"] == 2
    assert "was trained on" in mlplab("evaluate run pics").out


def test_out_of_fold_rows_come_from_the_fold_that_held_them_out(run, mlplab):
    mlplab("ensemble run")
    mlplab("predict run --out-of-fold --keep y -o out.csv")
    rows = read_rows("out.csv")
    assert [row["bird_id"] for row in rows] == table()["bird_id"]
    errors = np.array([float(row["prediction"]) - float(row["y"]) for row in rows])
    test = np.array([row["held_out"] == "test" for row in rows])
    assert {row["held_out"] for row in rows} == {"fold 0", "fold 1", "fold 2", "test"}
    fitted = read_json(run / "blend.json")["fitted"]
    assert abs(errors[~test]).mean() == pytest.approx(fitted["val/mae"], rel=1e-4)
    scored = json.loads(mlplab("evaluate run --format json").out)
    assert scored["model"].startswith("a blend of")
    assert abs(errors[test]).mean() == pytest.approx(scored["metrics"]["mae"], rel=1e-4)


def test_a_blend_exports(run, mlplab):
    onnxruntime = pytest.importorskip("onnxruntime", reason="needs the onnx extra")
    mlplab("ensemble run")
    assert "a blend of" in mlplab("export run -o m.onnx").out
    feed = {name: np.array(table()[name]) for name in ("mass", "wing", "island")}
    [found] = onnxruntime.InferenceSession("m.onnx").run(None, feed)
    np.testing.assert_allclose(found, load(run)("birds.csv"), rtol=1e-6)
