"""A table's encoding as ONNX, with one named input for each column.

Hand-built nodes turn the inputs into one matrix of cells: a column for each number, and one that is
0 or 1 for each category. torch converts all that follows.
"""

import math
import re
import unicodedata
from collections.abc import Sequence
from typing import Any

import numpy as np
import onnx
import torch
from onnx import TensorProto, helper
from torch import Tensor, nn

from mlplab.data.info import DataInfo
from mlplab.data.table.encoding import Feature
from mlplab.data.table.frame import Spelling
from mlplab.data.table.parse.categories import TRUTHS
from mlplab.data.table.parse.numbers import parse_number
from mlplab.data.table.recorded import Recorded
from mlplab.errors import InputError
from mlplab.inference.predictor import Predictor
from mlplab.text import listed, quoted

InputKey = tuple[str, str | None]  # a column's name, and the pattern of a category if it has those
_PREFIX = "mlplab::"  # of every name within the graph, so that none is also a column's
_SPACE = r"[\s\p{Z}]"


class TableNetwork(nn.Module):
    """From the matrix of cells to the model's answers."""

    def __init__(self, model: Predictor) -> None:
        super().__init__()
        self.model = model
        self.cells: dict[InputKey, int] = {}  # each one's place in the matrix
        self.encoders = nn.ModuleList(_Encoder(info, self.cells) for info in model.infos)
        self.columns = _columns(model.infos)

    def forward(self, cells: Tensor) -> Tensor:
        encoders = iter(self.encoders)
        return self.model.mean(lambda _: next(encoders)(cells))

    def notes(self) -> list[str]:
        if not (dates := [name for name, of in self.columns.items() if of.kind == "date"]):
            return []
        return [
            f"dates cannot go in as they are. Give {listed(dates, 100)} as days since 1970-01-01"
        ]


class _Encoder(nn.Module):
    """The twin of `encoding.inputs`, on all columns at once so that the graph stays small."""

    def __init__(self, info: DataInfo, cells: dict[InputKey, int]) -> None:
        super().__init__()
        recorded = Recorded.of(info)
        used = [feature for feature in recorded.features if feature.width]
        numbers = [feature for feature in used if feature.kind != "category"]
        cycles = [(i, period) for i, feature in enumerate(numbers) for period in feature.cycles]

        def place(cell: InputKey) -> int:
            return cells.setdefault(cell, len(cells))

        # Each input of the network, as one of the blocks that `forward` joins and a place in it.
        picks: list[tuple[str, int]] = []
        for feature in used:
            if feature.kind == "category":
                patterns = _category_patterns(feature, recorded.missing)
                picks += [("cell", place((feature.name, pattern))) for pattern in patterns]
                continue
            i = numbers.index(feature)
            picks += [("value", i), ("log", i)] if feature.logarithm else [("value", i)]
            for period in feature.cycles:
                picks += [(side, cycles.index((i, period))) for side in ("sin", "cos")]
            if feature.flag:
                picks.append(("flag", i))
        sizes = [len(numbers)] * 3 + [len(cycles)] * 2
        blocks = ["value", "log", "flag", "sin", "cos", "cell"]
        starts = dict(zip(blocks, np.cumsum([0, *sizes]).tolist(), strict=True))
        self.order = torch.tensor([starts[block] + i for block, i in picks])
        self.sources = torch.tensor([place((feature.name, None)) for feature in numbers])
        self.dates = torch.tensor([i for i, _ in cycles])
        self.periods = torch.tensor([period for _, period in cycles], dtype=torch.float64)
        self.constants = torch.tensor(list(map(_constants, numbers)), dtype=torch.float64)
        markers = (parse_number(marker, "point") for marker in recorded.missing)
        self.markers = torch.tensor(list(filter(math.isfinite, markers)), dtype=torch.float64)

    def forward(self, cells: Tensor) -> Tensor:
        blocks = self._numbers(cells.index_select(1, self.sources)) if len(self.sources) else []
        return torch.cat([block.float() for block in [*blocks, cells]], 1).index_select(
            1, self.order
        )

    def _numbers(self, x: Tensor) -> list[Tensor]:
        fill, origin, median, reach, below, above, low, high, centre, unit = self.constants.T
        missing = x.isnan()
        for marker in self.markers:
            missing = missing | (x == marker)
        x = torch.where(missing, fill, x)
        extreme = (x - median).abs() > reach
        stand_in = torch.where(x > median, above, below)
        limited = torch.where(extreme, stand_in, x.maximum(low).minimum(high))
        away = limited - centre
        logarithm = away.sign().float() * (1 + away.abs() / unit).float().log()
        blocks = [limited - origin, logarithm, missing | extreme]
        if len(self.dates):
            turns = x.index_select(1, self.dates) / self.periods
            angle = (turns - turns.floor()).float() * math.tau
            known = 1 - missing.float().index_select(1, self.dates)
            blocks += [angle.sin() * known, angle.cos() * known]
        return blocks


def _constants(feature: Feature) -> list[float]:
    limits = [0, math.inf, 0, 0, -math.inf, math.inf]  # which change nothing
    if found := feature.limits:
        limits = [*found.bulk, *found.stand_ins, found.low, found.high]
    logarithm = [feature.logarithm.centre, feature.logarithm.unit] if feature.logarithm else [0, 1]
    return [feature.fill, feature.origin, *limits, *logarithm]


def _columns(infos: Sequence[DataInfo]) -> dict[str, Feature]:
    """Those that any member uses, in the training file's order."""
    features = [feature for info in infos for feature in Recorded.of(info).columns if feature.width]
    columns: dict[str, Feature] = {}
    for feature in sorted(features, key=lambda feature: feature.position):
        if (first := columns.setdefault(feature.name, feature)).kind != feature.kind:
            raise InputError(
                f"The column {quoted(feature.name)} cannot be one ONNX input: it is a {first.kind} "
                f"for some of the blend and a {feature.kind} for the rest. Export with --no-blend."
            )
    return columns


def _category_patterns(feature: Feature, missing: tuple[str, ...]) -> list[str]:
    spelling = Spelling(missing=missing)
    markers = sorted(mark for mark in spelling.markers if not feature.matching.key(mark, spelling))
    return [
        _pattern([category], feature.matching.cased) if category else _pattern(markers)
        for category in feature.categories
    ]


def _pattern(categories: Sequence[str], cased: bool = False) -> str:
    """For RE2: the cells that `Matching.key` takes for any of these."""
    forms = []
    for category in categories:
        for spelt in dict.fromkeys(unicodedata.normalize(way, category) for way in ("NFC", "NFD")):
            form = f"{_SPACE}+".join(map(re.escape, spelt.split(" ")))
            if not cased:  # RE2 folds only single letters into single letters
                form = form.replace("ss", "(?:ss|ß)").replace("i\u0307", "(?:i\u0307|İ)")
            forms.append(f"{form}(?:[.,]0)?" if re.fullmatch(r"-?\d+", spelt) else form)
    return f"{'' if cased else '(?i)'}{_SPACE}*(?:{'|'.join(forms)}){_SPACE}*"


def with_named_inputs(converted: onnx.ModelProto, network: TableNetwork) -> onnx.ModelProto:
    """In place of the matrix of cells, which is the converted model's one input."""
    answer = converted.graph.output[0].name
    while answer in network.columns:
        answer += "_"
    model = onnx.compose.add_prefix(converted, _PREFIX)
    graph = model.graph
    nodes: list[onnx.NodeProto] = []

    def node(operator: str, *inputs: str, **attributes: Any) -> str:
        output = f"{_PREFIX}cells::{len(nodes)}"
        nodes.append(helper.make_node(operator, inputs, [output], **attributes))
        return output

    def constant(value: Any) -> str:
        return node("Constant", value=onnx.numpy_helper.from_array(np.array(value)))

    second_axis, cells = constant(np.ones(1, np.int64)), []
    for name, pattern in network.cells:
        cell = name
        if pattern:
            cell = node(
                "Cast", node("RegexFullMatch", name, pattern=pattern), to=TensorProto.DOUBLE
            )
        elif network.columns[name].kind == "boolean":
            cell = constant(math.nan)
            for truth in (0.0, 1.0):
                words = _pattern([word for word, value in TRUTHS.items() if value == truth])
                matches = node("RegexFullMatch", name, pattern=words)
                cell = node("Where", matches, constant(truth), cell)
        cells.append(node("Unsqueeze", cell, second_axis))
    nodes.append(helper.make_node("Concat", cells, [graph.input.pop().name], axis=1))
    nodes += [*graph.node, helper.make_node("Identity", [graph.output[0].name], [answer])]
    graph.output[0].name = answer
    graph.ClearField("node")
    graph.node.extend(nodes)
    for name, feature in network.columns.items():
        kind = TensorProto.STRING if _is_text(feature) else TensorProto.DOUBLE
        graph.input.append(helper.make_tensor_value_info(name, kind, ["rows"]))
    return model


def probe_columns(model: Predictor, rows: int) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    """Random rows, with gaps and extremes: as mlplab reads them, and as the ONNX file does."""
    generator, used = np.random.default_rng(rows), _columns(model.infos)
    table: dict[str, Any] = {
        feature.name: [None] * rows for info in model.infos for feature in Recorded.of(info).columns
    }
    feed = {}
    for name, feature in used.items():
        if _is_text(feature):
            known = feature.categories or list(TRUTHS)
            cells = [*known, *(f" {cell.title()}" for cell in known), "", "N/A", "never seen"]
            table[name] = [cells[i] for i in generator.integers(len(cells), size=rows)]
            feed[name] = np.array(table[name], object)
            continue
        spread = (feature.limits.high - feature.limits.low) / 4 if feature.limits else 1
        sizes = generator.choice([1, 20, math.nan], rows, p=[0.9, 0.05, 0.05])
        table[name] = feed[name] = feature.fill + spread * sizes * generator.normal(size=rows)
        if feature.kind == "date":
            hours = (24 * feed[name].clip(-1e5, 1e5)).round()
            moments = np.nan_to_num(hours).astype(np.int64).astype("datetime64[h]")
            written = np.where(np.isnan(hours), "", np.datetime_as_string(moments, "s"))
            table[name], feed[name] = written.tolist(), hours / 24
    return table, feed


def _is_text(feature: Feature) -> bool:
    return feature.kind in ("category", "boolean")
