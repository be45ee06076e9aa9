import shutil
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from support import SMALL, idx_files, result, trial_folders, write_files

from mlplab import InputError, load
from mlplab.config.validate import validate
from mlplab.runs.datasets import Datasets
from mlplab.runs.trial import Trial

BLOBS = "data=xor data._target_=own_code.Blobs trainer.max_epochs=2"
OWN = "model._target_=own_code.Net"


def held_out(folder, split="test"):
    return Datasets().load(validate(Trial.open(folder).record.config)).splits.rows[split]


@pytest.fixture
def images(train):
    write_files("data", idx_files())
    return train("model.hidden_sizes=8 trainer.max_epochs=1 watch=false")


@pytest.mark.parametrize(
    ("overrides", "tolerance"),
    [
        (SMALL, 1e-5),
        (f"{SMALL} model=scratch model.dropout=0.5 model.norm=layer", 1e-5),
        (f"{SMALL} trainer.precision=64", 1e-12),
        (f"{SMALL} trainer.precision=64 engine=autograd", 1e-12),
        ("data.standardize=true trainer.max_epochs=2", 1e-5),
    ],
)
def test_a_loaded_model_scores_what_its_run_reported(train, overrides, tolerance):
    write_files("data", idx_files())
    folder = train(f"{overrides} watch=false")
    x, y = held_out(folder, "val")
    loss = torch.nn.functional.nll_loss(load(folder)(x).log(), y)
    assert float(loss) == pytest.approx(result(folder)["metrics"]["val/loss"], rel=tolerance)


def test_regression_is_in_the_targets_own_units(train):
    folder = train(f"{BLOBS} +data.classes=0 monitor=auto optimizer.lr=0.01 watch=false")
    x, _ = held_out(folder)
    errors = torch.tensor(load(folder).predict(x)) - (10 * x.sum(1) + 100)
    expected = result(folder)["metrics"]["test/rmse"]
    assert float(errors.square().mean().sqrt()) == pytest.approx(expected, rel=1e-4)


def test_a_sweep_gives_the_mean_of_its_winners_seeds_wherever_it_is_moved(train):
    folder = train(f"-m {SMALL} optimizer.lr=1e-9,0.1 seed=0,1")
    x, _ = held_out(folder / "0")
    first, second = (load(trial)(x) for trial in trial_folders(folder)[2:])
    assert not torch.allclose(first, second)
    torch.testing.assert_close(load(shutil.move(folder, "else where"))(x), (first + second) / 2)


def test_loading_needs_no_data_and_draws_no_random_numbers(images):
    shutil.rmtree("data")
    state = torch.get_rng_state()
    model = load(images)
    assert torch.equal(torch.get_rng_state(), state)
    x = torch.randint(256, [3, 1, 6, 6], dtype=torch.uint8)
    assert model.classes[9] == "Ankle boot"
    assert model.predict(x) == [model.classes[i] for i in model(x).numpy().argmax(1)]


def test_images_may_come_in_any_form_that_has_one_meaning(images):
    model, x = load(images), torch.randint(256, [6, 1, 6, 6], dtype=torch.uint8)
    frozen = np.broadcast_to(x.numpy()[::-1], x.shape)[::-1]
    for same in x[:, 0], x.long(), x.numpy(), x.numpy().astype(np.uint16), x.tolist(), frozen:
        assert torch.equal(model(same), model(x))
    assert model(x[:0]).shape == (0, 10)


def test_images_that_could_be_misread_are_refused(images):
    model, x = load(images), torch.randint(256, [4, 1, 6, 6], dtype=torch.uint8)
    for unclear, message in [
        (x / 255, r"For floats from 0 to 1, pass \(x \* 255\)"),
        (x.float(), "whole numbers from 0 to 255"),
        (x > 9, "whole numbers from 0 to 255"),
        (x.long() + 256, "these run from"),
        (x.to(torch.int8), "these run from"),
        (x[0, 0], r"For one example, pass x\[None\]"),
        (x.flatten(1), r"shape \[rows, 1, 6, 6\], not \[4, 36\]"),
        (x.permute(0, 2, 3, 1), "channels come first"),
        ("shoe.png", "cannot use this str"),
    ]:
        with pytest.raises(InputError, match=message):
            model(unclear)


def test_points_are_checked_and_left_unchanged(train):
    model, x = load(train(f"{SMALL} watch=false")), torch.tensor([[0.5, 1.0], [0.0, torch.nan]])
    assert torch.equal(model([[0.5, 1]]), model(x[:1]))
    assert x[0].tolist() == [0.5, 1]
    for unclear in x[0], x[:, :1], x[None]:  # one column would broadcast against two offsets
        with pytest.raises(InputError, match=r"shape \[rows, 2\]"):
            model(unclear)
    with pytest.raises(InputError, match="Row 1 has no prediction"):
        model.predict(x)
    point = x[:1].requires_grad_()
    assert torch.autograd.grad(model(point)[0, 0], point)[0].abs().sum() > 0


def test_a_users_own_model_needs_trust_and_own_data_does_not(train):
    folder = train(f"{SMALL} {OWN} watch=false")
    with pytest.raises(InputError, match=r"own_code\.Net.*trust=True"):
        load(folder)
    x, y = held_out(folder)
    accuracy = (load(folder, trust=True)(x).argmax(1) == y).float().mean()
    assert float(accuracy) == pytest.approx(result(folder)["metrics"]["test/acc"])
    assert load(train(f"{BLOBS} watch=false", "blobs")).classes == ["0", "1", "2"]


def test_a_run_with_no_usable_weights_says_so(train):
    failed = train(f"{SMALL} {OWN} +model.trouble=raise", "failed", status=1)
    with pytest.raises(InputError, match=r"no saved weights.*failed"):
        load(failed, trust=True)
    folder = train(f"{SMALL} watch=false")
    for checkpoint in {"state_dict": {"network.other": torch.ones(1)}}, {}, [1]:
        torch.save(checkpoint, folder / "checkpoints/best.ckpt")
        with pytest.raises(InputError, match="does not fit this run's model"):
            load(folder)
    torch.save({"state_dict": Path()}, folder / "checkpoints/best.ckpt")
    with pytest.raises(InputError, match="more than tensors and plain values"):
        load(folder)


def test_unfinished_training_is_loaded_with_a_warning(train, caplog):
    folder = train(f"-m {SMALL} optimizer.lr=0.01,0.1")
    load(folder)
    assert not caplog.text
    Trial.open(folder / "1").write_result(status="interrupted")
    assert [member.trial.name for member in load(folder).members] == ["0"]
    assert "1 of this sweep's 2 trials are unfinished" in caplog.text
    load(folder / "1")
    assert "has the status interrupted" in caplog.text


@pytest.mark.parametrize(
    "overrides", ["model.hidden_sizes=64x1x8 model.norm=layer", "trainer.precision=64", OWN]
)
def test_many_rows_get_the_answers_that_they_would_a_few_at_a_time(train, overrides):
    model = load(train(f"{SMALL} {overrides} watch=false"), trust=True)
    x = torch.randn(2, 5000, generator=torch.Generator().manual_seed(0)).T
    torch.testing.assert_close(model(x), torch.cat([model(few) for few in x.split(100)]))
    [together] = torch.autograd.grad(model(x.requires_grad_())[:, 0].sum(), x)
    [alone] = torch.autograd.grad(model(x[-9:])[:, 0].sum(), x)
    torch.testing.assert_close(together[-9:], alone[-9:])


def test_numbers_may_be_objects_sparse_or_of_either_byte_order(train):
    model, x = load(train(f"{SMALL} watch=false")), np.array([[0.5, -1.0]])
    assert torch.equal(model(x.astype(object)), model(x))
    assert torch.equal(model(x.astype(">f8")), model(x))
    assert torch.equal(model(SimpleNamespace(toarray=x.copy)), model(x))
