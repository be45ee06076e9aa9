"""Several mistakes in one message, so that a file is corrected in one go."""

from collections.abc import Iterator
from contextlib import contextmanager

from mlplab.errors import InputError

_MOST = 20


class Problems:
    def __init__(self) -> None:
        self.messages: list[str] = []

    @contextmanager
    def collect(self) -> Iterator[None]:
        """An `InputError` ends this block and is kept for `check`."""
        try:
            yield
        except InputError as error:
            self.messages.append(str(error))

    def check(self) -> None:
        lines = list(dict.fromkeys(self.messages))
        if len(lines) > _MOST:
            lines[_MOST:] = [f"{len(lines) - _MOST:,} more columns have mistakes."]
        if lines:
            raise InputError("\n".join(lines))
