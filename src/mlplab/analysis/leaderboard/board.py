"""Trials ranked on validation. The test split never chooses, so only the winner's is shown."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from rich.console import Console

from mlplab.analysis.leaderboard import latex, layout
from mlplab.analysis.leaderboard.entry import Entry, differing_keys, parts_rankings
from mlplab.analysis.leaderboard.formats import Row
from mlplab.analysis.leaderboard.standings import Standings
from mlplab.analysis.leaderboard.where import select
from mlplab.errors import InputError
from mlplab.runs.live import LiveResults, Running
from mlplab.runs.ranking import (
    REPEAT_KEYS,
    WHAT_PARTS_CONTESTS,
    Configuration,
    contest_of,
    contests,
    repeat_of,
)
from mlplab.runs.run import Run, find_runs
from mlplab.runs.trial import Result, Trial
from mlplab.text import printable

TOP = 10


class Leaderboard:
    """One `Standings` for each data set, split, set of folds and monitor among the trials."""

    def __init__(self, trials: Sequence[Trial], where: Sequence[str] = ()) -> None:
        every = {trial.folder: trial for trial in trials}
        parents = {folder.parent for folder in every}
        self.root = root = Path(os.path.commonpath(list(parents)))
        self.trials = trials = select(list(every.values()), where)
        kept = {trial.folder for trial in trials}
        left_out = [trial for folder, trial in every.items() if folder not in kept]
        whole = frozenset(parent for parent in parents if _is_whole_sweep(Run(parent), kept))
        found = contests(trials, LiveResults())
        groups = [[Entry(configuration, root) for configuration in ranked] for ranked in found]
        self.keys = differing_keys([entry for entries in groups for entry in entries])
        self.standings = [
            Standings(entries, _title(entries, groups), whole, left_out) for entries in groups
        ]
        # A trial's own row has what its sweep varied or, across runs, all that differs.
        self._trial_keys = list(dict.fromkeys(k for trial in trials for k in trial.record.swept))
        if len(parents) > 1 or not self._trial_keys:
            repeats = zip(*(repeat_of(trial.record) for trial in trials), strict=True)
            varied = [k for k, found in zip(REPEAT_KEYS, repeats, strict=True) if len({*found}) > 1]
            self._trial_keys = [*self.keys, *varied]

    @classmethod
    def read(cls, *folders: str | Path, where: Sequence[str] = ()) -> "Leaderboard":
        """Of every run in or below these folders. `where` holds conditions such as `seed=0,1`."""
        return cls([trial for run in find_runs(*folders) for trial in run.trials()], where)

    def rows(self, top: int | None = None) -> list[Row]:
        """One for each configuration, best first: means, and deviations as `<metric>_std`."""
        rows = []
        for group, standings in enumerate(self.standings, 1):
            for rank, entry in enumerate(standings.entries[:top], 1):
                row: Row = {
                    "group": group,
                    "data": entry.data_name,
                    "monitor": standings.monitor,
                    "rank": rank if standings.monitor else None,
                    "winner": entry is standings.winner,
                    "within_noise": standings.within_noise.get(entry),
                    "trials": entry.names,
                    "status": entry.state,
                    "n": entry.n,
                    "diverged": sum(r.status == "diverged" for r in entry.counted.results),
                    **{key: entry.value(key) for key in self.keys},
                    "parameters": entry.record.parameters,
                }
                for metric in standings.metrics:
                    shown = standings.shows(entry, metric)
                    row[metric] = entry.mean(metric) if shown else None
                    row[f"{metric}_std"] = entry.deviation(metric) if shown else None
                if entry.baseline:
                    row |= {f"baseline/{name}": v for name, v in entry.baseline[1].items()}
                rows.append(row)
        return rows

    def trial_rows(self, *, timed: bool = False) -> list[Row]:
        """One for each trial, in the order of their configurations.

        A sweep's leaderboard.csv has no times, so that equal sweeps have equal files.
        """
        times = ["started", "ended", "seconds"] if timed else []
        metrics = dict.fromkeys(name for s in self.standings for name in s.metrics)
        return [
            row
            | {name: result.metrics.get(name) for name in metrics}
            | {"parameters": trial.record.parameters}
            | {name: getattr(result, name) for name in times}
            for row, trial, result in self._trials()
        ]

    def epoch_rows(self) -> list[Row]:
        return [
            row | {"epoch": epoch} | metrics
            for row, _, result in self._trials()
            for epoch, metrics in enumerate(result.history, 1)
        ]

    def markdown(self, top: int | None = None) -> str:
        return "\n".join(layout.markdown(layout.lay_out(s, top)) for s in self.standings)

    def latex(self, top: int | None = None) -> str:
        return "\n".join(latex.ranking(standings, top) for standings in self.standings)

    def show(self, console: Console, top: int | None = TOP) -> None:
        for i, standings in enumerate(self.standings):
            if i:
                console.print()
            layout.show(standings, top, console)
        if len(self.standings) > 1:
            console.print(f"\nThese differ in {WHAT_PARTS_CONTESTS}, so each is ranked on its own.")

    def _trials(self) -> Iterator[tuple[Row, Trial, Result]]:
        for entry in (entry for standings in self.standings for entry in standings.entries):
            pairs = zip(entry.listed.trials, entry.listed.results, strict=True)
            for trial, result in sorted(pairs, key=lambda p: Configuration([p[0]], [p[1]]).rank):
                own: Row = dict(zip(REPEAT_KEYS, repeat_of(trial.record), strict=True))
                own |= trial.record.swept
                settings = {key: own.get(key, entry.value(key)) for key in self._trial_keys}
                status = "running" if isinstance(result, Running) else result.status
                row = {"trial": entry.name_of(trial), "status": status}
                yield row | settings, trial, result


def _is_whole_sweep(run: Run, folders: set[Path]) -> bool:
    try:
        return run.is_sweep and all(run.folder / name in folders for name in run.manifest().trials)
    except InputError:
        return False


def _title(entries: list[Entry], groups: list[list[Entry]]) -> str:
    """The data's name, and just enough to tell these entries from others on data of that name."""
    first = entries[0]
    contest = contest_of(first.record)
    namesakes = [group[0] for group in groups if group[0].data_name == first.data_name]
    others = [entry for entry in namesakes if contest_of(entry.record) != contest]
    within = differing_keys(entries)
    keys = [key for key in differing_keys(namesakes) if parts_rankings(key) and key not in within]
    parts = []
    # Another target often brings other columns and another monitor with it.
    for key in sorted(keys, key=lambda key: key != "data.target"):
        alike = [entry for entry in others if entry.value(key) == first.value(key)]
        if len(alike) < len(others):
            parts.append(first.spell([key]))
        others = alike
    if others:
        parts.append(f"hash {printable(first.record.data.hash[:8])}")
    if sum(contest_of(entry.record) == contest for entry in namesakes) > 1:
        parts.append(f"data.fold={','.join(sorted(map(printable, first.listed.folds)))}")
    return f"{first.data_name} ({' '.join(parts)})" if parts else first.data_name
