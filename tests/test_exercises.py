import pytest
from support import idx_files, record, result, trial_folders, write_files


@pytest.mark.parametrize(
    ("name", "key"),
    [
        ("width", "model.hidden_sizes"),
        ("depth", "model.hidden_sizes"),
        ("rate", "optimizer.lr"),
        ("activation", "model.activation"),
        ("init", "model.init"),
    ],
)
def test_an_exercise_varies_one_key_of_the_scratch_model_on_validation(train, name, key):
    write_files("data", idx_files())
    trials = trial_folders(train(f"experiment=d2l_{name} trainer.max_epochs=1"))
    assert len({record(trial)["swept"][key] for trial in trials}) == len(trials) >= 4
    for trial in trials:
        found = record(trial)
        assert list(found["swept"]) == [key]
        assert (found["choices"]["model"], found["engine"]) == ("scratch", "autograd")
        assert "val/acc" in result(trial)["history"][0]


def last(train, experiment, overrides, metric):
    """Each trial's score, from a smaller run than the experiment's own."""
    sweep = train(f"experiment={experiment} {overrides} data.val_fraction=0.01 workers=1")
    return [result(trial)["history"][-1][metric] for trial in trial_folders(sweep)]


def test_some_weight_decay_helps_and_too_much_hurts(train, fashion_mnist):
    none, little, some, much = last(train, "d2l_weight_decay", "model.width=16", "val/loss")
    assert some < little < none
    assert some < much


def test_dropout_lowers_the_validation_loss(train, fashion_mnist):
    smaller = "model.width=64 data.train_fraction=0.01 trainer.max_epochs=150"
    none, *others = last(train, "d2l_dropout", smaller, "val/loss")
    assert max(others) < none


def test_a_deep_sigmoid_network_stays_at_chance_and_a_relu_one_learns(train, fashion_mnist):
    found = last(train, "d2l_vanishing", "trainer.max_epochs=1 watch=false", "val/acc")
    shallow_sigmoid, _, deep_sigmoid, *relu = found
    assert deep_sigmoid == pytest.approx(0.1, abs=0.03)
    assert min(shallow_sigmoid, *relu) > 0.4
