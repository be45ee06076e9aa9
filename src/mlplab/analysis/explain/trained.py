"""A trained model's weights in the scratch model, and what its neurons make of real rows."""

import math

import torch
from torch import Tensor

from mlplab.analysis.explain.network import NamedNetwork, name_neurons
from mlplab.config.build import build_network
from mlplab.config.schema import SCRATCH_MLP, MLPConfig
from mlplab.errors import InputError
from mlplab.figures.names import input_names, target_names
from mlplab.inference.predictor import TrialModel
from mlplab.inference.stored_data import StoredData
from mlplab.models.scratch import ScratchMLP
from mlplab.runs.trial import Trial

_MOST_ROWS = 2000
# Relative to a layer's largest output. Rounding in float32 training parts equal neurons by less.
_NEGLIGIBLE = 1e-4


def trained_network(trial: Trial, *, trust: bool = False) -> NamedNetwork:
    settings = trial.config.model
    if not isinstance(settings, MLPConfig):
        raise InputError(f"Only mlplab's own MLPs can be explained, not {settings.target_class}")
    member = TrialModel(trial, trust=trust)
    info, weights = member.info, member.network.state_dict()
    scratch = settings.model_copy(update={"target_class": SCRATCH_MLP})
    model = build_network(trial.config.model_copy(update={"model": scratch}), info)
    assert isinstance(model, ScratchMLP)
    model.load_state_dict(weights, assign=True)
    hidden = name_neurons(model)[1:-1]
    if info.classes:
        outputs = [f"P({name})" for name in info.classes]
    else:
        outputs = target_names(info) if info.out_features > 1 else ["prediction"]
    return NamedNetwork(
        model.eval(),
        member.prepare,
        lambda last: info.objective.decode(last).view_as(last),
        [input_names(info), *hidden, outputs],
    )


def training_rows(trial: Trial, *, trust: bool) -> Tensor:
    x = StoredData(trust=trust).of(trial).splits.rows["train"].x
    return x[:: math.ceil(len(x) / _MOST_ROWS)]


def count_neurons(network: NamedNetwork, x: Tensor) -> dict[str, list[int]]:
    """For each layer, how many neurons differ from all before them, and how many never vary."""
    counts: dict[str, list[int]] = {"distinct": [], "constant": []}
    for outputs in network.outputs(x):
        neurons, negligible = outputs.T.contiguous(), _NEGLIGIBLE * outputs.abs().max()
        counts["distinct"].append(len(neurons) - _count_copies(neurons, negligible))
        counts["constant"].append(int((neurons.amax(1) - neurons.amin(1) <= negligible).sum()))
    return counts


def _count_copies(neurons: Tensor, negligible: Tensor) -> int:
    # Comparing every pair on every row is slow, and neurons whose means differ are not copies.
    means = neurons.mean(1)
    copies = 0
    for i, neuron in enumerate(neurons):
        alike = ((means[:i] - means[i]).abs() <= negligible).nonzero().flatten().split(32)
        copies += any(((neurons[j] - neuron).abs() <= negligible).all(1).any() for j in alike)
    return copies


@torch.no_grad()
def is_linear(network: NamedNetwork, x: Tensor) -> bool:
    """Whether the last layer's sums, halfway between two rows, lie halfway between theirs."""
    one = network.prepare(x)
    other = one.roll(1, 0)
    ends, middle = network.model(one) + network.model(other), network.model((one + other) / 2)
    return bool((ends / 2 - middle).abs().max() <= _NEGLIGIBLE / 10 * middle.abs().max())
