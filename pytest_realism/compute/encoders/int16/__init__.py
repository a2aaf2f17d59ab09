"""Run the encoders' layers on a CPU with 16-bit integer products.

A CPU with AVX2 or AVX-512 multiplies twice as many 16-bit integers as floats at a time. That is
as quick as int8, and errs less than bfloat16. Neither torch nor ONNX Runtime has these products.
"""

from __future__ import annotations

import numpy as np

from pytest_realism.compute.compiled import vectorised
from pytest_realism.compute.encoders.int16.attention import attend, exp
from pytest_realism.compute.encoders.int16.linear import Linear
from pytest_realism.compute.encoders.towers import Layer
from pytest_realism.core.arrays import Floats

# GELU is x * sigmoid(a x + b x^3 + c x^5): exactly so in its tanh form, and within 3e-5 in its own.
TANH_GELU = (1.5957691, 0.0713548, 0.0)
GELU = (1.5950158, 0.0740113, -0.000703036)


class Int16Arithmetic:
    """Runs a tower's layers on one frame at a time, with 16-bit products in the linear ones."""

    def load(self, array: Floats) -> Floats:
        return array

    def unload(self, tokens: Floats) -> Floats:
        return tokens

    def linear(self, weight: Floats, bias: Floats) -> Layer:
        layer = Linear(weight, bias)
        return lambda tokens: layer(tokens[0])[None]

    def norm(self, weight: Floats, bias: Floats) -> Layer:
        def layer(tokens: Floats) -> Floats:
            out = np.empty_like(tokens)
            _normalise(tokens[0], weight, bias, out[0])
            return out

        return layer

    def gelu(self, tokens: Floats, tanh_form: bool) -> Floats:
        _apply_gelu(tokens.reshape(-1), *np.array(TANH_GELU if tanh_form else GELU, np.float32))
        return tokens

    def attend(self, queries: Floats, keys: Floats, values: Floats) -> Floats:
        return attend(queries[0], keys[0], values[0])[None]


@vectorised
def _normalise(tokens: Floats, weight: Floats, bias: Floats, out: Floats) -> None:
    count, width = tokens.shape
    for row in range(count):
        mean, variance = np.float32(0), np.float32(0)
        for column in range(width):
            mean += tokens[row, column] / np.float32(width)
        for column in range(width):
            variance += (tokens[row, column] - mean) ** 2 / np.float32(width)
        deviation = np.sqrt(variance + np.float32(1e-6))
        for column in range(width):
            out[row, column] = (tokens[row, column] - mean) / deviation * weight[column]
            out[row, column] += bias[column]


@vectorised
def _apply_gelu(values: Floats, a: float, b: float, c: float) -> None:
    edge = np.float32(6)  # Past it, the sigmoid is 0 or 1.
    for index in range(len(values)):
        x = min(max(values[index], -edge), edge)
        values[index] /= np.float32(1) + exp(-x * (a + x * x * (b + x * x * c)))
