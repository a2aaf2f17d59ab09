"""Plain measures of a frame, in units that a rendering engineer can act on."""

from __future__ import annotations

import numpy as np

from pytest_realism.arrays import Floats
from pytest_realism.texture.maps import BLOCK, LEVELS, Plane, tiles
from pytest_realism.texture.views import Views

TRAITS = ("missing_levels", "edge_width", "noise", "contrast", "hue_range")
_FINE = (np.add.outer(np.arange(BLOCK), np.arange(BLOCK)) >= 6).ravel()
_NEARBY_LEVELS = 17
_HUE_BINS = 51


def measure_traits(views: Views) -> list[float]:
    grey = np.asarray(views.strips.convert("L"))
    dct = views.block_dct(grey).reshape(-1, BLOCK * BLOCK)
    return [
        _missing_levels(np.reshape(views.strips.histogram(), (3, LEVELS))),
        _edge_width(grey, dct),
        _noise(dct),
        float(views.planes[0].std()),
        _hue_range(views.hues),
    ]


def _missing_levels(histograms: Floats) -> float:
    """The share of gaps along the co-occurrence diagonal, within the range that the frame uses.

    A codec half fills a gap, so a level counts when it has under half its neighbours' pixels.
    """
    counts = histograms[:, 1:-1]  # Clipping piles pixels on black and white.
    window = np.full(_NEARBY_LEVELS, 1 / _NEARBY_LEVELS)
    nearby = np.stack([np.convolve(channel, window, "same") for channel in counts])
    below = counts.cumsum(1) / np.maximum(counts.sum(1, keepdims=True), 1)
    used = (below > 0.01) & (below < 0.99)
    return float((counts <= nearby / 2)[used].sum() / max(used.sum(), 1))


def _edge_width(grey: Plane, dct: Floats) -> float:
    """Pixels that the strongest edges take: a block's range over its steepest step."""
    strength = np.einsum("ij,ij->i", dct[:, 1:], dct[:, 1:])
    strongest = np.argsort(np.rint(strength), kind="stable")[-len(dct) // 25 :]
    blocks = tiles(grey, BLOCK)
    edges = blocks[np.divmod(strongest, blocks.shape[1])].astype(np.int16)
    steps = np.max([abs(np.diff(edges, axis=axis)).max((1, 2)) for axis in (1, 2)], 0)
    return float((np.ptp(edges, axis=(1, 2)) / np.maximum(steps, 1)).mean())


def _noise(dct: Floats) -> float:
    """The median block's finest detail, as the deviation of white noise that would match it."""
    unclipped = abs(dct[:, 0] / BLOCK - 127.5) < 120
    fine = dct[unclipped][:, _FINE] if unclipped.any() else dct[:, _FINE]
    return float(np.sqrt(np.median((fine**2).mean(1))))


def _hue_range(hues: Plane) -> float:
    """Degrees of the hue circle that, evenly used, would have the frame's entropy."""
    counts = np.bincount(hues.ravel(), minlength=LEVELS)[1:].reshape(_HUE_BINS, -1).sum(1)
    shares = counts[counts > 0] / max(counts.sum(), 1)
    return float(np.exp(-shares @ np.log(shares)) * 360 / _HUE_BINS) if len(shares) else 0.0
