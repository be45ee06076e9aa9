"""`@kernel`, and the two types that it adds to Numba: a span of memory and a vector."""

from collections.abc import Callable
from inspect import signature
from typing import Annotated, Any, get_args, get_origin

import numba
from llvmlite import ir
from numba import types
from numba.extending import make_attribute_wrapper, models, register_model

from mlplab.training.kernels.plan import LANES
from mlplab.training.kernels.target import Target

TARGET = Target.requested()
REAL = getattr(types, TARGET.real)


class Span(types.Type):
    """An array as the kernels see it: an address and a length."""

    def __init__(self, item: types.Type) -> None:
        self.item = item
        super().__init__(f"Span[{item}]")


@register_model(Span)
class _SpanModel(models.StructModel):
    def __init__(self, manager: Any, span: Span) -> None:
        fields = [("address", types.CPointer(span.item)), ("size", types.int64)]
        super().__init__(manager, span, fields)


make_attribute_wrapper(Span, "size", "size")


class VectorType(types.Type):
    """Any number of lanes. LLVM spreads them over as many registers as it takes."""

    def __init__(self, item: types.Type, lanes: int) -> None:
        self.item, self.lanes = item, lanes
        super().__init__(f"Vector[{item}, {lanes}]")


@register_model(VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: VectorType) -> None:
        item = manager.lookup(vector.item).get_value_type()
        super().__init__(manager, vector, ir.VectorType(item, vector.lanes))


Vector = Annotated[Any, VectorType(REAL, LANES)]
_PLAIN = {int: types.int64, float: types.float64, bool: types.boolean}
_PLAIN[range] = types.range_state64_type


def numba_type(annotation: Any) -> types.Type:
    if get_origin(annotation) is Annotated:
        _, item = get_args(annotation)
        if isinstance(item, types.Type):
            return item
        if isinstance(item, str):
            return Span(REAL if item == "real" else getattr(types, item))
        return Span(numba_type(item))
    if annotation in _PLAIN:
        return _PLAIN[annotation]
    fields = [numba_type(field) for field in annotation.__annotations__.values()]
    return types.BaseTuple.from_types(fields, annotation)


def argument_types(function: Callable[..., Any]) -> tuple[types.Type, ...]:
    return tuple(numba_type(p.annotation) for p in signature(function).parameters.values())


def kernel(function: Callable[..., Any], forceinline: bool = False) -> Any:
    """Compile a function, once, for the types of its annotations."""
    arguments = argument_types(function)
    options = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True, "_nrt": False}
    return numba.njit(arguments, error_model="numpy", forceinline=forceinline, **options)(function)


def inlined(function: Callable[..., Any]) -> Any:
    """A kernel that is small enough to copy into each caller."""
    return kernel(function, forceinline=True)
