"""`data.edges`: a second channel for each of an image's own."""

import math

import numpy as np
import pytest
import torch
from support import record, result

import mlplab as library
from mlplab.data.preprocess import with_edges

RUN = "data=arrays data.path=textures.npz model.hidden_sizes=16 trainer.max_epochs=4"


@pytest.fixture
def textures():
    """Smooth or grainy colour images of one brightness, so that no pixel tells them apart."""
    generator = np.random.default_rng(0)
    y = np.arange(400) % 2
    grain = generator.integers(-60, 61, (400, 3, 6, 5))
    x = (128 + np.where(y[:, None, None, None], grain, grain[..., :1, :1])).astype(np.uint8)
    np.savez("textures.npz", x=x, y=y)
    return x, y


def test_each_pixel_against_plain_arithmetic():
    x = np.random.default_rng(0).integers(256, size=(4, 2, 5, 7)) // [[[[1]], [[9]]]]
    found = with_edges(torch.tensor(x, dtype=torch.uint8)).numpy()
    assert (found[:, :2] == x).all()
    for (image, channel, row, column), pixel in np.ndenumerate(x):
        around = x[image, channel, max(row - 1, 0) : row + 2, max(column - 1, 0) : column + 2]
        share = min(1, 3 * abs(pixel - around.sum() / 9) / 255)
        assert found[image, 2 + channel, row, column] == round(255 * math.sqrt(share))


def test_edges_tell_textures_apart_where_a_linear_model_cannot(train, textures):
    sweep = train(f"-m {RUN} model.hidden_sizes=[] data.edges=false,true trainer.max_epochs=10")
    plain, edges = (result(sweep / trial)["metrics"]["test/acc"] for trial in "01")
    assert plain < 0.7 < 0.95 < edges
    assert [record(sweep / trial)["parameters"] for trial in "01"] == [182, 362]


@pytest.mark.parametrize("more", ["", "data.shift=1 data.flip=true", "data.standardize=false"])
def test_the_kernels_agree_with_autograd(train, textures, more):
    fast, plain = (
        result(train(f"{RUN} data.edges=true {more} engine={engine}", engine))["metrics"]
        for engine in ("stacked", "autograd")
    )
    assert fast == pytest.approx(plain, rel=1e-3)


def test_a_stored_model_takes_the_images_as_they_are(mlplab, train, textures):
    x, y = textures
    run = train(f"{RUN} data.edges=true trainer.max_epochs=10")
    assert (library.load(run)(x).argmax(1).numpy() == y).mean() > 0.95
    np.save("flat.npy", x[:2].reshape(2, -1))
    np.save("whole.npy", x[:2])
    assert mlplab("predict run flat.npy").out == mlplab("predict run whole.npy").out
    assert "uint8 [rows, 3, 6, 5]" in mlplab("export run -o model.onnx").out
    mlplab("report run")
    mlplab("reproduce run")


def test_rows_that_are_no_images_are_refused(mlplab):
    np.savez("textures.npz", x=np.eye(40), y=np.arange(40) % 2)
    assert "needs images" in mlplab(f"train {RUN} data.edges=true", status=2).err
