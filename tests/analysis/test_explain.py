import json
import math
import re
import shutil
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
import torch
from PIL import Image
from support import SMALL, idx_files, points, result, trial_folders, write_files

import mlplab as package
from mlplab.analysis.explain.network import hand_set
from mlplab.analysis.explain.trained import count_neurons, trained_network
from mlplab.figures.network import neuron_responses
from mlplab.figures.plane import Plane
from mlplab.models import ScratchMLP
from mlplab.runs.trial import Trial

XOR = [[[20, 20, -30], [20, 20, -10]], [[-60, 60, -30]]]
TENTH = [0.15830332818949178, 0.4434191256899033, 0.1583033281894919]
OWN = "model._target_=own_code.Net"


def rows(text, first):
    return [line.split() for line in text.splitlines() if re.match(rf"({first}) ", line)]


def outputs_of(text):
    """The one output neuron, whichever way round the table is."""
    found = rows(text, "y1")
    return [float(cell) for cell in (found[0][1:] if found else [r[-1] for r in rows(text, "0|1")])]


def counts(text):
    """Each hidden layer's distinct and constant neurons."""
    return [tuple(map(int, row[-2:])) for row in rows(text, "hidden")]


def texts(path):
    return [node.text for node in ElementTree.parse(path).iter() if node.tag.endswith("}text")]


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ("xor", [9.38314668300676e-14, 0.9999999999999059, 9.383146683006828e-14]),
        ("xor --scale 0.1", TENTH),
        ("network xor.json --scale 0.1", TENTH),
        (
            "layers 5x3 --inputs 2 --outputs 1 --init ones",
            [0.9815077003066666, 0.9817749411591739, 0.9818470647550214],
        ),
    ],
)
def test_hand_set_networks_give_the_reference_values(mlplab, command, expected):
    Path("xor.json").write_text(json.dumps(XOR))
    neither, one, both = expected
    found = outputs_of(mlplab(f"explain {command}").out)
    assert found == pytest.approx([neither, one, one, both], rel=1e-12, abs=0)


def test_xor_says_whether_it_works(mlplab):
    assert "[0, 1, 1, 0]: that is XOR" in mlplab("explain xor").out
    failing = mlplab("explain xor --scale 0.1").out
    assert "[0, 0, 0, 0]: it fails" in failing
    assert "xor = sigmoid(-6*and + 6*or - 3)" in failing


def test_an_edit_to_the_scratch_model_shows(mlplab, monkeypatch):
    real = ScratchMLP.layer_outputs
    monkeypatch.setattr(ScratchMLP, "layer_outputs", lambda *given: [-y for y in real(*given)])
    assert "[1, 0, 0, 1]: it fails" in mlplab("explain xor").out


def test_a_narrow_terminal_cuts_no_digits(mlplab, monkeypatch):
    monkeypatch.setenv("TTY_COMPATIBLE", "1")
    monkeypatch.setenv("COLUMNS", "30")
    assert "0.9999999999999059" in mlplab("explain xor").out


def test_any_network_matches_a_neuron_by_neuron_sum(mlplab):
    generator = np.random.default_rng(0)
    shapes = (4, 3), (3, 5), (2, 4), (2, 3), (1, 3)
    layers = [generator.normal(size=shape).tolist() for shape in shapes]
    Path("net.json").write_text(json.dumps(layers))
    shown = mlplab("explain network net.json --input=-1.5,2 --activation tanh").out
    x, expected = [-1.5, 2], []
    for layer in layers:
        x = [math.tanh(np.dot(neuron, [*x, 1])) for neuron in layer]
        expected += x
    assert "2-4-3-2-2-1, with 44 parameters" in shown
    found = [float(value) for _, value in rows(shown, r"h\d\.\d|y1")]
    assert found == pytest.approx(expected, rel=1e-12)


def test_a_network_may_be_written_as_python(mlplab):
    text = "\ufeff# and\r\n[\r\n\t[(2e1, 20., -30),],  # one neuron\r\n]\r\n  "
    Path("and.py").write_text(text, encoding="utf-8", newline="")
    assert np.round(outputs_of(mlplab("explain network and.py").out)).tolist() == [0, 0, 0, 1]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[[[1,1,1],[1,1,1]],[[1,1]]]", "layer 2, neuron 1 has length 2, and must have length 3"),
        ("[[[1,1],[1,1,1],[1,1,1]]]", "layer 1, neuron 1 has length 2, and must have length 3"),
        ("[[[1]]]", "layer 1, neuron 1 has length 1, and must have length 2"),
        ("[[1,1,1]]", "layer 1, neuron 1 must be a list of weights"),
        ("[[[1,1]],[]]", "layer 2 must be a list of neurons"),
        ("{'a': 1}", "the network must be a list of layers"),
        ("[[[1,'2']]]", "holds '2': not a finite number"),
        ("[[[1,1e999]]]", "holds inf"),
        ("[[[1,True]]]", "holds True"),
        ("[[[1,1],\n[1 1]]]", "line 2"),
        ("[[[1,1],\n[1,NaN]]]", "line 2"),
        ("open('ran', 'w')", "only a nested list of numbers"),
        pytest.param("[" * 5000, "only a nested list", id="deep"),
        pytest.param(" " * 2**20 + "[]", "over 1 MiB", id="large"),
        ("", "only a nested list"),
    ],
)
def test_a_faulty_network_is_named(mlplab, text, message):
    Path("net.json").write_text(text)
    assert message in mlplab("explain network net.json", status=2).err
    assert not Path("ran").exists()


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("network missing.json", "missing.json cannot be read"),
        ("layers 5x0 --inputs 2 --outputs 1", "at least 1"),
        ("layers 5 --inputs 0 --outputs 1", "at least 1"),
        ("layers 5 --inputs 2 --outputs 1 --input 1,2,3", "takes 2 inputs, not 3"),
        ("layers 5 --inputs 3 --outputs 1 --responses r.png", "2 inputs, not 3"),
        ("layers 99999x99999 --inputs 2 --outputs 1 --init ones", "20,000,000 parameters"),
        (f"layers {'x'.join('2' * 20)} --inputs 2 --outputs 1 --draw d.png", "holds 16 layers"),
        ("xor --scale nan", "invalid number"),
        ("xor --draw d.gif", ".svg, .pdf or .png"),
        ("xor --draw d.png --responses d.png", "a file of their own"),
        ("activations swish", "choose from relu, sigmoid"),
        ("run .", "holds no mlplab run"),
    ],
)
def test_bad_arguments_are_refused(mlplab, command, message):
    assert message in mlplab(f"explain {command}", status=2).err
    assert not list(Path().glob("*.*"))


@pytest.mark.parametrize("sizes", ["5x3", "[5,3]", "'[5, 3]'"])
def test_layers_lists_the_builders_shapes(mlplab, sizes):
    shown = mlplab(f"explain layers {sizes} --inputs 2 --outputs 1").out
    found = [row[-3:] for row in rows(shown, "hidden|output")]
    assert found == [["5", "3", "15"], ["3", "6", "18"], ["1", "4", "4"]]
    assert "784-10, with 7,850" in mlplab("explain layers [] --inputs 784 --outputs 10").out


def test_activations_come_with_their_gradients(mlplab):
    shown = mlplab("explain activations sigmoid tanh --draw a.svg").out
    x, sigmoid, tanh = (np.array(row[1:], float) for row in rows(shown, "x|sigmoid|tanh"))
    gradients = [np.array(row[1:], float) for row in rows(shown, "  gradient")]
    np.testing.assert_allclose([sigmoid, tanh], [1 / (1 + np.exp(-x)), np.tanh(x)], atol=1e-4)
    np.testing.assert_allclose(gradients, [sigmoid * (1 - sigmoid), 1 - tanh**2], atol=2e-4)
    assert {"sigmoid", "tanh", "gradient"} <= set(texts("a.svg"))


def test_drawings_show_weights_and_every_neuron(mlplab):
    mlplab("explain xor --draw net.svg --responses surfaces.svg")
    assert {"and", "or", "xor", "20", "60", "\N{MINUS SIGN}60"} <= set(texts("net.svg"))
    assert {"and", "or", "xor"} <= set(texts("surfaces.svg"))
    mlplab("explain layers 300 --inputs 2 --outputs 1 --draw wide.svg --responses wide.png")
    assert "and 290 more" in texts("wide.svg")
    assert Image.open("wide.png").width < 2000


def test_a_response_has_x1_across_and_x2_up():
    network, x = hand_set([[[50, 0, -25], [0, 50, -25]]]), np.array([[0, 0], [1, 1]])
    plane = Plane.around(x, side=4)
    outputs = [y.numpy() for y in network.outputs(torch.from_numpy(plane.points))]
    figure = neuron_responses(plane, outputs, network.names[1:], x)
    first, second = (axes.images[0] for axes in figure.axes if axes.images)
    assert first.origin == "lower"
    assert first.get_array().round().tolist() == [[0, 0, 1, 1]] * 4
    assert second.get_array().round().T.tolist() == [[0, 0, 1, 1]] * 4


def test_copies_and_constants_are_counted():
    network = hand_set([[[1, 0], [-1, 1], [1, 0], [0, 2], [1, -9]]], activation="relu")
    x = torch.tensor([[0.0], [1.0]])  # the first two neurons differ, but have the same mean
    assert count_neurons(network, x) == {"distinct": [4], "constant": [2]}


@pytest.mark.parametrize(
    "more",
    [
        "model.norm=layer model.dropout=0.5",
        "model.norm=batch model.activation=prelu model.embedding=periodic",
        "trainer.precision=64",
    ],
)
def test_a_trained_model_is_explained_as_it_predicts(mlplab, train, more):
    folder, x = train(f"{SMALL} {more} watch=false"), torch.tensor([[0.25, -0.5]])
    expected = package.load(folder)(x)
    torch.testing.assert_close(trained_network(Trial.open(folder)).outputs(x)[-1], expected)
    shown = mlplab("explain run run --input 0.25,-0.5").out
    found = [float(value) for _, value in rows(shown, r"P\(\d\)")]
    assert found == pytest.approx(expected[0].tolist(), rel=1e-5)
    assert f"with {Trial.open(folder).record.parameters:,} parameters" in shown


def test_a_run_is_explained_without_running_its_code(mlplab, train):
    train("data=xor data._target_=own_code.Blobs trainer.max_epochs=1 watch=false", "data")
    shown = mlplab("explain run data --draw d.svg").out
    assert "5-16-3" in shown
    assert "--trust" in shown
    assert counts(mlplab("explain run data --trust").out) == [(16, 0)]
    train(f"{SMALL} {OWN} watch=false", "model")
    assert "not own_code.Net" in mlplab("explain run model --trust", status=2).err


def test_missing_data_is_not_downloaded(mlplab, train, monkeypatch):
    monkeypatch.setattr("mlplab.data.images.download", lambda *_: pytest.fail("downloaded"))
    write_files("data", idx_files())
    train("data=mnist model.hidden_sizes=4 trainer.max_epochs=1 watch=false")
    assert len(counts(mlplab("explain run run").out)) == 1
    shutil.rmtree("data")
    assert "only training downloads it" in mlplab("explain run run --draw d.svg").out
    assert "and 26 more" in texts("d.svg")


def test_the_xor_experiment_learns_the_four_points(mlplab, train):
    train("experiment=xor watch=false workers=1")
    [ones] = rows(mlplab("explain run run").out, r"P\(1\)")
    assert [round(float(value)) for value in ones[1:]] == [0, 1, 1, 0]


def test_identity_layers_are_no_better_than_none(mlplab, train):
    deep, linear, relu, _ = trial_folders(train("experiment=identity seed=0"))
    accuracy = {folder: result(folder)["metrics"]["test/acc"] for folder in (deep, linear, relu)}
    assert accuracy[deep] == pytest.approx(accuracy[linear], abs=0.015)
    assert accuracy[relu] > accuracy[linear] + 0.1
    assert "is linear" in mlplab(f"explain run {deep}").out
    assert "is linear" not in mlplab(f"explain run {relu}").out


def test_neurons_that_start_as_ones_stay_identical(mlplab, train):
    ones, xavier = trial_folders(train("experiment=symmetry"))
    assert counts(mlplab(f"explain run {ones}").out) == [(1, 0)]
    assert counts(mlplab(f"explain run {xavier}").out) == [(8, 0)]
    assert counts(mlplab(f"explain run {ones} {xavier}").out) == [(8, 0)]
    assert counts(mlplab("explain run . --where init=ones").out) == [(1, 0)]
    assert result(ones)["metrics"]["val/acc"] < 0.7 < 0.95 < result(xavier)["metrics"]["val/acc"]


def test_an_embedding_is_counted_and_drawn_as_the_first_layers_inputs(mlplab, train):
    embedded = "model.embedding=periodic model.embedding_size=2 model.hidden_sizes=3"
    train(f"{SMALL} {embedded} watch=false")
    shown = mlplab("explain run run --draw d.svg --responses r.svg").out
    assert "6-3-2, with 43 parameters" in shown
    assert "makes 6 inputs of 2" in shown
    assert [t for t in texts("d.svg") if "x" in t] == [
        "x1",
        "x2",
        "f1(x1)",
        "f2(x1)",
        "f3(x2)",
        "f4(x2)",
    ]


@pytest.mark.parametrize("embedding", ["piecewise_linear", "periodic"])
def test_a_table_with_an_embedding_is_watched_and_explained(mlplab, train, embedding):
    a, b = np.random.default_rng(0).normal(size=(2, 100)).round(3)
    lines = (f"{i},{j},{'up' if i > j else 'down'}\n" for i, j in zip(a, b, strict=True))
    Path("t.csv").write_text("a,b,y\n" + "".join(lines))
    table = "data=table data.path=t.csv data.target=y trainer.max_epochs=2 model.hidden_sizes=3"
    run = train(
        f"{table} model.embedding={embedding} model.embedding_size=2 model.embedding_jumps=0"
    )
    tags = {tag for tag, _, _ in points(run)}
    assert {"gradient_norm/embedding", "gradient_norm/linear0", "units/dead/layer0"} <= tags
    assert b"left_out" not in Trial.open(run).events.read_bytes()
    shown = mlplab("explain run run --draw d.svg --responses r.svg").out
    assert f"6-3-2, with {Trial.open(run).record.parameters} parameters" in shown
    assert {"a", "b", "P(up)"} <= set(texts("d.svg"))
    assert {"a across, b up", "b across, a up"} & set(texts("r.svg"))


def test_a_network_by_hand_takes_prelu_with_its_first_slope(mlplab):
    Path("net.json").write_text("[[[1, 0]], [[1, 0]]]")
    shown = mlplab("explain network net.json --activation prelu --input=-16").out
    assert outputs_of(shown) == [-1]


def test_an_activation_of_ones_own_is_explained_with_trust(mlplab, train):
    folder = train(f"{SMALL} '++model.activation={{_target_:own_code.Snake}}' watch=false")
    assert "--trust" in mlplab("explain run run", status=2).err
    shown = mlplab("explain run run --trust --input 0.25,-0.5").out
    expected = package.load(folder, trust=True)(torch.tensor([[0.25, -0.5]]))[0].tolist()
    assert [float(value) for _, value in rows(shown, r"P\(\d\)")] == pytest.approx(expected, 1e-5)
