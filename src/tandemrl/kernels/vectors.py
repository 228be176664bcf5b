"""Explicit vector instructions for kernels, where a compiler would not keep a running sum in registers.

LLVM maps them to whatever the processor has. Positions count float32 elements from an array's start, and are
not checked.
"""

from collections.abc import Callable
from typing import Any

from llvmlite import binding, ir
from numba import extending, types
from numba.core import cgutils

# Floats in a `Vector`: enough registers to hide an addition's delay. It does not affect any result.
LANES = 128 if binding.get_host_cpu_features().get("avx512f") else 64
# Floats that `nonzeros` tests, and the side of the square that `transpose_square` moves.
BITS, SIDE = 64, 16

# Each function below takes Numba's context first. Kernels call it without.
intrinsic: Any = extending.intrinsic
_Typed = tuple[Any, Callable[..., Any]]


def _floats(count: int) -> ir.VectorType:
    return ir.VectorType(ir.FloatType(), count)


def _numbers(values: list[int]) -> ir.Constant:
    return ir.Constant(ir.VectorType(ir.IntType(32), len(values)), values)


class Vector(types.Type):
    def __init__(self) -> None:
        super().__init__("Vector")


@extending.register_model(Vector)
class _InRegisters(extending.models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Vector) -> None:
        super().__init__(manager, kind, _floats(LANES))


def _address(context: Any, builder: Any, kind: Any, values: Any, count: int) -> Any:
    assert (kind.dtype, kind.layout) == (types.float32, "C"), kind
    array, at = values[:2]
    start = context.make_array(kind)(context, builder, array).data
    return builder.bitcast(builder.gep(start, [at]), _floats(count).as_pointer())


@intrinsic
def load(_: Any, array: Any, at: Any) -> _Typed:
    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        return builder.load(_address(context, builder, array, values, LANES), align=4)

    return Vector()(array, types.intp), emit


@intrinsic
def store(_: Any, array: Any, at: Any, vector: Any) -> _Typed:
    def emit(context: Any, builder: Any, _: Any, values: Any) -> None:
        builder.store(values[2], _address(context, builder, array, values, LANES), align=4)

    return types.void(array, types.intp, vector), emit


@intrinsic
def broadcast(_: Any, number: Any) -> _Typed:
    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        one = builder.bitcast(values[0], _floats(1))
        return builder.shuffle_vector(one, one, _numbers([0] * LANES))

    return Vector()(types.float32), emit


@intrinsic
def multiply_add(_: Any, a: Any, b: Any, total: Any) -> _Typed:
    """`a * b + total`."""

    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        kind = ir.FunctionType(_floats(LANES), [_floats(LANES)] * 3)
        function = cgutils.get_or_insert_function(builder.module, kind, f"llvm.fmuladd.v{LANES}f32")
        return builder.call(function, values)

    return total(a, b, total), emit


@intrinsic
def at_least(_: Any, floor: Any, vector: Any) -> _Typed:
    """NaN stays NaN."""

    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        return builder.select(builder.fcmp_ordered(">", *values), *values)

    return vector(floor, vector), emit


@intrinsic
def nonzeros(_: Any, array: Any, at: Any) -> _Typed:
    """A bit for each of `BITS` floats, set unless it is zero."""

    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        found = builder.load(_address(context, builder, array, values, BITS), align=4)
        return builder.bitcast(builder.fcmp_unordered("!=", found, found.type(None)), ir.IntType(BITS))

    return types.uint64(array, types.intp), emit


@intrinsic
def lowest_bit(_: Any, bits: Any) -> _Typed:
    """The position of the lowest bit that is set. There must be one."""

    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        return builder.cttz(values[0], cgutils.true_bit)

    return bits(bits), emit


@intrinsic
def transpose_square(_: Any, source: Any, at: Any, step: Any, result: Any, to: Any, stride: Any) -> _Typed:
    """From `SIDE` rows of `source` that start `step` apart, to rows of `result` that start `stride` apart."""

    def emit(context: Any, builder: Any, _: Any, values: Any) -> None:
        def row(kind: Any, matrix: Any, number: int) -> Any:
            array, first, apart = matrix
            position = builder.add(first, builder.mul(apart, apart.type(number)))
            return _address(context, builder, kind, (array, position), SIDE)

        half = SIDE // 2
        zips = [_numbers([start + i // 2 + i % 2 * SIDE for i in range(SIDE)]) for start in (0, half)]
        rows = [builder.load(row(source, values[:3], number), align=4) for number in range(SIDE)]
        for _ in range(half.bit_length()):  # Zipping the halves rotates the bits of (row, column) by one.
            rows = [builder.shuffle_vector(rows[i], rows[i + half], z) for i in range(half) for z in zips]
        for number, column in enumerate(rows):
            builder.store(column, row(result, values[3:], number), align=4)

    return types.void(source, types.intp, types.intp, result, types.intp, types.intp), emit
