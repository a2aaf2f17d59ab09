"""A linear layer that takes and gives float32, and multiplies in 16-bit integers."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pytest_realism.arrays import Floats, Ints
from pytest_realism.compiled import compiled, vectorised
from pytest_realism.embedding.int16.tile import COLUMNS, PAIRS_A_TURN, ROWS, fill_tile, prefetch

# Every row is scaled to fit both. Two values then add within 16 bits and, by Cauchy-Schwarz, two
# rows multiply within 32. So there is nothing to calibrate. Sums may wrap on the way, harmlessly.
_HIGHEST, _LONGEST = 16_383, 46_000
_CACHE_LINE = 64


class _Rounded(NamedTuple):
    """A matrix by group of rows, with a row's place in its group last. Zeros pad it."""

    pairs: Ints  # two int16 in each int32, taken in turn from a row's first and second half
    surplus: Ints  # a row's first half times its second
    scales: Floats


class Linear:
    """inputs @ weight.T + bias."""

    def __init__(self, weight: Floats, bias: Floats) -> None:
        self._outputs, self._width = weight.shape
        self._weight = _rounded(weight, COLUMNS)
        self._bias = np.resize(bias.astype(np.float32), self._weight.scales.shape)

    def __call__(self, inputs: Floats) -> Floats:
        if inputs.shape[1:] != (self._width,):  # The tile checks no bounds.
            raise ValueError(f"weights of width {self._width} can't take inputs of {inputs.shape}")
        rounded = _rounded(inputs, ROWS)
        out = _aligned((*rounded.scales.shape, *self._bias.shape), np.float32)
        _multiply(rounded, self._weight, self._bias, out)
        return out.reshape(rounded.scales.size, -1)[: len(inputs), : self._outputs]


def _rounded(matrix: Floats, together: int) -> _Rounded:
    rows, width = matrix.shape
    groups, length = math.ceil(rows / together), width + -width % (2 * PAIRS_A_TURN)
    pairs = _aligned((groups, length // 2, together), np.int32)
    pairs[-1] = 0
    surplus, scales = (np.zeros((groups, together), kind) for kind in (np.int32, np.float32))
    _round(np.ascontiguousarray(matrix, np.float32), pairs, surplus, scales)
    return _Rounded(pairs, surplus, scales)


def _aligned(shape: tuple[int, ...], kind: type[np.generic]) -> NDArray[Any]:
    """Empty, and starting on a cache line, so that no vector lies astride two."""
    room = np.empty(math.prod(shape) * np.dtype(kind).itemsize + _CACHE_LINE, np.uint8)
    return np.ndarray(shape, kind, room, offset=-room.ctypes.data % _CACHE_LINE)


@vectorised
def _round(matrix: Floats, pairs: Ints, surplus: Ints, scales: Floats) -> None:
    rows, width = matrix.shape
    half = pairs.shape[1]
    line = np.zeros(2 * half, np.int16)
    first, second = line[:half], line[half:]
    evens, odds = first.view(np.int32), second.view(np.int32)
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
