"""`mlplab plot`: one metric against one setting or the epoch."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from matplotlib.figure import Figure

from mlplab.analysis.leaderboard.board import Leaderboard
from mlplab.analysis.leaderboard.entry import Entry, differing_keys, implied_keys, parts_rankings
from mlplab.analysis.leaderboard.levels import SIZES, in_order, spelt
from mlplab.analysis.leaderboard.where import full_key
from mlplab.analysis.report.values import (
    DEPTH,
    WATCHED,
    WIDTH,
    histories,
    measure,
    setting_axis,
    unseen_keys,
    watched_results,
)
from mlplab.errors import InputError
from mlplab.figures.lines import Line, metric_plot
from mlplab.figures.scales import SettingAxis
from mlplab.figures.style import COLOURS
from mlplab.runs.ranking import REPEAT_KEYS, WHAT_PARTS_CONTESTS, Configuration, repeat_of
from mlplab.runs.trial import Setting, Trial
from mlplab.text import counted, printable, some

EPOCH, PARAMETERS = "epoch", "parameters"
_MOST_PANELS, _MOST_NAMES, _MOST_JOINED = 12, 30, 12


Place = tuple[Setting, Setting, Setting]  # the values of --col, --hue and --x
Rivals = dict[Entry, Configuration]  # best first, each with those of its repeats that fall there


class PlotPoint(NamedTuple):
    """The configuration that one point stands for or, along the epochs, one line."""

    entry: Entry
    repeats: Configuration


class Plot:
    def __init__(
        self, board: Leaderboard, x: str, y: str | None, hue: str | None, col: str | None
    ) -> None:
        self.board = board
        self.every = [entry for standings in board.standings for entry in standings.entries]
        self.x = x if x == EPOCH else self._full_key("--x", x)
        self.hue, self.col = self._full_key("--hue", hue), self._full_key("--col", col)
        self.keys = [key for key in (self.col, self.hue, self.x) if key and key != EPOCH]
        if len(set(self.keys)) < len(self.keys):
            raise InputError("--x, --hue and --col each need a key of their own.")
        self._refuse_unlike_data()
        self.notes: list[str] = []
        self.entries = self._usable()
        self.results = {entry: entry.counted.results for entry in self.every}
        if y and y.startswith(WATCHED):
            self.results = {entry: watched_results(entry) for entry in self.every}
        self.y = self._metric(y)
        self.rivals = self._place()
        self.points = {place: self._best(rivals) for place, rivals in self.rivals.items()}

    def figure(self) -> Figure:
        """Also adds to `notes` what the figure leaves out."""
        xs, hues, cols = map(self._values, (self.x, self.hue, self.col))
        self._refuse_too_many("--hue", self.hue, hues, len(COLOURS))
        self._refuse_too_many("--col", self.col, cols, _MOST_PANELS)
        if self.x == EPOCH:
            longest = max(len(r.history) for p in self.points.values() for r in p.repeats.results)
            xs = list(range(1, longest + 1))
        axis = setting_axis(self.x, xs)
        if axis.numbers is None:
            self._refuse_too_many("--x", self.x, xs, _MOST_NAMES)
        columns = {
            f"{self.col}={spelt(col)}" if self.col else "": [
                series for i, hue in enumerate(hues) if (series := self._series(col, hue, i, xs))
            ]
            for col in cols
        }
        columns = {title: found for title, found in columns.items() if found}
        if not columns:
            raise InputError(f"No trial has a finite {self.y} to draw.")
        remark = self._remark()
        self.notes += [remark] if remark else []
        counts = sorted({len(point.repeats.trials) for point in self.points.values()})
        if counts[-1] > 1:
            n = f"{counts[0]} to {counts[-1]}" if len(counts) > 1 else counts[0]
            self.notes.append(f"Drawn as the mean ± one standard deviation of {n} seeds or folds.")
        ordered = axis.numbers is not None or self.x == SIZES
        # A search draws every setting anew, so a line through its trials would only zigzag.
        searched = self.x != EPOCH and bool(remark) and len(xs) > _MOST_JOINED
        joined = ordered and not searched and self.x not in REPEAT_KEYS
        legend: SettingAxis | None = setting_axis(self.hue, hues) if self.hue else None
        # Another data set's errors may be in other units.
        same = len(self.board.standings) == 1 or not parts_rankings(self.col)
        return metric_plot(
            columns, axis, legend, measure(self.y), joined=joined, same_scale=same, remark=remark
        )

    def _full_key(self, flag: str, typed: str | None) -> str:
        if typed is None:
            return ""
        if typed == EPOCH:
            raise InputError(f"{flag} epoch: the epoch can only be --x.")
        known = {key for e in self.every for key in (*e.settings, *e.record.choices)}
        return full_key(typed, {*known, WIDTH, DEPTH, PARAMETERS, *REPEAT_KEYS}, self.board.keys)

    def _refuse_unlike_data(self) -> None:
        """Trials that are not ranked together share a figure only if it shows what parts them."""
        parting = list(filter(parts_rankings, self.keys))
        seen: dict[tuple, int] = {}
        for i, standings in enumerate(self.board.standings):
            for entry in standings.entries:
                for trial in entry.counted.trials:
                    shown = tuple(_value(entry, trial, key) for key in parting)
                    if (first := seen.setdefault(shown, i)) != i:
                        self._say_what_parts(first, i)

    def _say_what_parts(self, *places: int) -> None:
        pair = [self.board.standings[place] for place in places]
        within = {key for standings in pair for key in standings.keys}
        keys = differing_keys([standings.entries[0] for standings in pair])
        keys = [k for k in keys if k not in within and parts_rankings(k)]
        names = {standings.entries[0].record.choices.get("data") for standings in pair}
        key = "data" if len(names) > 1 else next(iter(keys), None)
        cure = "Name fewer folders, or keep one set with --where KEY=VALUE."
        if key:
            cure = f"Show both with --col {key}, or keep one with --where {key}=VALUE."
        what = key or WHAT_PARTS_CONTESTS
        examples = " and ".join(standings.entries[0].names[0] for standings in pair)
        raise InputError(
            printable(f"Trials {examples} cannot be compared: they differ in {what}. {cure}")
        )

    def _metric(self, typed: str | None) -> str:
        results = [result for entry in self.every for result in self.results[entry]]
        if self.x == EPOCH:
            known = list(dict.fromkeys(m for r in results if r.history for m in r.history[0]))
        else:
            known = list(dict.fromkeys(m for result in results for m in result.metrics))
        monitors = {standings.monitor or "train/loss" for standings in self.board.standings}
        if typed is None and len(monitors) > 1:
            raise InputError(f"These trials are ranked by {some(sorted(monitors))}: give --y.")
        metric = typed or monitors.pop()
        if metric not in known and f"val/{metric}" not in known:
            when = " for each epoch" if self.x == EPOCH else ""
            hint = ", or train with watch=true" if metric.startswith(WATCHED) else ""
            there = f"Choose from {some(known, 30)}{hint}"
            raise InputError(printable(f"--y {metric}: no trial has it{when}. {there}"))
        return metric if metric in known else f"val/{metric}"

    def _usable(self) -> list[Entry]:
        """A score from fewer epochs, or from only the seeds that survived, is unlike the rest."""
        if self.x == EPOCH:
            kept = [e for e in self.every if all(result.history for result in e.counted.results)]
            why = "with a trial that has not begun"
        else:
            kept = [entry for entry in self.every if entry.counted.status == "finished"]
            why = "that diverged, failed, were pruned or have not finished"
        if not kept:
            raise InputError(f"There is nothing to draw: there are only configurations {why}.")
        if left := len(self.every) - len(kept):
            self.notes.append(f"Left out {left:,} of {len(self.every):,} configurations {why}.")
        if WIDTH in self.keys and (even := [e for e in kept if e.value(WIDTH)]) != kept:
            if not even:
                raise InputError(f"No trial has hidden layers of one width. Use {SIZES} instead.")
            left = len(kept) - len(even)
            self.notes.append(f"Left out {counted(left, 'configuration')} with no single width.")
            return even
        return kept

    def _place(self) -> dict[Place, Rivals]:
        found: dict[Place, Rivals] = defaultdict(dict)
        for entry in self.entries:
            for trial, result in zip(entry.counted.trials, self.results[entry], strict=True):
                col, hue, x = (_value(entry, trial, key) for key in (self.col, self.hue, self.x))
                repeats = found[col, hue, x].setdefault(entry, Configuration([], []))
                repeats.trials.append(trial)
                repeats.results.append(result)
        return found

    def _best(self, rivals: Rivals) -> PlotPoint:
        """By the leaderboard's order, which the test split has no part in."""
        entry = next(iter(rivals))
        if len(rivals) > 1 and not entry.record.monitor:
            raise InputError(
                f"Configurations that differ in {some(self._unseen(list(rivals)))} fall on one "
                "point, and there is no validation split to choose between them. Add --hue, "
                "--col or --where."
            )
        return PlotPoint(entry, rivals[entry])

    def _unseen(self, entries: list[Entry]) -> list[str]:
        keys = differing_keys(entries)
        implied = {
            *implied_keys(entries, keys),
            *(k for s in self.board.standings for k in s.implied),
        }
        shown = [*self.keys, SIZES] if PARAMETERS in self.keys else self.keys

        def comes_with_its_group(key: str) -> bool:
            """As momentum comes with optimizer=sgd, unless it was swept as well."""
            group = key.partition(".")[0]
            pairs = {(entry.value(group), entry.value(key)) for entry in entries}
            return group in shown and len(pairs) == len(dict(pairs))

        keys = [key for key in keys if key not in implied and not comes_with_its_group(key)]
        return unseen_keys(keys, entries, shown)

    def _remark(self) -> str:
        """What was chosen at each point, and what else differs from point to point."""
        contested = [list(rivals) for rivals in self.rivals.values() if len(rivals) > 1]
        unseen = self._unseen(self.entries)
        over = [k for k in unseen if any(unseen_keys([k], rivals, []) for rivals in contested)]
        sentences = []
        if contested:
            monitors = " or ".join(sorted({str(rivals[0].record.monitor) for rivals in contested}))
            what = "line" if self.x == EPOCH else "point"
            sentences.append(f"Each {what} is the best by {monitors} over {some(over or [SIZES])}.")
        if others := [key for key in unseen if key not in over]:
            sentences.append(f"These configurations also differ in {some(others)}.")
        return " ".join(sentences)

    def _values(self, key: str) -> list[Setting]:
        position = [self.col, self.hue, self.x].index(key)
        found = {place[position]: point.entry for place, point in self.points.items()}
        if key in (PARAMETERS, *REPEAT_KEYS):
            return sorted(found, key=lambda value: float(value or 0))
        return in_order(list(found.values()), key)

    def _series(self, col: Setting, hue: Setting, ink: int, xs: list[Setting]) -> Line | None:
        rows = []  # a place in `xs`, and the repeats with each one's value there
        if self.x != EPOCH:
            for i, x in enumerate(xs):
                if point := self.points.get((col, hue, x)):
                    values = [result.metrics.get(self.y) for result in point.repeats.results]
                    rows.append((i, point.repeats, np.array(values, float)))
        elif point := self.points.get((col, hue, None)):
            epochs = histories(point.repeats.results, self.y).T
            rows = [(i, point.repeats, values) for i, values in enumerate(epochs)]
        if not (rows := [row for row in rows if np.isfinite(row[2]).all()]):
            return None
        means = [repeats.mean(values.tolist()) for _, repeats, values in rows]
        deviations = [values.std(ddof=1) if len(values) > 1 else np.nan for _, _, values in rows]
        return Line(ink, np.array([i for i, _, _ in rows]), np.array(means), np.array(deviations))

    @staticmethod
    def _refuse_too_many(flag: str, key: str, values: Sequence[Setting], most: int) -> None:
        if len(values) > most:
            raise InputError(
                f"{flag} {key} has {len(values):,} values, and at most {most} can be told apart. "
                f"Keep some with --where {key}=A,B."
            )


def _value(entry: Entry, trial: Trial, key: str) -> Setting:
    if key in REPEAT_KEYS:
        return repeat_of(trial.record)[REPEAT_KEYS.index(key)]
    return trial.record.parameters if key == PARAMETERS else entry.value(key)
