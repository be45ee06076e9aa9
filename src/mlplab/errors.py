"""The failures that mlplab reports in its own words, with no traceback."""


class InputError(ValueError):
    """A config, file or folder that cannot be used. Nothing was trained: exit 2."""


class Interrupted(BaseException):
    """A signal to stop. Not a KeyboardInterrupt, which Lightning turns into exit 1."""

    def __init__(self, signum: int) -> None:
        super().__init__(signum)
        self.signum = signum
