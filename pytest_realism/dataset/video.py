"""Frames of MP4 and MKV clips, through PyAV."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from pytest_realism.arrays import Pixels
from pytest_realism.errors import InputError, import_extra

# A playlist renamed to .mp4 could otherwise make FFmpeg open other files or addresses.
_ONLY_CLIPS = {"format_whitelist": "mov,mp4,matroska,webm", "protocol_whitelist": "file"}
_CLOCK_SLACK = 0.002  # MKV rounds its times to milliseconds.


def clip_times(path: Path) -> list[float]:
    """When each frame is shown, in seconds from the first. Nothing is decoded."""
    with _opened(path) as (container, stream):
        stamps = sorted(
            packet.pts
            for packet in container.demux(stream)
            if packet.pts is not None and not packet.is_discard
        )
        if not stamps:
            raise InputError(f"{path} holds no video frames. Replace it, or `exclude` it.")
        return [round(float((stamp - stamps[0]) * stream.time_base), 3) for stamp in stamps]


def evenly(times: list[float], count: int) -> list[float]:
    if len(times) <= count:
        return times
    return [times[int((index + 0.5) * len(times) / count)] for index in range(count)]


def read_moment(path: Path, time: float, most_pixels: int) -> Pixels:
    with _opened(path) as (container, stream):
        if stream.width * stream.height > most_pixels:
            raise InputError(f"{path} is over the limit of {most_pixels:,} pixels a frame.")
        start = stream.start_time or 0
        container.seek(start + int(time / stream.time_base), stream=stream)
        for picture in container.decode(stream):
            if (picture.pts - start) * stream.time_base >= time - _CLOCK_SLACK:
                pixels = picture.to_ndarray(format="rgb24")
                return np.ascontiguousarray(np.rot90(pixels, round(picture.rotation / 90)))
    raise InputError(f"{path} ends before {time:.3f} s, so it is cut short. Replace it.")


@contextmanager
def _opened(path: Path) -> Iterator[tuple[Any, Any]]:
    av = import_extra("av", "video", f"Reading {path}")
    try:
        with av.open(str(path.absolute()), options=_ONLY_CLIPS) as container:
            if not container.streams.video:
                raise InputError(f"{path} has no video stream. Replace it, or `exclude` it.")
            yield container, container.streams.video[0]
    except av.FFmpegError as error:
        raise InputError(
            f"{path} can't be decoded as MP4 or MKV: {error.strerror}. If it is a Git LFS "
            "pointer, run `git lfs pull`; otherwise replace it, or `exclude` it."
        ) from None
