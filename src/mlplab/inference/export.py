"""A loaded model as one ONNX file, which onnxruntime has been seen to agree with."""

import copy
import importlib.util
import json
import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import metadata
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from mlplab.errors import InputError
from mlplab.inference.inputs import is_table
from mlplab.inference.predictor import Predictor
from mlplab.objective import Classification
from mlplab.runs.output import write_output

OPSET = 18
TOLERANCE = 1e-3  # of a probability, or of the target's standard deviation
_MOST_WEIGHTS = 500_000_000  # one protobuf message holds 2 GiB
_CHECKED_BATCHES = 1, 5, 250


class Exported(NamedTuple):
    input: str  # name, type and shape
    output: str
    difference: float  # the largest between onnxruntime and torch


def export_onnx(model: Predictor, path: str | Path) -> Exported:
    """Writes nothing unless onnxruntime gives the model's own answers."""
    path = Path(path)
    _check_possible(model, path)
    content = _convert(model)
    exported = _compare(model, content)
    write_output(path, content)
    return exported


def _check_possible(model: Predictor, path: Path) -> None:
    if is_table(model.info):
        raise InputError(
            "A table's model cannot be exported: it reads text, dates and missing values with "
            "mlplab's own code, which ONNX cannot hold. Use `mlplab predict` or `mlplab.load`."
        )
    if path.suffix.lower() != ".onnx":
        raise InputError(f"{path}: the file's name must end in .onnx")
    needed = "onnx", "onnxscript", "onnxruntime"
    if missing := [name for name in needed if not importlib.util.find_spec(name)]:
        raise InputError(
            f"Exporting needs mlplab's onnx extra. To add it: pip install {' '.join(missing)}"
        )
    if (count := sum(weight.numel() for weight in model.parameters())) > _MOST_WEIGHTS:
        raise InputError(f"The model has {count:,} weights; one ONNX file holds {_MOST_WEIGHTS:,}")


def _convert(model: Predictor) -> bytes:
    from onnxscript.ir.passes.common import ClearMetadataAndDocStringPass

    try:
        with _quiet_exporter():
            program = torch.onnx.export(
                copy.deepcopy(model).float(),  # onnxruntime lacks several float64 kernels
                (_probe(model, rows=2),),
                input_names=["input"],
                output_names=[model.info.objective.output_name],
                dynamic_shapes=({0: torch.export.Dim("rows")},),
                opset_version=OPSET,
                dynamo=True,
                verbose=False,
            )
    except torch.onnx.OnnxExporterError as error:
        cause = str(error.__cause__ or error).strip().partition("\n")[0]
        raise InputError(f"torch cannot convert this model to ONNX: {cause}") from None
    assert program is not None
    ClearMetadataAndDocStringPass()(program.model)  # stack traces, with this machine's paths
    program.model.metadata_props["mlplab"] = metadata.version("mlplab")
    if model.classes:
        program.model.metadata_props["classes"] = json.dumps(model.classes, ensure_ascii=False)
    if isinstance(model.objective, Classification) and model.objective.weights:
        program.model.metadata_props["decision_weights"] = json.dumps(model.objective.weights)
    return program.model_proto.SerializeToString()


def _compare(model: Predictor, content: bytes) -> Exported:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4
    differences = []
    try:
        session = onnxruntime.InferenceSession(content, options, ["CPUExecutionProvider"])
        for rows in _CHECKED_BATCHES:
            x = _probe(model, rows)
            [found] = session.run(None, {"input": x.numpy()})
            differences.append((torch.tensor(found) - model(x)).abs().max())
    except Exception as error:  # onnxruntime's errors have no base class of their own
        raise InputError(f"onnxruntime cannot run the converted model: {error}") from None
    difference = float(torch.stack(differences).max())
    if not difference <= TOLERANCE * np.max(model.info.target_scale):
        raise InputError(
            f"onnxruntime's answers differ from the model's by up to {difference:.2g}, "
            "so nothing was written"
        )
    ends = (
        f"{end.name}: {end.type[7:-1]} [{', '.join(map(str, end.shape))}]"
        for end in (*session.get_inputs(), *session.get_outputs())
    )
    return Exported(next(ends), next(ends), difference)


def _probe(model: Predictor, rows: int) -> Tensor:
    """Random inputs on the training data's scale."""
    member, generator = model.members[0], torch.Generator().manual_seed(rows)
    shape = [rows, *model.info.input_shape]
    if member.info.pixels:
        # Faint images too: on bright noise alone, most probabilities are 0 or 1.
        brightness = torch.linspace(255, 0, rows).view(-1, *[1] * (len(shape) - 1))
        return (torch.rand(shape, generator=generator) * brightness).to(torch.uint8)
    scaling = member.preprocess
    return torch.randn(shape, generator=generator) * scaling.scale + scaling.offset


@contextmanager
def _quiet_exporter() -> Iterator[None]:
    before = logging.root.manager.disable
    logging.disable(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logging.disable(before)
