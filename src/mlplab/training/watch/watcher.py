"""Looks at a trial between epochs. It works on a copy of the weights, so it changes no result."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping
from functools import cached_property

import numpy as np
import torch
from pytorch_lightning.utilities.seed import isolate_rng
from tensorboard.compat.proto.summary_pb2 import Summary
from torch import Tensor, nn

from mlplab.config.build import build_network
from mlplab.config.schema import MLPConfig, TrialConfig
from mlplab.data.info import Split
from mlplab.data.preprocess import Preprocess
from mlplab.data.splits import Rows
from mlplab.figures import pixels
from mlplab.models.dropout import KeyedDropout
from mlplab.models.weights import Weights
from mlplab.objective import Classification
from mlplab.runs.curves import EventFile
from mlplab.runs.datasets import Datasets
from mlplab.runs.run import Run
from mlplab.runs.trial import Trial
from mlplab.text import markdown_text
from mlplab.training.watch import summaries
from mlplab.training.watch.units import forward_with_activations, stuck_share

_LOOKS = 10  # in a whole run, besides the first epoch
_PROBE_ROWS, _BATCH = 256, 1024
_NEURONS = 36


def is_watched(trial: Trial, config: TrialConfig) -> bool:
    if config.watch == "auto":
        return not trial.record.swept and not Run(trial.folder.parent).is_sweep
    return config.watch


class Watcher:
    def __init__(self, curves: EventFile, config: TrialConfig, datasets: Datasets) -> None:
        self.curves, self.config, self.datasets = curves, config, datasets
        self.info = curves.trial.record.data
        self.preprocess = Preprocess(self.info)

    def after_epoch(self, epoch: int, weights: Weights) -> None:
        if self._due(epoch):
            self._log(self._layers(weights, with_graph=epoch == 1), epoch)
        if epoch == 1:  # and once more at the end: a picture costs more than all the rest
            self._log(self._first_layer(weights), epoch)

    def after_training(self, epoch: int, weights: Weights, best_epoch: int, best: Weights) -> None:
        if not self._due(epoch):
            self._log(self._layers(weights, with_graph=False), epoch)
        if best_epoch > 1:
            self._log(self._first_layer(best), best_epoch)
        self._log(self._predictions(best), best_epoch)

    def _due(self, epoch: int) -> bool:
        return epoch == 1 or epoch % math.ceil(self.config.trainer.max_epochs / _LOOKS) == 0

    def _log(self, values: Iterator[Summary.Value], epoch: int) -> None:
        found: list[Summary.Value] = []
        with isolate_rng(include_cuda=False):  # a user's own model may draw from any generator
            try:
                found.extend(values)
            except Exception as error:  # a model that cannot be watched can still train
                reason = markdown_text(f"{type(error).__name__}: {error}")
                found.append(summaries.text("watch/left_out", reason))
        self.curves.add(found, epoch)

    @cached_property
    def _network(self) -> nn.Module:
        return build_network(self.config, self.info).eval()

    @cached_property
    def _rows(self) -> dict[Split, Rows]:
        return self.datasets.load(self.config).splits.rows

    def _layers(self, weights: Weights, with_graph: bool) -> Iterator[Summary.Value]:
        """Gradients and activations are those of the same few training rows every time."""
        network, rows = self._network, self._rows["train"]
        network.load_state_dict(weights)
        self._mode_for_gradients()
        parameters = {name: p for name, p in network.named_parameters() if p.requires_grad}
        yield from _histograms("weights", parameters)

        x, y = rows.take(torch.arange(0, len(rows.y), math.ceil(len(rows.y) / _PROBE_ROWS)))
        with torch.enable_grad():
            x = self.preprocess(x).requires_grad_(with_graph)
            outputs, activations = forward_with_activations(network, x)
            loss = self.info.objective.under(self.config).loss(outputs[None], y[None], y[None])
        if with_graph:
            yield summaries.graph(outputs, {"input": x, **parameters})
        gradients = torch.autograd.grad(loss, list(parameters.values()), allow_unused=True)
        by_name = dict(zip(parameters, gradients, strict=True))
        yield from _histograms("gradients", by_name)
        yield from _gradient_norms(by_name)
        for layer, (name, values) in enumerate(activations):
            if values.isfinite().all() and (stuck := stuck_share(name, values)):
                yield Summary.Value(tag=f"units/{stuck[0]}/layer{layer}", simple_value=stuck[1])

    def _mode_for_gradients(self) -> None:
        """Batch normalisation shapes the gradient only while it trains. Dropout stays off."""
        model = self.config.model
        self._network.train(isinstance(model, MLPConfig) and model.norm == "batch")
        for module in self._network.modules():
            if isinstance(module, KeyedDropout):
                module.eval()

    def _first_layer(self, weights: Weights) -> Iterator[Summary.Value]:
        """A tile for each neuron where the inputs are images, and otherwise a row for each."""
        shape = self.info.input_shape  # with edges, a neuron has two tiles
        for weight in [w.float().numpy() for w in weights.values() if w.dim() == 2][:1]:
            if pixels.is_image(shape) and weight.shape[1] == self.info.in_features:
                picture = pixels.mosaic(pixels.signed(weight[:_NEURONS].reshape(-1, *shape)))
            else:
                [picture] = pixels.signed(weight[None, None, :256, :256])
            yield summaries.image("weights/first_layer", picture)

    def _predictions(self, weights: Weights) -> Iterator[Summary.Value]:
        """On the validation rows, if there are any: the test split must not help to choose."""
        info = self.info
        split: Split = "val" if info.rows["val"] else "test"
        self._network.eval().load_state_dict(weights)
        x, y = self._rows[split].x.numpy(), info.objective.truth(self._rows[split].y).numpy()
        if not len(y):
            return
        outputs = self._predict(x)
        objective = info.objective.under(self.config)
        if isinstance(objective, Classification):
            yield from summaries.classified(split, x, y, outputs, objective)
        else:
            yield from summaries.regressed(split, y, outputs)
        # Matplotlib would make a default run a fifth slower, so figures need watch=true.
        if self.config.watch is True:
            from mlplab.figures.diagnosis import diagnose
            from mlplab.figures.saving import to_array

            for found in diagnose(self._predict, x, y, objective, info):
                yield summaries.image(f"{split}_figures/{found.name}", to_array(found.figure))

    @torch.no_grad()
    def _predict(self, x: np.ndarray) -> np.ndarray:
        batches = torch.from_numpy(x).split(_BATCH)
        outputs = torch.cat([self._network(self.preprocess(batch)) for batch in batches])
        return self.info.objective.decode(outputs).numpy()


def _histograms(kind: str, tensors: Mapping[str, Tensor | None]) -> Iterator[Summary.Value]:
    for name, tensor in tensors.items():
        if tensor is not None and tensor.numel() and tensor.detach().abs().sum().isfinite():
            yield summaries.histogram(f"{kind}/{name}", tensor)


def _gradient_norms(gradients: Mapping[str, Tensor | None]) -> Iterator[Summary.Value]:
    """The Euclidean norm over all the parameters of each layer."""
    squares: dict[str, float] = defaultdict(float)
    for name, gradient in gradients.items():
        if gradient is not None:
            squares[name.rpartition(".")[0] or name] += float(gradient.double().square().sum())
    for layer, total in squares.items():
        if math.isfinite(total):
            yield Summary.Value(tag=f"gradient_norm/{layer}", simple_value=math.sqrt(total))
