"""Extractors, which turn pixels into rows of numbers, here or on a cluster."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from pytest_realism.compute.hardware import Hardware
from pytest_realism.core.arrays import Floats, Pixels
from pytest_realism.data.decode import read_pixels
from pytest_realism.data.decode.arrays import hue_shares
from pytest_realism.data.frame import Frame
from pytest_realism.data.sources import Source
from pytest_realism.data.survey import survey_row


class Extractor(ABC):
    """Turns a tuple of frames into one row of numbers, which is cached by content.

    The tuple is one frame, or an edit with its original. An extractor must be small enough to
    send to a cluster, so it loads any model on first use, once in each process.
    """

    @property
    @abstractmethod
    def key(self) -> str:
        """The cache key: all that a row depends on besides pixels. Change it with the code."""

    def prepare(self, *pixels: Any, **_: Any) -> Any:
        """Reduce the frames, each an RGB array, to something small. It runs in any thread."""
        raise NotImplementedError(f"{type(self).__name__} needs `prepare`, or `upstreams`.")

    def finish(self, prepared: list[Any]) -> Sequence[Any] | Floats:
        """Process a batch of what `prepare` returned, as a model does, with one output each."""
        return prepared

    @property
    def upstreams(self) -> tuple[Extractor, ...]:
        """The extractors whose outputs this one reads. Each runs once, however many read it."""
        return (self,)

    def read(self, *outputs: Any, **_: Any) -> Floats:
        """Build the row to cache, given one output from each of `upstreams`."""
        return np.asarray(outputs, np.float32).ravel()

    @property
    def user_modules(self) -> set[str]:
        """The other modules whose code must be sent to a cluster along with this extractor."""
        return set()

    def batch_size(self) -> int:
        return 8

    def settled(self, hardware_of: Callable[[str], Hardware]) -> Extractor:
        """Return a copy with `auto` resolved for the hardware, so that its key is exact."""
        return self


class SurveyExtractor(Extractor):
    key = "survey/1"

    def prepare(self, pixels: Pixels) -> Floats:
        return survey_row(pixels)


class HueExtractor(Extractor):
    key = "hues/2"

    def prepare(self, pixels: Pixels) -> list[int]:
        return hue_shares(pixels)


SURVEY, HUES = SurveyExtractor(), HueExtractor()


@dataclass(frozen=True)
class Job:
    """A unit of work: a tuple of frames, and the extractors that have yet to run on them."""

    frames: tuple[Frame, ...]
    extractors: Sequence[Extractor]

    @property
    def upstreams(self) -> dict[str, Extractor]:
        return {each.key: each for extractor in self.extractors for each in extractor.upstreams}

    @property
    def requests(self) -> list[tuple[tuple[Frame, ...], Extractor]]:
        return [(self.frames, extractor) for extractor in self.extractors]

    def whole_files(self) -> list[Source]:
        """Return the files that `prepare` reads whole, which leaves out videos."""
        return [frame.source for frame in self.frames if frame.time is None]

    def prepare(self, pixels: list[Pixels] | None = None) -> dict[str, Any]:
        pixels = pixels or [read_pixels(frame) for frame in self.frames]
        return {key: upstream.prepare(*pixels) for key, upstream in self.upstreams.items()}


Rows = list[Floats]  # of a batch: job by job, a row for each extractor


def finish_batch(jobs: list[Job], prepared: list[dict[str, Any]]) -> Rows:
    for key, upstream in {k: e for job in jobs for k, e in job.upstreams.items()}.items():
        own = [entry for entry in prepared if key in entry]
        for entry, output in zip(own, upstream.finish([entry[key] for entry in own]), strict=True):
            entry[key] = output
    return [
        extractor.read(*(outputs[each.key] for each in extractor.upstreams))
        for job, outputs in zip(jobs, prepared, strict=True)
        for extractor in job.extractors
    ]
