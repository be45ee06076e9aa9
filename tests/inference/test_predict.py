"""`mlplab predict` on tables, arrays and images."""

from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image
from support import SMALL, idx_files, record, result, write_files
from tables import SPECIES, as_csv, birds, read_rows, respelt, save, with_cell

from mlplab.data import Table
from mlplab.inference.predictor import load

TABLE = "data=table data.path=birds.csv watch=false optimizer.lr=0.01 trainer.max_epochs=10"


@pytest.fixture
def predict(mlplab):
    def run(arguments, folder="run"):
        run.notes = mlplab(f"predict {folder} {arguments} -o out.csv").err
        return read_rows("out.csv")

    return run


def probabilities(rows):
    return np.array([[float(v) for k, v in row.items() if k.startswith("p_")] for row in rows])


def test_a_table_gets_the_mean_of_the_folds_row_for_row(train, predict):
    save(with_cell(birds(), "island", 1, "Rare"))  # so that the folds differ in their inputs
    train(f"{TABLE} data.target=species data.folds=3")
    Path("birds.csv").unlink()
    new = with_cell(with_cell(birds(12, seed=1), "island", 0, "Atlantis"), "mass", 1, "?")
    labels = new.pop("species")
    rows = predict(save(new, "new.csv"))
    assert list(rows[0]) == ["prediction", *(f"p_{name}" for name in sorted(SPECIES))]
    assert [row["prediction"] for row in rows[2:]] == labels[2:]
    assert "'island': 1 row with a new category, 'atlantis'" in predict.notes
    assert "'mass': 1 row with no value, unlike every training row" in predict.notes
    folds = [probabilities(predict("new.csv", f"run/{fold}")) for fold in range(3)]
    assert probabilities(rows) == pytest.approx(np.mean(folds, 0), abs=1e-5)

    messy = respelt(new, "bill length", lambda length: str(length).replace(".", ","))
    messy = {"extra": range(12)} | {name.upper(): messy[name] for name in reversed(messy)}
    lines = as_csv(messy, delimiter=";").splitlines(keepends=True)
    found = predict(
        save("".join(["New birds\n", *lines[:3], ";;;;;\n", *lines[3:]]), "new.csv", "utf-16")
    )
    assert not any(found.pop(2).values())
    assert found == rows
    assert predict.notes.count("with no value") == 1  # the empty row is not counted


def test_regression_gives_the_recorded_test_error(train, predict):
    table = birds()
    save(table := {"mass": table["mass"], "x": table["bill length"], "y": table["bill length"]})
    run = train(f"{TABLE} data.target=y")
    x, y = Table("birds.csv", "y").load().test
    order = [column.get("position", 0) for column in record(run)["data"]["details"]["columns"]]
    np.save("x.npy", x.numpy()[:, np.argsort(order)])
    found = np.array([float(row["prediction"]) for row in predict("x.npy")])
    rmse = np.sqrt(np.mean((found - y.numpy()) ** 2))
    assert rmse == pytest.approx(result(run)["metrics"]["test/rmse"], rel=1e-3)


def test_labels_are_as_spelt_and_never_formulas(train, predict):
    spelt = dict(zip(SPECIES, ["=1+1", "-1", "50%;@x"], strict=True))
    save(respelt(birds(), "species", spelt.get))
    train(f"{TABLE} data.target=species")
    assert [row["prediction"] for row in predict("birds.csv")[:3]] == ["'=1+1", "-1", "50%;'@x"]


def test_new_rows_follow_the_training_files_conventions(train, predict):
    def german(table):
        table = respelt(table, "mass", lambda mass: f"{mass:,}".replace(",", "."))
        table = respelt(table, "seen", "{:%d/%m/%Y}".format)
        return as_csv(
            respelt(table, "bill length", lambda v: str(v).replace(".", ",")), delimiter=";"
        )

    save(german(birds()))
    train(f"{TABLE} data.target=species")
    one = respelt(birds(1), "seen", lambda day: day.replace(month=2, day=11)) | {
        "bill length": [34]
    }
    assert predict(save(german(one), "a.csv")) == predict(save(one, "b.csv"))


def test_a_refusal_loses_nothing(train, mlplab):
    save(table := birds())
    train(f"{TABLE} data.target=species")
    Path("out.csv").write_text("kept")
    save({name: cells for name, cells in table.items() if name != "mass"}, "lacking.csv")
    save(with_cell(table, "mass", 4, "heavy"), "stray.csv")
    for arguments, message in {
        "lacking.csv -o out.csv": "no column 'mass'",
        "stray.csv -o out.csv": "row 5: 'heavy' in column 'mass' is not a number",
        "nothing.csv -o out.csv": "no such file",
        "out.csv -o ./out.csv": "that is the input",
        "birds.csv -o out.xlsx": "written as CSV",
        "birds.csv -o no/out.csv": "a folder that exists",
    }.items():
        assert message in mlplab(f"predict run {arguments}", status=2).err
    assert Path("out.csv").read_text() == "kept"
    assert len(mlplab("predict run stray.csv --missing heavy").out.splitlines()) == 91


def test_points(train, predict, mlplab):
    train(f"{SMALL} watch=false")
    points = np.array([[0.5, -0.25], [0.125, 0.75], [1, 0]])
    np.save("x.npy", points)
    rows = predict("x.npy")
    expected = load("run")(torch.tensor(points)).detach().numpy()
    assert probabilities(rows) == pytest.approx(expected, abs=1e-5)
    assert predict(save({"x": points[:, 0], "y": points[:, 1]})) == rows
    untidy = predict(save("x,y,\n0.5,-0.25,\n,,\n0.125,0.75,\n1,0,\n"))
    assert not any(untidy.pop(1).values())
    assert untidy == rows
    named = save({"name": list("abc"), "x": points[:, 0], "y": points[:, 1]})
    assert "Name any other with --keep" in mlplab(f"predict run {named}", status=2).err
    assert predict(f"{named} --keep name")[2] == {"name": "c"} | rows[2]

    for array, message in [
        (points.T, "the model takes a batch of shape [rows, 2]"),
        (points * np.nan, "row 1: a value is missing"),
        (np.array([{}, {}]), "not a .npy array of numbers"),
    ]:
        np.save("x.npy", array)
        assert message in mlplab("predict run x.npy", status=2).err
    save("0,1\n1,0\n", "bare.csv")
    assert "needs a header" in mlplab("predict run bare.csv", status=2).err


def test_images_and_their_arrays_agree(train, predict, mlplab):
    write_files("data/MNIST/raw", idx_files())
    train("data=mnist trainer.max_epochs=1 watch=false")
    pixels = np.random.default_rng(0).integers(0, 256, (12, 6, 6), dtype=np.uint8)
    expected = load("run")(torch.tensor(pixels[:, None])).detach().numpy()
    for array in (pixels, pixels / 255, pixels.reshape(12, 36).astype(int), pixels[..., None]):
        np.save("x.npy", array)
        assert probabilities(predict("x.npy")) == pytest.approx(expected, abs=1e-5)

    write_files("=in", {"notes.txt": b"", "._0.png": b""})
    for i, image in enumerate(pixels):
        Image.fromarray(image).convert(["L", "RGB", "RGBA", "P"][i % 4]).save(f"=in/{i}.png")
    rows = predict("=in")
    assert [row["file"] for row in rows] == [f"'=in/{i}.png" for i in range(12)]
    assert probabilities(rows) == pytest.approx(expected, abs=1e-5)
    assert "'notes.txt'" in predict.notes

    Image.fromarray(257 * (255 - pixels[0]).astype(np.uint16)).save("deep.png")
    Image.new("RGB", (60, 40)).save("large.jpg")
    found = probabilities(predict("deep.png large.jpg --invert"))
    assert found[0] == pytest.approx(expected[0], abs=1e-5)
    assert "resized 1 image to 6x6" in predict.notes

    Path("cut.png").write_bytes(Path("deep.png").read_bytes()[:60])
    assert "cut.png cannot be read as an image" in mlplab("predict run cut.png", status=2).err
    np.save("x.npy", pixels - 0.5 - pixels.min())
    assert "Pixels run from 0 to 255" in mlplab("predict run x.npy", status=2).err


def test_a_runs_own_files_are_never_written_over(mlplab, train):
    sweep = train(f"-m {SMALL} seed=0,1")
    Path("points.csv").write_text("x,y\n0,1\n")
    for path in (sweep / "leaderboard.csv", sweep / "0/checkpoints/best.ckpt"):
        before = path.read_bytes()
        assert "run's own files" in mlplab(f"predict run points.csv -o {path}", status=2).err
        assert path.read_bytes() == before


def test_identifiers_and_kept_columns_are_copied_as_spelt(train, predict, mlplab):
    save({"bird_id": range(90), **birds()})
    train(f"{TABLE} data.target=species")
    ids = ["007", "12345678901234567890", "1e3", ""]
    notes = ["=1+1", 'a "b",\nc', "-2", "@x"]
    new = birds(4) | {"Bird_ID": ids, "prediction": notes, "mass": ["3000.0", 1, 2, 3]}
    rows = predict(f"--keep prediction {save(new, 'new.csv')} --keep mass")
    assert list(rows[0])[:4] == ["Bird_ID", "input_prediction", "mass", "prediction"]
    assert [row["Bird_ID"] for row in rows] == ids
    assert [row["input_prediction"] for row in rows] == ["'=1+1", notes[1], "-2", "'@x"]
    assert rows[0]["mass"] == "3000.0"
    del new["Bird_ID"]
    plain = predict(save(new, "new.csv"))
    assert list(plain[0])[:2] == ["prediction", "p_Adélie"]
    assert (probabilities(plain) == probabilities(rows)).all()
    assert "Did you mean 'mass'" in mlplab("predict run new.csv --keep mas", status=2).err
    assert "repeat the option" in mlplab("predict run new.csv --keep mass,seen", status=2).err


def test_without_folds_only_the_held_out_rows_are_out_of_fold(train, predict, mlplab):
    lines = as_csv(with_cell(birds(), "species", 2, "")).splitlines(keepends=True)
    save("".join(["A title\n", *lines[:9], "\n", *lines[9:]]))
    counts = record(train(f"{TABLE} data.target=species"))["data"]["rows"]
    everything, rows = predict("birds.csv"), predict("--out-of-fold")
    parts = [row.pop("held_out") for row in rows]
    assert (parts.count("val"), parts.count("test")) == (counts["val"], counts["test"])
    assert f"{counts['train'] + 1} rows never held out" in predict.notes
    for part, row, expected in zip(parts, rows, everything, strict=True):
        if part:
            assert probabilities([row]) == pytest.approx(probabilities([expected]), abs=1e-5)
        else:
            assert not any(row.values())
    for arguments, message in {
        "--out-of-fold -o birds.csv": "that is the input",
        "--out-of-fold birds.csv": "either a FILE",
        "": "either a FILE",
    }.items():
        assert message in mlplab(f"predict run {arguments}", status=2).err


def test_a_folder_of_sweeps_gives_its_winner_or_says_why_not(train, predict, mlplab):
    options = f"{SMALL} watch=false workers=1"
    train(f"-m {options} optimizer.lr=1e-9,1e-8", "study/slow")
    train(f"{options} optimizer.lr=0.1 trainer.max_epochs=20", "study/fast")
    points = save({"x": [0.5], "y": [0.25]})
    assert predict(points, "study") == predict(points, "study/fast")
    assert load("study").members[0].trial.name == "fast"
    assert predict(f"{points} --where lr=1e-8", "study") == predict(points, "study/slow/1")
    train(f"{options} data=moons", "study/other")
    assert "differ in data" in mlplab(f"predict study {points}", status=2).err
    assert predict(f"{points} --where data=spirals", "study") == predict(points, "study/fast")


def test_a_npz_file_gives_its_test_inputs_which_need_no_labels(train, predict, mlplab):
    x = np.random.default_rng(0).normal(size=(50, 3))
    np.savez("d.npz", train_rows=x[5:], train_y=x[5:].sum(1), test_rows=x[:5])
    run = train("data=arrays data.path=d.npz data.inputs=rows trainer.max_epochs=1 watch=false")
    found = [float(row["prediction"]) for row in predict("d.npz")]
    assert found == pytest.approx(load(run).predict(x[:5]))
    assert "used test_rows of d.npz" in predict.notes
    np.savez("d.npz", other=x)
    assert "needs an array named x" in mlplab("predict run d.npz", status=2).err


def test_out_of_fold_rows_of_arrays_are_in_the_files_order(train, predict, mlplab):
    x = np.random.default_rng(0).normal(size=(60, 2))
    splits = {"train": slice(40), "val": slice(40, 50), "test": slice(50, 60)}
    groups = np.r_[59, 1:60]  # the first row is left out, as its group is in the test set
    arrays = {"x": x, "y": x.sum(1), "groups": groups}
    np.savez(
        "d.npz", **{f"{n}_{s}": a[part] for n, a in arrays.items() for s, part in splits.items()}
    )
    run = train(
        "data=arrays data.path=d.npz data.folds=2 trainer.max_epochs=1 watch=false workers=1"
    )
    rows = predict("--out-of-fold")
    parts = [row["held_out"] for row in rows]
    assert (parts[0], set(parts[1:50]), parts[50:]) == ("", {"fold 0", "fold 1"}, ["test"] * 10)
    for part, folder in {"fold 0": run / "0", "fold 1": run / "1", "test": run}.items():
        own = [i for i in range(60) if parts[i] == part]
        found = np.array([float(rows[i]["prediction"]) for i in own])
        assert found == pytest.approx(load(folder).predict(x[own]), rel=1e-5, abs=1e-6)
        if part != "test":
            mse = np.square(found - x[own].sum(1)).mean()
            assert mse**0.5 == pytest.approx(result(folder)["metrics"]["val/rmse"], rel=1e-4)
    assert "that is the input" in mlplab("predict run --out-of-fold -o d.npz", status=2).err


def test_out_of_fold_images_are_named_by_their_files(train, predict):
    for i in range(20):
        Path("pics", "ab"[i % 2]).mkdir(parents=True, exist_ok=True)
        Image.new("L", (2, 2), 10 * i).save(f"pics/{'ab'[i % 2]}/{i}.png")
    train("data=image_folder data.path=pics trainer.max_epochs=1 watch=false")
    held = [row for row in predict("--out-of-fold") if row["held_out"]]
    assert len(held) == 6
    expected = probabilities(predict(" ".join(row["file"] for row in held)))
    assert probabilities(held) == pytest.approx(expected, abs=1e-5)
