"""Whole training steps in Numba: the project's only hand-written backward pass.

Start at `steps.py`. `plan.py` has the structures that Python hands to it, and `library.py` compiles
and loads it. Only those two and `target.py` are imported outside the compiler's own process.

The work is divided like this, from large to small:

    block     many steps, in one call from Python
    pass      up to 256 rows of a step's batch, which go through every network together
    bundle    a few trials whose first layers lie side by side, as one matrix
    panel     64 columns of a product: what a thread takes
    chunk     128 rows of a panel: what stays in the first-level cache
    tile      4 rows of a panel's weights: what stays in registers
    strip     16 columns of any matrix: one vector for each row

Three rules give a result the same bits on every processor, with any neighbours and on any number
of threads. Lanes, tiles and threads divide the outputs, and never a sum. Every operation is one
that IEEE 754 defines exactly, so even `exp` is our own. And a multiplication is fused with an
addition only where the source says `fma`.

A new kernel must keep two more. The columns that pad a matrix's last strip stay zero, in weights,
values and gradients, so use `first_lanes` on anything that does not turn zero into zero. And every
thread runs every kernel, on its own share, so all must call `wait` equally often.
"""
