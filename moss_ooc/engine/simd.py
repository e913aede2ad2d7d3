"""The register-blocked inner loops of a pass, emitted as vector instructions for Numba.

The two products read a raw tile (features x samples) and centre it in registers, so no prepared copy exists.
A tile is float32, float64, or uint8 holding four PLINK genotypes a byte. Missing cells count as 0.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

from llvmlite import binding, ir
from numba import extending, types
from numba.core import cgutils

from moss_ooc.blocks.source import DOSAGE_OF_CODE

_CPU = binding.get_host_cpu_features()
VECTOR_BYTES = 64 if _CPU.get("avx512f") else 32 if _CPU.get("avx") else 16
# DEPTH x COLUMNS accumulators and their inputs have to fit the register file: 16 on AVX2, else 32.
DEPTH = 3
COLUMNS = 4 if VECTOR_BYTES == 32 else 8
# An operand may end in a narrower group, which spares the default of five components its padding.
FEW_COLUMNS = COLUMNS // 2 + 1

_I32, _I64 = ir.IntType(32), ir.IntType(64)
_FAST_SUM = ("reassoc", "contract")

Loader = Callable[..., Any]
# Numba drops an intrinsic's first parameter, which its type hints do not say.
intrinsic: Any = extending.intrinsic


class _Emitter:
    """Vector operations on the arguments of one intrinsic: a tile, its centres, then thin arrays."""

    def __init__(self, context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        self.builder = builder
        self.arguments = [
            context.make_array(kind)(context, builder, value) if isinstance(kind, types.Array) else value
            for kind, value in zip(signature.args, arguments, strict=True)
        ]
        self.packed = signature.args[0].dtype == types.uint8
        real = signature.args[1].dtype
        self.scalar = context.get_value_type(real)
        self.lanes = VECTOR_BYTES * 8 // real.bitwidth
        self.vector = ir.VectorType(self.scalar, self.lanes)
        self.suffix = f"v{self.lanes}f{real.bitwidth}"
        self.zero = self.vector([0.0] * self.lanes)

    def call(self, name: str, returns: Any, *values: Any, **flags: Any) -> Any:
        kind = ir.FunctionType(returns, [value.type for value in values])
        return self.builder.call(cgutils.get_or_insert_function(self.builder.module, kind, name), values, **flags)

    def plus(self, index: Any, step: int) -> Any:
        return self.builder.add(index, _I64(step))

    def address(self, array: Any, row: Any, column: Any) -> Any:
        b = self.builder
        start = cgutils.pointer_add(b, array.data, b.mul(row, b.extract_value(array.strides, 0)))
        return b.gep(start, [column])

    def load(self, address: Any, kind: Any) -> Any:
        return self.builder.load(self.builder.bitcast(address, kind.as_pointer()), align=1, typ=kind)

    def spread(self, value: Any, lanes: int | None = None) -> Any:
        lanes = lanes or self.lanes
        empty = ir.VectorType(value.type, lanes)(ir.Undefined)
        first = self.builder.insert_element(empty, value, _I32(0))
        return self.builder.shuffle_vector(first, empty, ir.VectorType(_I32, lanes)([0] * lanes))

    def accumulators(self, columns: int) -> list[list[Any]]:
        return [[cgutils.alloca_once_value(self.builder, self.zero) for _ in range(columns)] for _ in range(DEPTH)]

    def widths(self, thin: Any, column: Any) -> Iterator[int]:
        """Emits the loop's body twice: for a whole group of the thin array's rows from `column` on, and for a last."""
        b = self.builder
        with b.if_else(b.icmp_signed("<=", self.plus(column, COLUMNS), b.extract_value(thin.shape, 0))) as branches:
            for branch, columns in zip(branches, (COLUMNS, FEW_COLUMNS), strict=True):
                with branch:
                    yield columns

    def add_product(self, total: Any, x: Any, y: Any) -> None:
        fused = self.call(f"llvm.fmuladd.{self.suffix}", self.vector, x, y, self.builder.load(total))
        self.builder.store(fused, total)

    def zero_if_missing(self, x: Any) -> Any:
        return self.builder.select(self.builder.fcmp_ordered("==", x, x), x, self.zero)

    def row_loader(self, feature: Any) -> Loader:
        """A function from a sample index to the next centred cells of one feature."""
        b = self.builder
        tile, centres = self.arguments[:2]
        centre = self.spread(b.load(b.gep(centres.data, [feature])))
        if not self.packed:
            return lambda sample: self.zero_if_missing(
                b.fsub(self.load(self.address(tile, feature, sample), self.vector), centre)
            )
        dosages = self.vector([DOSAGE_OF_CODE[lane % 4] for lane in range(self.lanes)])
        table = self.zero_if_missing(b.fsub(dosages, centre))
        indices = ir.VectorType(_I32, self.lanes)

        def decode(sample: Any) -> Any:
            word = self.load(self.address(tile, feature, b.lshr(sample, _I64(2))), ir.IntType(2 * self.lanes))
            word = word if self.lanes == 16 else b.zext(word, _I32)
            codes = b.lshr(self.spread(word), indices(list(range(0, 2 * self.lanes, 2))))
            codes = b.and_(codes, indices([self.lanes - 1] * self.lanes))
            cells = self.zero
            for lane in map(_I32, range(self.lanes)):  # LLVM turns this into one permute
                cells = b.insert_element(cells, b.extract_element(table, b.extract_element(codes, lane)), lane)
            return cells

        return decode

    def prefetch(self, feature: Any, sample: Any) -> None:
        column = self.builder.lshr(sample, _I64(2)) if self.packed else sample
        address = self.builder.bitcast(self.address(self.arguments[0], feature, column), cgutils.voidptr_t)
        self.call("llvm.prefetch.p0", ir.VoidType(), address, _I32(0), _I32(3), _I32(1))


@intrinsic
def dot_block(
    _: Any, tile: Any, centres: Any, operand: Any, out: Any, feature: Any, column: Any, start: Any, stop: Any
) -> Any:
    """``out[f, c] += sum(cell[f, i] * operand[c, i])`` over whole vectors of samples from start to stop.

    Covers DEPTH features and a group of columns. Features past the tile's end repeat its last one, so
    ``out`` needs DEPTH spare rows.
    """

    def emit(context: Any, b: Any, signature: Any, arguments: Any) -> None:
        e = _Emitter(context, b, signature, arguments)
        tile, _, operand, out, feature, column, start, stop = e.arguments
        last = e.plus(b.extract_value(tile.shape, 0), -1)
        rows = [e.call("llvm.smin.i64", _I64, e.plus(feature, f), last) for f in range(DEPTH)]
        loaders = [e.row_loader(row) for row in rows]
        for columns in e.widths(operand, column):
            totals = e.accumulators(columns)
            with cgutils.for_range_slice(b, start, stop, _I64(e.lanes)) as (sample, _):
                cells = [loader(sample) for loader in loaders]
                if not e.packed:
                    for f in range(DEPTH):
                        e.prefetch(e.plus(feature, DEPTH + f), sample)
                for c in range(columns):
                    thin = e.load(e.address(operand, e.plus(column, c), sample), e.vector)
                    for f in range(DEPTH):
                        e.add_product(totals[f][c], cells[f], thin)
            for f in range(DEPTH):
                for c in range(columns):
                    reduce = f"llvm.vector.reduce.fadd.{e.suffix}"
                    total = e.call(reduce, e.scalar, e.scalar(-0.0), b.load(totals[f][c]), fastmath=_FAST_SUM)
                    target = e.address(out, e.plus(feature, f), e.plus(column, c))
                    b.store(b.fadd(b.load(target), b.fpext(total, ir.DoubleType())), target)

    return types.void(tile, centres, operand, out, *[types.int64] * 4), emit


@intrinsic
def combine_block(
    _: Any, tile: Any, centres: Any, weights: Any, out: Any, features: Any, sample: Any, column: Any
) -> Any:
    """``out[c, i] += sum(cell[f, i] * weights[f, c])`` over the listed features.

    Covers DEPTH vectors of samples and a group of columns.
    """

    def emit(context: Any, b: Any, signature: Any, arguments: Any) -> None:
        e = _Emitter(context, b, signature, arguments)
        _, _, weights, out, features, sample, column = e.arguments
        samples = [e.plus(sample, v * e.lanes) for v in range(DEPTH)]
        for columns in e.widths(out, column):
            totals = e.accumulators(columns)
            with cgutils.for_range(b, features.nitems) as loop:
                feature = b.load(b.gep(features.data, [loop.index]))
                loader = e.row_loader(feature)
                cells = [loader(at) for at in samples]
                # Walking down the features defeats the hardware's prefetcher.
                for at in samples[: 1 if e.packed else DEPTH]:
                    e.prefetch(feature, e.plus(at, 256 if e.packed else DEPTH * e.lanes))
                for c in range(columns):
                    weight = e.spread(b.load(e.address(weights, feature, e.plus(column, c))))
                    for v in range(DEPTH):
                        e.add_product(totals[v][c], cells[v], weight)
            for c in range(columns):
                for v in range(DEPTH):
                    target = b.bitcast(e.address(out, e.plus(column, c), samples[v]), e.vector.as_pointer())
                    b.store(b.fadd(e.load(target, e.vector), b.load(totals[v][c])), target, align=1)

    return types.void(tile, centres, weights, out, features, types.int64, types.int64), emit


@intrinsic
def transpose_block(_: Any, source: Any, out: Any, row: Any, column: Any) -> Any:
    """``out[column + j, row + i] = source[row + i, column + j]`` for a square one vector wide."""

    def emit(context: Any, b: Any, signature: Any, arguments: Any) -> None:
        e = _Emitter(context, b, signature, arguments)
        source, out, row, column = e.arguments
        rows = [e.load(e.address(source, e.plus(row, i), column), e.vector) for i in range(e.lanes)]
        for i in range(e.lanes):
            e.prefetch(e.plus(row, e.lanes + i), column)
        half = e.lanes // 2
        zips = [
            ir.VectorType(_I32, e.lanes)([first + lane // 2 + lane % 2 * e.lanes for lane in range(e.lanes)])
            for first in (0, half)
        ]
        for _ in range(half.bit_length()):  # log2(lanes) perfect shuffles make a transpose
            rows = [b.shuffle_vector(rows[i], rows[i + half], order) for i in range(half) for order in zips]
        for j, vector in enumerate(rows):
            b.store(vector, b.bitcast(e.address(out, e.plus(column, j), row), e.vector.as_pointer()), align=1)

    return types.void(source, out, types.int64, types.int64), emit


@intrinsic
def row_pointer(_: Any, matrix: Any, row: Any) -> Any:
    """The address of a row's first cell."""

    def emit(context: Any, b: Any, signature: Any, arguments: Any) -> Any:
        array = context.make_array(signature.args[0])(context, b, arguments[0])
        return cgutils.pointer_add(b, array.data, b.mul(arguments[1], b.extract_value(array.strides, 0)))

    return types.CPointer(matrix.dtype)(matrix, types.int64), emit


@intrinsic
def count_bits(_: Any, word: Any) -> Any:
    return types.int64(types.uint64), lambda context, b, signature, arguments: b.ctpop(arguments[0])
