"""How the best learning rate moves with a network's width and depth."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np

from mlplab.analysis.leaderboard.entry import Entry
from mlplab.analysis.leaderboard.levels import RATE, SIZES, spelt
from mlplab.analysis.leaderboard.standings import Standings
from mlplab.analysis.report.values import DEPTH, WIDTH, setting_axis, unseen_keys
from mlplab.figures.lines import best_rates
from mlplab.figures.style import COLOURS, Captioned, Panel
from mlplab.text import some

Shape = tuple[int | None, int]  # width, if the layers have one, and depth


def rate_charts(standings: Standings) -> Iterator[Captioned]:
    entries = [e for e in standings.entries if e.value(DEPTH) is not None and _rate(e) > 0]
    others = [key for key in standings.chosen if key not in (RATE, SIZES, WIDTH, DEPTH)]
    # The best rate also moves with the activation or the optimiser, so those are held still.
    # A search seldom repeats their values, and then they cannot be.
    alike = [e for e in entries if all(e.value(key) == entries[0].value(key) for key in others)]
    for compared in (alike, entries):
        best = _best_by_shape(compared)
        rates = sorted({_rate(entry) for entry in compared})
        panels = [*_panels(best, 0, rates), *_panels(best, 1, rates)]
        if not panels:
            continue
        caption = f"The learning rate with the best {standings.monitor} at each size."
        caption += " A hollow dot is the lowest or highest rate tried: the best may lie beyond it."
        if any(entry.counted.status in ("pruned", "interrupted") for entry in compared):
            caption += " Some were pruned or are unfinished, and are judged on fewer epochs."
        if unseen := unseen_keys(others, compared, []):
            remark = f"These configurations also differ in {some(unseen, 8)}."
        else:
            held = " ".join(f"{key}={spelt(entries[0].value(key))}" for key in others)
            remark = f"All have {held}, as the leader has." if others else ""
        yield Captioned("best_rate", "How the best rate moves with size", caption, panels, remark)
        return


def _rate(entry: Entry) -> float:
    rate = entry.value(RATE)
    return rate if isinstance(rate, int | float) else 0


def _best_by_shape(entries: Sequence[Entry]) -> dict[Shape, tuple[float, bool]]:
    """For each shape that tried several rates: the best, and whether it is at an end of them."""
    groups = defaultdict(list)
    for entry in entries:
        groups[entry.value(WIDTH), entry.value(DEPTH)].append(entry)
    found: dict = {}
    for shape, group in groups.items():
        rates, best = [_rate(entry) for entry in group], group[0]
        if len(set(rates)) > 1 and len(best.counted.scored) == best.n:
            found[shape] = rates[0], rates[0] in (min(rates), max(rates))
    return found


def _panels(
    best: dict[Shape, tuple[float, bool]], along: int, rates: list[float]
) -> Iterator[Panel]:
    """Along one part of the shape, with a line for each value of the other, if any has one."""
    values = sorted({value for shape in best if (value := shape[along]) is not None})
    points = defaultdict(list)
    for shape, (rate, edge) in best.items():
        if (value := shape[along]) is not None:
            points[shape[1 - along]].append((values.index(value), rate, edge))
    if all(len(line) < 2 for line in points.values()):
        return
    longest = sorted(points, key=lambda other: -len(points[other]))[: len(COLOURS)]
    lines = {
        str(other or "no single width"): np.array(sorted(points[other]))
        for other in sorted(longest, key=lambda other: other or 0)
    }
    keys = WIDTH, DEPTH
    yield best_rates(lines, setting_axis(keys[along], values), keys[1 - along], rates)
