"""Pictures of frames, and the real frames that are most like them."""

from __future__ import annotations

import base64
import io
from contextlib import closing, suppress
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path

import numpy as np
from PIL import Image

from pytest_realism.compute.features import CHUNK, Features
from pytest_realism.compute.features.extractor import SURVEY
from pytest_realism.compute.features.running import on_every_core
from pytest_realism.core.arrays import Pixels
from pytest_realism.core.errors import InputError, RealismError
from pytest_realism.core.settings import Settings
from pytest_realism.data.decode import read_pixels
from pytest_realism.data.decode.preview import Preview
from pytest_realism.data.find import find_frames
from pytest_realism.data.frame import Frame
from pytest_realism.data.labels import Box
from pytest_realism.data.sources import source_at
from pytest_realism.data.spec import DatasetSpec, condition_name
from pytest_realism.data.survey import Survey, pixel_digest
from pytest_realism.evidence.dataset import Dataset
from pytest_realism.evidence.embedding import Embedding
from pytest_realism.evidence.measurement import Measurement
from pytest_realism.evidence.regions.fixes import cropped
from pytest_realism.gate.previous import PIXEL_DIGITS

MEDIUM = (960, 720)
SMALL = (480, 360)
TINY = (300, 225)
CROP = (200, 200)
TINY_BYTES = 1_500_000  # for the sections of all the results together
OTHER_BYTES = 5_000_000  # for the frames that are not among the worst or the best
MAX_OTHERS = 600
_HEAT_COLOUR = (0, 225, 255)  # Few scenes hold it, and magenta would pass for a missing texture.
_HEAT_OPACITY = 150


@dataclass(frozen=True)
class Picture:
    name: str
    thumbnail: Preview | None = None
    large: Preview | None = None  # if the thumbnail does not hold every pixel
    gone: bool = False  # its file was changed or removed first
    digest: str = ""  # of the pixels, by which the next release's report finds this picture
    reduced: bool = False  # the thumbnail does not hold every pixel

    @classmethod
    def of(cls, name: str, pixels: Pixels, only: tuple[int, int] | None = None) -> Picture:
        """Make a thumbnail and a large picture, or `only` one of at most that size."""
        small, digest = Preview.of(pixels, only or SMALL), pixel_digest(pixels).hex()
        reduced = (small.height, small.width) != pixels.shape[:2]
        large = Preview.of(pixels) if reduced and not only else None
        return cls(name, small, large, False, digest[:PIXEL_DIGITS], reduced)


class Gallery:
    """Makes and keeps the report's pictures, since a test may overwrite its frames later."""

    def __init__(self, settings: Settings) -> None:
        self.shown, self.real_images = not settings.no_images, settings.real_images
        if self.real_images and not self.real_images.is_dir():
            raise InputError(
                f"The folder of real images {self.real_images} does not exist. Name the one that "
                "you would give to `realism fit`."
            )
        self._pictures: dict[tuple[str, object], Picture] = {}
        self._tiny_bytes = 0
        self._nearest: dict[tuple[str, str | None, str], Frame] = {}

    def picture(
        self, frame: Frame, only: tuple[int, int] | None = None, window: Box | None = None
    ) -> Picture:
        """Return the frame's name, with its pixels if images are on and its file still exists."""
        key = frame.key, window or only
        if self.shown and key not in self._pictures:
            try:
                pixels = read_pixels(frame)
            except RealismError:  # The verdict stands, even if its store has gone since.
                return Picture(frame.name, gone=True)
            pixels, only = (cropped(pixels, window), CROP) if window else (pixels, only)
            self._pictures[key] = Picture.of(frame.name, pixels, only)
        return replace(self._pictures.get(key, Picture("")), name=frame.name)

    def pictures(self, frames: list[Frame]) -> list[Picture]:
        return list(on_every_core(self.picture, frames))

    def others(self, groups: list[list[Frame]], features: Features) -> list[list[Picture]]:
        """Return pictures for as many groups of frames as fit the page, smaller if many."""
        count, room, made = sum(map(len, groups)), OTHER_BYTES, []
        size = MEDIUM if count <= 40 else SMALL if count <= 150 else TINY
        groups = groups[: MAX_OTHERS * self.shown]
        if frames := [frame for group in groups for frame in group]:
            survey = Survey.from_rows(features.chunks(frames, SURVEY))

        def reduced(at: int) -> Picture:
            """Make a picture without decoding all its pixels, whose digest the survey has."""
            frame, digest = frames[at], survey.pixel_digests.item(at)[:PIXEL_DIGITS]
            if (frame.key, size) not in self._pictures:
                with suppress(RealismError):
                    small = Preview.of(read_pixels(frame, size), size)
                    is_reduced = [small.width, small.height] != survey.sizes[at].tolist()
                    picture = Picture("", small, digest=digest, reduced=is_reduced)
                    self._pictures[frame.key, size] = picture
            return self.picture(frame, size)

        with closing(on_every_core(reduced, range(len(frames)))) as each:
            for group in groups:
                pictures = list(islice(each, len(group)))
                room -= sum(len(p.thumbnail.jpeg) for p in pictures if p.thumbnail)
                if room < 0 or any(picture.gone for picture in pictures):
                    break
                made.append(pictures)
        return made

    def small(self, frames: list[Frame]) -> dict[str, Preview]:
        """Return small pictures of these frames by name, as many as the page has room for."""
        previews = {}
        for frame in frames:
            if self.shown and self._tiny_bytes < TINY_BYTES:
                with suppress(InputError):
                    previews[frame.name] = Preview.of(read_pixels(frame), TINY)
                    self._tiny_bytes += len(previews[frame.name].jpeg)
        return previews

    def real_frames(self, dataset: Dataset) -> list[Frame]:
        """Return the team's real frames of this dataset's condition, if it gave any."""
        if self.real_images is None:
            return []
        return _real_frames(self.real_images, dataset.spec, dataset.settings.cache_dir)

    def nearest_real(self, dataset: Dataset, frames: list[Frame]) -> list[Frame]:
        """Return the most similar real frame for each frame, or nothing if none were given."""
        keys = [(dataset.reference.digest, dataset.spec.condition, frame.key) for frame in frames]
        if not self._nearest.keys() >= set(keys) and (real := self.real_frames(dataset)):
            self._nearest |= zip(keys, _nearest(dataset, frames, real), strict=True)
        return [self._nearest[key] for key in keys if key in self._nearest]

    def lacking(self, measurement: Measurement) -> dict[str, list[Picture]]:
        """Return pictures of the kinds of real scene that the set lacks, under a title for each."""
        dataset, found = measurement.dataset, measurement.computed
        if not (self.shown and "embedding" in found and (real := self.real_frames(dataset))):
            return {}
        return {
            title: [replace(self.picture(frame), large=None) for frame in frames]
            for title, frames in Embedding().lacking(dataset, found["embedding"], real).items()
        }


def heat_png(grid: list[list[float]]) -> str:
    """Encode a heat map as a small transparent PNG in base64, to be stretched over a frame."""
    opacity = np.rint(_HEAT_OPACITY * np.nan_to_num(np.clip(grid, 0, 1))).astype(np.uint8)
    image, encoded = Image.new("RGB", opacity.shape[::-1], _HEAT_COLOUR), io.BytesIO()
    image.putalpha(Image.fromarray(opacity))
    image.save(encoded, "PNG")
    return base64.b64encode(encoded.getvalue()).decode()


def _real_frames(root: Path, spec: DatasetSpec, cache_dir: Path) -> list[Frame]:
    if spec.condition is None:
        return find_frames(DatasetSpec(source_at(root), bit_depth=spec.bit_depth), cache_dir).frames
    for folder in sorted(root.glob("*/")):
        if condition_name(folder.name) == spec.condition:
            return find_frames(
                DatasetSpec(source_at(folder), bit_depth=spec.bit_depth), cache_dir
            ).frames
    raise InputError(f"{root.name} has no sub-folder '{spec.condition}'. Add one.")


def _nearest(dataset: Dataset, frames: list[Frame], real: list[Frame]) -> list[Frame]:
    features = dataset.features
    encoders = Embedding().descriptors(dataset)
    features.ensure([*frames, *real], encoders)
    ours = np.hstack([features.rows(frames, encoder) for encoder in encoders])
    best, closest = np.zeros(len(frames), int), np.full(len(frames), -np.inf)
    chunks = zip(*(features.chunks(real, encoder) for encoder in encoders), strict=True)
    for number, chunk in enumerate(chunks):
        likeness = ours @ np.hstack(chunk).T  # Each encoder's vectors have unit length.
        best = np.where(likeness.max(1) > closest, number * CHUNK + likeness.argmax(1), best)
        closest = np.maximum(closest, likeness.max(1))
    return [real[index] for index in best.tolist()]
