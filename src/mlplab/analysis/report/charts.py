"""Standings, arranged for the figures that compare them."""

from collections.abc import Iterator, Sequence

import numpy as np

from mlplab.analysis.entry import Entry
from mlplab.analysis.report.levels import ACTIVATION, RATE, SIZES, Levels, levels
from mlplab.analysis.standings import Standings
from mlplab.figures import sweep
from mlplab.figures.diagnosis import Captioned
from mlplab.text import setting

_MOST_KEYS, _NAMED_CURVES, _FAINT_CURVES = 9, 5, 60


def charts(standings: Standings) -> Iterator[Captioned]:
    entries = standings.entries
    scored = [entry for entry in entries if entry.counted.scored]
    if len(entries) > 1 and scored and (monitor := standings.monitor):
        swept = [levels(entries, key) for key in standings.chosen]
        if any(np.isfinite(_score(entry, monitor)) for entry in entries):
            yield from _heat_maps(standings, swept, monitor)
            yield from _effects(entries, swept, monitor)
    if any(result.history for entry in entries for result in entry.counted.results):
        yield _curves(standings)
    if standings.monitor:
        yield from _sizes(entries, standings.monitor)


def _score(entry: Entry, monitor: str) -> float:
    """NaN for a configuration that lost a repeat: it is never judged on its survivors."""
    whole = len(entry.counted.scored) == entry.n
    return mean if whole and (mean := entry.mean(monitor)) is not None else np.nan


def _best_in_each(entries: Sequence[Entry], axes: Sequence[Levels]) -> dict[tuple, Entry]:
    """The best entry for each combination of these keys' levels."""
    return {tuple(axis.of.get(entry) for axis in axes): entry for entry in reversed(entries)}


def _heat_maps(standings: Standings, swept: list[Levels], monitor: str) -> Iterator[Captioned]:
    if len(swept) < 2:
        return
    # Sizes down and rates across. Where one of them was not swept, another key stands in.
    place = {SIZES: 0, ACTIVATION: 2, RATE: 3}
    rows, *between, columns = sorted(swept, key=lambda axis: place.get(axis.key, 1))
    facet = next((axis for axis in between if axis.key == ACTIVATION), None)
    axes = [rows, columns, *([facet] if facet else [])]
    cells = {k: e for k, e in _best_in_each(standings.entries, axes).items() if None not in k}
    maps = []
    for panel, title in enumerate(facet.labels if facet else [""]):
        own = {(k[0], k[1]): entry for k, entry in cells.items() if k[2:] in ((), (panel,))}
        values = np.full((len(rows.labels), len(columns.labels)), np.nan)
        for cell, entry in own.items():
            values[cell] = _score(entry, monitor)
        texts = {cell: _cell_text(entry, values[cell]) for cell, entry in own.items()}
        best = next((cell for cell, entry in own.items() if entry is standings.winner), None)
        maps.append(sweep.HeatMap(title, values, texts, best))
    if not any(np.isfinite(found.values).any() for found in maps):
        return
    caption = f"{monitor}, with any winner outlined."
    if len(cells) < len(standings.entries):
        caption += " A cell shows the best of the configurations that fall in it."
    if any(entry.counted.status in ("pruned", "interrupted") for entry in cells.values()):
        caption += " A score in brackets is from fewer epochs: pruned or interrupted."
    ticks = (sweep.Ticks(axis.name, axis.labels) for axis in (rows, columns))
    figure = sweep.heat_maps(maps, next(ticks), next(ticks), monitor)
    yield Captioned("heat_maps", "Where the good settings lie", caption, figure)


def _cell_text(entry: Entry, value: float) -> str:
    status = entry.counted.status
    if np.isnan(value):
        return status if status in ("diverged", "failed") else ""
    text = f"{value:.3f}" if 0.01 <= abs(value) < 10 else f"{value:.3g}"
    return text if status == "finished" else f"({text})"


def _effects(entries: list[Entry], swept: list[Levels], monitor: str) -> Iterator[Captioned]:
    tuned = any(axis.key == RATE for axis in swept)
    effects = []
    for axis in swept[:_MOST_KEYS]:
        best = _best_in_each(entries, [axis])
        scores, deviations, finished = np.full((3, len(axis.labels)), np.nan)
        labels = list(axis.labels)
        for level in range(len(labels)):
            if (entry := best.get((level,))) and np.isfinite(score := _score(entry, monitor)):
                scores[level], deviations[level] = score, entry.deviation(monitor) or np.nan
                finished[level] = entry.counted.status == "finished"
                if tuned and axis.key != RATE and not axis.binned:
                    labels[level] += f"\nlr {setting(entry.value(RATE))}"
        held = [other for other in swept if other is axis or other.key != RATE]
        others = [
            (axis.of[entry], _score(entry, monitor))
            for entry in _best_in_each(entries, held).values()
            if entry in axis.of and entry.counted.status == "finished"
        ]
        ticks = sweep.Ticks(axis.name, labels)
        effects.append(
            sweep.Effect(
                ticks, axis.ordered, scores, deviations, finished, np.reshape(others, (-1, 2))
            )
        )
    if not effects:
        return
    caption = "Blue is the best configuration with each value"
    caption += ", at its own best learning rate." if tuned else "."
    if len(swept) > 1 + tuned:
        caption += " Grey is each other combination of settings"
        caption += ", also at its best rate." if tuned else "."
    if any(entry.n > 1 for entry in entries):
        caption += " Bars are one standard deviation over repeats."
    if any((effect.finished == 0).any() for effect in effects):
        caption += " A hollow point is from fewer epochs."
    if len(swept) > _MOST_KEYS:
        caption += f" Only the first {_MOST_KEYS} of {len(swept)} keys are drawn."
    yield Captioned("effects", "Each setting's effect", caption, sweep.effects(effects, monitor))


def _history(entry: Entry, metric: str) -> np.ndarray:
    """The mean over repeats, for as long as all of them ran."""
    histories = [result.history for result in entry.counted.results if result.history]
    epochs = min(map(len, histories), default=0)
    values = [[metrics.get(metric) for metrics in history[:epochs]] for history in histories]
    return np.array(values, dtype=float).mean(0) if epochs else np.empty(0)


def _curves(standings: Standings) -> Captioned:
    begun = [e for e in standings.entries if any(r.history for r in e.counted.results)]
    logged = next(result.history[0] for result in begun[0].counted.results if result.history)
    held_out = "val" if standings.monitor else "test"
    kinds = [name.removeprefix("train/") for name in logged if name.startswith("train/")]
    kinds.sort(key=lambda kind: (kind == "loss", f"val/{kind}" != standings.monitor))
    kinds = list(dict.fromkeys([kinds[0], "loss"]))
    caption = "Each is the mean over its repeats. " * any(entry.n > 1 for entry in begun)
    if len(standings.entries) == 1:
        found = [
            sweep.Curves(kind, {s: _history(begun[0], f"{s}/{kind}") for s in ("train", held_out)})
            for kind in kinds
        ]
        caption += "A training metric is the mean over the epoch's batches."
    else:
        named, rest = begun[:_NAMED_CURVES], begun[_NAMED_CURVES:]
        faint = rest[:: -(-len(rest) // _FAINT_CURVES) or 1]
        names = [f"{entry.names[0]}: {_short(standings, entry)}" for entry in named]
        found = [
            sweep.Curves(
                metric,
                {f" {name}": _history(e, metric) for name, e in zip(names, named, strict=True)},
                [_history(entry, metric) for entry in faint],
            )
            for metric in (f"{'val' if standings.monitor else 'train'}/{kind}" for kind in kinds)
        ]
        caption += f"The {'best' if standings.monitor else 'first'} {len(named)} are in colour"
        share = f"{len(faint)} of " * (len(faint) < len(rest))
        caption += f", and {share}the other {len(rest):,} in grey." if rest else "."
    return Captioned("learning_curves", "Learning curves", caption, sweep.learning_curves(found))


def _short(standings: Standings, entry: Entry) -> str:
    def spelt(key: str) -> str:
        value = setting(entry.value(key))
        return value if key in (SIZES, ACTIVATION) else f"{standings.headers[key]}={value}"

    return " ".join(map(spelt, standings.chosen))


def _sizes(entries: list[Entry], monitor: str) -> Iterator[Captioned]:
    finished = [e for e in entries if e.counted.status == "finished" and e.record.parameters]
    finished = [entry for entry in finished if np.isfinite(_score(entry, monitor))]
    if len({entry.record.parameters for entry in finished}) < 2:
        return
    groups: dict[str, list[tuple[float, float]]] = {}
    for entry in finished:
        points = groups.setdefault(str(entry.value(ACTIVATION) or "own model"), [])
        points.append((entry.record.parameters, _score(entry, monitor)))
    figure = sweep.score_against_size({k: np.array(groups[k]) for k in sorted(groups)}, monitor)
    caption = "Each finished configuration. The line is the best with at most that many parameters."
    yield Captioned("parameters", f"{monitor} against parameter count", caption, figure)
