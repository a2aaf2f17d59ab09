"""A made-up street with a car and a pedestrian, and weather over it."""

import numpy as np
from PIL import Image, ImageDraw, ImageFilter

SIZE = (640, 360)
CAR = (380, 215, 480, 290)
WALKER = (150, 205, 168, 255)
FAR_CAR = (305, 165, 335, 185)


def street(seed):
    rng = np.random.default_rng(seed)
    image = Image.new("RGB", SIZE, (150, 185, 230))
    draw = ImageDraw.Draw(image)

    def colour(low=40, high=220):
        return tuple(rng.integers(low, high, 3).tolist())

    draw.rectangle((0, 180, *SIZE), (95, 95, 100))
    left = -int(rng.integers(40))
    while left < SIZE[0]:
        right, top = left + int(rng.integers(40, 90)), int(rng.integers(10, 130))
        draw.rectangle((left, top, right, 180 + int(rng.integers(25))), colour())
        for x, y in rng.integers((left, top), (right - 8, 170), (14, 2)).tolist():
            draw.rectangle((x, y, x + 7, y + 9), colour(10, 250))
        left = right
    for x in rng.integers(-300, 940, 4).tolist():
        draw.line((320 + (x - 320) // 6, 200, x, 360), (225, 225, 215), 3)
    for left, top, right, bottom in (CAR, WALKER, FAR_CAR):
        wide, tall = right - left, bottom - top
        draw.rounded_rectangle((left, top, right, bottom - 0.1 * tall), 6, colour(150, 250))
        for x, y, w, h in (
            (0.15, 0.1, 0.7, 0.3),
            (0.05, 0.75, 0.25, 0.25),
            (0.7, 0.75, 0.25, 0.25),
        ):
            corner = (left + x * wide, top + y * tall)
            draw.rectangle((*corner, corner[0] + w * wide, corner[1] + h * tall), colour(10, 50))
    grain = rng.normal(0, 2, (*SIZE[::-1], 1))
    return np.clip(image.filter(ImageFilter.GaussianBlur(0.7)) + grain, 0, 255).astype(np.uint8)


def fog(pixels, density=0.1):
    """The horizon vanishes, and the near road stays."""
    below = np.linspace(-0.5, 0.5, len(pixels))[:, None, None]
    seen = np.exp(-density / np.maximum(below, 0.04))
    return (pixels * seen + 205 * (1 - seen)).astype(np.uint8)


def night(pixels):
    return (255 * (pixels / 255) ** 1.6 * (0.3, 0.33, 0.45)).astype(np.uint8)


def snowfall(pixels):
    flakes = np.random.default_rng(0).random(np.floor_divide(pixels.shape[:2], 2)) < 0.01
    return np.where(flakes.repeat(2, 0).repeat(2, 1)[..., None], np.uint8(245), pixels)


def erased(pixels, box):
    """Painted over with the road beside it."""
    left, top, right, bottom = box
    result = pixels.copy()
    result[top - 1 : bottom + 2, left - 1 : right + 2] = np.median(pixels[bottom + 5], 0)
    return result


def resized(pixels, size):
    return np.asarray(Image.fromarray(pixels).resize(size))


def fractions(box):
    return tuple(np.divide(box, SIZE * 2).tolist())
