"""Predictions as CSV that is safe to open in a spreadsheet."""

import re
from typing import cast

import numpy as np

from mlplab.inference.predict import Predictions
from mlplab.inference.predictor import Predictor
from mlplab.objective import Classification
from mlplab.text import inert


def to_csv(found: Predictions, model: Predictor) -> str:
    outputs, classes = found.outputs.numpy(), model.classes
    if classes is None:
        header, lines = ["prediction"], outputs.astype(np.float32).astype(str).tolist()
    else:
        header = ["prediction", *(_cell(f"p_{name}") for name in classes)]
        forms = [_cell(name).replace("%", "%%") + ",%.6g" * len(classes) for name in classes]
        answers = cast(Classification, model.objective).decide(outputs)
        rows = zip(answers.tolist(), map(np.ndarray.tolist, outputs), strict=True)
        lines = [forms[best] % tuple(row) for best, row in rows]
    for row in [] if found.empty is None else np.flatnonzero(found.empty):
        lines[row] = "," * (len(header) - 1) or '""'
    if found.files is not None:
        header = ["file", *header]
        lines = [f"{_cell(file)},{line}" for file, line in zip(found.files, lines, strict=True)]
    return "\n".join([",".join(header), *lines, ""])


def _cell(text: str) -> str:
    text = inert(text)
    text = text.encode(errors="backslashreplace").decode()  # a file's name may be any bytes
    return '"' + text.replace('"', '""') + '"' if re.search(r'[",\r\n]', text) else text
