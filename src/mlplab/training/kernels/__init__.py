"""Whole training steps in Numba: the project's only hand-written backward pass.

Start at `steps.py`. `plan.py` has the structures that Python hands to it, and `library.py` compiles
and loads it. Only those two and `target.py` are imported outside the compiler's own process.

A result has the same bits on every processor, with any neighbours and on any number of threads,
because of three rules. Lanes, tiles and threads divide the outputs, and never a sum. Every
operation is one that IEEE 754 defines exactly, so even `exp` is our own. And a multiplication is
fused with an addition only where the source says `fma`.
"""
