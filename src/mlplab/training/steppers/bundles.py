"""From trials' layers to the structures that the kernels walk."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from mlplab.config.schema import TrialConfig
from mlplab.models.layers import BatchNorm, Dropout, Embedding, Layer, LayerNorm, Linear, Shapes
from mlplab.models.weights import Weights
from mlplab.objective import Scoring
from mlplab.training.engines.base import Snapshot
from mlplab.training.kernels import plan
from mlplab.training.kernels.plan import GROUP, LANES, PANEL, Bundle, Matrix, Network
from mlplab.training.steppers.matrices import (
    Memory,
    from_tensors,
    round_up,
    some_columns,
    to_tensors,
)

_WIDEST_BUNDLE = 4 * PANEL  # past this, a part-filled last panel costs little
_NO_SOURCES = np.empty(0, np.int64)


@dataclass
class CompiledTrial:
    config: TrialConfig
    layers: Sequence[Layer]
    scoring: Scoring
    rates: np.ndarray  # the kernels read this, [steps]
    totals: np.ndarray  # and add to this
    place: int = 0  # among the trials that read its batches
    planned: list[plan.PlannedLayer] = field(default_factory=list)  # one for each of `layers`

    def weights(self) -> Weights:
        return {
            name: tensor
            for layer, shapes, kind, values in self._stored()
            if kind is None
            for name, tensor in to_tensors(layer, shapes, values).items()
        }

    def snapshot(self) -> Snapshot:
        found = Snapshot(self.weights(), {kind: {} for kind in self.config.optimizer.averages})
        for layer, shapes, kind, values in self._stored():
            if kind:
                found.training[kind].update(to_tensors(layer, shapes, values))
        return found

    def restore(self, snapshot: Snapshot) -> None:
        for layer, shapes, kind, values in self._stored():
            if kind is None or snapshot.training:
                tensors = snapshot.training[kind] if kind else snapshot.weights
                from_tensors(layer, shapes, values, tensors)

    def _stored(self) -> Iterator[tuple[Layer, Shapes, str | None, np.ndarray]]:
        """Each layer's weights, its statistics, and each kind of average of its weights."""
        for layer, planned in zip(self.layers, self.planned, strict=True):
            if size := len(planned.weights.values):
                yield layer, layer.shapes, None, planned.weights.values
                for i, kind in enumerate(self.config.optimizer.averages):
                    yield layer, layer.shapes, kind, planned.averages[i * size : (i + 1) * size]
            if layer.statistics:
                yield layer, layer.statistics, None, planned.kept.values


def plan_bundles(
    trials: Sequence[CompiledTrial], x: Matrix, batch_rows: int, memory: Memory
) -> list[Bundle]:
    """For trials that all read `x`. Each bundle takes trials until its panels are full."""
    one_pass, bundles = batch_rows < x.rows, []
    for folded in (True, False):
        planner = _Planner(memory, folded, one_pass)
        alike = [t for t in trials if _folds(t.config, one_pass) == folded]
        members: list[CompiledTrial] = []
        for trial in sorted(alike, key=_width, reverse=True):
            if isinstance(trial.layers[0], Embedding):
                bundles.append(planner.embedded(trial, trial.layers[0], x))
                continue
            if trial.layers[0].outputs == 1:  # see kernels/one_output.py
                bundles.append(planner.bundle([trial], x))
                continue
            members.append(trial)
            width = sum(map(_width, members))
            if width % PANEL == 0 or width >= _WIDEST_BUNDLE:
                bundles.append(planner.bundle(members, x))
                members = []
        if members:
            bundles.append(planner.bundle(members, x))
    return bundles


def _folds(config: TrialConfig, one_pass: bool) -> bool:
    """In several passes, the later ones would see weights that had already changed."""
    return one_pass and config.optimizer.is_plain and not config.trainer.gradient_clip_val


def _width(trial: CompiledTrial) -> int:
    return round_up(trial.layers[0].outputs)


@dataclass
class _Planner:
    memory: Memory
    folded: bool
    one_pass: bool

    def bundle(self, trials: Sequence[CompiledTrial], x: Matrix) -> Bundle:
        memory, width = self.memory, sum(map(_width, trials[:-1])) + trials[-1].layers[0].outputs
        y, dy = (memory.shared((role, 0), x.rows, width) for role in ("y", "dy"))
        weights = memory.matrix(round_up(x.columns, GROUP) + 1, width)
        gradient, nothing = self._gradient(weights, "first"), memory.nothing
        kind = plan.LAYERS.index("Linear")
        first = plan.PlannedLayer(
            kind, x, y, nothing, dy, weights, gradient, nothing.values, nothing, 0.0, 0, _NO_SOURCES
        )
        start = 0
        for place, trial in enumerate(trials):
            own = {
                name: some_columns(getattr(first, name), start, trial.layers[0].outputs)
                for name in ("y", "dy", "weights", "gradient")
            }
            averages = self._averages(trial, own["weights"])
            trial.planned = [first._replace(**own, averages=averages)]  # type: ignore[arg-type]
            for layer in trial.layers[1:]:
                trial.planned.append(self._next_layer(trial, layer, place))
            start += _width(trial)
        return Bundle(first, plan.pack(list(map(_network, trials))), self.folded)

    def embedded(self, trial: CompiledTrial, layer: Embedding, x: Matrix) -> Bundle:
        memory = self.memory
        y, dy = (memory.shared((role, 0), x.rows, layer.outputs) for role in ("y", "dy"))
        weights = memory.matrix(3, layer.outputs)
        first = plan.PlannedLayer(
            plan.LAYERS.index(layer.kind),
            *(x, y, memory.nothing, dy),
            weights=weights,
            gradient=self._gradient(weights, "embedding"),
            averages=self._averages(trial, weights),
            # Only equal shapes share it, since its padding is never written and must stay zero.
            kept=memory.shared(("spread", x.rows, layer.outputs), x.rows, layer.outputs),
            setting=layer.setting,
            number=0,
            sources=np.array(layer.sources, np.int64),
        )
        trial.planned = [first]
        for later in trial.layers[1:]:
            trial.planned.append(self._next_layer(trial, later, 0))
        return Bundle(first, plan.pack([_network(trial)]), self.folded)

    def _next_layer(self, trial: CompiledTrial, layer: Layer, place: int) -> plan.PlannedLayer:
        """Its x and dx are the y and dy of the layer before. It shares what it can with those:

        a layer with weights     a new y, a new dy
        plan.SLOPE_FROM_OUTPUT   y is x; dy is dx
        any other                a new y; dy is dx
        """
        memory, index = self.memory, len(trial.planned)
        x, dx = trial.planned[-1].y, trial.planned[-1].dy
        y, dy, weights, kept = x, dx, memory.nothing, memory.nothing
        if layer.kind not in plan.SLOPE_FROM_OUTPUT:
            y = memory.shared(("y", index), x.rows, layer.outputs)
        if layer.shapes:
            dy = memory.shared(("dy", index), x.rows, layer.outputs)
        if isinstance(layer, Linear):
            weights = memory.matrix(round_up(layer.inputs) + 1, layer.outputs)
        elif layer.shapes:
            weights = memory.matrix(len(layer.shapes), layer.outputs)
        if isinstance(layer, LayerNorm):
            kept = memory.matrix(x.rows, LANES)
        elif isinstance(layer, BatchNorm):
            kept = memory.matrix(3, layer.outputs)
        return plan.PlannedLayer(
            plan.LAYERS.index(layer.kind),
            *(x, y, dx, dy),
            weights=weights,
            gradient=self._gradient(weights, (place, index)),
            averages=self._averages(trial, weights),
            kept=kept,
            setting=layer.setting,
            number=sum(isinstance(other, Dropout) for other in trial.layers[: index + 1]),
            sources=_NO_SOURCES,
        )

    def _gradient(self, weights: Matrix, role: object) -> Matrix:
        if self.folded or not weights.columns:
            return weights
        shape = weights.rows, weights.columns
        if not self.one_pass:
            return self.memory.matrix(*shape)
        # It is used up before the next bundle's turn. Only equal shapes share, since a product may
        # leave padding unwritten, and that must stay zero.
        return self.memory.shared(("gradient", role, shape), *shape)

    def _averages(self, trial: CompiledTrial, weights: Matrix) -> np.ndarray:
        size = len(trial.config.optimizer.averages) * len(weights.values)
        return self.memory.zeros(size) if size else self.memory.nothing.values


def _network(trial: CompiledTrial) -> Network:
    config, optimizer = trial.config, trial.config.optimizer
    return Network(
        layers=plan.pack(trial.planned),
        optimizer=list(plan.OPTIMIZERS).index(optimizer.name),
        settings=np.array([getattr(optimizer, k) for k in plan.OPTIMIZERS[optimizer.name]], float),
        rates=trial.rates,
        clip=float(config.trainer.gradient_clip_val or 0),
        smoothing=trial.scoring.smoothing,
        class_weight=np.array(trial.scoring.class_weight, float),
        leaning=np.array(trial.scoring.leaning, float),
        place=trial.place,
        totals=trial.totals,
    )
