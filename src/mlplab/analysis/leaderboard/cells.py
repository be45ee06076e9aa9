"""Standings as cells of text, for the terminal, Markdown and the report alike."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

from mlplab.analysis.leaderboard.entry import Entry
from mlplab.analysis.leaderboard.levels import SIZES, in_order
from mlplab.analysis.leaderboard.standings import Standings
from mlplab.runs.ranking import epoch_chooser
from mlplab.runs.trial import Setting
from mlplab.text import counted, measurement, printable, setting, some


class Cell(NamedTuple):
    text: str
    value: Setting = None  # what it sorts by


@dataclass(frozen=True)
class CellColumn:
    header: str
    cells: list[Cell]
    align: Literal["left", "right"] = "right"
    spare: int = 0  # a narrow terminal drops the highest number first, and never drops 0


def ranking_grid(standings: Standings, top: int | None = None) -> list[CellColumn]:
    """A line for each configuration."""
    entries = standings.entries[:top]
    columns = []
    if standings.monitor:
        marks = ("≈" if standings.within_noise.get(entry) else "" for entry in entries)
        columns.append(CellColumn("#", [Cell(f"{m}{i}", i) for i, m in enumerate(marks, 1)]))
    names = [Cell(trial_names(entry.names, 3), entry.names[0]) for entry in entries]
    short = all(len(cell.text) < 6 for cell in names)
    columns.append(CellColumn("trial", names, "left", spare=1 if short else 5))
    major = (key for key in standings.keys if key not in standings.minor)
    columns += [setting_column(standings, key, top) for key in major]
    for i, metric in enumerate(standings.compared):
        cells = [Cell(entry.text(metric), entry.mean(metric)) for entry in entries]
        columns.append(CellColumn(printable(metric), cells, spare=3 if i else 0))
    if any(entry.n > 1 for entry in standings.entries):
        columns.append(CellColumn("n", [Cell(str(entry.n), entry.n) for entry in entries]))
    sizes = [entry.record.parameters for entry in entries]
    columns.append(CellColumn("params", [Cell(f"{size:,}", size) for size in sizes], spare=2))
    if any(entry.status != "finished" for entry in entries):
        columns.append(CellColumn("status", [Cell(e.status, e.status) for e in entries], "left"))
    return columns


def setting_column(standings: Standings, key: str, top: int | None = None) -> CellColumn:
    places = in_order(standings.entries, key) if key == SIZES else []
    cells = []
    for entry in standings.entries[:top]:
        value = entry.value(key)
        text = "-" if value is None and key not in entry.settings else setting(value)
        if key == "model._target_":
            text = text.removeprefix("mlplab.models.")
        cells.append(Cell(text, places.index(value) if places else value))
    spare = 4 if key in standings.implied else 0
    return CellColumn(printable(standings.headers[key]), cells, "left", spare)


def trial_names(names: list[str], most: int = 5) -> str:
    """Three or more in a row are a range, such as `40-44` or `sweep/40-44`."""
    start = names[0].rstrip("0123456789")
    if len(names) > 2 and (digits := names[0].removeprefix(start)):
        numbers = range(int(digits), int(digits) + len(names))
        if names == [f"{start}{number}" for number in numbers]:
            return printable(f"{names[0]}-{numbers[-1]}")
    return some(names, most)


def split_grid(standings: Standings, entry: Entry) -> list[CellColumn]:
    """One configuration's metrics, with a line for each split."""
    names = [name.partition("/") for name in standings.metrics if standings.shows(entry, name)]
    splits = list(dict.fromkeys(split for split, _, _ in names))
    kinds = sorted(dict.fromkeys(kind for _, _, kind in names), key=lambda kind: kind == "loss")
    trivial = (entry.baseline or ("", {}))[1]
    held_out = [split for split in splits if any(name.startswith(split) for name in trivial)]
    columns = [
        CellColumn("", [Cell(s) for s in [*splits, *(f"{s} baseline" for s in held_out)]], "left")
    ]
    for kind in kinds:
        texts = [entry.text(f"{split}/{kind}") for split in splits]
        baselines = (trivial.get(f"{split}/{kind}") for split in held_out)
        texts += ["-" if value is None else measurement(value) for value in baselines]
        columns.append(CellColumn(printable(kind), [Cell(text) for text in texts]))
    return columns


def summary(standings: Standings, entry: Entry) -> str:
    """How one configuration ended, and which epoch its metrics are from."""
    results, monitor = entry.counted.results, standings.monitor
    chooser = epoch_chooser(entry.record)
    if entry.n > 1:
        epoch = f"its best epoch by {chooser}" if chooser else "its last epoch"
        return f"{entry.status}; mean ± sd of n={entry.n} trials, each at {epoch}"
    [result] = results
    ended = f"{entry.status} after {counted(len(result.history), 'epoch')}"
    if entry.state == "running":
        ended = f"running, {counted(len(result.history), 'epoch')} so far"
    if not entry.counted.scored:
        return ended if result.history else entry.status
    if entry.counted.status == "pruned":
        ended = entry.status
    if not monitor:
        return f"{ended}; with no validation split, the last one counts"
    if not chooser:
        return f"{ended}; the last one counts (checkpoint=last)"
    return f"{ended}; best by {chooser} at epoch {result.best_epoch}"


def verdict(standings: Standings) -> list[str]:
    """The lines under a ranking: the baseline, the winner with its test metrics, the caveats."""
    lines = []
    if baseline := standings.entries[0].baseline:
        name, metrics = baseline
        kind = standings.compared[0].partition("/")[2] if standings.compared else ""
        shown = [m for m in metrics if m.endswith(f"/{kind}")] or list(metrics)
        scores = [f"{m} {measurement(metrics[m])}" for m in shown]
        lines.append(printable(f"Baseline ({name}): {', '.join(scores)}"))
    if winner := standings.winner:
        tests = [metric for metric in standings.metrics if metric.startswith("test/")]
        scores = [f"{m} {winner.text(m)}" for m in sorted(tests, key=lambda m: m.endswith("loss"))]
        who = f"{'trials' if winner.n > 1 else 'trial'} {trial_names(winner.names)}"
        if scores:
            who += f", with {', '.join(scores)}"
        lines.append(printable(f"Best by {standings.monitor}: {who}"))
    return lines


def failures(standings: Standings) -> list[str]:
    names: dict[str, list[str]] = {}
    for entry in standings.entries:
        for name, result in zip(entry.names, entry.counted.results, strict=True):
            if result.status == "failed":
                names.setdefault(printable(result.error)[:200], []).append(name)
    return [f"Failed ({some(failed)}): {error}" for error, failed in list(names.items())[:5]]
