"""Which class a model answers with, and the validation predictions that a trial keeps."""

import numpy as np
import pytest
import torch
from support import record, result, trial_folders
from tables import read_rows, save

import mlplab as package
from mlplab.config.build import instantiate
from mlplab.runs.trial import Trial
from mlplab.runs.validation import read_validation

RARE = "data=table data.path=rare.csv data.target=claim data.test_fraction=0.5 watch=false "
RARE += "model.hidden_sizes=16 trainer.max_epochs=15"


@pytest.fixture
def claims():
    """One row in fifty is a claim. The best balanced accuracy that can be had is about 0.76."""
    generator = np.random.default_rng(0)
    risk = generator.normal(size=12_000).round(4)
    claim = generator.random(len(risk)) < 1 / (1 + np.exp(5 - 1.5 * risk))
    save({"risk": risk, "age": generator.normal(size=len(risk)), "claim": claim * 1}, "rare.csv")
    return claim


@pytest.mark.parametrize(
    "more",
    [
        "",
        "engine=autograd trainer.max_epochs=6 optimizer.lr=0.03 data.batch_size=256",
        "loss.label_smoothing=0.1",
    ],
)
def test_a_rare_class_is_found_where_balanced_accuracy_is_the_monitor(train, claims, more):
    run = train(f"{RARE} {more}")
    assert record(run)["config"]["decision"] == "balanced"
    assert result(run)["metrics"]["test/balanced_acc"] == pytest.approx(0.76, abs=0.05)


def test_predict_answers_as_training_did_and_its_probabilities_stay_calibrated(
    mlplab, train, claims
):
    run = train(RARE)
    mlplab(f"predict {run} rare.csv -o answers.csv")
    rows = read_rows("answers.csv")
    answers = np.array([row["prediction"] == "1" for row in rows])
    recalls = answers[claims].mean(), 1 - answers[~claims].mean()
    assert np.mean(recalls) == pytest.approx(0.76, abs=0.05)
    assert np.mean([float(row["p_1"]) for row in rows]) == pytest.approx(claims.mean(), rel=0.25)
    assert package.load(run).predict("rare.csv") == [row["prediction"] for row in rows]


@pytest.mark.parametrize("setting", ["monitor=val/acc", "decision=likeliest"])
def test_the_likeliest_class_is_the_answer_otherwise(train, claims, setting):
    assert result(train(f"{RARE} {setting}"))["metrics"]["test/acc"] > 0.97


@pytest.mark.parametrize(
    "engine", ["engine=stacked", "engine=autograd", "engine=stacked model._target_=own_code.Net"]
)
def test_each_trial_keeps_what_its_best_weights_say_of_the_validation_rows(train, engine):
    data = "data=moons data.rows=500 data.noise=0.3"
    sweep = train(f"-m {data} trainer.max_epochs=3 seed=0,1 optimizer.lr=0.01,0.1 {engine}")
    x, y = instantiate(record(sweep / "0")["config"]["data"]).splits.rows["val"]
    for folder in trial_folders(sweep):
        kept = read_validation(Trial.open(folder))
        expected = package.load(folder, trust=True)(x)
        torch.testing.assert_close(torch.tensor(kept.outputs).softmax(1), expected)
        assert np.array_equal(kept.y, y)
        assert np.mean(kept.answers == kept.y) == result(folder)["metrics"]["val/acc"]
