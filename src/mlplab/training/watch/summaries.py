"""Values for TensorBoard's other tabs, built without its slow-to-import writers."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from tensorboard.compat.proto.graph_pb2 import GraphDef
from tensorboard.compat.proto.summary_pb2 import DataClass, HistogramProto, Summary, SummaryMetadata
from tensorboard.util.tensor_util import make_tensor_proto
from torch import Tensor

from mlplab.figures.pixels import png

Values = Iterator[Summary.Value]
_BUCKETS = 30  # as many as TensorBoard draws


def scalar(tag: str, value: float) -> Summary.Value:
    return Summary.Value(tag=tag, simple_value=value)


def histogram(tag: str, values: Tensor) -> Summary.Value:
    """`values` must be finite."""
    values = values.detach().flatten().float()
    low, high = map(float, values.aminmax())
    margin = max(1e-6, 1e-3 * abs(low)) if high - low < max(1e-30, 1e-5 * abs(low)) else 0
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


def image(tag: str, pixels: np.ndarray) -> Summary.Value:
    height, width, channels = pixels.shape
    found = Summary.Image(
        height=height, width=width, colorspace=channels, encoded_image_string=png(pixels)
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
