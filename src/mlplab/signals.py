"""Ctrl-C and SIGTERM as an exception, so that trials can save their state on the way out."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType

from mlplab.errors import Interrupted

STOP_SIGNALS = signal.SIGINT, signal.SIGTERM


@contextmanager
def interruptible() -> Iterator[None]:
    def interrupt(signum: int, frame: FrameType | None) -> None:
        raise Interrupted(signum)

    ours = STOP_SIGNALS if threading.current_thread() is threading.main_thread() else ()
    previous = {signum: signal.signal(signum, interrupt) for signum in ours}
    try:
        yield
    finally:
        for signum, handler in previous.items():
            signal.signal(signum, handler)
