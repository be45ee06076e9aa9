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
