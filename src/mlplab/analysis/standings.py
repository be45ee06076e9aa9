"""Configurations that can be ranked against each other, and what may be said of the result."""

from dataclasses import dataclass
from functools import cached_property

from mlplab.analysis.entry import Entry, differing_keys, implied_keys
from mlplab.analysis.noise import LEVEL, welch_p
from mlplab.runs.ranking import repeat_of, why_no_winner
from mlplab.text import counted, measurement, printable

_SPLITS = ["train", "val", "test"]


@dataclass(frozen=True)
class Standings:
    entries: list[Entry]  # best first
    title: str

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
        return f"{size}, ranked by {'mean ' * (trials > len(self.entries))}{self.monitor}"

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
    def within_noise(self) -> dict[Entry, bool]:
        """For each rival that can be tested, whether chance may explain the winner's lead."""
        best = self.entries[0].values(self.monitor or "")
        repeats = {entry: entry.values(self.monitor or "") for entry in self.rivals}
        return {
            entry: welch_p(best, values) > LEVEL
            for entry, values in repeats.items()
            if min(len(best), len(values)) > 1
        }

    @property
    def notes(self) -> list[str]:
        """What a reader must know before trusting the order."""
        notes = []
        if self.no_winner and len(self.entries) > 1:
            notes.append(f"No winner: {self.no_winner}.")
        if self.rivals:
            notes.append(self._noise_note())
        results = [result for entry in self.entries for result in entry.counted.results]
        if unfinished := sum(result.status == "interrupted" for result in results):
            notes.append(f"Not finished: {counted(unfinished, 'trial')}, so this may change.")
        if reruns := sum(len(entry.listed.trials) - entry.n for entry in self.entries):
            notes.append(f"Left out: {counted(reruns, 'rerun')} of the same settings and seed.")
        if self.winner and self.monitor and (baseline := self.winner.baseline):
            name, metrics = baseline
            if self.monitor in metrics and not self._beats(self.winner, metrics[self.monitor]):
                notes.append(
                    f"Nothing here beats the baseline ({printable(name)}), whose {self.monitor} "
                    f"is {measurement(metrics[self.monitor])}."
                )
        return notes

    def _beats(self, entry: Entry, value: float) -> bool:
        rank, name = entry.counted.rank_by, str(self.monitor)
        return rank([{name: entry.mean(name)}]) < rank([{name: value}])

    def _noise_note(self) -> str:
        test = f"Welch's t-test at {LEVEL:.0%}"
        if tied := sum(self.within_noise.values()):
            others = counted(tied, "other")
            return f"The leaders are within noise: #1 and {others}, marked ≈ ({test})."
        if self.rivals[0] in self.within_noise:
            return f"#1 leads #2 by more than the noise between repeats ({test})."
        seed = repeat_of(self.entries[0].record)[0]
        seeds = ",".join(str(seed + i) for i in range(3))
        return f"One seed cannot tell the leaders apart: add seed={seeds} to measure the noise."
