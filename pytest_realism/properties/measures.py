"""Measuring one frame's properties."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from PIL import Image

from pytest_realism.arrays import Floats, Pixels
from pytest_realism.features.extractor import Extractor
from pytest_realism.properties.catalogue import NAMES, REGIONS

COARSE = (144, 96)  # tone and colour are read at this size, where noise has averaged out
MOST_SIDE = 768  # fine detail is read at full resolution, in tiles if a side is longer
FAINTEST_EDGE = 12.0  # grey levels
GRAIN = 3.0  # as much of a corner as noise of one grey level can make


@dataclass(frozen=True)
class PropertyExtractor(Extractor):
    @property
    def key(self) -> str:
        return "properties/2"

    def prepare(self, pixels: Pixels) -> Floats:
        measured = measure_properties(pixels)
        return np.array([measured[name] for name in NAMES], np.float32)


EXTRACTOR = PropertyExtractor()


def measure_properties(pixels: Pixels) -> dict[str, float]:
    """Grey is the plain mean of the channels, so that swapping them changes colour alone."""
    coarse = np.asarray(Image.fromarray(pixels).resize(COARSE, Image.Resampling.BOX), np.float32)
    red, green, blue = np.moveaxis(coarse, 2, 0)
    light = (red + blue + green) / 3
    maps = {
        "light": light,
        "warmth": red - blue,
        "tint": green - (red + blue) / 2,
        "detail": np.maximum(np.hypot(*np.gradient(light)) - 1, 0),
    }
    tiles = _tiles(pixels)
    grey = (tiles[..., 0].astype(np.float32) + tiles[..., 1] + tiles[..., 2]) / 3
    noise = _noise(tiles[..., 1].astype(np.float32))
    return {
        "width": pixels.shape[1],
        "height": pixels.shape[0],
        **_tones(light),
        "warmth": maps["warmth"].mean(),
        "tint": maps["tint"].mean(),
        "saturation": np.ptp([red, green, blue], axis=0).mean(),
        **_edges(grey, max(FAINTEST_EDGE, 4.5 * noise)),
        "upscaling": max(_upscaling(grey, order) for order in (1, 3)),
        "noise": noise,
        "banding": min(_level_step(tiles[..., channel]) for channel in range(3)),
        **{
            f"{name}:{region}": mean
            for name, values in maps.items()
            for region, mean in zip(REGIONS, _by_region(values), strict=True)
        },
    }


def _tiles(pixels: Pixels) -> Pixels:
    """Tile x row x column x RGB: the whole frame, or evenly spread parts of a large one."""

    def spans(length: int) -> list[slice]:
        if length <= MOST_SIDE:
            return [slice(length)]
        side = MOST_SIDE // 4
        # Even starts keep every tile in step with the pixel pairs that upscaling leaves.
        starts = np.linspace(0, length - side, 4).astype(int) // 2 * 2
        return [slice(start, start + side) for start in starts]

    height, width = pixels.shape[:2]
    tiles = np.stack([pixels[rows, columns] for rows in spans(height) for columns in spans(width)])
    lacking = [(0, max(0, 16 - side)) for side in (height, width)]
    return np.pad(tiles, [(0, 0), *lacking, (0, 0)], mode="edge")


def _by_region(values: Floats) -> list[float]:
    thirds = values.reshape(3, COARSE[1] // 3, 3, COARSE[0] // 3)
    return list(thirds.mean((1, 3)).ravel())


def _tones(light: Floats) -> dict[str, float]:
    levels = np.sort(light, axis=None)
    tenth, quarter = len(levels) // 10, len(levels) // 4
    return {
        "midtones": levels[quarter:-quarter].mean(),
        "shadows": levels[:tenth].mean(),
        "highlights": levels[-tenth:].mean(),
        "contrast": float(levels.std()),
    }


def _edges(grey: Floats, faintest: float) -> dict[str, float]:
    """Ratios of energy at edges, in percent. Flat areas are left out: there, noise would rule."""
    across, down = np.diff(grey, axis=2), np.diff(grey, axis=1)
    # Each of these is centred between four pixels.
    dx = (across[:, 1:-2] + across[:, 2:-1]) / 2
    dy = (down[:, :, 1:-2] + down[:, :, 2:-1]) / 2
    wide_x = dx[:, :, :-2] + dx[:, :, 1:-1] + dx[:, :, 2:]
    wide_y = dy[:, :-2] + dy[:, 1:-1] + dy[:, 2:]
    height = wide_x**2 + wide_y**2
    edge = height > faintest**2
    corner = np.maximum(abs(across[:, 2:-1, 1:-1] - across[:, 1:-2, 1:-1])[edge] - GRAIN, 0)
    dx, dy, wide_x, wide_y = dx[:, :, 1:-1][edge], dy[:, 1:-1][edge], wide_x[edge], wide_y[edge]
    # The added energy steadies the ratios of a frame that has hardly any edges.
    wide = float(height[edge].sum()) + 2 * grey.size
    narrow = float((dx**2 + dy**2).sum())
    return {
        "sharpness": 300 * narrow / wide,  # 100 for steps one pixel wide
        "aliasing": 100 * float((corner**2).sum()) / (narrow + grey.size),  # the corners of stairs
        "row_steps": 100 * float((wide_y**2 - wide_x**2).sum()) / wide,
        "slant": 200 * float((wide_x * wide_y).sum()) / wide,
    }


def _upscaling(grey: Floats, order: int) -> float:
    """Doubling a picture leaves it smoother at every other pixel, in percent.

    Repeated pixels show in first differences, and interpolated ones in third differences.
    """
    shares = []
    for lines in (grey, grey.swapaxes(1, 2)):
        strength = np.clip(np.abs(np.diff(lines, order, axis=2)) - 6, 0, 12)
        pairs = strength.shape[2] // 2 * 2
        even, odd = float(strength[..., 0:pairs:2].sum()), float(strength[..., 1:pairs:2].sum())
        shares.append(abs(even - odd) / (even + odd + 0.02 * grey.size))
    return 50 * sum(shares)


def _noise(green: Floats) -> float:
    """The standard deviation of white noise that would explain the smoother half of the frame."""
    count, height, width = green.shape
    whole = green[:, : height // 16 * 16, : width // 16 * 16]
    diagonal = whole[:, ::2, ::2] - whole[:, ::2, 1::2] - whole[:, 1::2, ::2] + whole[:, 1::2, 1::2]
    blocks = (diagonal**2).reshape(count, height // 16, 8, width // 16, 8).mean((2, 4))
    spreads = np.sort(np.sqrt(blocks) / 2, axis=None)
    return float(spreads[: (len(spreads) + 1) // 2].mean())


def _level_step(channel: Pixels) -> float:
    """The spacing of the levels in use, if it is regular: 1 for 8 bits, about 16 for 4 bits."""
    gaps = np.diff(np.flatnonzero(np.bincount(channel.ravel())))
    if len(gaps) < 3:
        return 1.0
    usual = float(np.median(gaps))
    return usual if (np.abs(gaps - usual) <= 1).mean() >= 0.7 else 1.0
