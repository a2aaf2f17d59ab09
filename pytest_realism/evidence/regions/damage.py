"""Find damage in frames, name its kind and say where it is."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from pytest_realism.compute.encoders import EncoderHead
from pytest_realism.compute.encoders.pretrained import Encoding
from pytest_realism.compute.features.extractor import Extractor
from pytest_realism.core.arrays import Flags, Floats, Ints
from pytest_realism.evidence.regions import damage_heads as heads
from pytest_realism.evidence.regions.cues import CueExtractor, Cues
from pytest_realism.evidence.regions.tokens import GRID, patch_tokens

MIN_SIDE = 48  # pixels
MIN_MAGENTA = 0.04  # of a cell, over any four: a patch 12 px wide in a frame of 1280x720
SURE = 12.0  # log odds, for what a plain rule finds
WHOLE_FRAME = "whole frame"

# Each kind's flag, and what to check.
KINDS = {
    "tiny": ("too small", "the size of the render target, and any resizing"),
    "blurred": ("blurred or upscaled", "the render scale, depth of field and motion blur"),
    "ghosting": ("ghosting", "temporal anti-aliasing, upscalers and denoisers that reuse frames"),
    "pixelated": ("pixelated", "the render scale, and any resizing"),
    "compressed": ("heavily compressed", "the encoder's quality or bit rate"),
    "banded": ("banded", "the bit depth of render targets and files"),
    "noisy": ("noisy", "sample counts, the denoiser and film grain"),
    "speckled": ("speckled", "sample counts and clamping for fireflies, and shaders for NaN"),
    "garbled": ("garbled rows", "the row stride, the pixel format and interlacing"),
    "hole": ("black, white or flat hole", "the sky, the far plane and unfinished writes"),
    "missing texture": ("missing texture", "materials, and that assets load before capture"),
    "speckle": ("patch of noise", "shaders for NaN, and buffers that are never cleared"),
    "smear": ("smear", "texture clamping, inpainting and video decoding"),
    "blocks": ("broken blocks", "tiled rendering, texture streaming and video decoding"),
    "tear": ("tear", "that each frame is complete before it is read"),
    "stripes": ("stripes", "overlapping surfaces and shadow bias"),
    "turned": ("upside down or sideways", "the order of rows, and the camera's roll"),
    "swapped": ("red and blue swapped", "the order of channels, which is BGR in OpenCV"),
    "false colours": ("false colours", "for inverted levels, and for lost or misplaced channels"),
    "overflow": ("levels wrapped round", "that values are clipped before they become 8 bits"),
    "linear": ("linear light", "the encoding, since the frames seem to lack the sRGB curve"),
}
_RAMP = np.arange(256) / 255
# The levels that decoding skips: by the exact curve or by a power, and rounded or cut off.
_SKIPPED = [
    np.setdiff1d(np.arange(32, 255), (255 * curve + rounding).astype(int))
    for curve in (((_RAMP + 0.055) / 1.055) ** 2.4, _RAMP**2.2)
    for rounding in (0.5, 0)
]
_CODES = {kind: code for code, kind in enumerate(KINDS)}


@dataclass(frozen=True)
class DamageExtractor(EncoderHead):
    @property
    def key(self) -> str:
        return f"damage/2/{heads.revision()}/{CueExtractor.key}/{self.encoder.key}"

    @property
    def upstreams(self) -> tuple[Extractor, ...]:
        return self.encoder, CueExtractor()

    def read(self, encoding: Encoding, cues: Cues) -> Floats:
        """Return the frame's row: its damage score, its kind of damage, and each cell's odds."""
        odds, cells = heads.run(patch_tokens(encoding), cues)
        excess = odds - heads.shipped()["limits"]
        over = excess.max()
        # Damage raises the odds of several kinds, so the likeliest names it. An ambiguous kind
        # may do so only if it is over its own limit.
        barred = np.isin(heads.OUTPUTS, heads.AMBIGUOUS) & (excess <= 0)
        kind = heads.OUTPUTS[1 + np.where(barred, -np.inf, odds)[1:].argmax()]
        ruled = by_rule(cues)
        if ruled and (over <= 0 or ruled != "missing texture"):
            over, kind = SURE, ruled
            cells = np.where(cues.magenta >= MIN_MAGENTA / 4, SURE, -SURE)
        return np.array([over, _CODES[kind], *cells], np.float32)


def by_rule(cues: Cues) -> str | None:
    """Return the kind of damage that a plain rule finds, if any does."""
    if cues.shorter_side < MIN_SIDE:
        return "tiny"
    if decoded_from_srgb(cues.levels):
        return "linear"
    return "missing texture" if np.sort(cues.magenta)[-4:].sum() >= MIN_MAGENTA else None


def decoded_from_srgb(levels: Floats) -> bool:
    """Return whether 8-bit sRGB was turned into linear light, which skips certain bright levels.

    The test needs a file without loss. The networks look for linear light in any other.
    """
    # A frame of few colours skips nearly every level, so the levels beside the gaps must be used.
    used = np.minimum(np.roll(levels, 1), np.roll(levels, -1)) >= 3
    return any(not levels[gaps].any() and used[gaps].sum() >= 8 for gaps in _SKIPPED)


@dataclass(frozen=True)
class Damage:
    """The damage in a set of frames. Each array has one entry for each frame."""

    scores: Floats  # from 0 to 1; a frame over one half is damaged
    codes: Ints  # places in KINDS
    heat: Ints  # each cell's score, from 0 to 255

    @classmethod
    def from_rows(cls, chunks: Iterable[Floats]) -> Damage:
        parts = [
            (_score(rows[:, 0]), rows[:, 1].astype(int), (255 * _score(rows[:, 2:])).astype("u1"))
            for rows in chunks
        ]
        return cls(*map(np.concatenate, zip(*parts, strict=True)))

    @property
    def damaged(self) -> Flags:
        return self.scores > 0.5

    def of_kind(self, kind: str) -> Flags:
        return np.asarray(self.damaged & (self.codes == _CODES[kind]))

    def map_of(self, frame: int) -> Floats | None:
        """Return each cell's score, or None if the frame has no broken region."""
        local = self.damaged[frame] and list(KINDS)[self.codes[frame]] in heads.LOCAL
        return self.heat[frame].reshape(GRID, GRID) / 255 if local else None

    def place_of(self, frame: int) -> str:
        """Name the part of the frame in which the damage lies, such as "top left"."""
        heat = self.map_of(frame)
        if heat is None:
            return WHOLE_FRAME
        # The rest of a large hole scores less than its edge, but still belongs to it.
        cells = np.argwhere(heat > 0.25) + 0.5
        row, column = (3 * np.median(cells, 0) / GRID).astype(int)
        tall, wide = np.ptp(cells, axis=0) > 0.7 * GRID
        down, across = ("top", "middle", "bottom")[row], ("left", "centre", "right")[column]
        if tall and wide:
            return "several places"
        return down if wide else across if tall or (row, column) == (1, 1) else f"{down} {across}"


def _score(odds: Floats) -> Floats:
    """Turn log odds into a score from 0 to 1, gently enough that sure damage can be ranked."""
    return np.asarray((1 + np.tanh(odds / 4)) / 2)
