"""What some folders hold now, as TensorBoard's runs. It writes nothing and follows no link."""

import io
import os
import stat
import sys
import threading
import time
from collections.abc import Sequence
from contextlib import redirect_stderr, suppress
from pathlib import Path

from tensorboard.plugins.graph.metadata import RUN_GRAPH_NAME

from mlplab.analysis.board.hparams import HParamsTable
from mlplab.analysis.board.series import Logged, Point, Series
from mlplab.analysis.leaderboard.board import Leaderboard
from mlplab.errors import InputError
from mlplab.runs.curves import SCALAR, experiment_summary, hparams_summary
from mlplab.runs.run import find_runs
from mlplab.text import printable

Stamp = tuple[int, int, int]  # changes whenever a file does, even if it is deleted and made again
# Seconds between two looks at the folders: at least, and for each second that the last one took,
# so that a large sweep that is still training keeps most of the processor.
_REST, _REST_PER_SECOND = 1.0, 3.0


class Folders:
    def __init__(self, folders: Sequence[str | Path], where: Sequence[str] = ()) -> None:
        self.folders = [Path(folder).expanduser().resolve() for folder in folders]
        for given, folder in zip(folders, self.folders, strict=True):
            if not folder.is_dir():
                raise InputError(f"{given}: no such folder")
        self.root, self.where = Path(os.path.commonpath(self.folders)), where
        self._stamps: dict[Path, Stamp] = {}
        self._files: dict[tuple[Path, Stamp], Logged] = {}
        self._runs: dict[str, dict[str, Series]] = {}
        self._warned: set[str] = set()
        self._lock, self._next_look = threading.Lock(), 0.0
        if where:
            self._leaderboard()  # so that a mistyped condition is refused now

    def runs(self) -> dict[str, dict[str, Series]]:
        """Each run's series by tag. Nothing is read unless a page asks and a file has changed."""
        with self._lock:
            if (start := time.monotonic()) >= self._next_look:
                if (stamps := self._look()) != self._stamps:
                    self._runs, self._stamps = self._read(stamps), stamps
                now = time.monotonic()
                self._next_look = now + max(_REST, _REST_PER_SECOND * (now - start))
            return self._runs

    def blob(self, key: str) -> bytes | None:
        return next((f.blobs[key] for f in self._files.values() if key in f.blobs), None)

    def _look(self) -> dict[Path, Stamp]:
        stamps = {}
        for top in self.folders:
            for folder, below, names in os.walk(top):
                below[:] = [n for n in below if not n.startswith(".") and n != "checkpoints"]
                for name in names:
                    if "tfevents" in name or name.endswith(".json"):
                        with suppress(OSError):
                            found = (path := Path(folder, name)).lstat()
                            if stat.S_ISREG(found.st_mode):
                                stamps[path] = found.st_ino, found.st_size, found.st_ctime_ns
        return stamps

    def _leaderboard(self) -> Leaderboard | None:
        """Damage is named once, however often the folders are read."""
        trials = []
        with redirect_stderr(io.StringIO()) as warnings:
            for folder in self.folders:
                with suppress(InputError, OSError):  # it holds no run yet, or is being deleted
                    for run in find_runs(folder):
                        with suppress(InputError, OSError):
                            trials += run.trials()
        for line in warnings.getvalue().splitlines():
            if line not in self._warned:
                self._warned.add(line)
                print(line, file=sys.stderr)
        return Leaderboard(trials, self.where) if trials else None

    def _read(self, stamps: dict[Path, Stamp]) -> dict[str, dict[str, Series]]:
        try:
            table = HParamsTable(self._leaderboard())
        except InputError:  # no trial meets the conditions any longer
            table = HParamsTable(None)
        rows = {row.trial.folder: row for row in table.rows}
        events = [(path, stamps[path]) for path in sorted(stamps) if "tfevents" in path.name]
        if self.where:
            events = [key for key in events if any(folder in rows for folder in key[0].parents)]
        self._files = {key: self._files.get(key) or Logged.read(key[0]) for key in events}
        logged: dict[Path, dict[str, Series]] = {folder: {} for folder in rows}
        for (path, _), file in self._files.items():
            series = logged.setdefault(path.parent, {})
            for tag, found in file.series.items():
                earlier = series[tag].points if tag in series else []
                series[tag] = Series(found.metadata, earlier + found.points)

        runs = {}
        curves: set[str] = set()
        for folder, series in logged.items():
            name = printable("/".join(folder.parts[len(self.root.parts) :]) or folder.name)
            if row := rows.get(folder):
                name = f"{name} {table.label(row)}".strip()
                series = _curves_first(series)
                curves.update(tag for tag in series if tag.startswith(("train/", "val/")))
                when = max((s.points[-1].wall_time for s in series.values()), default=0.0)
                for tag, value in row.figures.items():
                    series.setdefault(tag, Series(SCALAR, [Point(row.epoch, when, value)]))
                summary = hparams_summary(table.cells(row))
                series[summary.tag] = Series(summary.metadata, [Point(0, when, None)])
            if series:
                runs[name] = series
        if rows:
            summary = experiment_summary(table.experiment(curves))
            next(iter(runs.values()))[summary.tag] = Series(summary.metadata, [Point(0, 0, None)])
        return runs


def _curves_first(series: dict[str, Series]) -> dict[str, Series]:
    """The page opens its first two groups of tags, alphabetically, so others go under watch/.

    The file's figures of the best epoch are left out, since the leaderboard's may be newer.
    """
    kept = {}
    for tag, found in series.items():
        if not tag.startswith(("best/", "average/")):
            in_the_way = tag < "val/" and not tag.startswith(("test/", "train/", RUN_GRAPH_NAME))
            kept[f"watch/{tag}" if in_the_way else tag] = found
    return kept
