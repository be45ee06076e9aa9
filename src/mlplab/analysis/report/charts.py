"""Standings, arranged for the figures that compare them."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from mlplab.analysis.leaderboard.entry import Entry
from mlplab.analysis.leaderboard.levels import (
    ACTIVATION,
    EPOCHS,
    RATE,
    SIZES,
    Levels,
    levels,
    spelt,
)
from mlplab.analysis.leaderboard.standings import Standings
from mlplab.analysis.report.rates import rate_charts
from mlplab.analysis.report.values import DEPTH, WIDTH, histories, measure, unseen_keys
from mlplab.figures import sweep
from mlplab.figures.style import COLOURS, Captioned
from mlplab.text import setting, some

_MOST_KEYS, _NAMED_CURVES, _FAINT_CURVES, _MOST_MAPS = 9, 5, 60, 12


def charts(standings: Standings) -> Iterator[Captioned]:
    entries = standings.entries
    scored = [entry for entry in entries if entry.counted.scored]
    if len(entries) > 1 and scored and (monitor := standings.monitor):
        swept = [levels(entries, key) for key in standings.chosen]
        if any(np.isfinite(_score(entry, monitor)) for entry in entries):
            yield from _heat_maps(standings, swept, monitor)
            yield from _effects(standings, swept, monitor)
            yield from rate_charts(standings)
            yield from _sizes(standings, monitor)
    yield from _curves(standings)


def _score(entry: Entry, monitor: str) -> float:
    """NaN for a configuration that lost a repeat: it is never judged on its survivors."""
    whole = len(entry.counted.scored) == entry.n
    return mean if whole and (mean := entry.mean(monitor)) is not None else np.nan


def _best_in_each(entries: Sequence[Entry], axes: Sequence[Levels]) -> dict[tuple, Entry]:
    """The best entry for each combination of these keys' levels."""
    return {tuple(axis.of.get(entry) for axis in axes): entry for entry in reversed(entries)}


def _remark(standings: Standings, drawn: Iterable[Entry], shown: Iterable[str]) -> str:
    unseen = unseen_keys(standings.chosen, list(drawn), shown)
    return f"These configurations also differ in {some(unseen, 8)}." if unseen else ""


def _heat_maps(standings: Standings, swept: list[Levels], monitor: str) -> Iterator[Captioned]:
    if len(swept) < 2:
        return
    # Sizes down and rates across. Where one of them was not swept, another key stands in.
    place = {SIZES: 0, WIDTH: 0, ACTIVATION: 2, RATE: 3}
    rows, *between, columns = sorted(swept, key=lambda axis: place.get(axis.key, 1))
    # Each other key splits the maps further, while there is room.
    facets: list[Levels] = []
    for axis in sorted(between, key=lambda axis: (axis.key != ACTIVATION, axis.key != EPOCHS)):
        if not axis.binned and len(_best_in_each(standings.entries, [*facets, axis])) <= _MOST_MAPS:
            facets.append(axis)
    axes = [rows, columns, *facets]
    cells = {k: e for k, e in _best_in_each(standings.entries, axes).items() if None not in k[:2]}
    maps = []
    for panel in sorted({k[2:] for k in cells}, key=lambda k: [-1 if i is None else i for i in k]):
        own = {(k[0], k[1]): entry for k, entry in cells.items() if k[2:] == panel}
        title = _short(standings, next(iter(own.values())), [axis.key for axis in facets])
        values = np.full((len(rows.labels), len(columns.labels)), np.nan)
        for cell, entry in own.items():
            values[cell] = _score(entry, monitor)
        texts = {cell: _cell_text(entry, values[cell]) for cell, entry in own.items()}
        best = next((cell for cell, entry in own.items() if entry is standings.winner), None)
        maps.append(sweep.HeatMap(title, values, texts, best))
    if not any(np.isfinite(found.values).any() for found in maps):
        return
    caption = "Brighter is better, on one colour scale. The winner is outlined."
    if len(cells) < len(standings.entries):
        caption += " A cell shows the best of the configurations that fall in it."
    if any(entry.counted.status in ("pruned", "interrupted") for entry in cells.values()):
        caption += " A score in brackets is from fewer epochs: pruned or unfinished."
    ticks = (sweep.Ticks(axis.name, axis.labels) for axis in (rows, columns))
    panels = sweep.heat_maps(maps, next(ticks), next(ticks), measure(monitor))
    remark = _remark(standings, cells.values(), (axis.key for axis in axes))
    yield Captioned("heat_maps", "Where the good settings lie", caption, panels, remark)


def _cell_text(entry: Entry, value: float) -> str:
    status = entry.counted.status
    if np.isnan(value):
        return status if status in ("diverged", "failed") else ""
    return _compact(value) if status == "finished" else f"({_compact(value)})"


def _compact(value: float) -> str:
    """Three or more digits in few characters: 0.00123, 0.912, 30.7, 30,712 or 1.234M."""
    size = abs(value)
    if size >= 1e15 or 0 < size < 1e-6:
        return f"{value:.2e}"
    for unit, letter in (1e12, "T"), (1e9, "B"), (1e6, "M"):
        if size >= unit:
            return f"{_compact(value / unit)}{letter}"
    if size >= 10:
        return f"{value:,.0f}" if size >= 100 else f"{value:.1f}"
    return f"{value:.{3 if size >= 0.1 or not size else 2 - math.floor(math.log10(size))}f}"


def _effects(standings: Standings, swept: list[Levels], monitor: str) -> Iterator[Captioned]:
    entries = standings.entries
    tuned = len(swept) > 1 and any(axis.key == RATE for axis in swept)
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
                if EPOCHS in standings.chosen and axis.key != EPOCHS:
                    labels[level] += f"\n{setting(entry.value(EPOCHS))} epochs"
        shown = [axis.key, EPOCHS] if axis.binned else [axis.key, EPOCHS, RATE]
        unseen = unseen_keys(standings.chosen, list(best.values()), shown)
        remark = f"blue also differs in {some([standings.headers.get(k, k) for k in unseen], 3)}"
        held = [other for other in swept if other is axis or other.key != RATE]
        others = [
            (axis.of[entry], _score(entry, monitor))
            for entry in _best_in_each(entries, held).values()
            if entry in axis.of and entry.counted.status == "finished"
        ]
        ticks = sweep.Ticks(axis.name, labels)
        effects.append(
            sweep.Effect(
                ticks,
                axis.ordered,
                scores,
                deviations,
                finished,
                np.reshape(others, (-1, 2)),
                remark if unseen else "",
            )
        )
    if not effects:
        return
    caption = "Blue is the best configuration with each value"
    caption += ", at its own best learning rate." if tuned else "."
    if len(swept) > (2 if tuned else 1):
        caption += " Grey is each other combination of settings"
        caption += ", also at its best rate." if tuned else "."
    if any(entry.n > 1 for entry in entries):
        caption += " Bars are one standard deviation over repeats."
    if any((effect.finished == 0).any() for effect in effects):
        caption += " A hollow point is from fewer epochs."
    if len(swept) > _MOST_KEYS:
        caption += f" Only the first {_MOST_KEYS} of {len(swept)} keys are drawn."
    panels = sweep.effects(effects, measure(monitor))
    yield Captioned("effects", "Each setting's effect", caption, panels)


def _history(entry: Entry, metric: str) -> np.ndarray:
    """The mean over the repeats that have begun, for as long as all of them ran."""
    return histories((r for r in entry.counted.results if r.history), metric).mean(0)


def _curves(standings: Standings) -> Iterator[Captioned]:
    begun = [e for e in standings.entries if any(r.history for r in e.counted.results)]
    # One that diverged in its first epoch has nothing to draw.
    begun = [entry for entry in begun if np.isfinite(_history(entry, "train/loss")).any()]
    if not begun:
        return
    logged = next(result.history[0] for result in begun[0].counted.results if result.history)
    prefix = "val/" if standings.monitor else "train/"
    kinds = [name.removeprefix(prefix) for name in logged if name.startswith(prefix)]
    kinds.sort(key=lambda kind: (kind == "loss", f"val/{kind}" != standings.monitor))
    kinds = list(dict.fromkeys([kinds[0], "loss"]))
    caption = "Each is the mean over its repeats. " if any(e.n > 1 for e in begun) else ""
    if len(standings.entries) == 1:
        splits = [s for s in ("train", "val", "test") if f"{s}/loss" in logged]
        found = [
            sweep.EpochCurves(measure(kind), {s: _history(begun[0], f"{s}/{kind}") for s in splits})
            for kind in kinds
        ]
        caption += "A training metric is the mean over the epoch's batches."
    else:
        named, rest = begun[:_NAMED_CURVES], begun[_NAMED_CURVES:]
        faint = rest[:: math.ceil(len(rest) / _FAINT_CURVES) or 1]
        names = {f"{_short(standings, e, standings.chosen)} (trial {e.names[0]})": e for e in named}
        found = [
            sweep.EpochCurves(
                measure(prefix + kind),
                {name: _history(entry, prefix + kind) for name, entry in names.items()},
                [_history(entry, prefix + kind) for entry in faint],
            )
            for kind in kinds
        ]
        caption += f"The {'best' if standings.monitor else 'first'} {len(named)} are in colour"
        share = f"{len(faint)} of " if len(faint) < len(rest) else ""
        caption += f", and {share}the other {len(rest):,} in grey." if rest else "."
    found = [one for one in found if any(np.isfinite(v).any() for v in one.named.values())]
    yield Captioned("learning_curves", "Learning curves", caption, sweep.learning_curves(found))


def _short(standings: Standings, entry: Entry, keys: list[str]) -> str:
    def word(key: str) -> str:
        value = spelt(entry.value(key))
        return value if key in (SIZES, ACTIVATION) else f"{standings.headers[key]}={value}"

    # A bare value after `lr=1` would read as part of it.
    keys = sorted(keys, key=lambda key: key not in (SIZES, ACTIVATION))
    return " ".join(word(key) for key in keys if key in entry.settings or key in (WIDTH, DEPTH))


def _has_few_names(entries: Sequence[Entry], key: str) -> bool:
    values = {entry.value(key) for entry in entries}
    named = any(isinstance(value, str) for value in values)
    return named and key != SIZES and len(values) <= len(COLOURS)


def _sizes(standings: Standings, monitor: str) -> Iterator[Captioned]:
    entries = standings.entries
    finished = [e for e in entries if e.counted.status == "finished" and e.record.parameters]
    finished = [entry for entry in finished if np.isfinite(_score(entry, monitor))]
    if len({entry.record.parameters for entry in finished}) < 2:
        return
    # The colours go to the activation or else to a key with a few names, such as a config group.
    hues = [key for key in standings.chosen if _has_few_names(finished, key)]
    hue = [ACTIVATION] if ACTIVATION in hues else hues[:1]
    groups = defaultdict(list)
    for entry in finished:
        parts = [spelt(entry.value(key) or "none") for key in hue]
        if EPOCHS in standings.chosen:
            parts.append(f"{spelt(entry.value(EPOCHS))} epochs")
        groups[", ".join(parts)].append((entry.record.parameters, _score(entry, monitor)))
    named = {name: np.array(groups[name]) for name in sorted(groups)}
    panel = sweep.score_against_size(named, measure(monitor))
    caption = "Each finished configuration. The line is the best with at most that many parameters."
    remark = _remark(standings, finished, [SIZES, EPOCHS, *hue])
    yield Captioned("parameters", f"{monitor} against parameter count", caption, [panel], remark)
