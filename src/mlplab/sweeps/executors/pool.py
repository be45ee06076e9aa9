"""Where tasks run: in this process, or on single-threaded workers that are replaced if they die."""

import contextlib
import multiprocessing
import signal
import socket
import sys
import time
from collections.abc import Iterator
from multiprocessing.connection import Connection, wait
from multiprocessing.process import BaseProcess
from pathlib import Path
from typing import NamedTuple, cast

import torch

from mlplab import imports
from mlplab.runs.datasets import Datasets
from mlplab.signals import STOP_SIGNALS
from mlplab.sweeps.executors.base import Executor, Outcome, Rank, Task, attempt
from mlplab.sweeps.executors.worker import serve
from mlplab.sweeps.resources import usable_gpus
from mlplab.training.loop import OnProgress

GRACE_SECONDS = 5  # for workers to save their trials after an interrupt


class InProcess(Executor):
    def __init__(self, datasets: Datasets) -> None:
        self.datasets = datasets

    def submit(self, task: Task) -> None:
        self.task = task

    def wait(self, report: OnProgress) -> list[tuple[Task, Outcome]]:
        gpu = _gpu_for(self.task, 0)
        return [(self.task, attempt(self.task, self.datasets, report, gpu))]

    def close(self) -> None:
        pass


class _Worker(NamedTuple):
    slot: int
    process: BaseProcess
    stop: Connection


class Pool(Executor):
    """Not a ProcessPoolExecutor, in which one killed worker fails every task."""

    def __init__(self, size: int, datasets: Datasets) -> None:
        self.size, self.datasets = size, datasets
        self._forks = _can_fork()
        self._workers: dict[Connection, _Worker] = {}
        self._busy: dict[Connection, Task] = {}

    def memory(self, device: str) -> float:
        gpus = min(self.size, len(usable_gpus())) if device == "cuda" else 1
        return super().memory(device) * gpus

    def submit(self, task: Task) -> None:
        connection = next((c for c in self._workers if c not in self._busy), None) or self._start()
        self._busy[connection] = task
        with contextlib.suppress(ConnectionError):  # `wait` will find that it died
            connection.send((task, _gpu_for(task, self._workers[connection].slot)))

    def wait(self, report: OnProgress) -> list[tuple[Task, Outcome]]:
        ended = []
        report([])
        for connection in cast(list[Connection], wait(list(self._busy), timeout=0.25)):
            try:
                message = connection.recv()
            except (EOFError, OSError):
                self._workers[connection].process.join(GRACE_SECONDS)  # for its own exit code
                error = f"its worker died with exit code {self._end(connection)}"
                message = Outcome(error, f"{error}\n", died=True)
            if isinstance(message, Outcome):
                ended.append((self._busy.pop(connection), message))
            else:
                report(message)
        return ended

    def close(self) -> None:
        """Ask each busy worker to save its trials. On Windows a signal would end it at once."""
        try:
            for connection in self._busy:
                with contextlib.suppress(OSError):
                    self._workers[connection].stop.send(None)
            deadline = time.monotonic() + GRACE_SECONDS
            while self._busy and time.monotonic() < deadline:
                self.wait(lambda updates: None)
        finally:
            for connection in list(self._workers):
                self._end(connection)
            self._busy.clear()

    def _end(self, connection: Connection) -> int | None:
        _, process, stop = self._workers.pop(connection)
        process.kill()
        process.join()
        connection.close()
        stop.close()
        return process.exitcode

    def _start(self) -> Connection:
        slot = min(set(range(self.size)) - {worker.slot for worker in self._workers.values()})
        ours, theirs = multiprocessing.Pipe()
        stopped, stop = multiprocessing.Pipe(duplex=False)
        context = multiprocessing.get_context("fork" if self._forks else "spawn")
        shared = self.datasets if self._forks else None
        process = context.Process(  # type: ignore[attr-defined]
            target=serve, args=(theirs, stopped, shared, imports.was_quick)
        )
        with _signals_held():  # until the worker has its own handlers, and we know of it
            process.start()
            self._workers[ours] = _Worker(slot, process, stop)
        theirs.close()
        stopped.close()
        return ours


class Ranks(Executor):
    """`trainer.strategy=ddp`: one trial on several workers, of which the first writes its folder.

    Lightning's launcher would run the command again in each process, and each would start a run.
    """

    def __init__(self, processes: int, datasets: Datasets) -> None:
        self.processes, self.datasets = processes, datasets
        self._pool = Pool(processes, datasets)

    def submit(self, task: Task) -> None:
        with socket.create_server(("127.0.0.1", 0)) as free:
            port = free.getsockname()[1]
        self._task, self._running = task, self.processes
        self._pool = Pool(self.processes, self.datasets)
        for index in range(self.processes):
            self._pool.submit(task._replace(rank=Rank(index, self.processes, port)))

    def wait(self, report: OnProgress) -> list[tuple[Task, Outcome]]:
        for _, outcome in self._pool.wait(report):
            self._running -= 1
            if outcome != Outcome() or not self._running:  # the others would wait for it for ever
                self.close()
                return [(self._task, outcome)]
        return []

    def close(self) -> None:
        self._pool.close()


def _gpu_for(task: Task, slot: int) -> int | None:
    if task.trials[0].record.device != "cuda":
        return None
    return usable_gpus()[slot % len(usable_gpus())]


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
