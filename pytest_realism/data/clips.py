"""Find the clips of a dataset: video files, and numbered images that are consecutive frames."""

from __future__ import annotations

import bisect
import importlib.util
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from types import ModuleType

import numpy as np

from pytest_realism.core.arrays import Floats, Pixels
from pytest_realism.core.errors import InputError, counted, import_extra, listed
from pytest_realism.core.files import digest_of
from pytest_realism.data.decode import video
from pytest_realism.data.frame import Frame
from pytest_realism.data.numbering import Numbered, find_numbered

MIN_FRAMES = 5  # A shorter clip is too short for its motion to be judged.
# A distance between two frames is 1 less the correlation of their thumbnails' detail.
MAX_STEP = 0.3  # Real drives stay under this distance from frame to frame, at 10 frames a second.
MIN_GROWTH = 1.75  # Over three steps, the distance grows by this factor. Stills have no such order.
OTHER_SCENE = 0.7


@dataclass(frozen=True)
class Clip:
    name: str  # a video's, or a sequence's pattern such as "cam0/#.png"
    files: tuple[Frame, ...]  # a sequence's images in order, or any one frame of a video
    times: Sequence[float] | None = None  # of every frame of a video

    def __len__(self) -> int:
        return len(self.files if self.times is None else self.times)

    def frame(self, number: int) -> Frame:
        if self.times is None:
            return self.files[number]
        time = self.times[number]
        return replace(self.files[0], name=f"{self.name}#t={time:.3f}", time=time)

    def number_at(self, time: float) -> int:
        return bisect.bisect_left(self.times or (), time)

    @cached_property
    def key(self) -> str:
        """A cache key that changes whenever the clip's pixels or their order do."""
        files = self.files if self.times is None else [replace(self.files[0], time=0.0)]
        return digest_of("|".join([*(frame.key for frame in files), str(self.times)]))


@dataclass(frozen=True)
class PlacedClip:
    """A clip, with the position in the dataset of each of its frames that was sampled."""

    clip: Clip
    places: list[int]  # in the dataset
    numbers: list[int]  # in the clip
    is_inferred: bool = False  # The user did not say that these images are a clip.
    follows_cut: bool = False  # The images before it have the same pattern, but another scene.


def has_opencv() -> bool:
    """Whether any build of OpenCV is installed. This does not import it, which is slow."""
    found = importlib.util.find_spec("cv2")
    return bool(found and found.origin)  # An uninstalled one may leave an empty folder.


def import_opencv() -> ModuleType:
    return import_extra("cv2", "video", "Checking clips, here and on any Dask worker,")


def find_videos(frames: Sequence[Frame]) -> list[PlacedClip]:
    """Return a clip for each video that these frames come from, covering its whole file."""
    videos = defaultdict(list)
    for place, frame in enumerate(frames):
        if frame.time is not None and not frame.alone:
            videos[frame.file_name].append(place)
    found = []
    for name, places in videos.items():
        first = frames[places[0]]
        clip = Clip(name, (first,), video.clip_times(first.source))
        numbers = [clip.number_at(frames[place].time or 0.0) for place in places]
        found.append(PlacedClip(clip, places, numbers))
    return found


@dataclass(frozen=True)
class ImageRun:
    """Numbered images of a dataset, which may or may not be consecutive frames."""

    numbered: Numbered
    places: list[int]  # in the dataset

    def clips(
        self, frames: Sequence[Frame], breaks: Iterable[int], cuts: Sequence[int] | None = None
    ) -> Iterator[PlacedClip]:
        """Split the images into clips at gaps (`breaks`) and changes of scene (`cuts`)."""
        starts = sorted({0, *breaks, *(cuts or ())})
        for start, end in pairwise([*starts, len(self.places)]):
            places, name = self.places[start:end], self.numbered.pattern
            name += f" from {self.numbered.numbers[start][0]}" if start else ""
            clip = Clip(name, tuple(frames[place] for place in places))
            if len(places) > 1:
                numbers = list(range(len(places)))
                yield PlacedClip(clip, places, numbers, cuts is not None, start in (cuts or ()))

    def is_consecutive(self, thumbnails: Pixels) -> bool:
        """Whether the images look consecutive: each differs little from the one before."""
        if not self.numbered.may_be_every_frame:
            return False
        detail = _detail(thumbnails[self.places])
        # Every second frame is tried too, because a fault may alternate from frame to frame.
        for lag in (lag for lag in (1, 2) if len(detail) > 3 * lag + 1):
            near, far = (np.quantile(_distances(detail, n), 0.7) for n in (lag, 3 * lag))
            if near <= MAX_STEP and far > MIN_GROWTH * near + 1e-4:
                return True
        return False

    def is_unrelated(self, thumbnails: Pixels) -> bool:
        """Whether the images are plainly separate stills, by their numbers and their content."""
        is_uneven = self.numbered.usual_step <= 0 or 4 * len(self.numbered.gaps) > len(self.places)
        distances = _distances(_detail(thumbnails[self.places]), 1)
        return bool(is_uneven and np.median(distances) > OTHER_SCENE)

    def cuts(self, thumbnails: Pixels) -> list[int]:
        """Return the positions where another scene starts, ignoring a few spoilt frames."""
        detail = _detail(thumbnails[self.places])
        steps = _distances(detail, 1)
        return [
            at
            for at in (np.flatnonzero(steps > OTHER_SCENE) + 1).tolist()
            if 1 < at < len(detail) - 1
            and 1 - (detail[max(at - 4, 0) : at] @ detail[at : at + 4].T).max() > OTHER_SCENE
        ]


def find_runs(frames: Sequence[Frame]) -> list[ImageRun]:
    stills = {f.name: at for at, f in enumerate(frames) if f.time is None and not f.alone}
    return [ImageRun(run, [stills[name] for name in run.names]) for run in find_numbered(stills)]


def _detail(thumbnails: Pixels) -> Floats:
    """Return unit vectors of the sideways steps in brightness, which exposure does not change."""
    steps = np.diff(thumbnails.astype(np.float32), axis=2).reshape(len(thumbnails), -1)
    return np.asarray(steps / np.maximum(np.linalg.norm(steps, axis=1, keepdims=True), 1e-6))


def _distances(detail: Floats, lag: int) -> Floats:
    return np.asarray(1 - np.einsum("ij,ij->i", detail[lag:], detail[:-lag]))


def describe_sequences(names: list[str]) -> list[str]:
    """Return notes on which images form sequences, where those have gaps, and which are stills."""
    notes, loose = [], set(names)
    for run in find_numbered(names):
        loose -= set(run.names)
        notes.append(f"{run.pattern}: a sequence of {counted(len(run.names), 'frame')}.")
        if gaps := list(map(run.describe_gap, run.gaps)):
            notes.append(f"{run.pattern} has {counted(len(gaps), 'gap')}: {listed(gaps, 10)}.")
    if names and not notes:
        raise InputError(
            f"`sequence` needs images that are numbered in order, and found {listed(names, 3)}. "
            "Name them like frame_0001.png, with each clip in a folder of its own."
        )
    if loose:
        notes.append(
            f"These are in no sequence, so they count as stills: {listed(sorted(loose), 3)}."
        )
    return notes
