"""Attention in float32, since its products are too small to gain by int16.

A few rows at a time go through scores, softmax and values, so they stay in the nearest cache.
"""

from __future__ import annotations

from typing import Any

import numpy as np
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, register_jitable

from pytest_realism.compute.compiled import vectorised
from pytest_realism.compute.encoders.int16.linear import COLUMNS, ROWS, across, aligned, each
from pytest_realism.compute.encoders.towers import HEAD_WIDTH
from pytest_realism.core.arrays import Floats

_FAR = np.float32(25)  # A score this far under the highest has no share.
_SCALE = np.float32(HEAD_WIDTH**-0.5)


def attend(queries: Floats, keys: Floats, values: Floats) -> Floats:
    """Attend with every head. Each array has a row for each token, and the heads side by side."""
    (count, width), tokens = queries.shape, len(keys)
    if not keys.shape == values.shape == (tokens, width) or width % HEAD_WIDTH:
        raise ValueError(f"can't attend with {queries.shape}, {keys.shape} and {values.shape}")
    padded = tokens + -tokens % COLUMNS
    shapes = (ROWS, HEAD_WIDTH), (HEAD_WIDTH, padded), (tokens, HEAD_WIDTH), (ROWS, padded)
    rows, own_keys, own_values, shares = (aligned(shape, np.float32) for shape in shapes)
    rows[:] = own_keys[:] = shares[:] = 0  # Their padding is multiplied too.
    queries, keys, values = map(np.ascontiguousarray, (queries, keys, values))
    out = np.empty((count, width), np.float32)
    _attend(queries, keys, values, rows, own_keys, own_values, shares, out)
    return out


@intrinsic  # type: ignore[untyped-decorator]
def _fill_tile(_: Any, left: Any, right: Any, out: Any, start: Any) -> Any:
    """Compute COLUMNS columns of `left @ right` from column `start`. No bounds are checked."""

    def emit(context: Any, code: Any, signature: Any, arguments: Any) -> None:
        kinds = signature.args[:3]
        arrays = [context.make_array(kinds[at])(context, code, arguments[at]) for at in range(3)]

        def place(array: int, *index: Any) -> Any:
            return cgutils.get_item_pointer(context, code, kinds[array], arrays[array], index)

        rows, zeros = [*map(cgutils.intp_t, range(ROWS))], across(code, arrays[1].data).type(None)
        sums = [cgutils.alloca_once_value(code, zeros) for _ in rows]
        with cgutils.for_range(code, code.extract_value(arrays[1].shape, 0)) as loop:
            line = across(code, place(1, loop.index, arguments[3]))
            for row, total in zip(rows, sums, strict=True):
                product = code.fmul(each(code, place(0, row, loop.index), 0), line, flags=["fast"])
                code.store(code.fadd(code.load(total), product, flags=["fast"]), total)
        for row, total in zip(rows, sums, strict=True):
            target = code.bitcast(place(2, row, arguments[3]), zeros.type.as_pointer())
            code.store(code.load(total), target, align=4)

    return types.void(left, right, out, types.intp), emit


@vectorised
def _attend(
    queries: Floats,
    keys: Floats,
    values: Floats,
    rows: Floats,
    own_keys: Floats,
    own_values: Floats,
    shares: Floats,
    out: Floats,
) -> None:
    tokens, padded = len(keys), shares.shape[1]
    for head in range(queries.shape[1] // HEAD_WIDTH):
        start = np.uint64(head * HEAD_WIDTH)  # numba would test a signed index for being negative.
        for token in range(tokens):
            for at in range(HEAD_WIDTH):
                own_keys[at, token] = keys[token, start + np.uint64(at)] * _SCALE
            for at in range(HEAD_WIDTH):
                own_values[token, at] = values[token, start + np.uint64(at)]
        for first in range(0, len(queries), ROWS):
            count = min(ROWS, len(queries) - first)
            for row in range(count):
                for at in range(HEAD_WIDTH):
                    rows[row, at] = queries[first + row, start + np.uint64(at)]
            for column in range(0, padded, COLUMNS):
                _fill_tile(rows, own_keys, shares, column)
            for row in range(count):
                _apply_softmax(shares[row], tokens)
            for column in range(0, HEAD_WIDTH, COLUMNS):
                _fill_tile(shares, own_values, rows, column)
            for row in range(count):
                for at in range(HEAD_WIDTH):
                    out[first + row, start + np.uint64(at)] = rows[row, at]


@register_jitable(fastmath=True, error_model="numpy")  # type: ignore[untyped-decorator]
def _apply_softmax(scores: Floats, count: int) -> None:
    """Turn the first `count` scores into shares. The rest only fill the last vector."""
    for column in range(count, len(scores)):
        scores[column] = -1e9
    # A value near the highest is enough, and only an integer max is vectorised.
    highest, total = np.int32(scores[0]), np.float32(0)
    for column in range(len(scores)):
        highest = max(highest, np.int32(scores[column]))
    for column in range(len(scores)):
        scores[column] = exp(max(scores[column] - np.float32(highest), -_FAR))
        total += scores[column]
    for column in range(len(scores)):
        scores[column] /= total


@register_jitable(fastmath=True)  # type: ignore[untyped-decorator]
def exp(x: Any) -> Any:
    """Approximate exp(x) by a short series, which vectorises where the system's exp does not."""
    one, y = np.float32(1), x / np.float32(64)
    power = one + y * (one + y * (np.float32(1 / 2) + y * np.float32(1 / 6)))
    for _ in range(6):
        power *= power
    return power
