"""What to do with a winner: train it again, or look further. Each step comes with its command."""

import shlex
from collections.abc import Iterable, Iterator
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

from mlplab.analysis.leaderboard.beyond import values_beyond
from mlplab.analysis.leaderboard.entry import Entry
from mlplab.analysis.leaderboard.levels import EPOCHS, SIZES, levels
from mlplab.analysis.leaderboard.standings import Standings
from mlplab.analysis.paths import without_absolute_paths
from mlplab.config.keys import by_key, flatten
from mlplab.errors import InputError
from mlplab.runs.metrics import score
from mlplab.runs.ranking import REPEAT_KEYS, epoch_chooser, repeat_of
from mlplab.runs.run import Run
from mlplab.runs.trial import Result
from mlplab.terminal import short_path
from mlplab.text import counted

_CONFIG_FLAGS = ["--config-dir", "-cd", "--config-name", "-cn", "--config-path", "-cp"]
# More epochs have advice of their own, and nobody tunes how much data to spoil or withhold.
_NO_EDGE = [EPOCHS, "data.train_fraction", "data.label_noise"]
_LEADERS, _LONGER = 3, 3  # so many configurations get so many times their epochs


class Advice(NamedTuple):
    text: str
    commands: list[str]


def advise(standings: Standings) -> list[Advice]:
    """Nothing while trials are unfinished, since the winner may change."""
    if not standings.winner or not standings.monitor or standings.unfinished:
        return []
    winner = standings.winner
    return [*_at_an_edge(standings, winner), *_more_epochs(standings, winner)]


def with_commands(standings: Standings, notes: Iterable[str]) -> list[Advice]:
    """These notes and then the advice, each with any commands that act on it."""
    found: dict[str, list[str]] = {note: [] for note in notes}
    if standings.needs_seeds and not standings.unfinished:
        last = max(repeat_of(t.record)[0] for e in standings.entries for t in e.counted.trials)
        seeds = f"{last + 1},{last + 2}"
        commands = (_command(standings, entry, "seed", seeds) for entry in standings.entries[:2])
        found[standings.noise_note] = list(dict.fromkeys(commands))
    return [Advice(*pair) for pair in found.items()] + advise(standings)


def retrain_command(entry: Entry) -> str:
    """All of its seeds and folds, in a new folder, with no search around them."""
    return shlex.join(map(without_absolute_paths, _train_words(entry, {})))


def _at_an_edge(standings: Standings, winner: Entry) -> Iterator[Advice]:
    for key in standings.chosen:
        found = levels(standings.entries, key)
        level, last = found.of.get(winner), len(found.labels) - 1
        # Of two values, the better one is always at an edge.
        if key in _NO_EDGE or not found.ordered or last < 2 or level not in (0, last):
            continue
        model = winner.record.config["model"]
        if key == SIZES and (model.get("width") or model.get("depth") is not None):
            continue  # those two would overrule other sizes
        shown = {entry.value(key) for entry in found.of}
        left_out = (flatten(trial.record.config).get(key) for trial in standings.left_out)
        if any(value is not None and value not in shown for value in left_out):
            continue  # the edge may be --where's, and not the sweep's
        if values := values_beyond(winner, key, found):
            low, high = ("smallest", "largest") if key == SIZES else ("lowest", "highest")
            where = f"{'among the' if found.binned else 'the'} {high if level else low} tried"
            yield Advice(
                f"{winner.spell([key])} is at the edge of the swept range, {where}. "
                "A better value may lie beyond it.",
                [_command(standings, winner, key, ",".join(values))],
            )


def _more_epochs(standings: Standings, winner: Entry) -> Iterator[Advice]:
    results = winner.counted.results
    monitor = epoch_chooser(winner.record) or str(standings.monitor)
    epochs = winner.record.config["trainer"]["max_epochs"]
    others = [key for key in standings.keys if key != EPOCHS]
    tried_longer = any(
        entry.record.config["trainer"]["max_epochs"] > epochs
        and all(entry.value(key) == winner.value(key) for key in others)
        for entry in standings.entries
    )
    improving = sum(_improving(result, monitor, epochs) for result in results)
    if 2 * improving > len(results) and not tried_longer:
        top = min(_LEADERS, len(standings.entries))
        yield Advice(
            f"{monitor} was still improving when training ended after {counted(epochs, 'epoch')}.",
            [_command(standings, winner, EPOCHS, str(_LONGER * epochs), top)],
        )


def _improving(result: Result, monitor: str, epochs: int) -> bool:
    """Whether it ran to the end, and the last tenth of that beat all that came before."""
    scores = [score(metrics, monitor)[0] for metrics in result.history]
    late = max(1, len(scores) // 10)
    return len(scores) == epochs and all(early < max(scores[-late:]) for early in scores[:-late])


def _command(standings: Standings, entry: Entry, key: str, values: str, top: int = 0) -> str:
    """Extend the entry's sweep where that is possible, and otherwise train it in a new folder."""
    folder = entry.counted.trials[0].folder.parent
    if not _can_extend(standings, entry, folder):
        return shlex.join(_train_words(entry, {key: values}))
    leaders = ["--top", str(top)] if top else []
    return shlex.join(["mlplab", "extend", short_path(folder), *leaders, _line(entry, key, values)])


def _can_extend(standings: Standings, entry: Entry, folder: Path) -> bool:
    """Whether the folder is a grid that holds this entry, and that the reader sees whole."""
    in_folder = all(trial.folder.parent == folder for trial in entry.counted.trials)
    if not in_folder or folder not in standings.whole_sweeps:
        return False
    try:
        return Run(folder).manifest().search.get("name") in ("grid", "halving")
    except InputError:
        return False


def _line(entry: Entry, key: str, values: str) -> str:
    """A key that was added with a plus needs it again."""
    added = any(
        line.lstrip("+").startswith(f"{key}=") and line[0] == "+" for line in entry.record.overrides
    )
    return f"++{key}={values}" if added else f"{key}={values}"


def _train_words(entry: Entry, changes: dict[str, str]) -> list[str]:
    record = entry.record
    seeds = dict.fromkeys(str(repeat_of(trial.record)[0]) for trial in entry.counted.trials)
    changes = changes | {"seed": changes.get("seed") or ",".join(seeds)}
    if record.config.get("ensemble"):  # one configuration has nothing to be blended with
        changes["ensemble"] = "false"
    folds = entry.counted.folds - {None}
    overrides = []
    for line in record.overrides:
        [key] = by_key([line])
        elsewhere = key.startswith(("hydra.", "hydra/", "search.")) or key in ("search", "workers")
        if not elsewhere and key not in changes and (key not in REPEAT_KEYS or len(folds) < 2):
            overrides.append(line)
    if record.choices.get("search", "grid") != "grid" and record.choices.get("experiment"):
        overrides.append("search=grid")
    if 1 < len(folds) < record.config["data"].get("folds", 0):
        overrides.append(f"data.fold={','.join(sorted(map(str, folds)))}")
    overrides += [_line(entry, key, values) for key, values in changes.items()]
    if entry.n > 1 or any("," in values for values in changes.values()):
        overrides.insert(0, "-m")
    elif record.stepper != "compiled":
        # Only the compiled stepper's last bits are the same for any number of threads.
        overrides.append(f"workers={record.threads}")
    words = [part for word in record.provenance.command for part in word.split("=", 1)]
    flags = [word for pair in pairwise(words) if pair[0] in _CONFIG_FLAGS for word in pair]
    return ["mlplab", "train", *flags, *overrides]
