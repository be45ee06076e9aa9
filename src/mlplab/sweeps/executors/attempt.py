"""One try at training a stack, in whichever process, and how it ended."""

import errno
import gc
import os
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from mlplab.runs.datasets import Datasets
from mlplab.runs.parcel import copies, pack
from mlplab.runs.trial import Trial
from mlplab.training.loop import OnProgress, train_together

_OUT_OF_SPACE = errno.ENOSPC, errno.EDQUOT, errno.EFBIG


class Rank(NamedTuple):
    """One of the processes that train a trial together under DDP."""

    number: int
    processes: int
    port: int

    def join(self) -> None:
        os.environ["LOCAL_RANK"], os.environ["WORLD_SIZE"] = str(self.number), str(self.processes)
        os.environ["MASTER_ADDR"], os.environ["MASTER_PORT"] = "127.0.0.1", str(self.port)
        if sys.platform == "linux":
            os.environ["GLOO_SOCKET_IFNAME"] = "lo"


class Task(NamedTuple):
    trials: list[Trial]
    until: int | None
    rank: Rank | None = None


class Outcome(NamedTuple):
    """How a task ended. Its trials' own results are in their folders."""

    error: str | None = None
    traceback: str = ""
    died: bool = False
    out_of_space: OSError | None = None  # no trial's fault, and no use trying again


@contextmanager
def _leaving_no_garbage() -> Iterator[None]:
    """Freezing all that came before makes a collection take a millisecond, not a hundred."""
    gc.freeze()
    try:
        yield
    finally:
        gc.collect()
        gc.unfreeze()


@_leaving_no_garbage()
def attempt(task: Task, datasets: Datasets, report: OnProgress, gpu: int | None = None) -> Outcome:
    try:
        if task.rank:
            task.rank.join()
        if task.rank and task.rank.number:
            with copies(task.trials, list(map(pack, task.trials))) as trials:
                train_together(trials, datasets, lambda updates: None, task.until, gpu)
        else:
            train_together(task.trials, datasets, report, task.until, gpu)
    except Exception as error:
        if isinstance(error, OSError) and error.errno in _OUT_OF_SPACE:
            return Outcome(out_of_space=error)
        return Outcome(f"{type(error).__name__}: {error}", traceback.format_exc())
    return Outcome()
