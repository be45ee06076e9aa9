import random
import signal
from collections import defaultdict

import numpy as np
import pytest
import torch
from google.protobuf import text_format
from support import SMALL, idx_files, outcome, result, trial_folders, weights, write_files
from tensorboard.backend.event_processing.data_provider import MultiplexerDataProvider
from tensorboard.backend.event_processing.event_file_loader import LegacyEventFileLoader
from tensorboard.backend.event_processing.plugin_event_multiplexer import EventMultiplexer
from tensorboard.compat.proto.graph_pb2 import GraphDef
from tensorboard.context import RequestContext
from tensorboard.plugins.base_plugin import TBContext
from tensorboard.plugins.graph.graphs_plugin import GraphsPlugin

from mlplab.errors import Interrupted
from mlplab.training.watch import watcher
from mlplab.training.watch.units import stuck_share

EVERY_LAYER = "model.norm=batch model.activation=prelu model.embedding=periodic"


@pytest.fixture
def train(train):
    """On one thread, which is faster for networks this small."""
    return lambda arguments, *more, **options: train(f"{arguments} workers=1", *more, **options)


def logged(folder):
    """Each tag's steps and values, in the order written."""
    found = defaultdict(list)
    for event in LegacyEventFileLoader(str(next(folder.glob("*tfevents*")))).Load():
        for value in event.summary.value:
            found[value.tag].append((event.step, value))
    return dict(found)


def graph(folder):
    """As TensorBoard's Graphs tab is served it."""
    runs = EventMultiplexer({"run": str(folder)}).Reload()
    plugin = GraphsPlugin(TBContext(data_provider=MultiplexerDataProvider(runs, str(folder))))
    served, _ = plugin.graph_impl(RequestContext(), "run", None, False, experiment="")
    return text_format.Parse(served, GraphDef())


def steps(folder, tag):
    return [step for step, _ in logged(folder)[tag]]


def text(folder, tag):
    [(_, value)] = logged(folder)[tag]
    return value.tensor.string_val[0].decode()


@pytest.mark.parametrize(
    "options",
    [
        "engine=stacked model.dropout=0.2",
        "model=scratch model.dropout=0.2 model.activation=tanh",
        "model.norm=batch model.dropout=0.2",
        "model._target_=own_code.Net",
    ],
)
def test_watching_changes_no_bit_and_no_random_state(train, options):
    def run(watched):
        torch.manual_seed(0), random.seed(0), np.random.seed(0)
        found = outcome(train(f"{SMALL} {options} watch={watched}", f"watch_{watched}"))
        extra = ("units/", "gradient_norm/")
        found["points"] = [point for point in found["points"] if not point[0].startswith(extra)]
        return found, torch.rand(1).item(), random.random(), np.random.rand()

    assert run("true") == run("false")


@pytest.mark.parametrize("engine", ["stacked", "autograd"])
def test_a_single_run_shows_its_insides(train, tmp_path, engine):
    write_files(tmp_path / "data", idx_files(rows=200))
    run = train(f"data=kmnist model.hidden_sizes=9 trainer.max_epochs=2 engine={engine}")
    found = logged(run)
    assert "watch/left_out" not in found
    for name, tensor in weights(run).items():
        name = name.removeprefix("network.")
        histogram = found[f"weights/{name}"][-1][1].histo
        assert (histogram.min, histogram.max) == (tensor.min().item(), tensor.max().item())
        assert sum(histogram.bucket) == tensor.numel()
        assert steps(run, f"gradients/{name}") == [1, 2]
    assert steps(run, "units/dead/layer0") == [1, 2]
    assert found["weights/first_layer"][0][1].image.width == 3 * 7 - 1
    assert sum(tag.startswith("val_images/") for tag in found) == 12

    header, *lines = text(run, "val/confusion_matrix").splitlines()
    counts = np.array([line[28:].split() for line in lines], dtype=int)
    assert counts.shape[1] == len(header[28:].split())
    assert (counts.sum(), counts.trace() / 20) == (20, result(run)["metrics"]["val/acc"])

    nodes = {node.name: node for node in graph(run).node}
    assert {"input", "linear0/weight", "linear1/bias"} <= set(nodes)
    assert [node.op for node in nodes.values()].count("Relu") == 1
    assert all(source in nodes for node in nodes.values() for source in node.input)


@pytest.mark.parametrize(
    ("options", "layers"),
    [
        ("", "linear0 linear1"),
        (f"model=api {EVERY_LAYER}", "embedding linear0 norm0 activation0 linear1"),
        (f"model=scratch {EVERY_LAYER}", "embedding linear0 norm0 activation0 linear1"),
    ],
)
def test_the_gradient_is_the_one_that_a_full_batch_step_takes(train, options, layers):
    recipe = "data=moons data.rows=100 data.batch_size=100 optimizer=sgd optimizer.lr=0.5"
    recipe += f" optimizer.momentum=0 model.hidden_sizes=6 {options}"
    first = train(f"{recipe} trainer.max_epochs=1", "first")
    second = train(f"{recipe} trainer.max_epochs=2 watch=false", "second")
    found, before, after = logged(first), weights(first), weights(second)
    assert "watch/left_out" not in found
    squares = defaultdict(float)
    for key in (key for key in before if "running" not in key):
        name = key.removeprefix("network.")
        expected = ((before[key] - after[key]) / 0.5).square().sum().item()
        [(_, value)] = found[f"gradients/{name}"]
        assert value.histo.sum_squares == pytest.approx(expected, rel=1e-3, abs=1e-10)
        squares[name.partition(".")[0]] += expected
    norms = {
        tag.removeprefix("gradient_norm/"): points[0][1].simple_value
        for tag, points in found.items()
        if tag.startswith("gradient_norm/")
    }
    assert norms == pytest.approx({n: squares[n] ** 0.5 for n in layers.split()}, rel=1e-3)


def test_several_targets_each_have_their_predictions(train):
    own = "data._target_=own_code.Blobs +data.classes=0 +data.targets=3 monitor=auto"
    run = train(f"{SMALL} {own} optimizer.lr=0.01 watch=true")
    assert "watch/left_out" not in logged(run)
    header, _, first, *_ = (
        line.strip("| ").split(" | ") for line in text(run, "val/predictions").splitlines()
    )
    assert header == [f"{word} {i}" for i in "123" for word in ("true", "predicted")]
    # The targets are about 0, 100 and 200.
    assert [round(float(cell) / 100) for cell in first] == [0, 0, 1, 1, 2, 2]
    assert steps(run, "gradient_norm/linear0") == [1, 2, 3]


def test_a_long_run_is_looked_at_about_ten_times_and_at_its_end(train):
    run = train("data=xor trainer.max_epochs=45")
    assert steps(run, "weights/linear0.weight") == [1, *range(5, 50, 5)]
    run = train("data=xor trainer.max_epochs=200 trainer.max_steps=7", "short")
    assert steps(run, "weights/linear0.weight") == [1, 7]


def test_a_sweep_is_watched_only_on_request(train):
    for folder in trial_folders(train(f"-m {SMALL}", "lone")):
        assert "weights/linear0.weight" not in logged(folder)
    for folder in trial_folders(train(f"-m {SMALL} seed=0,1 watch=true")):
        assert {"weights/linear0.weight", "val_figures/decision_boundary"} <= set(logged(folder))


def test_a_resumed_run_repeats_no_step(mlplab, train, monkeypatch):
    whole = train(SMALL, "whole")
    after_epoch = watcher.Watcher.after_epoch

    def interrupt(self, epoch, weights):
        after_epoch(self, epoch, weights)
        if epoch == 2:
            raise Interrupted(signal.SIGINT)

    with monkeypatch.context() as patch:
        patch.setattr(watcher.Watcher, "after_epoch", interrupt)
        run = train(SMALL, status=130)
    mlplab("resume run")
    assert steps(run, "weights/linear0.weight") == [1, 2, 3]
    ours, theirs = logged(run), logged(whole)
    del ours["_hparams_/session_start_info"], theirs["_hparams_/session_start_info"]
    assert ours == theirs


def test_regression_and_divergence(train):
    own = "data._target_=own_code.Blobs +data.classes=0 monitor=auto"
    first = text(train(f"{SMALL} {own} optimizer.lr=0.01"), "val/predictions").splitlines()[2]
    assert all(20 < float(cell) < 180 for cell in first.strip("| ").split("|"))
    diverged = train(f"{SMALL} optimizer.lr=1e30", "diverged")
    assert result(diverged)["status"] == "diverged"
    assert "watch/left_out" not in logged(diverged)


def test_a_model_that_cannot_be_watched_still_trains(train, monkeypatch):
    def refuse(*_):
        raise RuntimeError("needs a GPU")

    monkeypatch.setattr(watcher, "forward_with_activations", refuse)
    run = train("data=xor trainer.max_epochs=1")
    assert result(run)["status"] == "finished"
    assert "needs a GPU" in text(run, "watch/left_out")


def test_dead_and_saturated_units():
    outputs = torch.tensor([[0.0, 0.0, 0.99, 0.5], [0.0, 0.5, 0.99, 0.99]])
    assert stuck_share("relu", outputs) == ("dead", 0.25)
    assert stuck_share("sigmoid", outputs) == ("saturated", 0.5)
    assert stuck_share("tanh", outputs) == ("saturated", 0.25)
    assert stuck_share("identity", outputs) is None
