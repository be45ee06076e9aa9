"""A process that trains the stacks it is sent, and never outlives its parent."""

import multiprocessing
import os
import signal
import threading
from multiprocessing.connection import Connection
from types import FrameType
from typing import TYPE_CHECKING

from mlplab import imports
from mlplab.errors import Interrupted

if TYPE_CHECKING:
    from mlplab.training.datasets import Datasets


def serve(
    connection: Connection, datasets: "Datasets | None", gpu: int | None, quick_import: bool
) -> None:
    """A forked worker shares its parent's `datasets` and imports. A spawned one makes its own."""
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    imports.allowed = quick_import
    imports.import_lightning_quickly()
    import torch

    from mlplab.sweeps.attempt import attempt
    from mlplab.training.datasets import Datasets

    # Before any work: a forked child hangs if it touches the thread pool that its parent used.
    torch.set_num_threads(1)
    datasets, stopping = datasets or Datasets(), False

    def stop(signum: int, frame: FrameType | None) -> None:
        nonlocal stopping
        if not stopping:  # a second signal must not cut the saving short
            stopping = True
            raise Interrupted(signum)

    try:
        signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent hears Ctrl-C too, and decides
        signal.signal(signal.SIGTERM, stop)
        if hasattr(signal, "pthread_sigmask"):
            signal.pthread_sigmask(signal.SIG_SETMASK, [])
        while True:
            connection.send(attempt(connection.recv(), datasets, connection.send, gpu))
    except (Interrupted, EOFError, ConnectionError):
        stopping = True


def _exit_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)
