"""Every access to memory, as LLVM instructions. In a checked build each tests its bounds first."""

import operator
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, type_callable

from mlplab.training.kernels.language import REAL, TARGET, Span, VectorType
from mlplab.training.kernels.plan import LANES
from mlplab.training.kernels.vectors import call_llvm, shuffle

_INT, _INT32, _NOTHING = ir.IntType(64), ir.IntType(32), ir.VoidType()
_INDEX, _ONE = types.int64, _INT(1)


def _check(builder: Any, start: Any, count: Any, size: Any) -> None:
    if TARGET.checked:
        below = builder.icmp_signed("<", start, _INT(0))
        beyond = builder.icmp_signed(">", builder.add(start, count), size)
        with builder.if_then(builder.or_(below, beyond), likely=False):
            call_llvm(builder, "trap", _NOTHING)


def _address(builder: Any, span: Any, start: Any, count: Any = _ONE) -> Any:
    _check(builder, start, count, builder.extract_value(span, 1))
    return builder.gep(builder.extract_value(span, 0), [start])


def _as_vector(builder: Any, address: Any, lanes: int) -> Any:
    return builder.bitcast(address, ir.VectorType(address.type.pointee, lanes).as_pointer())


# Spans: span[i], span[i] = value, and the functions below.


@type_callable(operator.getitem)
def _type_getitem(context: Any) -> Any:
    return lambda span, i: span.item if isinstance(span, Span) else None


@lower_builtin(operator.getitem, Span, types.Integer)
def _getitem(context: Any, builder: Any, call: Any, values: Any) -> Any:
    return context.unpack_value(builder, call.return_type, _address(builder, *values))


@type_callable(operator.setitem)
def _type_setitem(context: Any) -> Any:
    return lambda span, i, value: types.none if isinstance(span, Span) else None


@lower_builtin(operator.setitem, Span, types.Integer, types.Any)
def _setitem(context: Any, builder: Any, call: Any, values: Any) -> None:
    value = context.cast(builder, values[2], call.args[2], call.args[0].item)
    builder.store(value, _address(builder, *values[:2]))


@intrinsic
def part(typing: Any, span: Any, start: Any, size: Any) -> Any:
    """span[start : start + size]"""

    def lower(context: Any, builder: Any, call: Any, values: Any) -> Any:
        return cgutils.make_anonymous_struct(builder, [_address(builder, *values), values[2]])

    return span(span, _INDEX, _INDEX), lower


@intrinsic
def no_integers(typing: Any) -> Any:
    """An empty span."""
    return Span(types.int64)(), lambda context, _, call, __: context.get_constant_null(
        call.return_type
    )


@intrinsic
def read(typing: Any, span: Any, start: Any) -> Any:
    """span[start : start + LANES], as a vector."""

    def lower(context: Any, builder: Any, call: Any, values: Any) -> Any:
        address = _address(builder, values[0], values[1], _INT(LANES))
        return builder.load(_as_vector(builder, address, LANES), align=1)

    return VectorType(span.item, LANES)(span, _INDEX), lower


@intrinsic
def read_to_end(typing: Any, span: Any, start: Any) -> Any:
    """As `read`, with zeros in any lanes that lie past the end of the span."""
    vector = VectorType(span.item, LANES)

    def lower(context: Any, builder: Any, call: Any, values: Any) -> Any:
        first = _address(builder, *values)
        left = builder.sub(builder.extract_value(values[0], 1), values[1])
        kind = context.get_value_type(vector)
        result, room = cgutils.alloca_once(builder, kind), cgutils.alloca_once(builder, kind)
        with builder.if_else(builder.icmp_signed(">=", left, _INT(LANES)), True) as (whole, short):
            with whole:
                builder.store(builder.load(_as_vector(builder, first, LANES), align=1), result)
            with short:
                builder.store(kind(None), room)
                cgutils.memcpy(builder, builder.bitcast(room, first.type), first, left)
                builder.store(builder.load(room), result)
        return builder.load(result)

    return vector(span, _INDEX), lower


@intrinsic
def write(typing: Any, span: Any, start: Any, vector: Any) -> Any:
    def lower(context: Any, builder: Any, call: Any, values: Any) -> None:
        address = _address(builder, values[0], values[1], _INT(LANES))
        builder.store(values[2], _as_vector(builder, address, LANES), align=1)

    return types.none(span, _INDEX, vector), lower


@intrinsic
def prefetch(typing: Any, span: Any, index: Any) -> Any:
    """Ask for a line of the cache early. It is only a hint, so any index will do."""

    def lower(context: Any, builder: Any, call: Any, values: Any) -> None:
        address = builder.gep(builder.extract_value(values[0], 0), [values[1]])
        address = builder.bitcast(address, cgutils.voidptr_t)
        call_llvm(builder, "prefetch.p0", _NOTHING, address, _INT32(0), _INT32(3), _INT32(1))

    return types.none(span, _INDEX), lower


@intrinsic
def add_atomically(typing: Any, counter: Any) -> Any:
    """Add one to counter[0], and return what it was."""

    def lower(context: Any, builder: Any, call: Any, values: Any) -> Any:
        return builder.atomic_rmw("add", _address(builder, values[0], _INT(0)), _INT(1), "acq_rel")

    return _INDEX(counter), lower


@intrinsic
def read_atomically(typing: Any, counter: Any) -> Any:
    def lower(context: Any, builder: Any, call: Any, values: Any) -> Any:
        return builder.load_atomic(_address(builder, values[0], _INT(0)), "acquire", 8)

    return _INDEX(counter), lower


@intrinsic(prefer_literal=True)
def registers(typing: Any, count: Any, lanes: Any) -> Any:
    """A span of vectors. It stays in registers as long as the loops over it have fixed lengths."""
    span = Span(VectorType(REAL, lanes.literal_value))

    def lower(context: Any, builder: Any, call: Any, values: Any) -> Any:
        room = cgutils.alloca_once(builder, context.get_value_type(span.item), count.literal_value)
        return cgutils.make_anonymous_struct(builder, [room, _INT(count.literal_value)])

    return span(count, lanes), lower


# Matrices.


def _cell(builder: Any, place: Any, count: int, ahead: int = 0) -> Any:
    """The address of `count` values, `ahead` strips from a place: a matrix, a row and a column."""
    matrix, row, column = place
    rows = builder.extract_value(matrix, 1)
    _check(builder, row, _INT(1), rows)
    strip, lane = builder.udiv(column, _INT(LANES)), builder.urem(column, _INT(LANES))
    corner = builder.mul(builder.mul(builder.add(strip, _INT(ahead)), rows), _INT(LANES))
    start = builder.add(builder.add(corner, lane), builder.mul(row, _INT(LANES)))
    return _address(builder, builder.extract_value(matrix, 0), start, _INT(count))


def _strips(builder: Any, place: Any, lanes: int) -> list[Any]:
    count = min(lanes, LANES)
    cells = (_cell(builder, place, count, ahead) for ahead in range(lanes // count))
    return [_as_vector(builder, cell, count) for cell in cells]


@intrinsic(prefer_literal=True)
def load(typing: Any, matrix: Any, row: Any, column: Any, lanes: Any) -> Any:
    """matrix[row, column : column + lanes], as a vector."""

    def lower(context: Any, builder: Any, call: Any, values: Any) -> Any:
        pieces = _strips(builder, values[:3], lanes.literal_value)
        found = [builder.load(piece, align=1) for piece in pieces]
        while len(found) > 1:
            pairs = zip(found[::2], found[1::2], strict=True)
            found = [shuffle(builder, a, b, range(2 * a.type.count)) for a, b in pairs]
        return found[0]

    return VectorType(REAL, lanes.literal_value)(matrix, _INDEX, _INDEX, lanes), lower


@intrinsic
def store(typing: Any, matrix: Any, row: Any, column: Any, vector: Any) -> Any:
    def lower(context: Any, builder: Any, call: Any, values: Any) -> None:
        for i, piece in enumerate(_strips(builder, values[:3], vector.lanes)):
            lanes = range(vector.lanes)[i * LANES : (i + 1) * LANES]
            builder.store(shuffle(builder, values[3], values[3], lanes), piece, align=1)

    return types.none(matrix, _INDEX, _INDEX, vector), lower


@intrinsic(prefer_literal=True)
def cells(typing: Any, matrix: Any, row: Any, column: Any, count: Any) -> Any:
    """matrix[row, column : column + count], as a span. They must lie in one strip."""

    def lower(context: Any, builder: Any, call: Any, values: Any) -> Any:
        address = _cell(builder, values[:3], count.literal_value)
        return cgutils.make_anonymous_struct(builder, [address, _INT(count.literal_value)])

    return Span(REAL)(matrix, _INDEX, _INDEX, count), lower


@intrinsic
def transpose(typing: Any, source: Any, row: Any, column: Any, to: Any, top: Any, left: Any) -> Any:
    """Copy the square of LANES at source[row, column], transposed, to to[top, left]."""

    def lower(context: Any, builder: Any, call: Any, values: Any) -> None:
        def square(matrix: Any, top: Any, left: Any) -> list[Any]:
            rows = (builder.add(top, _INT(i)) for i in range(LANES))
            return [_strips(builder, (matrix, row, left), LANES)[0] for row in rows]

        rows = [builder.load(address, align=1) for address in square(*values[:3])]
        for size in (1, 2, 4, 8):  # swap the off-diagonal blocks of each size
            upper = [j - size + LANES if j & size else j for j in range(LANES)]
            lower = [j + LANES if j & size else j + size for j in range(LANES)]
            rows = [
                shuffle(builder, rows[i & ~size], rows[i | size], lower if i & size else upper)
                for i in range(LANES)
            ]
        for vector, address in zip(rows, square(*values[3:]), strict=True):
            builder.store(vector, address, align=1)

    return types.none(source, _INDEX, _INDEX, to, _INDEX, _INDEX), lower
