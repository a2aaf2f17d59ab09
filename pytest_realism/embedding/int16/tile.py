"""The innermost step of a matrix product, in LLVM's vector types.

Written as plain loops, it would not keep its sums in registers or multiply integers in pairs.
After a change here, touch linear.py: numba's cache watches only the calling file.
"""

from __future__ import annotations

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

# These sums fill 8 of AVX2's 16 registers, which leaves 8 for what is multiplied.
ROWS, COLUMNS = 4, 16
PAIRS_A_TURN = 4  # With more, LLVM runs out of registers.

_INT, _SIZE = ir.IntType(32), cgutils.intp_t
_SUMS = ir.VectorType(_INT, COLUMNS)


@intrinsic  # type: ignore[untyped-decorator]
def fill_tile(_: Any, inputs: Any, weights: Any, bias: Any, out: Any) -> Any:
    """out = inputs @ weights.T + bias, for a group of each as (pairs, surplus, scales).

    Winograd's identity halves the multiplications, which only some of a core's units can do:
    a0 b0 + a1 b1 = (a0 + b1)(a1 + b0) - a0 a1 - b0 b1. The last two, summed, are each surplus.
    No bounds are checked.
    """

    def emit(context: Any, code: Any, signature: Any, arguments: Any) -> None:
        kinds = [*signature.args[0], *signature.args[1], *signature.args[2:]]
        groups = [cgutils.unpack_tuple(code, group) for group in arguments[:2]]
        arrays = [
            context.make_array(kind)(context, code, value)
            for kind, value in zip(kinds, [*groups[0], *groups[1], *arguments[2:]], strict=True)
        ]
        rows, row_surplus, row_scales, panel, surplus, scales, bias, _ = (a.data for a in arrays)

        surplus = _across(code, surplus)
        starts = (code.add(surplus, _each(code, row_surplus, row)) for row in range(ROWS))
        sums = [cgutils.alloca_once_value(code, code.neg(start)) for start in starts]
        length = code.extract_value(arrays[0].shape, 0)
        with cgutils.for_range_slice(code, _SIZE(0), length, _SIZE(PAIRS_A_TURN)) as (pair, _):
            a, b = (
                code.gep(first, [code.mul(pair, _SIZE(width))])
                for first, width in ((rows, ROWS), (panel, COLUMNS))
            )
            for even in range(0, PAIRS_A_TURN, 2):
                b0, b1 = (_across(code, b, i * COLUMNS) for i in (even, even + 1))
                for row, total in enumerate(sums):
                    a0, a1 = (_each(code, a, i * ROWS + row) for i in (even, even + 1))
                    products = _pair_products(code, (a0, b1), (a1, b0))
                    code.store(code.add(code.load(total), products), total)
        scales, bias = _across(code, scales), _across(code, bias)
        for row, total in enumerate(sums):
            scale = code.fmul(_each(code, row_scales, row), scales)
            values = code.fadd(code.fmul(code.sitofp(code.load(total), scale.type), scale), bias)
            line = cgutils.get_item_pointer(context, code, out, arrays[-1], [_SIZE(row), _SIZE(0)])
            code.store(values, code.bitcast(line, values.type.as_pointer()), align=4)

    return types.void(inputs, weights, bias, out), emit


@intrinsic  # type: ignore[untyped-decorator]
def prefetch(_: Any, address: Any) -> Any:
    """Start to bring an address into the second-level cache. One past an array does no harm."""

    def emit(_: Any, code: Any, signature: Any, arguments: Any) -> None:
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, _INT, _INT, _INT])
        call = cgutils.get_or_insert_function(code.module, kind, "llvm.prefetch.p0")
        to_read, second_level, data = _INT(0), _INT(2), _INT(1)
        code.call(call, [code.inttoptr(*arguments, cgutils.voidptr_t), to_read, second_level, data])

    return types.void(types.intp), emit


def _across(code: Any, array: Any, start: int = 0) -> Any:
    """A value for each column."""
    kind = ir.VectorType(array.type.pointee, COLUMNS)
    return code.load(code.bitcast(code.gep(array, [_SIZE(start)]), kind.as_pointer()), align=4)


def _each(code: Any, array: Any, index: int) -> Any:
    """One value, in every column."""
    value = code.load(code.gep(array, [_SIZE(index)]))
    first = code.insert_element(ir.VectorType(value.type, COLUMNS)(None), value, _INT(0))
    return code.shuffle_vector(first, first, _SUMS(None))


def _pair_products(code: Any, *factors: tuple[Any, Any]) -> Any:
    """Add up each factor in int16, then x0 * y0 + x1 * y1 for each column (vpmaddwd)."""
    halves, widened = (ir.VectorType(ir.IntType(bits), 2 * COLUMNS) for bits in (16, 32))
    x, y = (code.add(*(code.bitcast(term, halves) for term in terms)) for terms in factors)
    products = code.mul(code.sext(x, widened), code.sext(y, widened))
    even, odd = (_SUMS(list(range(start, 2 * COLUMNS, 2))) for start in (0, 1))
    return code.add(*(code.shuffle_vector(products, products, lanes) for lanes in (even, odd)))
