"""A linear layer with 16-bit integer products.

Its innermost step is written in LLVM's vector types. As plain loops, it would not keep its sums in
registers or multiply integers in pairs.
"""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic
from numpy.typing import NDArray

from pytest_realism.compute.compiled import compiled, vectorised
from pytest_realism.compute.hardware import cpu_has
from pytest_realism.core.arrays import Floats, Ints

# A tile's sums fill about half of the registers, and its weights for one turn most of the rest.
ROWS, COLUMNS, PAIRS_A_TURN = (7, 32, 2) if cpu_has("AVX512F") else (4, 16, 4)

_INT, _SIZE = ir.IntType(32), cgutils.intp_t
_SUMS = ir.VectorType(_INT, COLUMNS)


@intrinsic  # type: ignore[untyped-decorator]
def fill_tile(_: Any, inputs: Any, weights: Any, bias: Any, out: Any) -> Any:
    """Compute one tile of `inputs @ weights.T + bias`. Each operand is (pairs, surplus, scales).

    Winograd's identity halves the multiplications, which only some of a core's units can do: a0 b0
    + a1 b1 = (a0 + b1)(a1 + b0) - a0 a1 - b0 b1. A row's surplus is the sum of its own products, a0
    a1 or b0 b1. No bounds are checked.
    """

    def emit(context: Any, code: Any, signature: Any, arguments: Any) -> None:
        kinds = [*signature.args[0], *signature.args[1], *signature.args[2:]]
        groups = [cgutils.unpack_tuple(code, group) for group in arguments[:2]]
        arrays = [
            context.make_array(kind)(context, code, value)
            for kind, value in zip(kinds, [*groups[0], *groups[1], *arguments[2:]], strict=True)
        ]
        rows, row_surplus, row_scales, panel, surplus, scales, bias, _ = (a.data for a in arrays)

        surplus = across(code, surplus)
        starts = (code.add(surplus, each(code, row_surplus, row)) for row in range(ROWS))
        sums = [cgutils.alloca_once_value(code, code.neg(start)) for start in starts]
        length = code.extract_value(arrays[0].shape, 0)
        with cgutils.for_range_slice(code, _SIZE(0), length, _SIZE(PAIRS_A_TURN)) as (pair, _):
            a, b = (
                code.gep(first, [code.mul(pair, _SIZE(width))])
                for first, width in ((rows, ROWS), (panel, COLUMNS))
            )
            for even in range(0, PAIRS_A_TURN, 2):
                b0, b1 = (across(code, b, i * COLUMNS) for i in (even, even + 1))
                for row, total in enumerate(sums):
                    a0, a1 = (each(code, a, i * ROWS + row) for i in (even, even + 1))
                    products = _pair_products(code, (a0, b1), (a1, b0))
                    code.store(code.add(code.load(total), products), total)
        scales, bias = across(code, scales), across(code, bias)
        for row, total in enumerate(sums):
            scale = code.fmul(each(code, row_scales, row), scales)
            values = code.fadd(code.fmul(code.sitofp(code.load(total), scale.type), scale), bias)
            line = cgutils.get_item_pointer(context, code, out, arrays[-1], [_SIZE(row), _SIZE(0)])
            code.store(values, code.bitcast(line, values.type.as_pointer()), align=4)

    return types.void(inputs, weights, bias, out), emit


@intrinsic  # type: ignore[untyped-decorator]
def prefetch(_: Any, address: Any) -> Any:
    """Ask the CPU to load an address into its L2 cache. An address out of bounds is harmless."""

    def emit(_: Any, code: Any, signature: Any, arguments: Any) -> None:
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, _INT, _INT, _INT])
        call = cgutils.get_or_insert_function(code.module, kind, "llvm.prefetch.p0")
        to_read, second_level, data = _INT(0), _INT(2), _INT(1)
        code.call(call, [code.inttoptr(*arguments, cgutils.voidptr_t), to_read, second_level, data])

    return types.void(types.intp), emit


def across(code: Any, array: Any, start: int = 0) -> Any:
    """Emit code that loads consecutive values as a vector, one for each column of a tile."""
    kind = ir.VectorType(array.type.pointee, COLUMNS)
    return code.load(code.bitcast(code.gep(array, [_SIZE(start)]), kind.as_pointer()), align=4)


def each(code: Any, array: Any, index: int) -> Any:
    """Emit code that loads one value and repeats it across a vector."""
    value = code.load(code.gep(array, [_SIZE(index)]))
    first = code.insert_element(ir.VectorType(value.type, COLUMNS)(None), value, _INT(0))
    return code.shuffle_vector(first, first, _SUMS(None))


def _pair_products(code: Any, *factors: tuple[Any, Any]) -> Any:
    """Emit code that multiplies two int16 vectors and adds the products in pairs (vpmaddwd)."""
    halves, widened = (ir.VectorType(ir.IntType(bits), 2 * COLUMNS) for bits in (16, 32))
    x, y = (code.add(*(code.bitcast(term, halves) for term in terms)) for terms in factors)
    products = code.mul(code.sext(x, widened), code.sext(y, widened))
    even, odd = (_SUMS(list(range(start, 2 * COLUMNS, 2))) for start in (0, 1))
    return code.add(*(code.shuffle_vector(products, products, lanes) for lanes in (even, odd)))


# Every row is scaled to fit both. Two values then add within 16 bits and, by Cauchy-Schwarz, two
# rows multiply within 32. So there is nothing to calibrate. Sums may wrap on the way, harmlessly.
_HIGHEST, _LONGEST = 16_383, 46_000
_CACHE_LINE = 64


class _Rounded(NamedTuple):
    """A matrix rounded to int16, in zero-padded groups of rows. The last axis picks the row."""

    pairs: Ints  # two int16 in each int32, taken in turn from a row's first and second half
    surplus: Ints  # a row's first half times its second
    scales: Floats


class Linear:
    """A linear layer, `inputs @ weight.T + bias`, whose products are 16-bit integers."""

    def __init__(self, weight: Floats, bias: Floats) -> None:
        self._outputs, self._width = weight.shape
        self._weight = _rounded(weight, COLUMNS)
        self._bias = np.resize(bias.astype(np.float32), self._weight.scales.shape)

    def __call__(self, inputs: Floats) -> Floats:
        if inputs.shape[1:] != (self._width,):  # The tile checks no bounds.
            raise ValueError(f"weights of width {self._width} can't take inputs of {inputs.shape}")
        rounded = _rounded(inputs, ROWS)
        out = aligned((*rounded.scales.shape, *self._bias.shape), np.float32)
        _multiply(rounded, self._weight, self._bias, out)
        return out.reshape(rounded.scales.size, -1)[: len(inputs), : self._outputs]


def _rounded(matrix: Floats, together: int) -> _Rounded:
    rows, width = matrix.shape
    groups, length = math.ceil(rows / together), width + -width % (2 * PAIRS_A_TURN)
    pairs = aligned((groups, length // 2, together), np.int32)
    pairs[-1] = 0
    surplus, scales = (np.zeros((groups, together), kind) for kind in (np.int32, np.float32))
    line = np.zeros(length, np.int16)  # Making and viewing it in the loop is slow to compile.
    matrix = np.ascontiguousarray(matrix, np.float32)
    _round(matrix, line, line.view(np.int32), pairs, surplus, scales)
    return _Rounded(pairs, surplus, scales)


def aligned(shape: tuple[int, ...], kind: type[np.generic]) -> NDArray[Any]:
    """Return an empty array that starts on a cache line, so that no vector spans two lines."""
    room = np.empty(math.prod(shape) * np.dtype(kind).itemsize + _CACHE_LINE, np.uint8)
    return np.ndarray(shape, kind, room, offset=-room.ctypes.data % _CACHE_LINE)


@vectorised
def _round(
    matrix: Floats, line: Ints, paired: Ints, pairs: Ints, surplus: Ints, scales: Floats
) -> None:
    rows, width = matrix.shape
    half = pairs.shape[1]
    first, second = line[:half], line[half:]
    evens, odds = paired[: half // 2], paired[half // 2 :]
    for row in range(rows):
        values, (group, place) = matrix[row], divmod(row, scales.shape[1])
        squares, bits = np.float32(1e-30), np.int32(0)
        for column in range(width):
            squares += values[column] * values[column]
            # Positive floats sort as their bits do, and only an integer max is vectorised.
            bits = max(bits, np.float32(abs(values[column])).view(np.int32))
        highest = np.int32(bits).view(np.float32)
        scale = np.float32(max(highest / _HIGHEST, np.sqrt(squares) / _LONGEST))
        for column in range(width):
            line[column] = np.int32(np.rint(values[column] / scale))
        product = np.int32(0)
        for column in range(half):
            product = np.int32(product + first[column] * second[column])
        scales[group, place], surplus[group, place] = scale, product
        for pair in range(len(evens)):
            pairs[group, 2 * pair, place] = evens[pair]
            pairs[group, 2 * pair + 1, place] = odds[pair]


@compiled
def _multiply(inputs: _Rounded, weight: _Rounded, bias: Floats, out: Floats) -> None:
    groups, length, _ = inputs.pairs.shape
    lines = math.ceil(length / groups)  # of the next panel, to fetch with each group
    # A panel of weights stays in the nearest cache while every row passes it.
    for panel in range(len(bias)):
        columns = weight.pairs[panel], weight.surplus[panel], weight.scales[panel]
        ahead = np.intp(columns[0].ctypes.data) + columns[0].nbytes
        for group in range(groups):
            for _ in range(lines):
                prefetch(ahead)
                ahead += _CACHE_LINE
            rows = inputs.pairs[group], inputs.surplus[group], inputs.scales[group]
            fill_tile(rows, columns, bias[panel], out[group, :, panel])
