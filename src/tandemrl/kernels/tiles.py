"""Blocks of a matrix product that keep all of their sums in vector registers.

LLVM maps the vectors to whatever the processor has. Positions count float32 elements from an array's start,
and are not checked.
"""

from collections.abc import Callable, Sequence
from typing import Any

from llvmlite import binding, ir
from numba import config, extending, types
from numba.core import cgutils

_ASKED_FOR = vars(config)["CPU_FEATURES"]
_FEATURES = binding.get_host_cpu_features().flatten() if _ASKED_FOR is None else _ASKED_FOR
# Floats in a register.
WIDTH = 16 if "+avx512f" in _FEATURES else 8
# A `product_tile` has up to this many rows, which fill most of the registers, and this many columns.
ROWS, COLUMNS = (8 if WIDTH == 16 else 2), 32
# A `dot_tile` has this many rows and columns, whose sums together fill one register.
DOT_ROWS, DOT_COLUMNS = WIDTH // 4, 4

# Each function below takes Numba's context first. Kernels call it without.
intrinsic: Any = extending.intrinsic(prefer_literal=True)
_Typed = tuple[Any, Callable[..., Any]]
_INDEX = ir.IntType(64)


class _Writer:
    """Writes vector instructions of `lanes` floats."""

    def __init__(self, context: Any, builder: Any, signature: Any, values: Any, lanes: int) -> None:
        self.builder, self.lanes, self.kind = builder, lanes, ir.VectorType(ir.FloatType(), lanes)
        self.zero = self.kind(None)
        # Arrays become pointers to their first element.
        self.arguments = [
            context.make_array(kind)(context, builder, value).data if isinstance(kind, types.Array) else value
            for kind, value in zip(signature.args, values, strict=True)
        ]

    def at(self, pointer: Any, index: Any, step: Any = 1) -> Any:
        index, step = (_INDEX(each) if isinstance(each, int) else each for each in (index, step))
        return self.builder.gep(pointer, [self.builder.mul(index, step)])

    def rows(self, pointer: Any, step: Any, count: int, left: Any) -> list[Any]:
        """Pointers to `count` rows. Past the `left` that there are, the last one is repeated."""
        last = self.builder.sub(left, _INDEX(1))
        within = (self.builder.icmp_signed("<", _INDEX(row), left) for row in range(count))
        return [
            self.at(pointer, self.builder.select(ok, _INDEX(n), last), step) for n, ok in enumerate(within)
        ]

    def load(self, pointer: Any) -> Any:
        return self.builder.load(self.builder.bitcast(pointer, self.kind.as_pointer()), align=4)

    def store(self, pointer: Any, vector: Any) -> None:
        self.builder.store(vector, self.builder.bitcast(pointer, vector.type.as_pointer()), align=4)

    def pick(self, a: Any, b: Any, lanes: Sequence[int]) -> Any:
        return self.builder.shuffle_vector(a, b, ir.VectorType(ir.IntType(32), len(lanes))(list(lanes)))

    def repeat(self, number: Any, lanes: int | None = None) -> Any:
        one = self.builder.bitcast(number, ir.VectorType(number.type, 1))
        return self.pick(one, one, [0] * (lanes or self.lanes))

    def at_least(self, floor: Any, vector: Any) -> Any:
        """NaN stays NaN."""
        least = self.repeat(floor)
        return self.builder.select(self.builder.fcmp_ordered(">", least, vector), least, vector)

    def below(self, count: Any, lanes: int) -> Any:
        """A mask of the first `count` lanes."""
        small = self.repeat(self.builder.trunc(count, ir.IntType(32)), lanes)
        return self.builder.icmp_signed("<", small.type(list(range(lanes))), small)

    def accumulate(self, starts: Sequence[Any], count: Any, factors: Callable[[Any], list[Any]]) -> list[Any]:
        """`starts`, each plus the products of its pair of `factors(i)` for every i below `count`."""
        builder, totals = self.builder, [cgutils.alloca_once_value(self.builder, each) for each in starts]
        kind = ir.FunctionType(self.kind, [self.kind] * 3)
        multiply_add = cgutils.get_or_insert_function(builder.module, kind, f"llvm.fmuladd.v{self.lanes}f32")
        with cgutils.for_range(builder, count) as loop:
            for total, pair in zip(totals, factors(loop.index), strict=True):
                builder.store(builder.call(multiply_add, [*pair, builder.load(total)]), total)
        return [builder.load(total) for total in totals]

    def dots(self, left: Sequence[Any], right: Sequence[Any], registers: Any) -> Any:
        """One vector with the dot product of each row of `left` with each of `right`."""

        def factors(index: Any) -> list[Any]:
            a, b = ([self.load(self.at(row, index, self.lanes)) for row in rows] for rows in (left, right))
            return [(x, y) for x in a for y in b]

        vectors = self.accumulate([self.zero] * self.lanes, registers, factors)
        while len(vectors) > 1:  # Each round adds neighbouring lanes, and packs two vectors into one.
            pairs = zip(vectors[::2], vectors[1::2], strict=True)
            halves = range(0, 2 * self.lanes, 2), range(1, 2 * self.lanes, 2)
            vectors = [self.builder.fadd(*(self.pick(a, b, half) for half in halves)) for a, b in pairs]
        return vectors[0]


def _signature(*kinds: Any) -> Any:
    arrays = [kind for kind in kinds if isinstance(kind, types.Array)]
    assert all(kind.dtype == types.float32 and kind.layout == "C" for kind in arrays)
    return types.void(*(types.intp if isinstance(kind, types.Integer) else kind for kind in kinds))


@intrinsic
def product_tile(
    _: Any, rows: Any, matrix: Any, places: Any, source: Any, result: Any, stride: Any, extra: Any, floor: Any
) -> _Typed:
    """`rows` (a constant) by `COLUMNS` entries of `matrix @ source`.

    `places` are: where the tile starts in `matrix`, that matrix's steps between rows and between columns,
    its number of columns, and where the tile starts in `source`, in `result` and in `extra`. The rows of the
    last three are `stride` apart. With a `floor`, `extra` holds biases, and smaller sums are raised to it.
    With None, `extra` holds activations, and a sum is zeroed where its activation is not positive.
    """
    count, gates = rows.literal_value, floor is types.none

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        w = _Writer(context, builder, signature, values, COLUMNS)
        _, a, places, x, y, stride, extra, floor = w.arguments
        a_at, row_step, column_step, inner, x_at, y_at, extra_at = cgutils.unpack_tuple(builder, places)
        a, x, y, extra = w.at(a, a_at), w.at(x, x_at), w.at(y, y_at), w.at(extra, extra_at)

        def factors(index: Any) -> list[Any]:
            vector, column = w.load(w.at(x, index, stride)), w.at(a, index, column_step)
            return [(w.repeat(builder.load(w.at(column, row, row_step))), vector) for row in range(count)]

        starts = [w.zero if gates else w.repeat(builder.load(w.at(extra, row))) for row in range(count)]
        for row, total in enumerate(w.accumulate(starts, inner, factors)):
            if gates:
                live = builder.fcmp_ordered(">", w.load(w.at(extra, row, stride)), w.zero)
                w.store(w.at(y, row, stride), builder.select(live, total, w.zero))
            else:
                w.store(w.at(y, row, stride), w.at_least(floor, total))

    seven = types.UniTuple(types.intp, 7)
    # `rows` stays a constant in the signature, by which Numba tells the tiles apart.
    return types.void(rows, *_signature(matrix, seven, source, result, stride, extra, floor).args), emit


@intrinsic
def dot_tile(_: Any, left: Any, right: Any, result: Any, places: Any) -> _Typed:
    """Up to `DOT_ROWS` by `DOT_COLUMNS` entries of `left @ right.T`.

    `places` are: for `left` and then for `right`, where the tile starts and how many rows are left; the step
    between their rows; their columns, in registers; where the tile starts in `result`, and its rows' step.
    """

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        w = _Writer(context, builder, signature, values, WIDTH)
        a, b, y, places = w.arguments
        a_at, a_left, b_at, b_left, stride, registers, y_at, y_step = cgutils.unpack_tuple(builder, places)
        sums = w.dots(
            w.rows(w.at(a, a_at), stride, DOT_ROWS, a_left),
            w.rows(w.at(b, b_at), stride, DOT_COLUMNS, b_left),
            registers,
        )
        with builder.if_else(builder.icmp_signed(">=", b_left, _INDEX(DOT_COLUMNS))) as (whole, cut):
            for branch in (whole, cut):
                with branch:
                    targets = w.rows(w.at(y, y_at), y_step, DOT_ROWS, a_left)
                    for row, target in enumerate(targets):
                        lanes = range(row * DOT_COLUMNS, (row + 1) * DOT_COLUMNS)
                        if branch is whole:
                            w.store(target, w.pick(sums, sums, lanes))
                            continue
                        for lane, place in zip(lanes, w.rows(target, 1, DOT_COLUMNS, b_left), strict=True):
                            builder.store(builder.extract_element(sums, _INDEX(lane)), place)

    return _signature(left, right, result, types.UniTuple(types.intp, 8)), emit


@intrinsic
def row_tile(_: Any, weights: Any, places: Any, source: Any, result: Any, floor: Any) -> _Typed:
    """`WIDTH` outputs of a dense layer for the one input `source`, with zeros past the layer's last.

    `places` are: where the tile's weights and biases start, the inputs, the outputs left, and where the tile
    starts in `result`. `source` must be followed by zeros, and `weights` by numbers, up to a whole register.
    """

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        w = _Writer(context, builder, signature, values, WIDTH)
        flat, places, x, y, floor = w.arguments
        weight_at, bias_at, inputs, left, y_at = cgutils.unpack_tuple(builder, places)
        registers = builder.udiv(builder.add(inputs, _INDEX(WIDTH - 1)), _INDEX(WIDTH))
        sums = w.dots(w.rows(w.at(flat, weight_at), inputs, WIDTH, left), [x], registers)
        outputs = w.at_least(floor, builder.fadd(sums, w.load(w.at(flat, bias_at))))
        w.store(w.at(y, y_at), builder.select(w.below(left, WIDTH), outputs, w.zero))

    return _signature(weights, types.UniTuple(types.intp, 5), source, result, floor), emit
