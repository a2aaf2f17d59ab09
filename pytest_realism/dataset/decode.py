"""From a file to upright 8-bit RGB. Every kind of evidence sees pixels through this one path."""

from __future__ import annotations

import io
from pathlib import Path

import numpy as np
from PIL import Image, ImageFile, ImageOps, UnidentifiedImageError

from pytest_realism.arrays import Floats, Pixels
from pytest_realism.dataset import video
from pytest_realism.dataset.frame import Frame
from pytest_realism.errors import InputError, RealismError
from pytest_realism.files import MB, digest_of, read_bytes

MOST_PIXELS = 80_000_000
MOST_BYTES = 1000 * MB
_FORMATS = ("PNG", "JPEG", "WEBP", "TIFF", "BMP")
_OTHER_BYTE = {";16B": ";16L", ";16L": ";16B", ";16N": ";16B"}


def read_pixels(frame: Frame) -> Pixels:
    if frame.time is not None:
        return video.read_moment(frame.path, frame.time, MOST_PIXELS)
    content = read_bytes(frame.path, "image", MOST_BYTES)
    if digest_of(content) != frame.file_digest:
        raise InputError(f"{frame.path} changed during the run. Finish writing it, then run again.")
    try:
        return _decode(content, frame)
    except RealismError:
        raise
    except (Image.DecompressionBombError, Image.DecompressionBombWarning):
        raise _too_large(frame.path) from None
    except Exception as error:  # Pillow's decoders raise many kinds on a damaged file.
        unknown = isinstance(error, UnidentifiedImageError)
        cause = "it is not PNG, JPEG, WebP, TIFF or BMP that Pillow reads" if unknown else error
        raise InputError(
            f"{frame.path} can't be decoded: {cause}. Replace it, or leave it out with `exclude`."
        ) from None


def has_deep_samples(frame: Frame) -> bool:
    """Whether the file holds more than 8 bits a channel. Only its header is read."""
    if frame.time is not None:
        return False
    with Image.open(frame.path, formats=_FORMATS) as image:
        return image.mode.startswith("I") or _deep_layout(image) is not None


def _decode(content: bytes, frame: Frame) -> Pixels:
    image = Image.open(io.BytesIO(content), formats=_FORMATS)
    if image.width * image.height > MOST_PIXELS:
        raise _too_large(frame.path)
    # A phone's JPEG may carry a preview or a gain map as a second picture.
    if image.format != "MPO" and getattr(image, "is_animated", False):
        raise InputError(f"{frame.path} holds several pictures. Save each as a file of its own.")
    if layout := _deep_layout(image):
        return _scaled(_deep_colour(content, layout), frame)
    if image.mode == "F":
        return _from_float(np.asarray(_upright(image)), frame.path)
    if image.mode.startswith("I"):
        return _scaled(np.asarray(_upright(image), np.float32), frame)
    return _rgb(image)


def _upright(image: Image.Image) -> Image.Image:
    ImageOps.exif_transpose(image, in_place=True)
    return image


def _rgb(image: Image.Image) -> Pixels:
    # Alpha is dropped, never composited: simulators leave it meaningless.
    upright = _upright(image)
    upright.info.pop("transparency", None)
    return np.asarray(upright if upright.mode == "RGB" else upright.convert("RGB"))


def _deep_layout(image: ImageFile.ImageFile) -> str | None:
    """The raw layout of a 16-bit file of which Pillow would keep only the high bytes."""
    args = image.tile[0].args if image.tile else None
    layout = args[0] if isinstance(args, tuple) and args else args
    deep = isinstance(layout, str) and layout[-4:] in _OTHER_BYTE and not layout.startswith("I")
    return str(layout) if deep else None


def _deep_colour(content: bytes, layout: str) -> Floats:
    """Read with the byte order swapped, the same file gives its low bytes."""

    def read_as(raw: str) -> Floats:
        image = Image.open(io.BytesIO(content), formats=_FORMATS)
        image.tile = [
            tile._replace(args=(raw, *tile.args[1:]) if isinstance(tile.args, tuple) else raw)
            for tile in image.tile
        ]
        return _rgb(image).astype(np.float32)

    if layout == "LA;16B":  # As four plain bytes, the first two are the grey value.
        both = read_as("RGBA")
        return both[..., 0] * 256 + both[..., 1]
    return read_as(layout) * 256 + read_as(layout[:-4] + _OTHER_BYTE[layout[-4:]])


def _scaled(samples: Floats, frame: Frame) -> Pixels:
    depth = frame.bit_depth or 16
    peak = 2**depth - 1
    if samples.min() < 0 or samples.max() > peak:
        raise InputError(
            f"{frame.path} holds values from {samples.min():.0f} to {samples.max():.0f}, which is "
            f"not {depth}-bit data. Check `bit_depth`; if it is a depth map, `exclude` it."
        )
    return _eight_bits(samples * np.float32(255 / peak))


def _from_float(samples: Floats, path: Path) -> Pixels:
    if not ((samples >= 0) & (samples <= 1)).all():
        raise InputError(
            f"{path} holds floating-point values outside 0 to 1, as a depth map or an HDR image "
            "does. Save it as a tone-mapped PNG, or leave it out with `exclude`."
        )
    return _eight_bits(samples * 255)


def _eight_bits(levels: Floats) -> Pixels:
    pixels = np.rint(levels).astype(np.uint8)
    return pixels if pixels.ndim == 3 else np.repeat(pixels[..., None], 3, axis=2)


def _too_large(path: Path) -> InputError:
    return InputError(f"{path} is over the limit of {MOST_PIXELS:,} pixels. Scale it down.")
