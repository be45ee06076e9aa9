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
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from mlplab.errors import InputError
from mlplab.inference.inputs import is_table
from mlplab.inference.predict import target_names
from mlplab.inference.predictor import Predictor
from mlplab.inference.table_rows import TableRows
from mlplab.objective import Classification
from mlplab.runs.output import write_output

if TYPE_CHECKING:
    from onnx import ModelProto

OPSET = 18
TABLE_OPSET = 20  # the first that can match text against a pattern
TOLERANCE = 1e-3  # of a probability, or of the target's standard deviation
_MOST_WEIGHTS = 500_000_000  # one protobuf message holds 2 GiB
_CHECKED_BATCHES = 1, 5, 250


class Exported(NamedTuple):
    inputs: list[str]  # each one's name, type and shape
    output: str
    difference: float  # the largest between onnxruntime and torch
    notes: list[str]


def export_onnx(model: Predictor, path: str | Path) -> Exported:
    """Writes nothing unless onnxruntime gives the model's own answers."""
    path, notes = Path(path), []
    _check_possible(model, path)
    single = copy.deepcopy(model).float()  # onnxruntime lacks several float64 kernels
    if is_table(model.info):
        from mlplab.inference.export_table import TableNetwork, with_named_inputs

        network = TableNetwork(single).eval()
        cells = torch.zeros(2, len(network.cells), dtype=torch.float64)
        converted = with_named_inputs(_convert(network, cells, model, TABLE_OPSET), network)
        notes = network.notes()
    else:
        converted = _convert(single, _random_inputs(model, rows=2), model, OPSET)
    converted.ClearField("metadata_props")
    for key, value in _about(model).items():
        converted.metadata_props.add(key=key, value=value)
    content = converted.SerializeToString()
    exported = _compare(model, content, notes)
    write_output(path, content)
    return exported


def _check_possible(model: Predictor, path: Path) -> None:
    if path.suffix.lower() != ".onnx":
        raise InputError(f"{path}: the file's name must end in .onnx")
    needed = "onnx", "onnxscript", "onnxruntime"
    if missing := [name for name in needed if not importlib.util.find_spec(name)]:
        raise InputError(
            f"Exporting needs mlplab's onnx extra. To add it: pip install {' '.join(missing)}"
        )
    if (count := sum(weight.numel() for weight in model.parameters())) > _MOST_WEIGHTS:
        raise InputError(f"The model has {count:,} weights; one ONNX file holds {_MOST_WEIGHTS:,}")


def _convert(network: nn.Module, example: Tensor, model: Predictor, opset: int) -> "ModelProto":
    from onnxscript.ir.passes.common import ClearMetadataAndDocStringPass

    try:
        with _quiet_exporter():
            program = torch.onnx.export(
                network,
                (example,),
                input_names=["input"],
                output_names=[model.info.objective.output_name],
                dynamic_shapes=({0: torch.export.Dim("rows")},),
                opset_version=opset,
                dynamo=True,
                verbose=False,
            )
    except torch.onnx.OnnxExporterError as error:
        cause = str(error.__cause__ or error).strip().partition("\n")[0]
        raise InputError(f"torch cannot convert this model to ONNX: {cause}") from None
    assert program is not None
    ClearMetadataAndDocStringPass()(program.model)  # stack traces, with this machine's paths
    return program.model_proto


def _about(model: Predictor) -> dict[str, str]:
    about = {"mlplab": metadata.version("mlplab")}
    if isinstance(model.objective, Classification):
        about["classes"] = json.dumps(model.classes, ensure_ascii=False)
        if model.objective.weights:
            about["decision_weights"] = json.dumps(model.objective.weights)
    elif model.objective.outputs > 1:
        about["targets"] = json.dumps(target_names(model.info), ensure_ascii=False)
    return about


def _compare(model: Predictor, content: bytes, notes: list[str]) -> Exported:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4
    feeds, expected = zip(*(_probe(model, rows) for rows in _CHECKED_BATCHES), strict=True)
    try:
        session = onnxruntime.InferenceSession(content, options, ["CPUExecutionProvider"])
        found = np.concatenate([session.run(None, feed)[0] for feed in feeds])
    except Exception as error:  # onnxruntime's errors have no base class of their own
        raise InputError(f"onnxruntime cannot run the converted model: {error}") from None
    differences = abs(found - torch.cat(expected).numpy())
    if not (differences <= TOLERANCE * np.array(model.info.target_scale)).all():
        raise InputError(
            f"onnxruntime's answers differ from the model's by up to {differences.max():.2g}, "
            "so nothing was written"
        )
    *inputs, output = (
        f"{end.name}: {end.type[7:-1]} [{', '.join(map(str, end.shape))}]"
        for end in (*session.get_inputs(), *session.get_outputs())
    )
    return Exported(inputs, output, float(differences.max()), notes)


def _probe(model: Predictor, rows: int) -> tuple[dict[str, np.ndarray], Tensor]:
    """Random inputs for onnxruntime, and the model's own answers to them."""
    if not is_table(model.info):
        x = _random_inputs(model, rows)
        return {"input": x.numpy()}, model(x)
    from mlplab.inference.export_table import probe_columns

    table, feed = probe_columns(model, rows)
    return feed, model.mean(TableRows(table, model.infos).encode)


def _random_inputs(model: Predictor, rows: int) -> Tensor:
    """On the training data's scale."""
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
