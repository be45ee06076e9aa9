"""Where tasks run: in this process, or on single-threaded workers that are replaced if they die."""

import contextlib
import multiprocessing
import signal
import sys
import time
from abc import ABC, abstractmethod
from collections.abc import Iterator
from multiprocessing.connection import Connection, wait
from multiprocessing.process import BaseProcess
from pathlib import Path
from typing import cast

import torch

from mlplab import imports
from mlplab.signals import STOP_SIGNALS
from mlplab.sweeps.attempt import Outcome, Task, attempt
from mlplab.sweeps.resources import free_memory
from mlplab.sweeps.worker import serve
from mlplab.training.datasets import Datasets
from mlplab.training.fit import Report

GRACE_SECONDS = 5  # for workers to save their trials after an interrupt


class Executor(ABC):
    size = 1  # how many tasks it runs at once

    @abstractmethod
    def submit(self, task: Task) -> None: ...

    @abstractmethod
    def wait(self, report: Report) -> list[tuple[Task, Outcome]]:
        """Pass on progress for a moment, and return the tasks that have ended."""

    @abstractmethod
    def close(self) -> None: ...

    def memory(self, device: str) -> float:
        """Bytes free for all of its tasks together."""
        return free_memory(device)


class InProcess(Executor):
    def __init__(self, datasets: Datasets) -> None:
        self.datasets = datasets

    def submit(self, task: Task) -> None:
        self.task = task

    def wait(self, report: Report) -> list[tuple[Task, Outcome]]:
        return [(self.task, attempt(self.task, self.datasets, report))]

    def close(self) -> None:
        pass


class Pool(Executor):
    """Not a ProcessPoolExecutor, in which one killed worker fails every task."""

    def __init__(self, size: int, datasets: Datasets) -> None:
        self.size, self.datasets = size, datasets
        self._forks = _can_fork()
        self._workers: dict[Connection, tuple[int, BaseProcess]] = {}
        self._busy: dict[Connection, Task] = {}

    def memory(self, device: str) -> float:
        gpus = min(self.size, torch.cuda.device_count()) if device == "cuda" else 1
        return super().memory(device) * gpus

    def submit(self, task: Task) -> None:
        connection = next((c for c in self._workers if c not in self._busy), None) or self._start()
        self._busy[connection] = task
        with contextlib.suppress(ConnectionError):  # `wait` will find that it died
            connection.send(task)

    def wait(self, report: Report) -> list[tuple[Task, Outcome]]:
        ended = []
        report([])
        for connection in cast(list[Connection], wait(list(self._busy), timeout=0.25)):
            try:
                message = connection.recv()
            except (EOFError, OSError):
                _, process = self._workers.pop(connection)
                process.join()
                connection.close()
                error = f"its worker died with exit code {process.exitcode}"
                message = Outcome(error, f"{error}\n", died=True)
            if isinstance(message, Outcome):
                ended.append((self._busy.pop(connection), message))
            else:
                report(message)
        return ended

    def close(self) -> None:
        processes = [process for _, process in self._workers.values()]
        try:
            for process in processes:
                process.terminate()
            deadline = time.monotonic() + GRACE_SECONDS
            for process in processes:
                process.join(max(0, deadline - time.monotonic()))
        finally:
            for connection, (_, process) in self._workers.items():
                process.kill()
                process.join()
                connection.close()
            self._workers.clear()

    def _start(self) -> Connection:
        slot = min(set(range(self.size)) - {slot for slot, _ in self._workers.values()})
        gpus = torch.cuda.device_count()
        ours, theirs = multiprocessing.Pipe()
        context = multiprocessing.get_context("fork" if self._forks else "spawn")
        shared, gpu = self.datasets if self._forks else None, slot % gpus if gpus else None
        process = context.Process(  # type: ignore[attr-defined]
            target=serve, args=(theirs, shared, gpu, imports.was_quick)
        )
        with _signals_held():  # until the worker has its own handlers, and we know of it
            process.start()
            self._workers[ours] = slot, process
        theirs.close()
        return ours


def _can_fork() -> bool:
    """A fork shares the loaded data and skips seconds of imports, but CUDA forbids it.

    So do autograd's threads, which even a CPU has once torch.export or torch.compile has run.
    """
    if sys.platform != "linux" or torch.cuda.is_available():
        return False
    for thread in Path("/proc/self/task").glob("*/comm"):
        with contextlib.suppress(OSError):  # it has just ended
            if thread.read_bytes().startswith(b"pt_autograd"):
                return False
    return True


@contextlib.contextmanager
def _signals_held() -> Iterator[None]:
    if not hasattr(signal, "pthread_sigmask"):
        yield
        return
    before = signal.pthread_sigmask(signal.SIG_BLOCK, STOP_SIGNALS)
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)
