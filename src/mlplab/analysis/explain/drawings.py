"""From a network to the arrays that its figures take."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from mlplab.analysis.explain.network import NamedNetwork
from mlplab.errors import InputError
from mlplab.figures.network import MOST_LAYERS, network_diagram, neuron_responses
from mlplab.figures.plane import Plane
from mlplab.figures.saving import render_for
from mlplab.models.layers import Embedding
from mlplab.runs.output import write_output

_SIDE = 120


def draw(
    network: NamedNetwork, x: Tensor | None, diagram: Path | None, responses: Path | None
) -> None:
    """Write the figures that have a path. The responses cover the rectangle around `x`."""
    model, figures = network.model, {}
    if len(model.shapes) > MOST_LAYERS:
        raise InputError(f"A drawing holds {MOST_LAYERS} layers, and this has {len(model.shapes)}")
    if diagram == responses:
        raise InputError(f"{diagram}: --draw and --responses each need a file of their own")
    if responses:
        if x is None or x.shape[1:] != (2,):
            raise InputError(f"--responses needs a network with 2 inputs, not {network.inputs}")
        across, up = network.names[0]
        plane = replace(Plane.around(x.numpy(), _SIDE), names=(across, up))
        outputs = [layer.numpy() for layer in network.outputs(torch.from_numpy(plane.points))]
        figures[responses] = neuron_responses(plane, outputs, network.names[1:], x.numpy())
    if diagram:
        state = model.state_dict()
        weights, biases = (
            [state[f"linear{i}.{part}"].numpy() for i in range(len(model.shapes))]
            for part in ("weight", "bias")
        )
        inputs, *neurons = network.names
        if isinstance(first := model.layers[0], Embedding):
            # The embedding puts its functions before the inputs, but only the first few are drawn.
            functions = [f"f{i}({inputs[source]})" for i, source in enumerate(first.sources, 1)]
            inputs, weights[0] = inputs + functions, np.roll(weights[0], -len(functions), axis=1)
        figures[diagram] = network_diagram(weights, biases, [inputs, *neurons])
    for path, figure in figures.items():
        write_output(path, render_for(figure, path))
