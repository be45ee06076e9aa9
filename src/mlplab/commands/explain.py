"""explain."""

from mlplab.commands import Commands


def register(commands: Commands) -> None:
    pass
