"""Configurations that can be ranked against each other, and what may be said of the result."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from mlplab.analysis.leaderboard.entry import CODE, Entry, differing_keys, implied_keys
from mlplab.analysis.leaderboard.levels import RATE, SIZES
from mlplab.analysis.leaderboard.merit import has_known_noise, merit
from mlplab.analysis.leaderboard.noise import (
    LEVEL,
    Fold,
    Leaders,
    beats_baseline,
    find_leaders,
    folds_of,
)
from mlplab.runs.live import Running
from mlplab.runs.ranking import repeat_of, why_no_winner
from mlplab.runs.trial import Result, Trial
from mlplab.text import counted, measurement, some

_ENOUGH_SEEDS = 3  # with so many, leaders that still tie are as good as each other
_MOST_IMPLIED = 3
_SPLITS = ["train", "val", "test"]


@dataclass(frozen=True)
class Standings:
    entries: list[Entry]  # best first
    title: str
    whole_sweeps: frozenset[Path] = frozenset()  # the folders that have every trial on the board
    left_out: Sequence[Trial] = ()  # by --where

    @property
    def monitor(self) -> str | None:
        return self.entries[0].record.monitor

    @cached_property
    def keys(self) -> list[str]:
        return differing_keys(self.entries)

    @cached_property
    def implied(self) -> list[str]:
        return implied_keys(self.entries, self.keys)

    @property
    def chosen(self) -> list[str]:
        """The keys that it takes to tell the entries apart."""
        return [key for key in self.keys if key not in self.implied]

    @property
    def minor(self) -> list[str]:
        """Implied keys that would swamp a table, as when each option of a group sets a dozen."""
        if len(self.implied) <= _MOST_IMPLIED:
            return []
        return [key for key in self.implied if key not in (SIZES, RATE)]

    @cached_property
    def no_winner(self) -> str | None:
        return why_no_winner([entry.counted for entry in self.entries])

    @property
    def winner(self) -> Entry | None:
        return None if self.no_winner else self.entries[0]

    @cached_property
    def metrics(self) -> list[str]:
        names = {name: 0 for e in self.entries for r in e.counted.results for name in r.metrics}
        return [name for split in _SPLITS for name in names if name.startswith(f"{split}/")]

    @property
    def compared(self) -> list[str]:
        """The metrics that every line shows, the monitor first. Never the test split's."""
        names = [m for m in self.metrics if m.startswith("val/" if self.monitor else "train/")]
        return sorted(names, key=lambda name: (name != self.monitor, name.endswith("loss")))

    def shows(self, entry: Entry, metric: str) -> bool:
        return not metric.startswith("test/") or entry is self.winner or len(self.entries) == 1

    @property
    def heading(self) -> str:
        trials = sum(entry.n for entry in self.entries)
        size = counted(trials, "trial")
        if trials > len(self.entries):
            size = f"{counted(len(self.entries), 'configuration')}, {size}"
        if not self.monitor:
            return f"{size} at the last epoch, not ranked"
        mean = "mean " if trials > len(self.entries) else ""
        return f"{size}, ranked by {mean}{self.monitor}"

    @cached_property
    def headers(self) -> dict[str, str]:
        """Each key's last word, where that is enough to tell it from the others."""
        words = {k: k.removesuffix(".name").removesuffix("._target_") for k in self.keys}
        last = [word.rpartition(".")[2] for word in words.values()]
        return {k: w if last.count(w) == 1 else k for k, w in zip(words, last, strict=True)}

    @cached_property
    def rivals(self) -> list[Entry]:
        """The finished entries that the winner beat."""
        finished = [entry for entry in self.entries[1:] if entry.counted.status == "finished"]
        return finished if self.winner else []

    @cached_property
    def _winners_folds(self) -> list[Fold]:
        return folds_of(self.entries[0].counted, str(self.monitor))

    @cached_property
    def _leaders(self) -> Leaders:
        def rival(index: int) -> list[Fold]:
            return folds_of(self.rivals[index].counted, str(self.monitor))

        if not has_known_noise(str(self.monitor), self.entries[0].record.data):
            return Leaders(0, "untestable")
        return find_leaders(self._winners_folds, rival, len(self.rivals))

    @cached_property
    def within_noise(self) -> dict[Entry, bool]:
        """For each rival that can be judged, whether chance may explain the winner's lead."""
        if not self.rivals:
            return {}
        tied, verdict = self._leaders
        judged = self.rivals if verdict == "behind" else self.rivals[:tied]
        return {entry: place < tied for place, entry in enumerate(judged)}

    @cached_property
    def unfinished(self) -> list[Result]:
        return [r for e in self.entries for r in e.counted.results if r.status == "interrupted"]

    @property
    def needs_seeds(self) -> bool:
        """Whether more seeds could settle which of the leaders is better."""
        if not self.rivals:
            return False
        tied, verdict = self._leaders
        seeds = self.entries[0].n / len(self.entries[0].counted.folds)
        if tied or verdict == "untestable":
            return seeds < _ENOUGH_SEEDS
        return verdict in ("one seed", "unsteady")

    @cached_property
    def notes(self) -> list[str]:
        """What a reader must know before trusting the order."""
        notes = []
        if self.no_winner and len(self.entries) > 1:
            notes.append(f"No winner: {self.no_winner}.")
        if self.rivals:
            notes.append(self.noise_note)
        if unfinished := self.unfinished:
            running = any(isinstance(result, Running) for result in unfinished)
            state = "Still training" if running else "Not finished"
            notes.append(f"{state}: {counted(len(unfinished), 'trial')}, so this may change.")
        if reruns := sum(len(entry.listed.trials) - entry.n for entry in self.entries):
            notes.append(f"Left out: {counted(reruns, 'rerun')} of the same settings and seed.")
        if edited := self._edited():
            notes.append(f"The source of {some(edited)} differs between trials: see `{CODE}`.")
        if self.winner and self.monitor and (remark := self._baseline_note(self.winner)):
            notes.append(remark)
        return notes

    def _edited(self) -> list[str]:
        versions = defaultdict(set)
        for entry in self.entries:
            for target, digest in entry.record.sources.items():
                versions[target].add(digest)
        return [target for target, digests in versions.items() if len(digests) > 1]

    def _baseline_note(self, winner: Entry) -> str | None:
        name, scores = winner.baseline or ("", {})
        data, metric = winner.record.data, str(self.monitor)
        # The baseline has no loss, so a ranking by loss is judged on another metric. So are the
        # errors of a regression. But a good AUC or F1 can go with the majority class's accuracy.
        if metric not in scores and (metric == "val/loss" or data.classes is None):
            metric = next((m for m in self.compared if m in scores), metric)
        if metric not in scores or not has_known_noise(metric, data):
            return None
        folds = self._winners_folds if metric == self.monitor else folds_of(winner.counted, metric)
        of_folds = (fold.data.details.get("baseline", {}).get("metrics", {}) for fold in folds)
        trivial = [found.get(metric, scores[metric]) for found in of_folds]
        if not folds or None in trivial or beats_baseline(folds, trivial, len(self.entries)):
            return None
        note = (
            f"Nothing here beats the baseline by more than the noise ({name}: "
            f"{metric} {measurement(scores[metric])})."
        )
        ahead = folds[0].mean > merit(metric, trivial[0], folds[0].data)
        if ahead and not self.entries[0].record.config["data"].get("folds"):
            rows = counted(folds[0].data.rows["val"], "validation row")
            note += f" A real gain can hide in the noise of {rows}: data.folds=5 scores on more."
        return note

    @property
    def noise_note(self) -> str:
        tied, verdict = self._leaders
        first = repeat_of(self.entries[0].record)[0]
        add = f"add seed={','.join(str(first + i) for i in range(3))} to measure"
        if verdict == "untestable":
            note = f"#1's lead is not tested, because the noise of {self.monitor} is not known."
            return f"{note} More seeds would show how much it varies." if self.needs_seeds else note
        if tied:
            note = f"The leaders are within noise: #1 and {counted(tied, 'other')}, marked ≈."
            if verdict == "one seed":
                return f"{note} With one seed there may be more: {add} it."
            return f"{note} More seeds may tell them apart." if self.needs_seeds else note
        if verdict == "behind":
            return (
                f"#1 leads #2 by more than the noise of rows and seeds (at the {LEVEL:.0%} level)."
            )
        if verdict == "one seed":
            return f"One seed cannot tell the leaders apart: {add} the noise."
        if verdict == "unknown groups":
            return (
                "#1's lead cannot be tested: the rows come in groups, and these trials have no "
                "stored predictions. Train them again to measure the noise."
            )
        return "#2 is well behind #1, but its repeats vary too much to be sure: add more seeds."
