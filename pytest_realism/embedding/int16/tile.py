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

# These sums fill 12 of AVX2's 16 registers, which leaves 4 for what is multiplied.
ROWS, COLUMNS = 6, 16

_INT = ir.IntType(32)
_SUMS = ir.VectorType(_INT, COLUMNS)
_FLOATS = ir.VectorType(ir.FloatType(), COLUMNS)


@intrinsic  # type: ignore[untyped-decorator]
def fill_tile(
    _: Any, rows: Any, row_scales: Any, panel: Any, scales: Any, bias: Any, out: Any
) -> Any:
    """out = (rows @ panel) * row_scales * scales + bias. No bounds are checked.

    `rows` is ROWS x pairs and `panel` is pairs x COLUMNS, where a pair is two int16 in an int32.
    """

    def emit(context: Any, code: Any, signature: Any, arguments: Any) -> None:
        arrays = [
            (kind, context.make_array(kind)(context, code, value))
            for kind, value in zip(signature.args, arguments, strict=True)
        ]
        rows, row_scales, panel, scales, bias, out = arrays

        def address(array: Any, *index: Any) -> Any:
            places = [cgutils.intp_t(i) if isinstance(i, int) else i for i in index]
            return cgutils.get_item_pointer(context, code, *array, places)

        def vector(kind: Any, array: Any, *row: Any) -> Any:
            return code.load(code.bitcast(address(array, *row, 0), kind.as_pointer()), align=4)

        sums = [cgutils.alloca_once_value(code, _SUMS(None)) for _ in range(ROWS)]
        with cgutils.for_range(code, code.extract_value(panel[1].shape, 0)) as pair:
            weights = vector(_SUMS, panel, pair.index)
            for row, total in enumerate(sums):
                inputs = _repeated(code, code.load(address(rows, row, pair.index)))
                code.store(code.add(code.load(total), _pair_products(code, inputs, weights)), total)
        scales, bias = vector(_FLOATS, scales), vector(_FLOATS, bias)
        for row, total in enumerate(sums):
            scale = code.fmul(_repeated(code, code.load(address(row_scales, row))), scales)
            values = code.fadd(code.fmul(code.sitofp(code.load(total), _FLOATS), scale), bias)
            code.store(values, code.bitcast(address(out, row, 0), _FLOATS.as_pointer()), align=4)

    return types.void(rows, row_scales, panel, scales, bias, out), emit


def _repeated(code: Any, value: Any) -> Any:
    first = code.insert_element(ir.VectorType(value.type, COLUMNS)(None), value, _INT(0))
    return code.shuffle_vector(first, first, _SUMS(None))


def _pair_products(code: Any, first: Any, second: Any) -> Any:
    """a0 * b0 + a1 * b1 in each lane, which LLVM makes one instruction (vpmaddwd)."""
    halves, widened = (ir.VectorType(ir.IntType(bits), 2 * COLUMNS) for bits in (16, 32))
    products = code.mul(*(code.sext(code.bitcast(x, halves), widened) for x in (first, second)))
    even, odd = (_SUMS(list(range(start, 2 * COLUMNS, 2))) for start in (0, 1))
    return code.add(*(code.shuffle_vector(products, products, lanes) for lanes in (even, odd)))
