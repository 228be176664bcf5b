"""Vector instructions for a site: the values of a convolution's 16 filters at one place in an image.

LLVM maps a site to one AVX-512 register, or to two of AVX2. Positions count float32 elements from an array's
start, and are not checked.
"""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import config, extending, types
from numba.core import cgutils, codegen
from numba.cpython.unsafe import numbers

FILTERS = 16
AVX512 = "+avx512f" in (config.CPU_FEATURES or codegen.get_host_cpu_features())  # type: ignore[attr-defined]
_FLOATS = ir.VectorType(ir.FloatType(), FILTERS)

# Each function below takes Numba's context first. Kernels call it without.
intrinsic: Any = extending.intrinsic
_Typed = tuple[Any, Callable[..., Any]]

# The position of the lowest bit that is set.
first_bit: Any = numbers.trailing_zeros


class Site(types.Type):
    def __init__(self) -> None:
        super().__init__("Site")


@extending.register_model(Site)
class _Model(extending.models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Site) -> None:
        super().__init__(manager, kind, _FLOATS)


def _pointer(context: Any, builder: Any, kind: Any, array: Any, at: Any) -> Any:
    assert (kind.dtype, kind.layout) == (types.float32, "C"), kind
    first = context.make_array(kind)(context, builder, array).data
    return builder.bitcast(builder.gep(first, [at]), _FLOATS.as_pointer())


def _shuffle(builder: Any, vector: Any, order: list[int]) -> Any:
    return builder.shuffle_vector(vector, vector, ir.VectorType(ir.IntType(32), len(order))(order))


def _as_site(builder: Any, value: Any) -> Any:
    """A number stands for a site that holds it for every filter."""
    if value.type == _FLOATS:
        return value
    return _shuffle(builder, builder.bitcast(value, ir.VectorType(ir.FloatType(), 1)), [0] * FILTERS)


def _elementwise(build: Callable[..., Any], *kinds: Any) -> _Typed:
    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        return build(builder, *(_as_site(builder, value) for value in values))

    return Site()(*(kind if kind == Site() else types.float32 for kind in kinds)), emit


@intrinsic
def read(_: Any, array: Any, at: Any) -> _Typed:
    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        return builder.load(_pointer(context, builder, array, *values), align=4)

    return Site()(array, types.intp), emit


@intrinsic
def write(_: Any, array: Any, at: Any, site: Any) -> _Typed:
    def emit(context: Any, builder: Any, _: Any, values: Any) -> None:
        builder.store(values[2], _pointer(context, builder, array, *values[:2]), align=4)

    return types.void(array, types.intp, site), emit


@intrinsic
def filled(_: Any, number: Any) -> _Typed:
    return _elementwise(lambda builder, site: site, number)


@intrinsic
def plus(_: Any, a: Any, b: Any) -> _Typed:
    return _elementwise(ir.IRBuilder.fadd, a, b)


@intrinsic
def minus(_: Any, a: Any, b: Any) -> _Typed:
    return _elementwise(ir.IRBuilder.fsub, a, b)


@intrinsic
def add_product(_: Any, start: Any, a: Any, b: Any) -> _Typed:
    """`start + a * b`."""

    def build(builder: Any, start: Any, a: Any, b: Any) -> Any:
        kind, name = ir.FunctionType(_FLOATS, [_FLOATS] * 3), f"llvm.fmuladd.v{FILTERS}f32"
        return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), (a, b, start))

    return _elementwise(build, start, a, b)


@intrinsic
def gated(_: Any, site: Any, gate: Any) -> _Typed:
    """Zero where `gate` is zero or less. As in torch's ReLU, a gate of NaN is open."""

    def build(builder: Any, site: Any, gate: Any) -> Any:
        return builder.select(builder.fcmp_ordered("<=", gate, _FLOATS(None)), _FLOATS(None), site)

    return _elementwise(build, site, gate)


@intrinsic
def total(_: Any, site: Any) -> _Typed:
    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        (sums,) = values
        while half := sums.type.count // 2:
            sums = builder.fadd(*(_shuffle(builder, sums, [*range(i, i + half)]) for i in (0, half)))
        return builder.bitcast(sums, ir.FloatType())

    return types.float32(site), emit


@intrinsic
def set_bits(_: Any, site: Any) -> _Typed:
    """A bit for each value that is not zero."""

    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        bits = builder.bitcast(builder.fcmp_unordered("!=", values[0], _FLOATS(None)), ir.IntType(FILTERS))
        return builder.zext(bits, ir.IntType(64))

    return types.int64(site), emit
