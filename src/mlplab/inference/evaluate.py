"""A model's metrics on labelled data."""

import math
from collections import Counter
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from mlplab import scores
from mlplab.data.npz import Npz
from mlplab.data.table.frame import Frame, Spelling, Text, as_text, fold
from mlplab.data.table.parse.categories import Matching
from mlplab.data.table.parse.numbers import parse_number
from mlplab.errors import InputError
from mlplab.inference.held_out import split_outputs
from mlplab.inference.inputs import arrays_in, as_batch, is_table, takes_images
from mlplab.inference.predict import check_finite, numbers_in, read_points, target_names
from mlplab.inference.predict_images import Images
from mlplab.inference.predictor import Predictor
from mlplab.inference.stored_data import StoredData
from mlplab.inference.table_rows import TableRows
from mlplab.objective import Classification, Regression
from mlplab.runs.metrics import Metrics
from mlplab.text import counted, listed, quoted


class Evaluation(NamedTuple):
    rows: int  # that were scored
    metrics: Metrics
    by_target: dict[str, Metrics]  # where a regression has several
    unknown_labels: dict[str, int]  # the rows with each label that training never saw
    notes: list[str]


class Answered(NamedTuple):
    """A model's outputs beside the labels, as a file gives them."""

    outputs: Tensor
    labels: Text | np.ndarray  # classes by name, or [rows, targets] with NaN for a missing value
    notes: list[str]


def evaluate_test_split(model: Predictor, data: StoredData) -> Evaluation:
    if not model.info.rows["test"]:
        raise InputError("This model has no test rows. Name a labelled file to evaluate it on.")
    truth = model.objective.truth(data.of(model.members[0].trial).splits.rows["test"].y).numpy()
    outputs = split_outputs(model, data, "test").numpy()
    if isinstance(model.objective, Regression):
        return _score_values(model, model.objective, outputs, truth, [])
    return Evaluation(len(truth), _defined(model.objective.evaluate(outputs, truth)), {}, {}, [])


@torch.inference_mode()
def evaluate_file(model: Predictor, path: Path, spelling: Spelling, invert: bool) -> Evaluation:
    if invert and not path.is_dir():
        raise InputError("--invert is for image files")
    if is_table(model.info):
        outputs, labels, notes = _from_table(model, path, spelling)
    elif path.suffix.lower() == ".npz":
        outputs, labels, notes = _from_arrays(model, path)
    elif takes_images(model.info):
        outputs, labels, notes = _from_folders(model, path, invert)
    else:
        outputs, labels, notes = _from_points(model, path, spelling)
    check_finite(outputs)
    own = model.data_settings.get("path")
    # A file with a test set of its own has given only that.
    if own and path.resolve() == Path(own).resolve() and len(outputs) > model.info.rows["test"]:
        notes.append("this is the data that the model was trained on, so the scores flatter it")
    if isinstance(model.objective, Regression):
        return _score_values(model, model.objective, outputs.numpy(), np.asarray(labels), notes)
    assert isinstance(model.objective, Classification)
    truth, names = _class_numbers(as_text(labels), model, spelling, notes)
    return _score_classes(model.objective, outputs.numpy(), truth, names, notes)


def _from_table(model: Predictor, path: Path, spelling: Spelling) -> Answered:
    targets = target_names(model.info)
    rows = TableRows(path, model.infos, spelling, targets if model.classes else [])
    names = [rows.frame.find(name, "evaluate needs the target") for name in targets]
    return Answered(model.mean(rows.encode), _labels(model, rows.frame, names), rows.notes())


def _from_points(model: Predictor, path: Path, spelling: Spelling) -> Answered:
    """A table for a model whose inputs have no names: the inputs in order, and then the labels."""
    frame, width = read_points(path, spelling), model.info.stored_inputs
    names, targets = list(frame.columns), 1 if model.classes else model.objective.outputs
    if len(names) != width + targets:
        raise InputError(
            f"{path} has {counted(len(names), 'column')}. It needs {width + targets}: the model's "
            f"{counted(width, 'input')} in order, and then {counted(targets, 'target')}."
        )
    frame = frame.take(np.flatnonzero(~frame.empty_rows()))
    x = as_batch(numbers_in(frame, names[:width]), model.info, path)
    return Answered(model.mean(lambda _: x), _labels(model, frame, names[width:]), frame.notes)


def _labels(model: Predictor, frame: Frame, names: list[str]) -> Text | np.ndarray:
    return as_text(frame.columns[names[0]]) if model.classes else numbers_in(frame, names)


def _from_folders(model: Predictor, folder: Path, invert: bool) -> Answered:
    if not (folder.is_dir() and model.classes):
        raise InputError(
            f"{folder}: this model is evaluated on a .npz file"
            + (", or on a folder with a folder of images for each class" if model.classes else "")
        )
    images = Images([folder], model.info, invert)
    places = [Path(file).relative_to(folder).parts for file in images.files]
    if loose := [place[0] for place in places if len(place) == 1]:
        raise InputError(
            f"{folder} needs a folder for each class, such as {model.classes[0]}/1.png. "
            f"These images are in none: {listed(loose, 3)}"
        )
    outputs = torch.cat([model(x) for x in images.batches()])
    return Answered(outputs, Text.of(place[0] for place in places), images.notes())


def _from_arrays(model: Predictor, path: Path) -> Answered:
    file = Npz(path)
    (x_name, y_name), notes = arrays_in(file, model.data_settings, labelled=True)
    x, y = as_batch(file.read(x_name), model.info, path), np.atleast_1d(file.read(y_name))
    found, columns = list(y.shape), math.prod(y.shape[1:])
    y = y.reshape(len(y), columns)
    if model.classes and columns > 1 and np.isin(y, [0, 1]).all():
        y = y.argmax(1)[:, None]  # one-hot
    wanted = (len(x), 1 if model.classes else model.objective.outputs)
    if y.shape != wanted or y.dtype.kind not in ("buifUS" if model.classes else "buif"):
        what = "labels" if model.classes else "numbers"
        raise InputError(
            f"{path}: {y_name} is {y.dtype} of shape {found}, and must hold {list(wanted)} {what}"
        )
    outputs = model.mean(lambda _: x)
    if not model.classes:
        return Answered(outputs, y.astype(float), notes)
    y = np.char.decode(y, errors="replace") if y.dtype.kind == "S" else y
    text = Text.of(y[:, 0].astype(str).tolist())
    known = {str(i): name for i, name in enumerate(file.label_names())}
    text = text.map(lambda label: known.get(fold(label), label))
    return Answered(outputs, text, notes)


def _class_numbers(
    labels: Text, model: Predictor, spelling: Spelling, notes: list[str]
) -> tuple[np.ndarray, list[str]]:
    """-1 for a row with no label. The names are the classes, and then any labels that are new."""
    names = list(model.classes or [])
    spelling = replace(
        spelling, missing=(*spelling.missing, *model.info.details.get("missing", []))
    )
    matching = Matching(cased=len(set(map(fold, names))) < len(names))

    def key(label: str) -> str | float:
        """Equal for the spellings of one label, such as Yes and yes, or 0.50 and 0,5."""
        numbers = [parse_number(label, "point"), parse_number(label, "comma")]
        text = matching.key(label, spelling)
        return next(filter(math.isfinite, numbers), text) if text else ""

    known: dict[str | float, int] = {key(name): i for i, name in enumerate(names)} | {"": -1}
    exact = {name: i for i, name in enumerate(names)}  # a class may be called NA, or 01 beside 1
    found = set(map(key, labels.levels))
    all_words = all(isinstance(name, str) for name in known)
    if not is_table(model.info) and all_words and found <= set(range(len(names))):
        known = {i: i for i in range(len(names))}
        notes.append(f"took the labels for class numbers, so that 0 is {quoted(names[0])}")
    numbers = []
    for label in map(str.strip, labels.levels):
        if label not in exact and key(label) not in known:
            known[key(label)] = len(names)
            names.append(label)
        numbers.append(exact[label] if label in exact else known[key(label)])
    return np.array(numbers, int)[labels.codes], names


def _score_classes(
    objective: Classification,
    outputs: np.ndarray,
    truth: np.ndarray,
    names: list[str],
    notes: list[str],
) -> Evaluation:
    labelled = _labelled_rows(truth >= 0, notes)
    outputs, truth = outputs[labelled], truth[labelled]
    new = truth >= objective.outputs
    unknown = Counter(names[number] for number in truth[new].tolist())
    if new.all():
        raise InputError(
            f"None of the labels is a class of this model. They are {listed(list(unknown))}, and "
            f"its classes are {listed(objective.classes)}."
        )
    metrics = objective.evaluate(outputs[~new], truth[~new])
    if unknown:
        answers = objective.decide(outputs)
        metrics["acc"] = scores.accuracy(answers, truth)
        metrics["balanced_acc"] = scores.balanced_accuracy(answers, truth)
        if objective.outputs == 2:  # this F1 is still that of the second class alone
            metrics["f1"] = scores.f1(answers, np.where(new, 1 - answers, truth), 2)
        else:
            metrics["f1"] = scores.f1(answers, truth, len(names))
        notes.append(
            f"{counted(unknown.total(), 'row')} with a label that training never saw: "
            f"{listed(list(unknown))}. They count as wrong in acc, balanced_acc and f1, and are "
            "left out of the other metrics, which need a probability"
        )
    return Evaluation(len(truth), _defined(metrics), {}, dict(unknown), notes)


def _score_values(
    model: Predictor, objective: Regression, outputs: np.ndarray, y: np.ndarray, notes: list[str]
) -> Evaluation:
    outputs, y = outputs.reshape(-1, objective.outputs), y.reshape(-1, objective.outputs)
    labelled = _labelled_rows(np.isfinite(y).all(1), notes)
    outputs, y = outputs[labelled], y[labelled]
    by_target = {}
    for i, name in enumerate(target_names(model.info) if objective.outputs > 1 else []):
        alone = Regression((objective.offset[i],), (objective.scale[i],))
        by_target[name] = _defined(alone.evaluate(outputs[:, i], y[:, i]))
    return Evaluation(len(y), _defined(objective.evaluate(outputs, y)), by_target, {}, notes)


def _labelled_rows(labelled: np.ndarray, notes: list[str]) -> np.ndarray:
    if not labelled.any():
        raise InputError("No row has a target, so there is nothing to score. Use mlplab predict.")
    if count := int((~labelled).sum()):
        notes.append(f"left out {counted(count, 'row')} with no target")
    return labelled


def _defined(metrics: dict[str, float]) -> Metrics:
    return {name: float(value) if math.isfinite(value) else None for name, value in metrics.items()}
