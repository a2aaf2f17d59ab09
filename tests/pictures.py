"""Small made-up frames and threshold files."""

import numpy as np
from PIL import Image


def picture(seed, size=(96, 64)):
    """Smooth coloured blobs. Each seed is a scene of its own."""
    coarse = np.random.default_rng(seed).integers(30, 226, (12, 18, 3), dtype=np.uint8)
    return np.array(Image.fromarray(coarse).resize(size, Image.Resampling.BICUBIC))


def save(path, pixels, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels).save(path, **options)
    return path


def folder_of(folder, seeds, change=lambda pixels: pixels, size=(96, 64)):
    for seed in seeds:
        save(folder / f"{seed:04}.png", change(picture(seed, size)))
    return folder


def thresholds(path, *lines):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("\n".join(["format = 1", *lines, ""]), encoding="utf-8")
    return path
