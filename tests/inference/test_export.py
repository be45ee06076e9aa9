import json
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from support import SMALL, idx_files, write_files
from tables import birds, save

from mlplab import InputError, load
from mlplab.inference.export import export_onnx
from mlplab.inference.predictor import Predictor
from mlplab.models.activations import ACTIVATIONS
from mlplab.runs.run import Run

onnxruntime = pytest.importorskip("onnxruntime", reason="needs the onnx extra")
POINTS = np.random.default_rng(0).normal(size=(33, 2)).astype(np.float32)
TABLE = "data=table data.path=birds.csv model.hidden_sizes=8 trainer.max_epochs=3 watch=false"
EMBEDDING = "model.embedding=periodic"
OWN = "model._target_=own_code.Net"


def answers(path, x):
    return onnxruntime.InferenceSession(path).run(None, {"input": x})[0]


def test_an_image_sweep_becomes_one_file_that_takes_pixels(mlplab, train):
    write_files("data", idx_files())
    model = load(train("-m model.hidden_sizes=8 seed=0,1 trainer.max_epochs=1"))
    done = mlplab("export run -o out/model.onnx")
    assert "the mean of trials 0, 1" in done.out
    assert "in   input: uint8 [rows, 1, 6, 6]" in done.out
    assert not done.err
    [path] = Path("out").iterdir()
    for rows in 1, 2, 40:
        x = np.random.default_rng(0).integers(256, size=(rows, 1, 6, 6), dtype=np.uint8)
        np.testing.assert_allclose(answers(path, x), model(x), atol=1e-6)
    about = onnxruntime.InferenceSession(path).get_modelmeta().custom_metadata_map
    assert json.loads(about["classes"]) == model.classes
    assert b".py" not in path.read_bytes()


@pytest.mark.parametrize("more", ["model=api trainer.precision=64", "model=scratch engine=stacked"])
def test_every_activation_exports(train, more):
    settings = "model.hidden_sizes=8 model.norm=layer model.dropout=0.2"
    folder = train(f"-m {SMALL} {settings} {more} model.activation={','.join(ACTIVATIONS)}")
    model = Predictor(Run.open(folder).trials())
    export_onnx(model, "all.onnx")
    np.testing.assert_allclose(answers("all.onnx", POINTS), model(POINTS), atol=1e-6)


def test_a_users_own_regression_model_exports_once_trusted(mlplab, train):
    data = "data=xor data._target_=own_code.Blobs +data.classes=0 +data.features=2 monitor=auto"
    folder = train(f"{data} data.batch_size=50 {OWN} trainer.max_epochs=2")
    assert "--trust" in mlplab("export run -o m.onnx", status=2).err
    assert "prediction: double [rows]" in mlplab("export run -o m.onnx --trust").out
    expected = load(folder, trust=True)(POINTS)
    np.testing.assert_allclose(answers("m.onnx", POINTS), expected, rtol=1e-5)


@pytest.mark.parametrize(
    ("hook", "message"),
    [
        (lambda y: -y if torch.compiler.is_exporting() else y, "answers differ"),
        (lambda y: torch.from_numpy(np.sort(y.numpy())), "cannot convert"),
    ],
)
def test_a_model_that_does_not_survive_conversion_is_not_written(train, hook, message):
    model = load(train(f"{SMALL} watch=false"))
    model.members[0].network.register_forward_hook(lambda module, x, y: hook(y))
    Path("m.onnx").write_text("earlier")
    with pytest.raises(InputError, match=message):
        export_onnx(model, "m.onnx")
    assert Path("m.onnx").read_text() == "earlier"


def test_what_is_missing_is_named(mlplab, train, monkeypatch):
    train(f"{SMALL} watch=false")
    assert "end in .onnx" in mlplab("export run -o run/record.json", status=2).err
    monkeypatch.setitem(sys.modules, "onnxscript", None)
    assert "pip install onnxscript" in mlplab("export run -o m.onnx", status=2).err


def test_a_tables_numbers_and_categories_go_in_as_they_are(mlplab, train):
    generator = np.random.default_rng(0)
    towns = ["McLean-on-Sea", "Große  Straße", "İzmir (a.k.a. Smyrna)", "Café", "", "NA"]
    table = birds(200) | {
        "town": generator.choice(towns, 200).tolist(),
        "gene": generator.choice(["Aa", "aa", "AA"], 200).tolist(),
        "zone": generator.choice([1, 2, 30], 200).tolist(),
        "probabilities": generator.lognormal(0, 2, 200).round(3).tolist(),
        "cat": (1e9 + generator.normal(size=200)).tolist(),
    }
    table["mass"][:20], table["ringed"][:20] = [-999] * 20, [""] * 20
    save(table)
    roles = "data.target=species data.categorical=[zone] data.missing=[-999,unknown]"
    model = load(train(f"{TABLE} {roles} model.norm=batch model.activation=prelu {EMBEDDING}"))
    out = mlplab("export run -o m.onnx").out
    assert "bill length: double [rows]" in out
    assert "town: string [rows]" in out
    assert "Give 'seen' as days since 1970-01-01" in out

    del table["species"]
    table["town"][:5] = [" mclean-ON-sea ", "Cafe\u0301", "Atlantis", "Unknown", "GROSSE STRASSE"]
    table["zone"][0], table["ringed"][0], table["mass"][30:33] = "30.0", "YES", [1e12, 1, np.nan]
    feed = {name: np.array(cells) for name, cells in table.items()}
    feed |= {name: np.array(table[name], str) for name in ("zone", "ringed")}
    feed["seen"] = feed["seen"].astype("datetime64[D]").astype(float)
    [found] = onnxruntime.InferenceSession("m.onnx").run(None, feed)
    np.testing.assert_allclose(found, model(save(table, "new.csv")), atol=1e-5)


def test_a_piecewise_linear_embedding_exports(mlplab, train):
    save(table := {name: birds()[name] for name in ("bill length", "mass", "species")})
    model = load(train(f"{TABLE} data.target=species model.embedding=piecewise_linear"))
    mlplab("export run -o m.onnx")
    table["mass"][:3] = [np.nan, 2000, 1e9]
    feed = {name: np.array(table[name], float) for name in ("bill length", "mass")}
    [found] = onnxruntime.InferenceSession("m.onnx").run(None, feed)
    np.testing.assert_allclose(found, model(feed), atol=1e-5)


def test_several_targets_export_with_their_names(mlplab, train):
    table = birds()
    save({"island": table["island"], "a": table["mass"], "b": table["bill length"]})
    model = load(train(f"{TABLE} data.target=[a,b] data.duplicates=anywhere"))
    assert "prediction: double [rows, 2]" in mlplab("export run -o m.onnx").out
    session = onnxruntime.InferenceSession("m.onnx")
    assert json.loads(session.get_modelmeta().custom_metadata_map["targets"]) == ["a", "b"]
    [found] = session.run(None, {"island": np.array(table["island"])})
    np.testing.assert_allclose(found, model("birds.csv"), rtol=1e-6)
