"""The cheap look that every frame gets, however large the folder: size, light and a thumbnail."""

from __future__ import annotations

import hashlib
from collections.abc import Iterable
from dataclasses import dataclass, fields

import numpy as np
from PIL import Image

from pytest_realism.arrays import Flags, Floats, Ints, Labels, Pixels
from pytest_realism.dataset.decode import has_deep_samples
from pytest_realism.dataset.frame import Frame
from pytest_realism.errors import InputError

THUMBNAIL = (24, 16)
_DIGEST_BYTES = 16
_MEASURES = 6
_TWELVE_BIT_PEAK = 16  # 4095 of 65535, in 8 bits


@dataclass(frozen=True)
class Survey:
    """One entry for each frame in every array."""

    pixel_digests: Labels  # 32 hex digits, the same for the same pixels in any file format
    thumbnails: Pixels  # grey
    sizes: Ints  # width and height
    highlight: Floats  # the grey level that the brightest 0.5% of the frame exceeds
    spread: Floats  # the standard deviation of grey levels
    white: Floats  # the share of the frame at full white
    peak: Floats  # the highest value of any channel

    @classmethod
    def from_rows(cls, chunks: Iterable[Floats]) -> Survey:
        parts = [
            (rows[:, :_MEASURES].copy(), rows[:, _MEASURES:].astype(np.uint8)) for rows in chunks
        ]
        measures, octets = (np.concatenate(column) for column in zip(*parts, strict=True))
        digits = octets[:, :_DIGEST_BYTES].tobytes().hex().encode()
        return cls(
            np.frombuffer(digits, f"S{2 * _DIGEST_BYTES}").astype(str),
            octets[:, _DIGEST_BYTES:].reshape(-1, *THUMBNAIL[::-1]),
            measures[:, :2].astype(np.int32),
            *measures[:, 2:].T,
        )

    def subset(self, chosen: Ints | Flags) -> Survey:
        return Survey(*(getattr(self, field.name)[chosen] for field in fields(self)))


def pixel_digest(pixels: Pixels) -> bytes:
    digest = hashlib.sha256(f"{pixels.shape}".encode())
    digest.update(np.ascontiguousarray(pixels).data)
    return digest.digest()[:_DIGEST_BYTES]


def survey_row(pixels: Pixels) -> Floats:
    grey = Image.fromarray(pixels).convert("L")
    # Averaging first keeps hot pixels and sensor noise from passing for picture content.
    coarse = np.asarray(grey.resize((192, 128), Image.Resampling.BOX), np.float32)
    thumbnail = coarse.reshape(THUMBNAIL[1], 8, THUMBNAIL[0], 8).mean((1, 3))
    light = [np.quantile(coarse, 0.995), coarse.std(), (coarse >= 250).mean(), pixels.max()]
    digest = np.frombuffer(pixel_digest(pixels), np.uint8)
    return np.concatenate([grey.size, light, digest, np.rint(thumbnail).ravel()], dtype=np.float32)


def refuse_unstated_depth(frames: list[Frame], survey: Survey) -> None:
    """16-bit files that all stay under 4096 are 10- or 12-bit data, or else a broken render."""
    dim = survey.peak <= _TWELVE_BIT_PEAK
    suspects = (frames[i] for i in np.flatnonzero(dim & (survey.peak > 0)))
    suspect = next((f for f in suspects if f.bit_depth is None and has_deep_samples(f)), None)
    if suspect and not any(has_deep_samples(frames[i]) for i in np.flatnonzero(~dim)):
        raise InputError(
            f"{suspect.path} and the other 16-bit files beside it use only their lowest 12 bits. "
            "If they hold 10- or 12-bit data, set `bit_depth` (--bit-depth) to that. If they are "
            "meant as 16-bit, set it to 16: they are then nearly black."
        )
