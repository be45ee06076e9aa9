"""A process that trains the stacks it is sent, and never outlives its parent."""

import _thread
import multiprocessing
import os
import signal
import threading
from multiprocessing.connection import Connection, wait
from types import FrameType
from typing import TYPE_CHECKING

from mlplab import imports
from mlplab.errors import Interrupted
from mlplab.signals import STOP_SIGNALS

if TYPE_CHECKING:
    from mlplab.runs.datasets import Datasets


def serve(
    connection: Connection, stopped: Connection, datasets: "Datasets | None", quick_import: bool
) -> None:
    """A forked worker shares its parent's `datasets` and imports. A spawned one makes its own."""
    threading.Thread(target=_watch_parent, args=[stopped], daemon=True).start()
    imports.allowed = quick_import
    imports.import_lightning_quickly()
    import torch

    from mlplab.runs.datasets import Datasets
    from mlplab.sweeps.executors.base import attempt

    # Before any work: a forked child hangs if it touches the thread pool that its parent used.
    torch.set_num_threads(1)
    datasets = datasets or Datasets(downloads=False)  # the parent has fetched all that it may
    stopping = False

    def stop(signum: int, frame: FrameType | None) -> None:
        nonlocal stopping
        if not stopping:  # a second signal must not cut the saving short
            stopping = True
            raise Interrupted(signum)

    try:
        for signum in {*STOP_SIGNALS} - {signal.SIGTERM}:  # the parent hears those too, and decides
            signal.signal(signum, signal.SIG_IGN)
        signal.signal(signal.SIGTERM, stop)
        if hasattr(signal, "pthread_sigmask"):
            signal.pthread_sigmask(signal.SIG_SETMASK, [])
        while True:
            task, gpu = connection.recv()
            connection.send(attempt(task, datasets, connection.send, gpu))
    except (Interrupted, EOFError, ConnectionError):
        stopping = True


def _watch_parent(stopped: Connection) -> None:
    parent = multiprocessing.parent_process()
    assert parent is not None
    if parent.sentinel not in wait([parent.sentinel, stopped]):
        if hasattr(signal, "pthread_kill"):  # which also cuts a sleep or a read short
            signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGTERM)
        else:
            _thread.interrupt_main(signal.SIGTERM)
        parent.join()
    os._exit(1)
