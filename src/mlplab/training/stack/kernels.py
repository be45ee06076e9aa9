"""Matrix products bound to their operands once, so that a step only has to call them.

Which kernel a trial gets depends on its own shapes, never on its neighbours', and each kernel
gives a row the same bits wherever that row lies.
"""

from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor

from mlplab.models import onednn

Op = Callable[[], object]

# oneDNN costs 12 µs a call and has no batched form, so it pays only from about this size.
_LARGE_VOLUME, _LARGE_SIDE = 2**21, 32
_TILE_ROWS = 768  # keeps a product in cache until it has been added to its destination


class Products:
    """Each method returns the operations for out = a @ b + add.

    With `bf16` the operands are rounded to bfloat16 first; `out` and `add` stay float32.
    """

    def __init__(self, like: Tensor, bf16: bool, alone: bool) -> None:
        self.bf16, self.alone = bf16, alone
        self.onednn = onednn.takes(like)
        native = self.onednn and torch.ops.mkldnn._is_mkldnn_bf16_supported()
        self._onednn_dtype = torch.bfloat16 if native else torch.float32

    def wide(self, out: Tensor, a: Tensor, b: Tensor, add: Tensor | None) -> list[Op]:
        """For an `a` whose rows belong to many trials."""
        if not self.onednn:
            return self._torch(out, a, b, add)
        ops, (a, b) = self._rounded(self._onednn_dtype, a, b)
        tiles = -(-len(out) // _TILE_ROWS)
        adds = [None] * tiles if add is None else add.tensor_split(tiles)
        parts = zip(out.tensor_split(tiles), a.tensor_split(tiles), adds, strict=True)
        return ops + [_onednn(out, a, b, add) for out, a, add in parts]

    def batched(self, out: Tensor, a: Tensor, b: Tensor, add: Tensor | None) -> list[Op]:
        """For operands whose first axis is the trial."""
        if self.alone:
            return self._torch(out[0], a[0], b[0], None if add is None else add[0])
        (trials, m, k), n = a.shape, b.shape[2]
        if self.onednn and m * k * n >= _LARGE_VOLUME and min(m, k, n) >= _LARGE_SIDE:
            ops, (a, b) = self._rounded(self._onednn_dtype, a, b)
            if add is None and not a.is_contiguous() and m * k > n * (m + k):
                # oneDNN copies a transposed left operand. Transposing the product copies less.
                out, a, b = out.mT, b.mT, a.mT
            adds = [None] * trials if add is None else add
            return ops + [_onednn(out[t], a[t], b[t], adds[t]) for t in range(trials)]
        if out.is_cpu and 1 in (m, k, n):
            # MKL rounds a lone product with a vector differently from a batch of them.
            ops, (a, b) = self._rounded(torch.float32, a, b)
            return [*ops, _into(out, _by_elements(a, b), add)]
        return self._torch(out, a, b, add)

    def _torch(self, out: Tensor, a: Tensor, b: Tensor, add: Tensor | None) -> list[Op]:
        # On a CPU, torch picks a bfloat16 kernel by the size of the whole stack.
        ops, (a, b) = self._rounded(torch.float32 if out.is_cpu else torch.bfloat16, a, b)
        if a.dtype != out.dtype:
            return [*ops, _into(out, partial(torch.matmul, a, b), add)]
        if add is None:
            return [*ops, partial(torch.mm if a.ndim == 2 else torch.bmm, a, b, out=out)]
        return [*ops, partial(torch.addmm if a.ndim == 2 else torch.baddbmm, add, a, b, out=out)]

    def _rounded(self, dtype: torch.dtype, *operands: Tensor) -> tuple[list[Op], list[Tensor]]:
        """Buffers of `dtype` for the operands' bfloat16 values, and the operations to fill them."""
        if not self.bf16:
            return [], list(operands)
        buffers = [torch.empty_like(operand, dtype=dtype) for operand in operands]
        return [partial(_round, *pair) for pair in zip(buffers, operands, strict=True)], buffers


def _round(buffer: Tensor, operand: Tensor) -> None:
    buffer.copy_(operand if buffer.dtype == torch.bfloat16 else operand.bfloat16())


def _onednn(out: Tensor, a: Tensor, b: Tensor, add: Tensor | None) -> Op:
    return _into(out, lambda: onednn.linear(a, b.T), add)


def _by_elements(a: Tensor, b: Tensor) -> Callable[[], Tensor]:
    if a.shape[2] == 1:
        return partial(torch.mul, a, b)
    # Whichever way b lies, the batch's rows are last, so every trial is summed in the same order.
    if b.shape[2] == 1 or not b.is_contiguous():
        a, b, axis = a[:, :, None], b.mT[:, None], 3
    else:
        a, b, axis = a[..., None], b[:, None], 2
    terms = a.new_empty(torch.broadcast_tensors(a, b)[0].shape)
    return lambda: torch.mul(a, b, out=terms).sum(axis)


def _into(out: Tensor, product: Callable[[], Tensor], add: Tensor | None) -> Op:
    if add is None:
        return lambda: out.copy_(product())
    return lambda: torch.add(product(), add, out=out)
