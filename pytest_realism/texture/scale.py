"""The one scale at which texture is scored, and the ways in which a frame may have been saved."""

from __future__ import annotations

import io

import numpy as np
from PIL import Image

from pytest_realism.arrays import Pixels

NARROWEST = 400
WORKING_WIDTH = 320
# Of one side to the other. A flatter strip shrinks to less than a patch; a taller one is unbounded.
LONGEST_SHAPE = 10

# The share of its size that a frame keeps, never going under NARROWEST, and its JPEG quality.
# Renders tend to be small and photographs large, so every frame is also seen at the least size.
VARIANTS = ((1.0, 75), (0.75, None), (0.5, 90), (0.0, None), (0.0, 75))


def large_enough(width: int, height: int) -> bool:
    return width >= NARROWEST and max(width, height) <= LONGEST_SHAPE * min(width, height)


def at_working_scale(image: Image.Image) -> Image.Image:
    """Shrinking, unlike cropping, averages away most of what a codec or a resize has left."""
    size = (WORKING_WIDTH, round(image.height * WORKING_WIDTH / image.width))
    return image.resize(size, Image.Resampling.LANCZOS, reducing_gap=2.0)


def resaved(pixels: Pixels, share: float, quality: int | None) -> Pixels:
    image = Image.fromarray(pixels)
    width = min(image.width, max(NARROWEST, round(image.width * share)))
    height = -(-image.height * width // image.width)
    image = image.resize((width, height), Image.Resampling.BICUBIC)
    if quality is None:
        return np.asarray(image)
    file = io.BytesIO()
    image.save(file, "JPEG", quality=quality)
    return np.asarray(Image.open(file))
