"""Turn floating-point samples into 8-bit sRGB, and tell how a bare array's pixels are meant."""

from __future__ import annotations

from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pytest_realism.core.arrays import Pixels
from pytest_realism.core.errors import InputError
from pytest_realism.data.frame import SCALES, Frame, NotFinite

_EXPONENT = 0x7C00  # These bits of a 16-bit float are all set in NaN and infinity.
_OVERSHOOT = 0.1  # Bicubic resizing leaves values this far outside the range.
_LEAST_MEAN = 8  # A darker frame from 0 to 255 could as well be linear light with highlights.


def from_floats(samples: NDArray[Any], scale: str) -> Pixels:
    """Convert samples on one of the `SCALES` to 8 bits, and clip what lies outside it."""
    if samples.dtype == np.float16 and np.ndim(SCALES[scale][0]) == 0:
        bits = samples.view(np.uint16)
        looked_up = _half_table(scale).take(bits)
        return looked_up if (bits & _EXPONENT).max() < _EXPONENT else looked_up.view(NotFinite)
    spread, zero = (np.asarray(own, np.float32) for own in SCALES[scale])
    finite = np.isfinite(samples)
    shares = samples.astype(np.float32) * spread + zero
    shares = np.clip(shares if finite.all() else np.nan_to_num(shares), 0, 1)
    if scale == "linear":  # sRGB's transfer function, from IEC 61966-2-1
        shares = np.where(shares > 0.0031308, 1.055 * shares ** (1 / 2.4) - 0.055, 12.92 * shares)
    pixels: Pixels = np.rint(shares * 255).astype(np.uint8)
    return pixels if finite.all() else pixels.view(NotFinite)


@cache
def _half_table(scale: str) -> Pixels:
    """Return the 8-bit level of every 16-bit float, since arithmetic on that type is slow."""
    with np.errstate(invalid="ignore"):
        halves = np.arange(2**16, dtype=np.uint16).view(np.float16).astype(np.float32)
        return np.asarray(from_floats(halves, scale))


def scale_of(samples: NDArray[Any], frame: Frame) -> str:
    """Return the scale of float samples: the one stated, or else the one that they plainly have."""
    if stated := next((word for word in frame.pixels.split() if word in SCALES), None):
        return stated
    finite = np.isfinite(samples)
    values = samples if finite.all() else np.where(finite, samples, 0)
    low, high = float(values.min()), float(values.max())
    if low >= -_OVERSHOOT and high <= 1 + _OVERSHOOT:
        return "0..1"
    is_bright = values.mean(dtype=float) > _LEAST_MEAN or (low >= 0 and not (values % 1).any())
    if low >= -255 * _OVERSHOOT and high <= 255 * (1 + _OVERSHOOT) and is_bright:
        return "0..255"
    looks = "normalised" if low < -_OVERSHOOT else "like linear light or a depth map"
    raise InputError(
        f"{frame.source} holds values from {low:.3g} to {high:.3g}, which look {looks}. Set "
        '`pixels` to "imagenet", "-1..1", "0..1", "0..255" or "linear", or give the frames '
        "as they were before they were normalised."
    )


def hue_shares(pixels: Pixels) -> list[int]:
    """Measure orange and azure in the frame's top third and in the rest, in thousandths.

    Swapping red and blue exchanges these two hues.
    """
    step = max(1, max(pixels.shape[:2]) // 64)
    red, green, blue = np.moveaxis(pixels[::step, ::step].astype(int), 2, 0)
    orange = (red > blue + 16) & (red >= green) & (green >= blue - 8)
    azure = (blue > red + 16) & (blue >= green) & (green >= red - 8)
    parts = slice(len(red) // 3 + 1), slice(len(red) // 3, None)
    return [round(1000 * hue[part].mean()) for part in parts for hue in (orange, azure)]
