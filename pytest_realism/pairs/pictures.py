"""Small pictures in grey levels from 0 to 255, and the few operations that pairs need on them."""

from __future__ import annotations

import numpy as np
from PIL import Image

from pytest_realism.arrays import Floats

Extent = tuple[float, float, float, float]  # left, top, right, bottom, as fractions of a frame
WHOLE: Extent = (0.0, 0.0, 1.0, 1.0)
FRAME_SIZE = (320, 192)  # whatever the shape: labels scale with the frame


def cut(image: Image.Image, size: tuple[int, int], extent: Extent = WHOLE) -> Floats:
    """A part of an image at this size, as RGB planes."""
    left, top, right, bottom = np.clip(extent, 0, 1) * (image.size * 2)
    part = image.resize(size, Image.Resampling.BILINEAR, (left, top, right, bottom))
    return np.ascontiguousarray(np.asarray(part).transpose(2, 0, 1), np.float32)


def pooled(planes: Floats, side: int) -> Floats:
    """The mean of each square of this side."""
    rows = np.asarray(sum(planes[..., start::side, :] for start in range(side)))
    return np.asarray(sum(rows[..., start::side] for start in range(side)) / side**2)


def gradients(planes: Floats) -> Floats:
    """Sobel's, across and then down, in grey levels for each pixel."""
    padded = padded_by(planes, 1)
    tall = padded[..., :-2, :] + 2 * padded[..., 1:-1, :] + padded[..., 2:, :]
    wide = padded[..., :-2] + 2 * padded[..., 1:-1] + padded[..., 2:]
    return np.stack([tall[..., 2:] - tall[..., :-2], wide[..., 2:, :] - wide[..., :-2, :]]) / 8


def padded_by(planes: Floats, margin: int) -> Floats:
    return np.pad(planes, [(0, 0)] * (planes.ndim - 2) + [(margin, margin)] * 2, "edge")


def around(planes: Floats, reach: int = 1) -> Floats:
    """The mean of each pixel's neighbourhood."""
    padded, (height, width) = padded_by(planes, reach), planes.shape[-2:]
    steps = range(2 * reach + 1)
    rows = np.asarray(sum(padded[..., step : step + height, :] for step in steps))
    return np.asarray(sum(rows[..., step : step + width] for step in steps) / len(steps) ** 2)


def directions(gradient: Floats, faintest: Floats | float) -> Floats:
    """Edges as doubled angles, so that one counts the same when snow or night swaps its sides.

    The length is near 1 for an edge well above `faintest`, and near 0 for one well below.
    """
    across, down = gradient
    return np.asarray(
        np.stack([across**2 - down**2, 2 * across * down]) / (across**2 + down**2 + faintest**2)
    )
