"""Arithmetic on vectors, as LLVM instructions. A plain number stands for itself in each lane."""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core.cgutils import get_or_insert_function
from numba.extending import intrinsic, lower_builtin, type_callable

from mlplab.training.kernels.language import REAL, VectorType
from mlplab.training.kernels.plan import LANES

_INT32 = ir.IntType(32)


def shuffle(builder: Any, a: Any, b: Any, lanes: Any) -> Any:
    """The given lanes of `a` followed by `b`."""
    return builder.shuffle_vector(a, b, ir.VectorType(_INT32, len(lanes))(list(lanes)))


def broadcast(context: Any, builder: Any, value: Any, of: Any, to: VectorType) -> Any:
    if isinstance(of, VectorType):
        return value
    empty = context.get_value_type(to)(ir.Undefined)
    first = builder.insert_element(empty, context.cast(builder, value, of, to.item), _INT32(0))
    return shuffle(builder, first, first, [0] * to.lanes)


def call_llvm(builder: Any, name: str, result: Any, *arguments: Any) -> Any:
    kind = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(get_or_insert_function(builder.module, kind, f"llvm.{name}"), arguments)


def _lanewise(
    function: Callable[..., Any], floats: str | None, integers: str | None = None
) -> None:
    """Give a binary operator its instruction, or its comparison, for each kind of vector."""
    compares = floats in ("<", ">", "<=", ">=", "==")

    @type_callable(function)
    def result_type(context: Any) -> Any:
        def typer(a: Any, b: Any) -> Any:
            vector = a if isinstance(a, VectorType) else b
            if isinstance(vector, VectorType):
                return VectorType(types.boolean, vector.lanes) if compares else vector

        return typer

    def lower(context: Any, builder: Any, call: Any, values: Any) -> Any:
        vector, operands = _operands(context, builder, call.args, values)
        is_float = isinstance(vector.item, types.Float)
        if compares:
            return (builder.fcmp_ordered if is_float else builder.icmp_unsigned)(floats, *operands)
        return getattr(builder, str(floats if is_float else integers))(*operands)

    for pair in [(VectorType, VectorType), (VectorType, types.Number), (types.Number, VectorType)]:
        lower_builtin(function, *pair)(lower)


def _operands(context: Any, builder: Any, kinds: Any, values: Any) -> tuple[VectorType, list[Any]]:
    vector = _vector_among(kinds)
    pairs = zip(values, kinds, strict=True)
    return vector, [broadcast(context, builder, value, kind, vector) for value, kind in pairs]


def _vector_among(kinds: Any) -> VectorType:
    return next(kind for kind in kinds if isinstance(kind, VectorType))


for _function, _floats, _integers in [
    (operator.add, "fadd", "add"),
    (operator.sub, "fsub", "sub"),
    (operator.mul, "fmul", "mul"),
    (operator.truediv, "fdiv", None),
    (operator.and_, None, "and_"),
    (operator.or_, None, "or_"),
    (operator.xor, None, "xor"),
    (operator.lshift, None, "shl"),
    (operator.rshift, None, "lshr"),
    (operator.lt, "<", None),
    (operator.gt, ">", None),
    (operator.le, "<=", None),
    (operator.ge, ">=", None),
    (operator.eq, "==", None),
]:
    _lanewise(_function, _floats, _integers)


def _llvm_function(name: str, *kinds: Any) -> Any:
    vector = _vector_among(kinds)

    def lower(context: Any, builder: Any, call: Any, values: Any) -> Any:
        _, operands = _operands(context, builder, call.args, values)
        suffix = f"v{vector.lanes}f{vector.item.bitwidth}"
        return call_llvm(builder, f"{name}.{suffix}", operands[0].type, *operands)

    return vector(*kinds), lower


@intrinsic
def fma(typing: Any, a: Any, b: Any, c: Any) -> Any:
    """a * b + c, rounded once."""
    return _llvm_function("fma", a, b, c)


@intrinsic
def sqrt(typing: Any, x: Any) -> Any:
    return _llvm_function("sqrt", x)


@intrinsic
def magnitude(typing: Any, x: Any) -> Any:
    return _llvm_function("fabs", x)


@intrinsic
def where(typing: Any, condition: Any, a: Any, b: Any) -> Any:
    result = _vector_among([a, b, VectorType(REAL, condition.lanes)])

    def lower(context: Any, builder: Any, call: Any, values: Any) -> Any:
        _, [_, *options] = _operands(context, builder, [result, a, b], values)
        return builder.select(values[0], *options)

    return result(condition, a, b), lower


@intrinsic(prefer_literal=True)
def full(typing: Any, value: Any, lanes: Any) -> Any:
    vector = VectorType(REAL, lanes.literal_value)
    return vector(value, lanes), lambda c, b, _, values: broadcast(c, b, values[0], value, vector)


@intrinsic
def lane_numbers(typing: Any) -> Any:
    """0 to 15, as 32-bit integers."""
    numbers = ir.VectorType(_INT32, LANES)(list(range(LANES)))
    return VectorType(types.uint32, LANES)(), lambda *_: numbers


@intrinsic
def lane(typing: Any, x: Any, index: Any) -> Any:
    return x.item(x, types.int64), lambda c, builder, _, values: builder.extract_element(*values)


@intrinsic
def swap_lanes(typing: Any, x: Any, distance: Any) -> Any:
    """Lane i changes places with lane i ^ distance."""
    if isinstance(distance, types.IntegerLiteral):
        lanes = [i ^ distance.literal_value for i in range(x.lanes)]
        return x(x, distance), lambda c, b, _, values: shuffle(b, values[0], values[0], lanes)


@intrinsic
def convert(typing: Any, x: Any, item: Any) -> Any:
    """To a wider floating-point type."""
    result = VectorType(item.dtype, x.lanes)

    def lower(context: Any, builder: Any, call: Any, values: Any) -> Any:
        widen = builder.fpext if isinstance(x.item, types.Float) else builder.uitofp
        return values[0] if x == result else widen(values[0], context.get_value_type(result))

    return result(x, item), lower


@intrinsic
def view(typing: Any, x: Any, item: Any) -> Any:
    """The same bits as another type of the same size."""
    result = VectorType(item.dtype, x.lanes)
    return result(x, item), lambda c, b, _, values: b.bitcast(values[0], c.get_value_type(result))


@intrinsic
def lowest_bit(typing: Any, word: Any) -> Any:
    """Its position. The word must not be zero."""

    def lower(context: Any, builder: Any, call: Any, values: Any) -> Any:
        return builder.cttz(values[0], ir.IntType(1)(1))

    return types.int64(types.int64), lower
