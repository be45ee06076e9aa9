"""Threads. Each takes a share of a kernel's outputs, and then waits for the others."""

import sys

from numba import types

from mlplab.training.kernels.language import inlined, kernel
from mlplab.training.kernels.memory import add_atomically, read_atomically
from mlplab.training.kernels.plan import LANES, Matrix, Team

_PATIENCE = 4000  # turns of the waiting loop, before a thread offers its core to another
GIVE_WAY = "SwitchToThread" if sys.platform == "win32" else "sched_yield"
_give_way = types.ExternalFunction(GIVE_WAY, types.int32())


@inlined
def pieces(size: int, piece: int) -> int:
    """How many pieces it takes to cover `size`."""
    return (size + piece - 1) // piece


@inlined
def share(team: Team, count: int) -> range:
    """This thread's part of range(count)."""
    if team.size == 1:
        return range(count)
    return range(count * team.member // team.size, count * (team.member + 1) // team.size)


@inlined
def own_strips(team: Team, matrix: Matrix) -> range:
    """The first column of each strip in this thread's part of the matrix."""
    strips = share(team, pieces(matrix.columns, LANES))
    return range(strips.start * LANES, strips.stop * LANES, LANES)


@inlined
def stopped(team: Team) -> bool:
    return read_atomically(team.stop) != 0


@kernel
def wait(team: Team) -> None:
    """Until every thread has come as far."""
    if team.size > 1:
        everyone = (add_atomically(team.arrivals) // team.size + 1) * team.size
        turns = 0
        while read_atomically(team.arrivals) < everyone and not stopped(team):
            turns += 1
            if turns > _PATIENCE:
                _give_way()
