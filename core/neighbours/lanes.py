"""Vector arithmetic for kernels: `Lanes` is 32 doubles that stay in registers.

A loop over so few rows spends longer in starting than in working, and cannot turn comparisons into
bits. Here `+`, `-` and `*` work lane by lane (a number stands for 32 copies of itself), and `<`, `<=` and
`==` give an integer with one bit per lane. LLVM maps it all to whatever vectors the processor has.
"""

import operator
from collections.abc import Callable
from typing import Any, TypeAlias, cast

import numpy as np
from llvmlite import ir
from numba.core import cgutils, types
from numba.core.imputils import RefType, iternext_impl
from numba.core.types.common import SimpleIteratorType
from numba.core.types.containers import StarArgTuple
from numba.core.types.misc import unliteral
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

LANES = 32
ALL_LANES = (1 << LANES) - 1
Lanes: TypeAlias = Any
# numba compiles a function anew for each literal and each width of integer, and `int` keeps both.
as_int64 = cast("Callable[[Any], int]", np.int64)

_VECTOR = ir.VectorType(ir.DoubleType(), LANES)
_INT32, _INT64 = ir.IntType(32), ir.IntType(64)


class _LanesType(types.Type):
    pass


class _BitsType(SimpleIteratorType):
    pass


_lanes, _bits = _LanesType("Lanes"), _BitsType("Bits", types.int64)
register_model(_LanesType)(lambda manager, kind: models.PrimitiveModel(manager, kind, _VECTOR))
register_model(_BitsType)(lambda manager, kind: models.PrimitiveModel(manager, kind, _INT64.as_pointer()))


def _instruction(result: Any) -> Callable[[Callable[..., Any]], Any]:
    """Lets kernels call `emit(builder, *values)`. An array arrives as its numba structure."""

    def define(emit: Callable[..., Any]) -> Any:
        def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            def unwrap(kind: Any, value: Any) -> Any:
                if isinstance(kind, types.Array):
                    return context.make_array(kind)(context, builder, value)
                return (
                    context.cast(builder, value, kind, types.int64) if kind in types.integer_domain else value
                )

            emitted = emit(builder, *map(unwrap, signature.args[0], cgutils.unpack_tuple(builder, values[0])))
            return context.get_dummy_value() if result is types.none else emitted

        def typed(typing_context: Any, *kinds: Any) -> Any:
            return result(StarArgTuple.from_types([unliteral(kind) for kind in kinds])), generate

        typed.__name__ = emit.__name__
        return intrinsic(typed)

    return define


def _spread(builder: Any, value: Any) -> Any:
    if isinstance(value.type, ir.VectorType):
        return value
    empty = ir.Constant(ir.VectorType(value.type, LANES), ir.Undefined)
    first = builder.insert_element(empty, value, _INT32(0))
    return builder.shuffle_vector(first, empty, ir.Constant(ir.VectorType(_INT32, LANES), None))


def _address(builder: Any, array: Any, block: Any) -> Any:
    start = builder.gep(array.data, [builder.mul(block, _INT64(LANES))])
    return builder.bitcast(start, ir.VectorType(array.data.type.pointee, LANES).as_pointer())


def _to_bits(builder: Any, truths: Any) -> Any:
    return builder.zext(builder.bitcast(truths, _INT32), _INT64)


def _call(builder: Any, name: str, result: Any, *values: Any, flags: tuple[str, ...] = ()) -> Any:
    signature = ir.FunctionType(result, [value.type for value in values])
    function = cgutils.get_or_insert_function(builder.module, signature, f"llvm.{name}")
    return builder.call(function, values, fastmath=flags)


def _define_operator(function: Any, result: Any, emit: Callable[..., Any]) -> None:
    type_callable(function)(lambda context: lambda a, b: result if _lanes in (a, b) else None)
    for kinds in ((_lanes, _lanes), (_lanes, types.float64), (types.float64, _lanes)):
        lower_builtin(function, *kinds)(
            lambda context, builder, signature, values: emit(builder, *(_spread(builder, v) for v in values))
        )


def _comparison(symbol: str) -> Callable[..., Any]:
    return lambda builder, a, b: _to_bits(builder, builder.fcmp_ordered(symbol, a, b))


_define_operator(operator.add, _lanes, ir.IRBuilder.fadd)
_define_operator(operator.sub, _lanes, ir.IRBuilder.fsub)
_define_operator(operator.mul, _lanes, ir.IRBuilder.fmul)
_define_operator(operator.lt, types.int64, _comparison("<"))
_define_operator(operator.le, types.int64, _comparison("<="))
_define_operator(operator.eq, types.int64, _comparison("=="))


@_instruction(_lanes)
def spread(builder: Any, number: Any) -> Any:
    return _spread(builder, number)


@_instruction(_lanes)
def load(builder: Any, array: Any, block: Any) -> Any:
    """Values `32 * block` onwards of a contiguous float64 array, whatever its shape."""
    return builder.load(_address(builder, array, block), align=8)


@_instruction(types.none)
def store(builder: Any, array: Any, block: Any, lanes: Any) -> None:
    # Without the fence, a choice between new and old values becomes a masked store, which is slow on AMD.
    lanes = _call(builder, f"arithmetic.fence.v{LANES}f64", _VECTOR, lanes)
    builder.store(lanes, _address(builder, array, block), align=8)


@_instruction(_lanes)
def feature_of(builder: Any, array: Any, feature: Any) -> Any:
    """One feature of each row of a tile, or that of a single point in every lane."""
    if array.shape.type.count == 1:
        return _spread(builder, builder.load(builder.gep(array.data, [feature])))
    return builder.load(_address(builder, array, feature), align=8)


@_instruction(types.int64)
def matching(builder: Any, array: Any, block: Any, number: Any) -> Any:
    """The lanes of a block of an int32 array that hold this number."""
    numbers = builder.load(_address(builder, array, block), align=4)
    wanted = _spread(builder, builder.trunc(number, _INT32))
    return _to_bits(builder, builder.icmp_signed("==", numbers, wanted))


def _choose(builder: Any, symbol: str, *values: Any) -> Any:
    a, b, chosen, otherwise = (_spread(builder, value) for value in values)
    return builder.select(builder.fcmp_ordered(symbol, a, b), chosen, otherwise)


@_instruction(_lanes)
def larger(builder: Any, a: Any, b: Any) -> Any:
    """`b` where either is NaN."""
    return _choose(builder, ">", a, b, a, b)


@_instruction(_lanes)
def smaller(builder: Any, a: Any, b: Any) -> Any:
    return _choose(builder, "<", a, b, a, b)


@_instruction(_lanes)
def where_less(builder: Any, a: Any, b: Any, chosen: Any, otherwise: Any) -> Any:
    return _choose(builder, "<", a, b, chosen, otherwise)


@_instruction(_lanes)
def magnitude(builder: Any, lanes: Any) -> Any:
    return _call(builder, f"fabs.v{LANES}f64", _VECTOR, lanes)


@_instruction(_lanes)
def multiply_add(builder: Any, a: Any, b: Any, c: Any) -> Any:
    return _call(builder, f"fmuladd.v{LANES}f64", _VECTOR, *(_spread(builder, value) for value in (a, b, c)))


@_instruction(_lanes)
def add_squared_excess(builder: Any, total: Any, values: Any, low: Any, high: Any) -> Any:
    """`total` plus the square of how far each value is outside its range.

    Made four lanes at a time: step by step on all 32, the values would overflow the registers.
    """

    def shuffle(first: Any, second: Any, lanes: range) -> Any:
        return builder.shuffle_vector(
            first, second, ir.Constant(ir.VectorType(_INT32, len(lanes)), list(lanes))
        )

    parts = []
    for start in range(0, LANES, 4):
        so_far, value, lower, upper = (
            shuffle(v, v, range(start, start + 4)) for v in (total, values, low, high)
        )
        raised = _choose(builder, ">", value, lower, value, lower)
        excess = builder.fsub(value, _choose(builder, "<", raised, upper, raised, upper))
        parts.append(_call(builder, "fmuladd.v4f64", excess.type, excess, excess, so_far))
    while len(parts) > 1:
        parts = [shuffle(a, b, range(2 * a.type.count)) for a, b in zip(parts[::2], parts[1::2], strict=True)]
    return parts[0]


@_instruction(_lanes)
def as_exponent(builder: Any, lanes: Any) -> Any:
    """The doubles whose exponent fields are the lowest bits of these."""
    integers = builder.bitcast(lanes, ir.VectorType(_INT64, LANES))
    return builder.bitcast(builder.shl(integers, _spread(builder, _INT64(52))), _VECTOR)


@_instruction(types.float64)
def least(builder: Any, lanes: Any) -> Any:
    return _call(builder, f"vector.reduce.fmin.v{LANES}f64", ir.DoubleType(), lanes, flags=("nnan", "nsz"))


@_instruction(types.float64)
def greatest(builder: Any, lanes: Any) -> Any:
    return _call(builder, f"vector.reduce.fmax.v{LANES}f64", ir.DoubleType(), lanes, flags=("nnan", "nsz"))


@_instruction(types.int64)
def bit_count(builder: Any, bits: Any) -> Any:
    return builder.ctpop(bits)


@_instruction(types.int64)
def first_lane(builder: Any, bits: Any) -> Any:
    return builder.cttz(bits, cgutils.true_bit)


@_instruction(types.boolean)
def replace_if(builder: Any, array: Any, place: Any, expected: Any, number: Any) -> Any:
    """Atomically, in an int32 array. Returns whether `expected` was still there."""
    old, new = builder.trunc(expected, _INT32), builder.trunc(number, _INT32)
    return builder.extract_value(builder.cmpxchg(builder.gep(array.data, [place]), old, new, "seq_cst"), 1)


@_instruction(_bits)
def each_lane(builder: Any, bits: Any) -> Any:
    """Iterates over the numbers of the bits that are set."""
    return cgutils.alloca_once_value(builder, bits)


@lower_builtin("iternext", _BitsType)  # type: ignore[untyped-decorator]
@iternext_impl(RefType.UNTRACKED)  # type: ignore[untyped-decorator]
def _next_lane(context: Any, builder: Any, signature: Any, values: Any, result: Any) -> None:
    bits = builder.load(values[0])
    result.set_valid(builder.icmp_unsigned("!=", bits, _INT64(0)))
    result.yield_(builder.cttz(bits, cgutils.false_bit))
    builder.store(builder.and_(bits, builder.sub(bits, _INT64(1))), values[0])
