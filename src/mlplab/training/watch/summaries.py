"""Histograms, pictures, text and graphs for TensorBoard, whose own writers are slow to import."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from tensorboard.compat.proto.graph_pb2 import GraphDef
from tensorboard.compat.proto.summary_pb2 import DataClass, HistogramProto, Summary, SummaryMetadata
from tensorboard.util.tensor_util import make_tensor_proto
from torch import Tensor

from mlplab.figures import pixels
from mlplab.objective import Classification
from mlplab.text import markdown_table, measurement, printable

_SAMPLES, _CLASSES = 12, 40
_BUCKETS = 30  # as many as TensorBoard draws


def histogram(tag: str, values: Tensor) -> Summary.Value:
    """`values` must be finite."""
    values = values.detach().flatten().float()
    low, high = map(float, values.aminmax())
    if high - low < max(1e-30, 1e-5 * abs(low)):  # equal values would give buckets of no width
        margin = max(1e-6, 1e-3 * abs(low))
        low, high = low - margin, high + margin
    found = HistogramProto(
        min=low,
        max=high,
        num=len(values),
        sum=float(values.sum()),
        sum_squares=float(values @ values),
        bucket_limit=np.linspace(low, high, _BUCKETS + 1)[1:].tolist(),
        bucket=values.histc(_BUCKETS, low, high).tolist(),
    )
    return Summary.Value(tag=tag, histo=found)


def image(tag: str, picture: np.ndarray) -> Summary.Value:
    height, width, channels = picture.shape
    found = Summary.Image(
        height=height, width=width, colorspace=channels, encoded_image_string=pixels.png(picture)
    )
    return Summary.Value(tag=tag, image=found)


def text(tag: str, markdown: str) -> Summary.Value:
    metadata = SummaryMetadata(plugin_data={"plugin_name": "text"})
    return Summary.Value(tag=tag, tensor=make_tensor_proto(markdown), metadata=metadata)


def graph(output: Tensor, leaves: dict[str, Tensor]) -> Summary.Value:
    """The operations that autograd recorded, so that it shows any model without tracing it."""
    known = {id(tensor): name.replace(".", "/") for name, tensor in leaves.items()}
    names: dict[Any, str] = {}
    pending = [output.grad_fn]
    while pending:
        if (step := pending.pop()) is not None and step not in names:
            names[step] = ""
            pending += [source for source, _ in step.next_functions]
    found = GraphDef(versions={"producer": 22})
    for number, step in enumerate(reversed(names)):
        operation = type(step).__name__.partition("Backward")[0]
        leaf = known.get(id(getattr(step, "variable", None)))
        names[step] = leaf or f"{operation}{number}"
        node = found.node.add(name=names[step], op="Parameter" if leaf else operation)
        shape = node.attr["_output_shapes"].list.shape.add()
        for size in step._input_metadata[0].shape:
            shape.dim.add(size=size)
    for node, step in zip(found.node, reversed(names), strict=True):
        node.input.extend(names[source] for source, _ in step.next_functions if source)
    # The form that TensorBoard itself turns a run's graph into.
    metadata = SummaryMetadata(
        plugin_data={"plugin_name": "graphs"}, data_class=DataClass.DATA_CLASS_BLOB_SEQUENCE
    )
    tensor = make_tensor_proto([found.SerializeToString()])
    return Summary.Value(tag="__run_graph__", tensor=tensor, metadata=metadata)


def regressed(split: str, y: np.ndarray, predicted: np.ndarray) -> Iterator[Summary.Value]:
    header = ["true", "predicted"]
    if y.ndim > 1:
        header = [f"{word} {i + 1}" for i in range(y.shape[1]) for word in header]
    pairs = np.stack([y[:_SAMPLES], predicted[:_SAMPLES]], axis=-1).reshape(-1, len(header))
    rows = (list(map(measurement, row)) for row in pairs)
    yield text(f"{split}/predictions", markdown_table(header, rows))


def classified(
    split: str, x: np.ndarray, y: np.ndarray, probabilities: np.ndarray, objective: Classification
) -> Iterator[Summary.Value]:
    classes, predicted = objective.classes, objective.decide(probabilities)
    yield text(f"{split}/confusion_matrix", _confusion(y, predicted, classes))
    samples = [
        (classes[y[i]], classes[predicted[i]], f"{probabilities[i, predicted[i]]:.3f}")
        for i in range(min(_SAMPLES, len(y)))
    ]
    table = markdown_table(["true", "predicted", "probability"], samples)
    yield text(f"{split}/predictions", table)
    if pixels.is_image(list(x.shape[1:])):
        for i, picture in enumerate(pixels.to_rgb(x[:_SAMPLES])):
            caption = printable(f"{i:02} true {samples[i][0]}, predicted {samples[i][1]}")
            yield image(f"{split}_images/{caption}", picture)


def _confusion(y: np.ndarray, predicted: np.ndarray, classes: list[str]) -> str:
    """Preformatted, since TensorBoard breaks the numbers in a wide table across lines."""
    kept, counts = pixels.confusion_counts(y, predicted, _CLASSES)
    header = [*kept, "other"][: counts.shape[1]]
    width = max(len(str(cell)) for cell in [*header, counts.max()]) + 2

    def line(name: str, cells: Iterable[object]) -> str:
        return f"    {name:24.24}" + "".join(f"{cell!s:>{width}}" for cell in cells)

    names = (f"{index:2} {printable(classes[index])}" for index in kept)
    return "\n".join([line("true ↓  predicted →", header), *map(line, names, counts)])
