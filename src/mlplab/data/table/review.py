"""What to tell the user about one split, and when its scores would mean nothing."""

import numpy as np

from mlplab.data.splits import is_uneven
from mlplab.data.table.encoding import Fitted
from mlplab.data.table.examples import Examples
from mlplab.data.table.frame import Cells, Ints, Problems, Text
from mlplab.data.table.statistics import is_skewed, quantile, sample
from mlplab.errors import InputError
from mlplab.text import counted, listed, quoted

_ENOUGH = 5  # rows, to judge anything by


def review(
    examples: Examples, fitted: list[Fitted], rows: dict[str, Ints], keep: set[str]
) -> list[str]:
    if not any(one.feature.width for one in fitted):
        raise InputError("There is nothing to learn from: no column varies in the training rows")
    notes = _compare(examples, fitted, rows, keep) + _on_columns(fitted, rows)
    if examples.target.classes:
        return notes + _on_classes(examples.target.classes, examples.target.y, rows)
    for name, cells in zip(examples.target.names, examples.target.columns, strict=True):
        assert not isinstance(cells, Text)
        if is_skewed(sample(y := cells[rows["train"]]), float(y.std())):
            notes.append(
                f"the target {quoted(name)} has a long tail, so its largest rows decide the "
                "scores. Training on its logarithm often predicts better"
            )
    return notes


def _compare(
    examples: Examples, fitted: list[Fitted], rows: dict[str, Ints], keep: set[str]
) -> list[str]:
    """Within one file, a later period or another group may differ. Two files may be at odds."""
    train, test, target = rows["train"], rows["test"], examples.target
    if len(test) < _ENOUGH:
        return []
    two_files, problems, notes = len(examples.test_rows) > 0, Problems(), []
    for name, y in zip(target.names, target.columns, strict=True):
        if target.classes:
            found = _difference(y, train, test, 0.1 if two_files else 0.5)
            advice = "Check its spelling" if two_files else "Each class needs training rows too"
        else:
            may_drift = not two_files or examples.time is not None or name in keep
            found = None if may_drift else _difference(y, train, test, 0.9)
            advice = "Check its units, or name it in data.keep to use it as it is"
        if found:
            problems.append(
                f"The test rows cannot be scored. The target {quoted(name)} {found}. {advice}."
            )
    for feature, cells, _, _ in fitted:
        if feature.unused or not (found := _difference(cells, train, test, 0.9)):
            continue
        may_drift = examples.time is not None and not isinstance(cells, Text)
        if two_files and not may_drift and feature.kind != "date" and feature.name not in keep:
            problems.append(
                f"data.test_path: {quoted(feature.name)} {found}. Make the files agree, or name "
                "the column in data.drop, or in data.keep to use it as it is."
            )
        else:
            notes.append(f"{quoted(feature.name)} is unfamiliar in nearly all test rows")
    problems.check()
    return notes


def _difference(cells: Cells, train: Ints, test: Ints, share: float) -> str | None:
    """How the test rows differ, if over this share of them are unlike the training rows."""
    if isinstance(cells, Text):
        new = ~np.isin(cells.codes[test], cells.codes[train])
        if new.sum() <= max(1, share * len(test)):
            return None
        ours, theirs = (listed(cells.take(rows).levels, 4) for rows in (train, test[new]))
        return f"has {theirs} in {counted(new.sum(), 'test row')}, but {ours} in the training rows"
    seen, values = sample(cells[train]), cells[test]
    known, present = seen[~np.isnan(seen)], values[~np.isnan(values)]
    if not len(present):
        return "has no usable value in the test rows" if 2 * len(known) > len(seen) else None
    if not len(known) or len(present) < _ENOUGH:
        return None
    low, high = quantile(known, 0.01), quantile(known, 0.99)
    if ((present < low) | (present > high)).mean() <= share:
        return None
    return (
        f"is from {present.min():g} to {present.max():g} in the test rows, "
        f"but mostly from {low:g} to {high:g} in the training rows"
    )


def _on_columns(fitted: list[Fitted], rows: dict[str, Ints]) -> list[str]:
    unused, skewed, extreme, clipped, notes = [], [], [], [], []
    for feature, cells, _, _ in fitted:
        name = quoted(feature.name)
        if feature.unused:
            unused.append(name)
        elif isinstance(cells, Text):
            if (count := len(cells.take(rows["train"]).levels)) > feature.width:
                notes.append(
                    f"{name} has {count:,} categories in the training rows. The {feature.width:,} "
                    "most common get an input each. To tell more apart, give data.max_categories"
                )
        elif limits := feature.limits:
            beyond = cells[(cells < limits.low) | (cells > limits.high)]
            if len(far := beyond[limits.bulk.excludes(beyond)]):
                example = f", such as {far[0]:g}" if feature.kind == "number" else ""
                extreme.append(f"{name} ({counted(len(far), 'cell')}{example})")
            if len(beyond) > len(far):
                clipped.append(f"{name} ({counted(len(beyond) - len(far), 'cell')})")
            if feature.logarithm:
                skewed.append(name)
    found = {
        "no effect, being constant in the training rows": unused,
        "extreme values, replaced by ordinary ones": extreme,
        "values well outside the training range, clipped": clipped,
        "skewed, so also given as a logarithm": skewed,
    }
    return [f"{what}: {listed(names, 8, str)}" for what, names in found.items() if names] + notes


def _on_classes(classes: list[str], y: Ints, rows: dict[str, Ints]) -> list[str]:
    train, val, test = (np.bincount(y[index], minlength=len(classes)) for index in rows.values())

    def named(chosen: np.ndarray) -> str:
        return listed([classes[i] for i in np.flatnonzero(chosen)])

    uneven = is_uneven(y[np.concatenate([rows["train"], rows["val"]])])
    if uneven and np.count_nonzero(val) == 1 and (absent := (val == 0) & (train > 0)).any():
        raise InputError(
            f"No validation row has the class {named(absent)}, which has "
            f"{counted((train + val + test)[absent].sum(), 'row')} in all. Always answering "
            f"{named(val > 0)} would get a perfect score. Use fewer data.folds or a larger "
            "data.val_fraction, or train without validation with data.val_fraction=0."
        )
    found = {
        "classes found only in the test rows": (train + val == 0) & (test > 0),
        "classes with no training row": (train == 0) & (val > 0),
        "classes with no validation row, which its scores leave out": (val == 0) & val.any(),
        "classes with no test row, which its scores leave out": (test == 0) & test.any(),
        "classes with under 5 validation rows, which make val/balanced_acc noisy": (
            (val > 0) & (val < _ENOUGH) & uneven
        ),
    }
    return [f"{what}: {named(chosen)}" for what, chosen in found.items() if chosen.any()]
