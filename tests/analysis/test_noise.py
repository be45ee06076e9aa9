"""Every claim about noise, on many simulated sweeps whose truth is known."""

import math

import numpy as np
import pytest

from mlplab.analysis.leaderboard.merit import Variance, merit
from mlplab.analysis.leaderboard.noise import Fold, beats_baseline, compare, exceeds, find_leaders
from mlplab.data.info import DataInfo
from mlplab.runs.validation import Validation

REGRESSION = ["val/rmse", "val/mae"]
SWEEPS = 200
AT_MOST = 0.08  # 5%, and two standard errors of a share of 200


class World:
    """One draw of validation rows. A network's output is `skill` times the truth, plus errors.

    Its errors are partly its configuration's, partly its seed's, and partly new at each epoch.
    """

    def __init__(
        self, rng, metric="val/acc", rows=80, group=1, rare=0.5, stored=True, seeds=5, epochs=1,
        seed_spread=0.0, scales=(1.0,),
    ):  # fmt: skip
        self.rng, self.metric, self.group, self.stored = rng, metric, group, stored
        self.seeds, self.epochs, self.seed_spread = seeds, epochs, seed_spread
        self.regression, self.units = metric in REGRESSION, rows // group
        self.scales = np.array(scales)  # of the targets, which lie one after another in `y`
        self.groups = np.repeat(np.arange(self.units), group)
        if self.regression:
            self.y = self.truth = self.draw()
        else:
            self.y = (self.groups < rare * self.units).astype(int)
            self.truth = 2.0 * self.y - 1
        self.baseline = float(self.score(np.full(len(self.y), -1e-9)))
        self.data = DataInfo(
            name="", hash="", rows={"val": rows}, input_shape=[1], pixels=False, offset=[0],
            scale=[1], classes=None if self.regression else ["a", "b"], target_scale=list(scales),
            class_rows=[] if self.regression else np.bincount(self.y).tolist(),
            details={"baseline": {"metrics": {"val/acc": 1 - rare}}},
        )  # fmt: skip

    def draw(self, *shape):
        size = (*shape, len(self.scales), self.units)
        return self.rng.normal(size=size)[..., self.groups].reshape(*shape, -1)

    def score(self, outputs):
        hits = (outputs > 0) == self.y
        if self.regression:
            errors = (outputs - self.y).reshape(*outputs.shape[:-1], len(self.scales), -1)
            each = (
                abs(errors).mean(-1) if self.metric == "val/mae" else np.sqrt((errors**2).mean(-1))
            )
            return (each * self.scales).mean(-1)
        if self.metric == "val/auc":
            gaps = outputs[..., self.y == 1, None] - outputs[..., None, self.y == 0]
            return (1 + np.sign(gaps).mean((-1, -2))) / 2
        if self.metric == "val/loss":
            return np.logaddexp(0, -outputs * self.truth).mean(-1)
        if self.metric == "val/acc":
            return hits.mean(-1)
        return (hits[..., self.y == 0].mean(-1) + hits[..., self.y == 1].mean(-1)) / 2

    def network(self, skill=0.0, jitter=0.3, size=1.0):
        skills = skill + self.seed_spread * self.rng.normal(size=(self.seeds, 1, 1))
        errors = (
            self.draw()
            + 0.5 * self.draw(self.seeds, 1)
            + jitter * self.draw(self.seeds, self.epochs)
        )
        outputs = size * (skills * self.truth + errors / math.hypot(1, 0.5, jitter))
        curves = [
            [merit(self.metric, s, self.data) for s in c] for c in self.score(outputs).tolist()
        ]
        kept = [own[np.argmax(curve)] for own, curve in zip(outputs, curves, strict=True)]

        def predictions():
            return [self.validation(own) if self.stored else None for own in kept]

        return [Fold(self.metric, self.data, curves, list(map(max, curves)), predictions)]

    def validation(self, outputs):
        if len(self.scales) > 1:
            outputs, y = (values.reshape(len(self.scales), -1).T for values in (outputs, self.y))
            return Validation(outputs, y, outputs, self.groups)
        answers = outputs if self.regression else (outputs > 0).astype(int)
        return Validation(np.c_[0 * outputs, outputs], self.y, answers, self.groups)


def ranked(networks):
    return sorted(networks, key=lambda folds: -sum(fold.mean for fold in folds))


def leaders(networks):
    winner, *rivals = ranked(networks)
    return find_leaders(winner, rivals.__getitem__, len(rivals))


def share(happens, **world):
    rng = np.random.default_rng(0)
    return np.mean([happens(World(rng, **world)) for _ in range(SWEEPS)])


def claims_a_lead(*networks):
    return leaders(networks) == (0, "behind")


WORLDS = [
    {},
    {"seeds": 2},
    {"metric": "val/loss"},
    {"metric": "val/rmse"},
    {"metric": "val/balanced_acc", "rare": 0.05},
    {"metric": "val/mae"},
    {"metric": "val/rmse", "scales": (1.0, 1.0, 50.0)},
    {"metric": "val/mae", "scales": (1.0, 3.0)},
    {"metric": "val/auc"},
    {"metric": "val/auc", "rare": 0.1},
    {"rows": 200, "group": 10},
    {"stored": False, "metric": "val/mae"},
    {"stored": False, "metric": "val/auc", "rare": 0.2},
    {"stored": False},
    {"stored": False, "metric": "val/rmse"},
    {"stored": False, "metric": "val/loss"},
    {"stored": False, "metric": "val/balanced_acc", "rare": 0.1},
]
SEEDS_MATTER = [{"rows": 1000, "seed_spread": 0.2, "seeds": seeds} for seeds in (2, 3, 5)]


@pytest.mark.parametrize("world", WORLDS + SEEDS_MATTER, ids=str)
def test_equal_networks_seldom_lead_each_other(world):
    assert share(lambda w: claims_a_lead(w.network(0.5), w.network(0.5)), **world) <= AT_MOST


@pytest.mark.parametrize("world", WORLDS, ids=str)
def test_a_known_lead_is_found(world):
    def found(w):
        good = w.network(4, size=0.25 if w.regression else 1)
        return compare(good, w.network(0)) == "behind"

    assert share(found, **world) >= 0.8


def test_a_network_that_jitters_between_epochs_gains_no_lead_by_it():
    def lead(w):
        return claims_a_lead(w.network(jitter=3), w.network(jitter=0.01))

    assert share(lead, epochs=30) <= AT_MOST


def test_among_many_equal_networks_none_is_called_worse():
    assert share(lambda w: leaders([w.network() for _ in range(12)]).tied < 11, seeds=2) <= AT_MOST


def test_pairing_finds_a_small_lead_between_networks_that_err_alike():
    def found(w):
        same_errors = int(w.rng.integers(2**32))
        pair = []
        for skill in (1.1, 1.0):
            w.rng = np.random.default_rng(same_errors)
            pair.append(w.network(skill))
        return compare(*pair) == "behind"

    assert share(found, rows=1000, seeds=3) > 0.8
    assert share(found, rows=1000, seeds=3, stored=False) < 0.2


@pytest.mark.parametrize("world", [w for w in WORLDS if w.get("metric") != "val/loss"], ids=str)
def test_the_baseline_is_beaten_by_signal_and_not_by_the_best_of_many_tries(world):
    def beaten(w, skill, size):
        networks = [w.network(skill, size=size if w.regression else 1) for _ in range(4)]
        return beats_baseline(ranked(networks)[0], [w.baseline], len(networks))

    world = world | {"seeds": 1, "epochs": 10}
    assert share(lambda w: beaten(w, 0, 0.05), **world) <= AT_MOST
    assert share(lambda w: beaten(w, 2.5, 0.4), **world) >= 0.8


@pytest.mark.parametrize(("skill", "low", "high"), [(0, 0, AT_MOST), (1, 0.8, 1)])
def test_folds_that_share_training_rows(skill, low, high):
    """Two nearest-mean classifiers, really cross-validated, each on inputs of its own."""

    def cross_validated(w, skill):
        x = w.rng.normal(size=(5, 40, 4)) + skill * w.truth[:, None] / 2
        means = (x * w.truth[:, None]).sum(1)
        outputs = np.einsum("fri,fi->fr", x, means.sum(0) - means)
        return [
            Fold(w.metric, w.data, [[score]], [score], lambda own=own: [w.validation(own)])
            for own, score in zip(outputs, w.score(outputs).tolist(), strict=True)
        ]

    def lead(w):
        return claims_a_lead(cross_validated(w, skill), cross_validated(w, 0))

    def beaten(w):
        return beats_baseline(cross_validated(w, skill), [0.5] * 5, 1)

    assert low <= share(lead, rows=40) <= high
    assert low <= share(beaten, rows=40) <= high


@pytest.mark.parametrize(("skill", "low", "high"), [(0, 0, AT_MOST), (0.5, 0.8, 1)])
def test_many_classes_with_a_few_rows_each(skill, low, high):
    y = np.repeat(np.arange(20), [1, 2, 2, 3] * 5)

    def network(w, skill):
        shared = np.where(w.rng.random(40) < skill, y, w.rng.integers(20, size=40))
        seeds = np.where(w.rng.random((3, 40)) < 0.8, shared, w.rng.integers(20, size=(3, 40)))
        best = [np.mean(np.bincount(y, answers == y) / np.bincount(y)) for answers in seeds]
        stored = [Validation(np.empty(40), y, answers) for answers in seeds]
        return [Fold("val/balanced_acc", w.data, [[score] for score in best], best, lambda: stored)]

    assert low <= share(lambda w: beats_baseline(network(w, skill), [1 / 20], 1), rows=40) <= high
    assert share(lambda w: claims_a_lead(network(w, skill), network(w, skill)), rows=40) <= AT_MOST


@pytest.mark.parametrize(("t", "level"), [(2.776445, 0.05), (4.604095, 0.01)])
def test_the_threshold_is_students_at_four_degrees_of_freedom(t, level):
    noise = [Variance(0.5, 2), Variance(0.5, 2)]
    assert exceeds(t + 1e-5, noise, level)
    assert not exceeds(t - 1e-5, noise, level)
