"""A linear layer that takes and gives float32, and multiplies in 16-bit integers."""

from __future__ import annotations

import numpy as np

from pytest_realism.arrays import Floats, Ints
from pytest_realism.compiled import compiled, vectorised
from pytest_realism.embedding.int16.tile import COLUMNS, ROWS, fill_tile

# Every row is scaled to this length. No value of it can then overflow 16 bits and, by
# Cauchy-Schwarz, no sum of products 32. So there is nothing to calibrate.
_LENGTH = 32_000


class Linear:
    """inputs @ weight.T + bias. Both may be stacks of matrices, such as one for each head."""

    def __init__(self, weight: Floats, bias: Floats | None = None) -> None:
        self._shape = weight.shape
        pairs, self._scales = _rounded(weight, COLUMNS)
        self._panels = np.ascontiguousarray(pairs.swapaxes(2, 3))
        self._bias = np.zeros_like(self._scales)
        if bias is not None:
            self._bias.flat[: len(bias)] = bias

    def __call__(self, inputs: Floats) -> Floats:
        return self.padded(inputs)[..., : inputs.shape[-2], : self._shape[-2]]

    def padded(self, inputs: Floats) -> Floats:
        """The outputs in one block of memory, with spare rows and columns at its ends."""
        *stack, _, width = self._shape
        if inputs.shape != (*stack, inputs.shape[-2], width):  # The tile checks no bounds.
            raise ValueError(f"weights of {self._shape} can't take inputs of {inputs.shape}")
        pairs, scales = _rounded(inputs, ROWS)
        out = np.empty((*scales.shape, *self._scales.shape[1:]), np.float32)
        _multiply(pairs, scales, self._panels, self._scales, self._bias, out)
        return out.reshape(*stack, scales[0].size, -1)


def _rounded(matrices: Floats, together: int) -> tuple[Ints, Floats]:
    """Pairs of int16 and each row's scale, by matrix and group of rows. Zeros pad them."""
    rows, width = matrices.shape[-2:]
    stack = np.ascontiguousarray(matrices, np.float32).reshape(-1, rows, width)
    scales = np.zeros((len(stack), rows + -rows % together), np.float32)
    whole = np.empty((*scales.shape, width + width % 2), np.int16)
    whole[:, rows:] = whole[..., width:] = 0
    _round(stack, scales, whole)
    grouped = scales.reshape(len(stack), -1, together)
    return whole.view(np.int32).reshape(*grouped.shape, -1), grouped


@vectorised
def _round(stack: Floats, scales: Floats, whole: Ints) -> None:
    count, rows, width = stack.shape
    for matrix in range(count):
        for row in range(rows):
            squares = np.float32(1e-30)
            for column in range(width):
                squares += stack[matrix, row, column] * stack[matrix, row, column]
            scale = scales[matrix, row] = np.sqrt(squares) / np.float32(_LENGTH)
            for column in range(width):
                whole[matrix, row, column] = np.int32(np.rint(stack[matrix, row, column] / scale))


@compiled
def _multiply(
    rows: Ints, row_scales: Floats, panels: Ints, scales: Floats, bias: Floats, out: Floats
) -> None:
    for matrix in range(len(rows)):
        # A panel stays in the nearest cache while every row passes it.
        for panel in range(panels.shape[1]):
            at = matrix, panel
            for group in range(rows.shape[1]):
                by, tile = (matrix, group), out[matrix, group, :, panel]
                fill_tile(rows[by], row_scales[by], panels[at], scales[at], bias[at], tile)
