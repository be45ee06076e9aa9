"""Ctrl-C, SIGTERM and a hang-up as an exception, so that trials can save on the way out."""

import os
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType

from mlplab.errors import Interrupted

STOP_SIGNALS = [s for s in signal.Signals if s.name in ("SIGINT", "SIGTERM", "SIGHUP")]


def exit_on_signals() -> None:
    """For as long as there is nothing to save. An exception in torch's import can abort."""
    for signum in _unclaimed():
        signal.signal(signum, _exit)


@contextmanager
def interruptible() -> Iterator[None]:
    previous = {signum: signal.signal(signum, _interrupt) for signum in _unclaimed()}
    try:
        yield
    finally:
        for signum, handler in previous.items():
            signal.signal(signum, handler)


def _unclaimed() -> list[signal.Signals]:
    """`nohup` ignores a hang-up on purpose, as submitit does SIGTERM. Ctrl-C is always ours."""
    if threading.current_thread() is not threading.main_thread():
        return []
    ours = signal.SIG_DFL, _exit, _interrupt
    return [s for s in STOP_SIGNALS if s == signal.SIGINT or signal.getsignal(s) in ours]


def _exit(signum: int, frame: FrameType | None) -> None:
    os._exit(128 + signum)


def _interrupt(signum: int, frame: FrameType | None) -> None:
    raise Interrupted(signum)
