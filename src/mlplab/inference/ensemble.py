"""Choosing a blend from a sweep's validation predictions. Needs no torch where those are stored."""

import math
import shlex
from collections import defaultdict
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from mlplab.errors import InputError
from mlplab.inference.blend import BLEND, Blend, Ingredient, finished_names
from mlplab.inference.stored_data import StoredData
from mlplab.objective import Regression
from mlplab.runs.files import write_document
from mlplab.runs.metrics import Metrics
from mlplab.runs.ranking import REPEAT_KEYS, contests, repeat_of, winning_trials
from mlplab.runs.run import Run
from mlplab.runs.trial import Trial
from mlplab.runs.validation import Validation, read_validation
from mlplab.seeds import Stream
from mlplab.terminal import short_path
from mlplab.text import aligned, counted, measurement, setting, some

STEPS = 40  # of the greedy search
PARTS = 5  # of the validation rows, to cross-validate that search
MAX_CANDIDATES = 100  # from the top of the leaderboard

RowLoss = Callable[[np.ndarray], np.ndarray]


class Candidate(NamedTuple):
    """What one configuration says of the validation rows of all folds, averaged over its seeds."""

    shares: dict[str, float]  # of each trial. Folds count equally, whatever their seeds.
    trial: Trial  # the first
    decoded: np.ndarray  # [rows, outputs]: probabilities, or values in the targets' own units
    truth: np.ndarray
    groups: np.ndarray  # equal for rows that are not independent


def choose_and_store_blend(run: Run, trials: list[Trial], *, trust: bool = False) -> list[str]:
    """Returns the lines to print. `trust` matters only where predictions must be computed."""
    winning_trials(trials)  # says why, if the trials cannot be ranked
    ranked = [configuration.without_reruns() for configuration in contests(trials)[0]]
    finished = [found.trials for found in ranked if found.status == "finished"]
    alike = [repeats for repeats in finished if _same_inputs(repeats[0], finished[0][0])]
    notes = []
    if others := len(finished) - len(alike):
        count = counted(others, "configuration")
        notes.append(f"Left out {count} whose inputs have another shape than the winner's.")
    if len(alike) < 2:
        return [
            *notes,
            "There is nothing to blend: that takes at least two finished configurations. "
            "The seeds and folds of one are always averaged.",
        ]
    data = StoredData(trust=trust)
    candidates = [_candidate(repeats, data) for repeats in alike[:MAX_CANDIDATES]]
    blend = _choose(candidates, finished_names(trials))
    write_document(run.folder / BLEND, blend)
    record = candidates[0].trial.record
    scoring = f"Score it on the test rows: mlplab evaluate {shlex.quote(short_path(run.folder))}"
    return [
        *notes,
        *summary(blend, [record.config["monitor"], record.data.monitor, "val/loss"]),
        "",
        f"Stored in {short_path(run.folder / BLEND)}. predict, evaluate and export now use it; "
        "--no-blend gives the winner.",
        *([scoring] if record.data.rows["test"] else []),
    ]


def greedy_weights(terms: np.ndarray, loss: RowLoss) -> np.ndarray:
    """Each step adds the candidate that helps most, even one already in. The best step is kept."""
    total, counts = np.zeros_like(terms[0]), np.zeros(len(terms))
    least, weights = math.inf, counts
    for step in range(1, STEPS + 1):
        losses = [loss((total + own) / step).mean(dtype=np.float64) for own in terms]
        best = int(np.argmin(losses))
        total += terms[best]
        counts[best] += 1
        if losses[best] < least * (1 - 1e-6):  # a gain within rounding is not worth a network
            least, weights = losses[best], counts / step
    return weights


def _same_inputs(one: Trial, other: Trial) -> bool:
    """Images of two sizes share a leaderboard, but a model takes one tensor. Tables go by name."""
    first, second = one.record.data, other.record.data
    return "columns" in first.details or first.input_shape == second.input_shape


def _choose(candidates: list[Candidate], finished: list[str]) -> Blend:
    winner = candidates[0]
    for other in candidates:
        _check_same_rows(winner, other)
    terms, loss = _loss_terms([candidate.decoded for candidate in candidates], winner)
    weights = greedy_weights(terms, loss)
    used = [i for i in np.argsort(-weights, kind="stable") if weights[i]]

    unseen, parts = np.zeros_like(winner.decoded), _parts(winner.groups)
    for part in np.unique(parts):
        without = greedy_weights(terms.compress(parts != part, axis=1), loss)
        unseen[parts == part] = _mix(candidates, without)[parts == part]

    def scores(decoded: np.ndarray, like: Candidate) -> Metrics:
        objective = like.trial.record.data.objective.under(like.trial.config)
        found = objective.evaluate(decoded, winner.truth)
        found["loss"] = float(loss(_loss_terms([decoded], winner)[0]).mean(dtype=np.float64))
        return {f"val/{name}": v if math.isfinite(v) else None for name, v in found.items()}

    return Blend(
        ingredients=[_ingredient(candidates[i], weights[i]) for i in used],
        finished=finished,
        candidates=len(candidates),
        rows=len(winner.truth),
        winner=scores(winner.decoded, winner),
        fitted=scores(_mix(candidates, weights), candidates[used[0]]),
        cross_validated=scores(unseen, candidates[used[0]]),
    )


def _loss_terms(decoded: list[np.ndarray], like: Candidate) -> tuple[np.ndarray, RowLoss]:
    """All that the loss needs of each prediction, in a form that blends as predictions do."""
    objective, truth = like.trial.record.data.objective, like.truth
    if isinstance(objective, Regression):
        errors = [(values - truth) / objective.scale for values in decoded]
        return np.array(errors, np.float32), np.square
    of_the_truth = [probabilities[np.arange(len(truth)), truth] for probabilities in decoded]
    return np.maximum(of_the_truth, np.finfo(np.float32).eps), lambda p: -np.log(p)


def _mix(candidates: list[Candidate], weights: np.ndarray) -> np.ndarray:
    pairs = zip(weights.tolist(), candidates, strict=True)
    return np.sum([weight * candidate.decoded for weight, candidate in pairs if weight], 0)


def _parts(groups: np.ndarray) -> np.ndarray:
    """A part for each row, drawn at random for each group."""
    distinct, index = np.unique(groups, return_inverse=True)
    if len(distinct) < 2:
        raise InputError("A blend cannot be chosen on a single validation row, or a single group")
    return Stream(0, "blend").permutation(len(distinct))[index] % PARTS


def _candidate(trials: list[Trial], data: StoredData) -> Candidate:
    folds = defaultdict(list)
    for trial in trials:
        folds[repeat_of(trial.record)[1] or 0].append(trial)
    shares: dict[str, float] = {}
    decoded, truth, groups = [], [], []
    for _, seeds in sorted(folds.items()):
        shares |= {trial.name: 1 / (len(folds) * len(seeds)) for trial in seeds}
        found = [read_validation(trial) or data.validation(trial) for trial in seeds]
        pairs = [_decode(*pair) for pair in zip(seeds, found, strict=True)]
        decoded.append(np.mean([outputs for outputs, _ in pairs], 0))
        truth.append(pairs[0][1])
        groups.append(found[0].groups)
    y = np.concatenate(truth)
    known = [group for group in groups if group is not None]
    units = np.concatenate(known) if known else np.arange(len(y))
    return Candidate(shares, trials[0], np.concatenate(decoded), y, units)


def _decode(trial: Trial, found: Validation) -> tuple[np.ndarray, np.ndarray]:
    """The outputs and the truth. Each fold scales a regression's targets in its own way."""
    objective, outputs = trial.record.data.objective, found.outputs
    if outputs.shape[1:] != (objective.outputs,) or not np.isfinite(outputs).all():
        raise InputError(f"{trial.folder}: its validation predictions are not usable")
    if isinstance(objective, Regression):
        scale, offset = np.array(objective.scale), np.array(objective.offset)
        return outputs * scale + offset, found.y.reshape(outputs.shape) * scale + offset
    powers = np.exp(outputs - outputs.max(1, keepdims=True))
    return powers / powers.sum(1, keepdims=True), found.y


def _check_same_rows(one: Candidate, other: Candidate) -> None:
    rounding = 1e-3 * one.truth.std(0)
    if one.decoded.shape != other.decoded.shape or (abs(one.truth - other.truth) > rounding).any():
        raise InputError(
            f"Trials {one.trial.name} and {other.trial.name} were validated on different rows, "
            "so they cannot be blended"
        )


def _ingredient(candidate: Candidate, weight: float) -> Ingredient:
    swept = candidate.trial.record.swept
    return Ingredient(
        settings={key: value for key, value in swept.items() if key not in REPEAT_KEYS},
        trials={name: weight * share for name, share in candidate.shares.items()},
    )


def summary(blend: Blend, metrics: list[str]) -> list[str]:
    members = [["weight", "trials", "settings"]]
    for part in blend.ingredients:
        settings = " ".join(f"{key}={setting(value)}" for key, value in part.settings.items())
        members.append([f"{part.weight:.3f}", some(list(part.trials)), settings])
    names = list(dict.fromkeys(metrics))
    figures = [["", *names]]
    for label, found in {
        "The winner alone": blend.winner,
        "The blend, on the rows that chose it (optimistic)": blend.fitted,
        "The blend, cross-validated": blend.cross_validated,
    }.items():
        values = (found.get(name) for name in names)
        figures.append([label, *("-" if v is None else measurement(v) for v in values)])
    return [
        f"Chose {blend.describe()} from {blend.candidates}, by the loss on "
        f"{counted(blend.rows, 'validation row')}:",
        *aligned(members),
        "",
        *aligned(figures),
        blend.gain(),
    ]
