"""Make the rule-based weather sets: python rule_based.py LIBRARY ORIGINALS OUT.

This script stands alone, because imgaug 0.4 needs numpy 1.23 and so an environment of its own.
"""

from __future__ import annotations

import argparse
import os
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

CONDITIONS = ("fog", "rain", "snow", "night")


def with_albumentations(pixels: Any, condition: str, seed: int) -> Any:
    os.environ["NO_ALBUMENTATIONS_UPDATE"] = "1"  # Importing it would otherwise call PyPI.
    import albumentations as alb

    steps = {
        "fog": [alb.RandomFog(fog_coef_range=(0.4, 0.8), alpha_coef=0.1, p=1)],
        "rain": [alb.RandomRain(rain_type="heavy", blur_value=3, brightness_coefficient=0.8, p=1)],
        "snow": [alb.RandomSnow(snow_point_range=(0.2, 0.4), brightness_coeff=2.5, p=1)],
        "night": [
            alb.RandomGamma(gamma_limit=(160, 220), p=1),
            alb.RandomBrightnessContrast((-0.1, -0.05), (-0.5, -0.3), p=1),
            alb.RGBShift((-10, 0), (-5, 0), (5, 15), p=1),
        ],
    }
    return alb.Compose(steps[condition], seed=seed)(image=pixels)["image"]


def with_imgaug(pixels: Any, condition: str, seed: int) -> Any:
    import imgaug
    from imgaug import augmenters as iaa

    imgaug.seed(seed)
    steps = {
        "fog": [iaa.Fog()],
        "rain": [iaa.Rain(drop_size=(0.1, 0.2), speed=(0.1, 0.3))],
        "snow": [iaa.Snowflakes(density=(0.02, 0.07), flake_size=(0.4, 0.8), speed=(0.005, 0.03))],
        "night": [iaa.Multiply((0.25, 0.45)), iaa.GammaContrast((1.0, 1.3))],
    }
    return iaa.Sequential(steps[condition])(image=pixels)


LIBRARIES: dict[str, Callable[[Any, str, int], Any]] = {
    "albumentations": with_albumentations,
    "imgaug": with_imgaug,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("library", choices=LIBRARIES)
    parser.add_argument("originals", type=Path)
    parser.add_argument("out", type=Path, help="gets one sub-folder for each condition")
    args = parser.parse_args()
    for condition in CONDITIONS:
        (args.out / condition).mkdir(parents=True, exist_ok=True)
        for original in sorted(args.originals.iterdir()):
            target = args.out / condition / f"{original.stem}.jpg"
            if target.exists():
                continue
            with Image.open(original) as image:
                pixels = np.array(image.convert("RGB"))
            seed = zlib.crc32(f"{original.stem}/{condition}".encode()) % 2**31
            edit = LIBRARIES[args.library](pixels, condition, seed)
            Image.fromarray(edit).save(target, quality=95)


if __name__ == "__main__":
    main()
