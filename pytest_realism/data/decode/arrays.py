"""Turn floating-point samples into 8-bit sRGB, and tell how a bare array's pixels are meant."""

from __future__ import annotations

from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pytest_realism.core.arrays import Pixels
from pytest_realism.core.cache import feature_store
from pytest_realism.core.errors import InputError
from pytest_realism.core.files import read_bytes
from pytest_realism.data.frame import SCALES, Frame, NotFinite
from pytest_realism.data.sources import MAX_BYTES
from pytest_realism.data.sources.arrays import npy_array

_EXPONENT = 0x7C00  # These bits of a 16-bit float are all set in NaN and infinity.
_GUESSED = "guessed:"  # In `Frame.pixels`, this marks a scale that the user did not state.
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


def on_one_scale(frames: list[Frame], cache_dir: Path | None) -> list[Frame]:
    """Tell each array the scale of the first one, so that it is refused if it has another.

    On its own, a nearly black frame from 0 to 255 would pass for a bright one from 0 to 1.
    """
    store = feature_store(cache_dir) if cache_dir else None
    for frame in (frame for frame in frames if frame.source.is_array):
        if not SCALES.keys().isdisjoint(frame.pixels.split()):
            break
        key = f"scale/1|{frame.key}"
        if store is None or (scale := store.get(key)) not in ("0..1", "0..255", "blank", "whole"):
            samples = npy_array(read_bytes(frame.source, "image", MAX_BYTES))
            scale = "whole" if samples.dtype.kind != "f" else _plain_scale(samples, frame)
            if store is not None:
                store.set(key, scale)
        if scale == "whole":
            break
        if scale != "blank":
            pixels = f"{frame.pixels} {_GUESSED}{scale}"
            return [replace(one, pixels=pixels) if one.source.is_array else one for one in frames]
    return frames


def scale_of(samples: NDArray[Any], frame: Frame) -> str:
    """Return the scale of float samples: the one stated, or else the one that they plainly have."""
    if stated := next((word for word in frame.pixels.split() if word in SCALES), None):
        return stated
    own, usual = _plain_scale(samples, frame), frame.pixels.partition(_GUESSED)[2]
    if usual and own not in (usual, "blank"):
        raise InputError(
            f"{frame.source} seems to be on the scale {own}, and the first frame on {usual}. Set "
            '`pixels` to "0..1" or "0..255", so that all are read as a model would read them.'
        )
    return "0..1" if own == "blank" else own


def _plain_scale(samples: NDArray[Any], frame: Frame) -> str:
    """Return "0..1" or "0..255", or "blank" if the samples would be black on both."""
    finite = np.isfinite(samples)
    values = samples if finite.all() else np.where(finite, samples, 0)
    low, high = float(values.min()), float(values.max())
    if low >= -_OVERSHOOT and high <= 1 + _OVERSHOOT:
        return "0..1" if high > 0.5 / 255 else "blank"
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
