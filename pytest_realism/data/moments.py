"""Read a clip's frames in order, as small pictures with the optical flow between them."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from pytest_realism.core.arrays import Flags, Floats, Pixels
from pytest_realism.data.clips import Clip, import_opencv
from pytest_realism.data.decode import read_pixels, video
from pytest_realism.data.sources import read_ahead

if TYPE_CHECKING:
    import cv2
else:
    cv2 = import_opencv()

# Every clip is squeezed to these sizes, so that distances are shares of the frame.
SIZE = (192, 128)
FINE = (384, 256)
CELLS = (48, 32)
DETAIL_GAIN = 4  # so that a byte holds faint texture
_PLACES = {
    size[::-1]: np.dstack(np.meshgrid(*(np.arange(side, dtype=np.float32) for side in size)))
    for size in (SIZE, CELLS)
}
_CELL_CENTRES = (_PLACES[CELLS[::-1]] + 0.5) * (SIZE[0] / CELLS[0]) - 0.5
_thread = threading.local()

T = TypeVar("T", Pixels, Floats)


@dataclass(frozen=True)
class Picture:
    small: Pixels  # red, green, blue, and the strength of the detail that is too fine for them
    grey: Pixels
    cells: Floats  # the four channels' means

    @classmethod
    def of(cls, fine: Pixels) -> Picture:
        colours = cv2.resize(fine, SIZE, interpolation=cv2.INTER_AREA)
        fine_grey = cv2.cvtColor(fine, cv2.COLOR_RGB2GRAY)
        detail = cv2.absdiff(fine_grey, cv2.blur(fine_grey, (3, 3)))
        detail = cv2.convertScaleAbs(detail, alpha=DETAIL_GAIN)
        small: Any = cv2.cvtColor(colours, cv2.COLOR_RGB2RGBA)
        small[..., 3] = cv2.resize(detail, SIZE, interpolation=cv2.INTER_AREA)
        grey: Any = cv2.cvtColor(colours, cv2.COLOR_RGB2GRAY)
        return cls(small, grey, to_cells(small))


@dataclass(frozen=True, eq=False)
class Step:
    """The change from one frame to the next. Its maps line up with the later frame."""

    before: Picture
    after: Picture
    flow: Floats  # for each pixel, the offset to where it was in the earlier frame

    @classmethod
    def between(cls, before: Picture, after: Picture) -> Step:
        return cls(before, after, _flow_finder().calc(after.grey, before.grey, None))

    @cached_property
    def expected(self) -> Pixels:
        """The earlier frame, moved along the flow."""
        return warp(self.before.small, self.flow)

    @cached_property
    def cell_flow(self) -> Floats:
        return to_cells(self.flow)

    @cached_property
    def was_in_view(self) -> Flags:
        x, y = cv2.split(self.cell_flow + _CELL_CENTRES)
        return np.asarray((x > 0) & (x < SIZE[0] - 1) & (y > 0) & (y < SIZE[1] - 1))

    @cached_property
    def change(self) -> Floats:
        """The mean change of grey level in each cell."""
        return to_cells(cv2.absdiff(self.after.grey, self.before.grey))

    @cached_property
    def unexplained(self) -> Floats:
        """The part of `change` that is left after the earlier frame is moved along the flow."""
        expected = cv2.cvtColor(self.expected, cv2.COLOR_RGBA2GRAY)
        return np.minimum(to_cells(cv2.absdiff(self.after.grey, expected)), self.change)

    @cached_property
    def moved(self) -> Floats:
        return self.change - self.unexplained


@dataclass(frozen=True)
class Moment:
    number: int  # of the frame in its clip
    picture: Picture
    step: Step | None  # the first frame has none
    original: Step | None = None  # the same step in the clip that this one was edited from


def read_pictures(clip: Clip) -> Iterator[tuple[int, Picture, Callable[[], Pixels]]]:
    """Yield each frame's number, its small picture, and a function that gives its full pixels."""
    if clip.times is not None:
        for number, fine, whole in video.read_in_order(clip.files[0], FINE):
            yield number, Picture.of(fine), whole
        return
    for number, frame in enumerate(read_ahead(clip.files, lambda frame: [frame.source])):
        pixels = read_pixels(frame)
        shrunk: Any = cv2.resize(pixels, FINE, interpolation=cv2.INTER_AREA)
        yield number, Picture.of(shrunk), partial(np.asarray, pixels)


def warp(values: T, flow: Floats) -> T:
    """Move a small picture, or a map of cells, along the optical flow."""
    remap: Any = cv2.remap
    sources = flow + _PLACES[flow.shape[:2]]
    moved: T = remap(values, sources, None, cv2.INTER_LINEAR, None, cv2.BORDER_REPLICATE)
    return moved


def to_cells(values: Any) -> Floats:
    if values.dtype == np.uint8:  # Halving bytes is far quicker than the general way.
        values = cv2.resize(values, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
    cells = cv2.resize(values.astype(np.float32, copy=False), CELLS, interpolation=cv2.INTER_AREA)
    return np.asarray(cells)


def _flow_finder() -> Any:
    """Return this thread's optical flow estimator, which is DIS (Kroeger et al., 2016)."""
    if not hasattr(_thread, "finder"):
        _thread.finder = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_ULTRAFAST)
        _thread.finder.setFinestScale(1)
        _thread.finder.setPatchStride(5)
    return _thread.finder
