"""Each configuration's mean over its seeds and folds, so that sorting HParams finds the winner."""

from collections.abc import Iterator

import numpy as np

from mlplab.analysis.leaderboard.board import Leaderboard
from mlplab.analysis.leaderboard.entry import Entry
from mlplab.analysis.leaderboard.standings import Standings
from mlplab.runs.curves import EventFile
from mlplab.runs.metrics import higher_is_better


def averages(standings: Standings) -> Iterator[tuple[Entry, float | None]]:
    """Each entry, best first, with its mean of the monitor. Only the first sorts to the top.

    One that lost a tie is put behind by the last bit of a float32, which TensorBoard does not
    show. One that only leads because it has not finished, or has lost a seed, gets no mean.
    """
    if (monitor := standings.monitor) is None:
        yield from ((entry, None) for entry in standings.entries)
        return
    sign = 1 if higher_is_better(monitor) else -1
    leader, *others = standings.entries
    yield leader, (best := leader.mean(monitor))
    behind = None if best is None else _one_bit_less(sign * best)
    for entry in others:
        mean = entry.mean(monitor)
        if mean is not None and behind is not None and sign * mean > behind:
            is_tie = _one_bit_less(sign * mean) <= behind
            mean = sign * behind if is_tie else None
        yield entry, mean


def _one_bit_less(value: float) -> float:
    with np.errstate(over="ignore"):
        return float(np.nextafter(np.float32(value), np.float32(-np.inf)))


def store_averages(leaderboard: Leaderboard) -> None:
    """In each trial's event file, for a TensorBoard that `mlplab board` did not start."""
    for standings in leaderboard.standings:
        if standings.monitor is None:
            continue
        for entry, mean in averages(standings):
            for trial, result in zip(entry.listed.trials, entry.listed.results, strict=True):
                if result.best_epoch:
                    EventFile(trial).add_average(mean, result.best_epoch)
