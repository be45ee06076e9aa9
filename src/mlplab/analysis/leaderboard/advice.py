"""What to do with a winner: train it again, or look further."""

import shlex
from collections.abc import Iterator
from itertools import pairwise

from mlplab.analysis.leaderboard.entry import Entry
from mlplab.analysis.leaderboard.levels import SIZES, levels
from mlplab.analysis.leaderboard.standings import Standings
from mlplab.analysis.report.paths import without_absolute_paths
from mlplab.config.keys import by_key
from mlplab.runs.metrics import score
from mlplab.runs.ranking import REPEAT_KEYS, repeat_of
from mlplab.runs.trial import Result
from mlplab.text import counted

_CONFIG_FLAGS = ["--config-dir", "-cd", "--config-name", "-cn", "--config-path", "-cp"]


def retrain_command(entry: Entry) -> str:
    """All of its seeds and folds, in a new folder, with no search around them."""
    record = entry.record
    overrides = []
    for line in record.overrides:
        [key] = by_key([line])
        elsewhere = key.startswith(("hydra.", "hydra/", "search.")) or key in ("search", "workers")
        if not elsewhere and key != "seed" and (key not in REPEAT_KEYS or entry.n == 1):
            overrides.append(line)
    if record.choices.get("search", "grid") != "grid" and record.choices.get("experiment"):
        overrides.append("search=grid")
    if entry.n > 1 and 0 < len(folds := entry.counted.folds - {None}) < record.config["data"].get(
        "folds", 0
    ):
        overrides.append(f"data.fold={','.join(sorted(map(str, folds)))}")
    seeds = dict.fromkeys(str(repeat_of(trial.record)[0]) for trial in entry.counted.trials)
    overrides.append(f"seed={','.join(seeds)}")
    # Only the compiled stepper's last bits are the same for any number of threads.
    threads = [] if record.stepper == "compiled" else [f"workers={record.threads}"]
    mode = ["-m", *overrides] if entry.n > 1 else [*overrides, *threads]
    words = [part for word in record.provenance.command for part in word.split("=", 1)]
    flags = [word for pair in pairwise(words) if pair[0] in _CONFIG_FLAGS for word in pair]
    return shlex.join(["mlplab", "train", *map(without_absolute_paths, [*flags, *mode])])


def next_steps(standings: Standings) -> Iterator[str]:
    if not (winner := standings.winner) or not (monitor := standings.monitor):
        return
    for key in standings.chosen:
        found = levels(standings.entries, key)
        level, last = found.of.get(winner), len(found.labels) - 1
        # There is nothing to try below no dropout, or below no hidden layer.
        if found.ordered and last and level in (0, last) and winner.value(key) not in (0, "[]"):
            low, high = ("smallest", "largest") if key == SIZES else ("lowest", "highest")
            where = f"{'among ' * found.binned}the {high if level else low} tried"
            yield (
                f"{winner.spell([key])} is at the edge of the swept range, {where}. "
                "A better value may lie beyond it."
            )
    results = winner.counted.results
    epochs = winner.record.config["trainer"]["max_epochs"]
    if 2 * sum(_improving(result, monitor, epochs) for result in results) > len(results):
        yield (
            f"{monitor} was still improving when training ended after {counted(epochs, 'epoch')}. "
            "Raise trainer.max_epochs."
        )


def _improving(result: Result, monitor: str, epochs: int) -> bool:
    """Whether it ran to the end, and the last tenth of that beat all that came before."""
    scores = [score(metrics, monitor)[0] for metrics in result.history]
    late = max(1, len(scores) // 10)
    return len(scores) == epochs and all(early < max(scores[-late:]) for early in scores[:-late])
