"""Matrix products bound to their operands once, so that a step only has to call them.

Which kernel a trial gets depends on its own shapes, never on its neighbours', and each kernel
gives a row the same bits wherever that row lies.
"""

from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor

Op = Callable[[], object]

# torch's matmul is MKL's, which on AMD processors runs at under half of oneDNN's speed. oneDNN
# costs 12 µs a call and has no batched form, so it pays only from about this size.
_LARGE_VOLUME, _LARGE_SIDE = 2**21, 32
_TILE_ROWS = 768  # keeps a product in cache until it has been added to its destination


def _has_onednn(like: Tensor) -> bool:
    return (
        like.device.type == "cpu"
        and like.dtype == torch.float32
        and torch.backends.mkldnn.is_available()
        and torch.backends.cpu.get_cpu_capability().startswith("AVX")
    )


def wide_product(out: Tensor, a: Tensor, b: Tensor, add: Tensor | None) -> list[Op]:
    """out = a @ b + add, for an `a` whose rows belong to many trials."""
    if not _has_onednn(out):
        if add is None:
            return [partial(torch.mm, a, b, out=out)]
        return [partial(torch.addmm, add, a, b, out=out)]
    tiles = -(-len(out) // _TILE_ROWS)
    adds = [None] * tiles if add is None else add.tensor_split(tiles)
    parts = zip(out.tensor_split(tiles), a.tensor_split(tiles), adds, strict=True)
    return [_onednn(out, a, b, add) for out, a, add in parts]


def batched_product(out: Tensor, a: Tensor, b: Tensor, add: Tensor | None) -> list[Op]:
    """out[t] = a[t] @ b[t] + add[t], for each trial t."""
    (trials, m, k), n = a.shape, b.shape[2]
    if _has_onednn(out) and m * k * n >= _LARGE_VOLUME and min(m, k, n) >= _LARGE_SIDE:
        if add is None and not a.is_contiguous() and m * k > n * (m + k):
            # oneDNN copies a transposed left operand. Transposing the whole product copies less.
            out, a, b = out.mT, b.mT, a.mT
        return [_onednn(out[t], a[t], b[t], None if add is None else add[t]) for t in range(trials)]
    if n == 1:
        # A lone matrix times a column takes a kernel of its own. A row times a matrix does not.
        out, a, b, add = out.mT, b.mT, a.mT, None if add is None else add.mT
    if add is None:
        return [partial(torch.bmm, a, b, out=out)]
    return [partial(torch.baddbmm, add, a, b, out=out)]


def _onednn(out: Tensor, a: Tensor, b: Tensor, add: Tensor | None) -> Op:
    linear = partial(torch.ops.mkldnn._linear_pointwise.default, a, b.T, None, "none", [], "")
    if add is None:
        return lambda: out.copy_(linear())
    return lambda: torch.add(linear(), add, out=out)
