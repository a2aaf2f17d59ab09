"""Sound, quirky and damaged versions of each frame, and their features, cached on disk.

Every frame appears both with and without damage, so its subject can't be the cue.
"""

from __future__ import annotations

import functools
import zlib
from collections.abc import Iterator, Mapping
from pathlib import Path

import cv2
import numpy as np
from numpy.random import Generator

from pytest_realism.core.arrays import Flags, Floats, Pixels
from pytest_realism.core.files import digest_file
from pytest_realism.core.settings import Settings
from pytest_realism.data.decode import read_pixels
from pytest_realism.data.frame import Frame
from pytest_realism.evidence.regions.cues import CueExtractor
from pytest_realism.evidence.regions.damage_heads import LOCAL
from pytest_realism.evidence.regions.tokens import GRID, patch_tokens, token_encoder
from training.corpus import WORK
from training.damage.drawing import between, encoded, resized
from training.damage.kinds import KINDS
from training.damage.quirks import BORDERLINE, QUIRKS

CACHE = WORK / "damage" / CueExtractor.key  # Delete it after editing a kind or a quirk.
AS_IS = "as it is"
QUIRKS_A_FRAME, KINDS_A_FRAME = 2, 3
TOKEN_SCALE = 20  # Tokens are stored as 8-bit integers, in steps of one over this.
MAX_SIDE = 1280


def chance_of(*names: object) -> Generator:
    return np.random.default_rng(zlib.crc32(repr(names).encode()))


def changes_of(digest: str) -> list[str]:
    """Choose a frame's versions. Adding a kind or a quirk leaves most choices as they were."""

    def drawn(weights: Mapping[str, float], count: int) -> list[str]:
        return sorted(weights, key=lambda n: chance_of(n, digest).exponential() / weights[n])[
            :count
        ]

    quirks = dict.fromkeys(QUIRKS | BORDERLINE, 1) | {"halved": 3, "cheap sensor": 2, "cropped": 2}
    kinds = {name: kind.weight for name, kind in KINDS.items()}
    return [AS_IS, *drawn(quirks, QUIRKS_A_FRAME), *drawn(kinds, KINDS_A_FRAME)]


def make(pixels: Pixels, change: str, chance: Generator) -> tuple[Pixels, Floats, Floats]:
    """Return the frame, the share of each cell that is damaged, and by how many levels."""
    cover = amount = np.zeros((GRID, GRID), np.float32)
    if change == AS_IS:
        return pixels, cover, amount
    if change != "halved":
        pixels = _varied(pixels, chance)
    if chance.random() < 0.2:
        second = chance.choice([name for name in QUIRKS if name != change])
        pixels = np.ascontiguousarray(QUIRKS[second](pixels, chance))
    made = (KINDS[change].make if change in KINDS else (QUIRKS | BORDERLINE)[change])(
        pixels, chance
    )
    result = np.ascontiguousarray(made[0] if isinstance(made, tuple) else made)
    if change in KINDS:
        mask = made[1] if isinstance(made, tuple) else np.ones(result.shape[:2], bool)
        cover, amount = _cells(mask), amount + 255
        if result.shape == pixels.shape:
            difference = functools.reduce(cv2.max, cv2.split(cv2.absdiff(pixels, result)))
            amount = _cells(difference * mask) / (cover + 1e-3)
    if chance.random() < 0.4:
        result = encoded(result, chance.integers(70, 96))
    return result, cover, amount


def _varied(pixels: Pixels, chance: Generator) -> Pixels:
    """Mirror and resize at times, so that neither a size nor a view gives a source away."""
    height, width = pixels.shape[:2]
    scale = min(1, MAX_SIDE * chance.choice([1] * 9 + [1.5]) / max(height, width))
    if chance.random() < 0.3:
        scale = between(chance, min(scale, 170 / (height * width) ** 0.5), scale)
    elif chance.random() < 0.08 and max(height, width) <= MAX_SIDE:
        scale = 1.5
    how = cv2.INTER_CUBIC if scale > 1 else cv2.INTER_AREA
    pixels = resized(pixels, width * scale, height * scale, how)
    return cv2.flip(pixels, 1) if chance.random() < 0.5 else pixels


def _cells(values: Pixels) -> Floats:
    return cv2.resize(values.astype(np.float32), (GRID, GRID), interpolation=cv2.INTER_AREA)


def pixels_of(path: Path) -> Pixels:
    return read_pixels(Frame.of(path.name, path))


def examples_of(path: Path) -> Iterator[tuple[str, dict[str, Floats]]]:
    """Yield each version's name and its features."""
    digest, encoder = digest_file(path), token_encoder(Settings())
    read = functools.cache(lambda: pixels_of(path))
    for change in changes_of(digest):
        stored = CACHE / f"{digest[:16]} {change}.npz"
        if not stored.exists():
            pixels, cover, amount = make(read(), change, chance_of(digest, change))
            tokens = patch_tokens(encoder.finish([encoder.prepare(pixels)])[0])
            tokens = np.rint(tokens * TOKEN_SCALE).clip(-127, 127).astype(np.int8)
            CACHE.mkdir(parents=True, exist_ok=True)
            cues = CueExtractor().prepare(pixels)._asdict()
            np.savez(stored, tokens=tokens, cover=cover, amount=amount, **cues)
        with np.load(stored) as arrays:
            yield change, dict(arrays)


def visible_cells(name: str, cover: Floats, amount: Floats) -> Flags:
    """Return the cells in which damage of this name changed enough to be seen."""
    if name in LOCAL:
        seen = (cover >= 0.3) & (amount >= 10)
        return np.asarray(seen & (seen.sum() >= 2)).ravel()
    least = {"speckled": 0, "swapped": 8, "false colours": 12, "linear": 12}.get(name, 2.5)
    return np.full(GRID**2, bool(name) and amount.mean() >= least)
