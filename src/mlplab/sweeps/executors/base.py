"""What every executor does: it takes tasks, and calls `attempt` on each in some process."""

import errno
import gc
import os
import sys
import traceback
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from mlplab.runs.datasets import Datasets
from mlplab.runs.parcel import copies, pack
from mlplab.runs.trial import Trial
from mlplab.sweeps.resources import free_memory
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
    """A stack of trials, to train to their end or to epoch `until`."""

    trials: list[Trial]
    until: int | None
    rank: Rank | None = None


class Outcome(NamedTuple):
    """How a task ended. Its trials' own results are in their folders."""

    error: str | None = None
    traceback: str = ""
    died: bool = False
    out_of_space: OSError | None = None  # no trial's fault, and no use trying again


class Executor(ABC):
    datasets: Datasets
    size = 1  # how many tasks it runs at once

    @abstractmethod
    def submit(self, task: Task) -> None: ...

    @abstractmethod
    def wait(self, report: OnProgress) -> list[tuple[Task, Outcome]]:
        """Pass on progress for a moment, and return the tasks that have ended."""

    @abstractmethod
    def close(self) -> None: ...

    def memory(self, device: str) -> float:
        """Bytes free for all of its tasks together."""
        return free_memory(device)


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
