"""What the report's figures and `mlplab plot` read from a configuration."""

from collections.abc import Iterable, Sequence

import numpy as np

from mlplab.analysis.leaderboard.entry import Entry
from mlplab.analysis.leaderboard.levels import SIZES, spelt
from mlplab.figures.scales import Measure, SettingAxis
from mlplab.monitors import higher_is_better
from mlplab.runs.metrics import diverged
from mlplab.runs.trial import Result, Setting

WIDTH, DEPTH = "model.width", "model.depth"
WATCHED = ("gradient_norm", "units")  # how the tags that only TensorBoard files hold begin


def measure(metric: str) -> Measure:
    """A gradient's norm is drawn as an error is: on a log axis, if it spans enough."""
    return Measure(metric, higher_is_better(metric) and not metric.startswith("gradient_norm"))


def unseen_keys(keys: Iterable[str], entries: Sequence[Entry], shown: Iterable[str]) -> list[str]:
    """Those of `keys` that differ between the entries, and that a figure of `shown` hides."""
    keys, shown = list(keys), set(shown)
    if SIZES in shown:
        shown |= {WIDTH, DEPTH}
    elif shown & {WIDTH, DEPTH} and SIZES in keys and all(e.value(WIDTH) for e in entries):
        keys = list(dict.fromkeys([*keys, WIDTH, DEPTH]))
        shown.add(SIZES)
    hidden = [key for key in keys if key not in shown]
    return [key for key in hidden if len({entry.value(key) for entry in entries}) > 1]


def setting_axis(name: str, values: Sequence[Setting]) -> SettingAxis:
    """`values` are in their order."""
    numbers = [v for v in values if isinstance(v, int | float) and not isinstance(v, bool)]
    numeric = len(numbers) == len(values)
    return SettingAxis(name, [spelt(value) for value in values], numbers if numeric else None)


def watched_results(entry: Entry) -> list[Result]:
    """With what watching logged: at its epochs in the history, and its last in the metrics."""
    from mlplab.runs.curves import logged_scalars

    results = []
    for trial, result in zip(entry.counted.trials, entry.counted.results, strict=True):
        logged = logged_scalars(trial.events, WATCHED)
        history = [own | logged.get(epoch, {}) for epoch, own in enumerate(result.history, 1)]
        metrics = result.metrics | (logged[max(logged)] if logged else {})
        results.append(result.model_copy(update={"history": history, "metrics": metrics}))
    return results


def histories(results: Iterable[Result], metric: str) -> np.ndarray:
    """[results, epochs], for as long as all of them ran. An epoch that diverged is NaN."""
    found = [result.history for result in results]
    epochs = min(map(len, found), default=0)
    values = [[None if diverged(m) else m.get(metric) for m in own[:epochs]] for own in found]
    return np.array(values, dtype=float).reshape(len(found), epochs)
