"""oneDNN's matrix product. torch's own is MKL's, which on AMD processors is under half as fast."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional
from torch.overrides import TorchFunctionMode


def takes(like: Tensor) -> bool:
    return (
        like.is_cpu
        and like.dtype == torch.float32
        and torch.backends.mkldnn.is_available()
        and torch.backends.cpu.get_cpu_capability().startswith("AVX")
    )


def linear(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """As `functional.linear`, with no gradient."""
    return torch.ops.mkldnn._linear_pointwise.default(x, weight, bias, "none", [], "")


class Linears(TorchFunctionMode):
    """Within this, an `nn.Linear` that needs no gradient runs on oneDNN."""

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Sequence[Any] = (), kwargs: Any = None
    ) -> Any:
        if func is functional.linear and not kwargs and args[0].ndim == args[1].ndim == 2:
            tensors = [tensor for tensor in args if tensor is not None]
            if all(takes(tensor) and not tensor.requires_grad for tensor in tensors):
                return linear(*args)
        return func(*args, **kwargs or {})
