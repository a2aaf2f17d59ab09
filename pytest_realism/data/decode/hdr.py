"""Read the linear light in OpenEXR and Radiance HDR files."""

from __future__ import annotations

import io
import math
import re
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pytest_realism.core.errors import import_extra, listed
from pytest_realism.data.frame import check_pixels
from pytest_realism.data.sources import Source

EXR = b"v/1\x01"
RADIANCE = b"#?"
_REC_709 = (0.64, 0.33, 0.3, 0.6, 0.15, 0.06, 0.3127, 0.329)  # sRGB's primaries and white
# The finished picture among a file's layers: unnamed, or as Blender, Unreal and others call it.
_PICTURE = re.compile(r"RGBA?|Y|(.*\.)?(Combined|FinalImage|beauty|rgba?|color)", re.IGNORECASE)


def read_radiance(content: bytes, path: Source) -> NDArray[Any]:
    import imagecodecs

    header, _, rest = content[:10_000].partition(b"\n\n")
    if b"32-bit_rle_xyze" in header or not (size := re.match(rb"-Y (\d+) \+X (\d+)\n", rest)):
        raise ValueError("only Radiance files in RGB, with the top row first, are read")
    check_pixels(path, int(size[1]) * int(size[2]))
    return imagecodecs.rgbe_decode(content)


def read_exr(content: bytes, path: Source) -> NDArray[Any]:
    """Decode an OpenEXR file's final colour layer, cropped to its display window."""
    exr = import_extra("OpenEXR", "exr", f"Reading {path.name}")
    headers = [part.header for part in exr.File(io.BytesIO(content), header_only=True).parts]
    samples = sum(math.prod(_size(h["dataWindow"])) * len(h["channels"]) for h in headers)
    check_pixels(path, max(samples / 4, math.prod(_size(headers[0]["displayWindow"]))))
    file = exr.File(io.BytesIO(content))
    if len(file.parts) < len(headers):  # OpenEXR drops a part that it can't read.
        raise ValueError("it is truncated or corrupt")
    layers = [(name, own, part) for part in file.parts for name, own in part.channels.items()]
    chosen = [layer for layer in layers if _PICTURE.fullmatch(layer[0])]
    chosen = [layer for layer in chosen if layer[0] in ("RGB", "RGBA")] or chosen
    if len(chosen) != 1 or "RY" in chosen[0][2].channels:
        names = listed(name for name, *_ in layers)
        raise ValueError(f"it needs one RGB or Combined layer, and has {names}")
    _, layer, part = chosen[0]
    primaries = part.header.get("chromaticities")
    if primaries is not None and not np.allclose(primaries, _REC_709, atol=0.005):
        raise ValueError("its primaries are not Rec. 709's, as with ACES. Save it as linear sRGB")
    light, shown = np.atleast_3d(layer.pixels)[..., :3], part.header["displayWindow"]
    if _corners(part.header["dataWindow"]) == _corners(shown):
        return light
    # The data may overhang the display window, or cover only a part of it.
    start = part.header["dataWindow"][0].astype(int) - shown[0]
    (left, top), (width, height) = np.maximum(start, 0), _size(shown)
    picture = np.zeros((height, width, light.shape[2]), light.dtype)
    target, light = picture[top:, left:], light[top - start[1] :, left - start[0] :]
    target[: len(light), : light.shape[1]] = light[: len(target), : target.shape[1]]
    return picture


def _corners(window: Any) -> list[int]:
    return [*window[0].tolist(), *window[1].tolist()]


def _size(window: Any) -> tuple[int, int]:
    left, top, right, bottom = _corners(window)
    return right - left + 1, bottom - top + 1
