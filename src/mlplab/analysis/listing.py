"""A line for each run or sweep: what `mlplab ls` prints.

Ranking thousands of sweeps would take seconds, so each run stores its line when it has trained.
The line is used only while the files that it was made from are unchanged.
"""

import os
import zlib
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel
from rich.cells import cell_len

from mlplab.analysis.leaderboard.entry import Entry
from mlplab.analysis.leaderboard.levels import in_order
from mlplab.analysis.leaderboard.where import select
from mlplab.errors import InputError
from mlplab.runs.files import (
    Document,
    read_bytes,
    read_document,
    remove_unless_plain,
    write_document,
)
from mlplab.runs.live import LiveResults, Running, Unreadable, is_locked
from mlplab.runs.ranking import REPEAT_KEYS, contests, first_decides, repeat_of
from mlplab.runs.run import LEADERBOARD, SWEEP, Run, walk_runs
from mlplab.runs.trial import RECORD, RESULT, Result, Setting, Trial
from mlplab.text import measurement, printable, setting, some

SUMMARY = ".summary"
_MOST_VALUES = 4  # of one key, in a line


class Listing(BaseModel, frozen=True):
    name: str | None = None
    date: datetime  # when it began
    data: list[str] = []
    tags: list[str] = []
    notes: str | None = None
    swept: dict[str, list[Setting]] = {}
    status: Literal["finished", "running", "interrupted", "damaged"]
    trials: int = 0
    done: int = 0  # finished, pruned or diverged
    diverged: int = 0
    failed: int = 0
    monitor: str | None = None
    best: float | None = None  # the mean of the leaderboard's first line


class StoredListing(Document, frozen=True):
    listing: Listing
    # Two checksums of the run's files. The first is quick, and the second outlasts a copy.
    of_times: int
    of_contents: int


def list_runs(
    folders: Sequence[str], tags: Sequence[str] = (), where: Sequence[str] = ()
) -> dict[Path, Listing]:
    """Oldest first. Each of `tags` may name alternatives, with commas."""
    runs: dict[Path, Run] = {}
    for folder in map(os.path.expanduser, folders):
        if not os.path.isdir(folder):
            raise InputError(f"{folder}: no such folder")
        runs |= {run.folder: run for run in walk_runs(os.path.realpath(folder))}
    found = {run.folder: _stored(run) or describe(run) for run in runs.values()}
    known = sorted({tag for listing in found.values() for tag in listing.tags})
    for wanted in (text.split(",") for text in tags):
        if missing := [tag for tag in wanted if tag not in known]:
            there = f"The tags are: {some(known, 30)}" if known else "None of these runs has tags."
            raise InputError(f"No run has the tag {some(missing)}. {there}")
        found = {folder: run for folder, run in found.items() if set(wanted) & set(run.tags)}
    if where and found:
        trials = [trial for folder in found for trial in _trials(Run(folder), [])]
        matched = {f for t in select(trials, where) for f in (t.folder, t.folder.parent)}
        found = {folder: listing for folder, listing in found.items() if folder in matched}
    return dict(sorted(found.items(), key=lambda item: item[1].date.timestamp()))


def describe(run: Run) -> Listing:
    """From the manifest, the records and the results. Checkpoints are not opened."""
    problems: list[InputError] = []
    trials = _trials(run, problems)
    if not trials:
        return Listing(date=_modified(run.folder), status="damaged")
    found = contests(trials, LiveResults())
    entries = [Entry(configuration, run.folder) for ranked in found for configuration in ranked]
    results = [result for entry in entries for result in entry.listed.results]
    count = Counter(result.status for result in results)
    total = _planned(run, len(entries)) if run.is_sweep else 1
    status: Any = "finished"
    if problems or any(isinstance(result, Unreadable) for result in results):
        status = "damaged"
    elif count["interrupted"] or total > len(trials):
        running = any(isinstance(result, Running) for result in results) or is_locked(run.folder)
        status = "running" if running else "interrupted"
    monitor = entries[0].record.monitor if first_decides(found) else None
    configs = [trial.record.config for trial in trials]
    return Listing(
        name=next((str(c["name"]) for c in configs if c.get("name")), None),
        date=min(_dates(results), default=None) or _modified(trials[0].folder / RECORD, run.folder),
        data=list(dict.fromkeys(entry.data_name for entry in entries)),
        tags=list(dict.fromkeys(str(tag) for c in configs for tag in c.get("tags") or [])),
        notes=next((str(c["notes"]) for c in configs if c.get("notes")), None),
        swept=_swept(trials, entries) if run.is_sweep else {},
        status=status,
        trials=total,
        done=count["finished"] + count["pruned"] + count["diverged"],
        diverged=count["diverged"],
        failed=count["failed"],
        monitor=monitor,
        best=entries[0].mean(monitor) if monitor else None,
    )


def _trials(run: Run, problems: list[InputError]) -> list[Trial]:
    try:
        return list(run.open_trials(problems))
    except InputError:
        return []


def _planned(run: Run, configurations: int) -> int:
    """A search's later trials have no folders yet. It may end early, and then lists them all."""
    manifest = run.manifest()
    made, wanted = len(manifest.trials), manifest.search.get("trials")
    if not isinstance(wanted, int) or wanted <= configurations:
        return made
    with suppress(InputError):
        if read_bytes(run.folder / LEADERBOARD).count(b"\n") > made:
            return made
    return made * wanted // configurations


def _swept(trials: list[Trial], entries: list[Entry]) -> dict[str, list[Setting]]:
    repeats = dict(
        zip(REPEAT_KEYS, zip(*(repeat_of(t.record) for t in trials), strict=True), strict=True)
    )
    swept: dict[str, list[Setting]] = {}
    for key in dict.fromkeys(key for trial in trials for key in trial.record.swept):
        if key in repeats:
            swept[key] = sorted(set(repeats[key]), key=lambda number: number or 0)
        else:
            swept[key] = in_order(entries, key)
    return swept


def _dates(results: Sequence[Result]) -> Iterator[datetime]:
    for result in results:
        with suppress(ValueError):
            yield datetime.fromisoformat(result.started or "").astimezone()


def _modified(*paths: Path) -> datetime:
    """Of the first that exists. It is the date of a run that has recorded none."""
    seconds = next(path.lstat().st_mtime for path in paths if os.path.lexists(path))
    return datetime.fromtimestamp(int(seconds)).astimezone()


def write_listing(run: Run) -> None:
    """Only a finished run's, since the others' change when their process starts or dies."""
    if _stored(run) is None and (listing := describe(run)).status == "finished":
        of_times, of_contents = _checksum(run, listing, False), _checksum(run, listing, True)
        remove_unless_plain(run.folder / SUMMARY)
        stored = StoredListing(listing=listing, of_times=of_times, of_contents=of_contents)
        write_document(run.folder / SUMMARY, stored)


def _stored(run: Run) -> Listing | None:
    with suppress(InputError, OSError):
        stored = read_document(run.folder / SUMMARY, StoredListing)
        if stored.of_times == _checksum(run, stored.listing, False):
            return stored.listing
        if stored.of_contents == _checksum(run, stored.listing, True):
            return stored.listing
    return None


def _checksum(run: Run, listing: Listing, by_content: bool) -> int:
    """Of the listing, and of every file that it was made from. No link is followed."""
    with os.scandir(run.folder) as found:
        children = sorted(child.name for child in found if child.is_dir(follow_symlinks=False))
    names = [SWEEP, RECORD, RESULT]
    names += [
        f"{child}/{name}" for child in children if child[0] != "." for name in (RECORD, RESULT)
    ]
    total, folder = zlib.crc32(listing.model_dump_json().encode()), str(run.folder)
    for name in names:
        try:
            status = os.lstat(f"{folder}/{name}")
        except FileNotFoundError:
            continue
        mark = b"%d %d" % (status.st_size, status.st_mtime_ns)
        total = zlib.crc32(read_bytes(run.folder / name) if by_content else mark, total)
    return total


def table(listings: dict[str, Listing]) -> str:
    """Padded here, since rich would take seconds over thousands of lines."""
    rows = [{"folder": folder} | _cells(listing) for folder, listing in listings.items()]
    columns = []
    for header in rows[0]:
        cells = [printable(row[header]) for row in rows]
        if any(cells):
            cells = [header, *(cell or "-" for cell in cells)]
            width = max(map(cell_len, cells))
            columns.append([cell + " " * (width - cell_len(cell)) for cell in cells])
    return "\n".join("  ".join(line).rstrip() for line in zip(*columns, strict=True))


def _cells(listing: Listing) -> dict[str, str]:
    progress = [f"{listing.done}/{listing.trials}"] if listing.trials else []
    if listing.status != "finished":
        progress.append(listing.status)
    progress += [
        f"({n} {what})" for what in ("diverged", "failed") if (n := getattr(listing, what))
    ]
    swept = (f"{key.rpartition('.')[2]}={_span(v)}" for key, v in listing.swept.items())
    return {
        "name": listing.name or "",
        "date": f"{listing.date.astimezone():%Y-%m-%d %H:%M}",
        "data": some(listing.data, 2),
        "progress": " ".join(progress),
        "best": "" if listing.best is None else f"{listing.monitor} {measurement(listing.best)}",
        "tags": ",".join(listing.tags),
        "swept": " ".join(swept),
    }


def _span(values: list[Setting]) -> str:
    if len(values) <= _MOST_VALUES:
        return ",".join(map(setting, values))
    return f"{setting(values[0])}..{setting(values[-1])}({len(values)})"
