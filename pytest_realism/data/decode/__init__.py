"""Decoding a frame to upright 8-bit RGB. Every family gets its pixels from here.

Alpha is dropped, never composited or divided out: simulators leave it meaningless.
"""

from __future__ import annotations

import io
import struct
import zlib
from itertools import islice
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image, ImageFile, UnidentifiedImageError

from pytest_realism.core.arrays import Floats, Pixels
from pytest_realism.core.errors import InputError, RealismError
from pytest_realism.core.files import read_bytes
from pytest_realism.data.decode import hdr, video
from pytest_realism.data.decode.arrays import from_floats, scale_of
from pytest_realism.data.frame import Frame, check_pixels, check_transfer, too_large
from pytest_realism.data.sources import MAX_BYTES, Source, changed
from pytest_realism.data.sources.arrays import CHANNELS, array_header, npy_array

_NPY = b"\x93NUMPY"
_FORMATS = ("PNG", "JPEG", "WEBP", "TIFF", "BMP")
_JPEG_END = b"\xff\xd9"
_PNG = b"\x89PNG\r\n\x1a\n"
_PNG_DEPTH_AT = 24
_TIFF = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
# For each EXIF orientation: whether rows become columns, then the step down and the step across.
_ORIENTATIONS = {
    2: (False, 1, -1),
    3: (False, -1, -1),
    4: (False, -1, 1),
    5: (True, 1, 1),
    6: (True, 1, -1),
    7: (True, -1, -1),
    8: (True, -1, 1),
}


def read_pixels(frame: Frame, shown_at: tuple[int, int] | None = None) -> Pixels:
    """Decode a frame. A JPEG that is only `shown_at` some size may come out as small as that."""
    if frame.time is not None:
        return video.read_moment(frame, frame.time)
    content = read_bytes(frame.source, "image", MAX_BYTES)
    if frame.source.fingerprint(content) != frame.file_digest:
        raise changed(frame.source)
    try:
        if content.startswith((hdr.EXR, hdr.RADIANCE)):
            read = hdr.read_exr if content.startswith(hdr.EXR) else hdr.read_radiance
            return _coloured(from_floats(read(content, frame.source), "linear"))
        if content.startswith(_NPY):
            return _decode_array(content, frame)
        if content.startswith(_TIFF):
            return _decode_tiff(content, frame)
        return _decode(content, frame, shown_at)
    except RealismError:
        raise
    except (Image.DecompressionBombError, Image.DecompressionBombWarning):
        raise too_large(frame.source) from None
    except Exception as error:  # Decoders raise many kinds on a damaged file.
        unknown = isinstance(error, UnidentifiedImageError)
        cause = "it is not PNG, JPEG, WebP, TIFF or BMP that Pillow reads" if unknown else error
        raise InputError(
            f"{frame.source} can't be decoded: {cause}. Replace it, or leave it out with `exclude`."
        ) from None


def has_deep_samples(frame: Frame) -> bool:
    """Whether the file holds integers of 16 bits or more. Only its header is read."""
    with frame.source.open("rb") as file:
        header = file.read(_PNG_DEPTH_AT + 1)
        if header.startswith(_NPY):
            file.seek(0)
            return array_header(file)[2].str.endswith("u2")
    if not header.startswith(_TIFF):
        return _is_deep_png(header)
    import tifffile

    with frame.source.open("rb") as file, tifffile.TiffFile(file) as tiff:
        page = tiff.pages.first
        return page.bitspersample >= 16 and page.sampleformat != tifffile.SAMPLEFORMAT.IEEEFP


def _decode_array(content: bytes, frame: Frame) -> Pixels:
    samples = np.atleast_3d(npy_array(content))
    if samples.shape[2] not in CHANNELS:
        samples = np.moveaxis(samples, 0, -1)
    check_pixels(frame.source, samples.shape[0] * samples.shape[1])
    samples = samples[..., 2::-1] if "bgr" in frame.pixels else samples[..., :3]
    if samples.dtype.kind == "f":
        return _coloured(from_floats(samples, scale_of(samples, frame)))
    if samples.dtype == np.uint8:
        return _coloured(samples)
    # Arithmetic on 8-bit frames leaves them in wide or signed integers.
    bits = 16 if samples.dtype.str.endswith("u2") or frame.bit_depth else 8
    return _eight_bits(_levels(samples, bits, frame))


def _decode(content: bytes, frame: Frame, shown_at: tuple[int, int] | None = None) -> Pixels:
    file = io.BytesIO(content)
    image = Image.open(file, formats=_FORMATS)
    check_pixels(frame.source, image.width * image.height)
    _check_profile(frame.source, image.info.get("icc_profile"))
    # A phone's JPEG may carry a preview or a gain map as a second picture.
    if image.format not in ("MPO", "TIFF") and getattr(image, "is_animated", False):
        raise _several_pictures(frame.source)
    # Training code often tells Pillow, for the whole process, to fill in a cut file with grey.
    is_lenient = ImageFile.LOAD_TRUNCATED_IMAGES and image.format == "JPEG"
    if is_lenient and content.find(_JPEG_END, file.tell()) < 0:
        raise ValueError("it is truncated")
    if image.format == "PNG":
        _check_chunks(frame.source, content)
    if _is_deep_png(content):  # Pillow would keep only the high bytes of colour.
        import imagecodecs

        samples = np.atleast_3d(imagecodecs.png_decode(content))
        colours = samples[..., : 3 if samples.shape[2] >= 3 else 1]
        pixels = _eight_bits(_levels(colours, 16, frame))
    else:
        if shown_at:
            image.draft(None, shown_at)
        image.load()
        image.info.pop("transparency", None)
        pixels = np.asarray(image if image.mode == "RGB" else image.convert("RGB"))
    return _upright(pixels, image.getexif().get(ExifTags.Base.Orientation))


def _is_deep_png(content: bytes) -> bool:
    return content.startswith(_PNG) and content[_PNG_DEPTH_AT] == 16


def _check_chunks(path: Source, content: bytes) -> None:
    """Check a PNG's HDR tag and the checksums of its pixels, both of which Pillow ignores."""
    place, view = len(_PNG), memoryview(content)
    while place + 12 <= len(content):
        size, kind = struct.unpack_from(">I4s", content, place)
        end = place + 8 + size
        if kind == b"IEND":
            return
        if kind == b"cICP":
            check_transfer(path, content[place + 9])
        if kind == b"IDAT" and zlib.crc32(view[place + 4 : end]).to_bytes(4) != view[end : end + 4]:
            raise ValueError("its pixel data is truncated or corrupt")
        place = end + 4


def _check_profile(path: Source, profile: bytes | None) -> None:
    """Refuse an ICC profile whose `cicp` tag names an HDR transfer function."""
    _, found, tag = (profile or b"").rpartition(b"cicp\0\0\0\0")
    if found and len(tag) > 1:
        check_transfer(path, tag[1])


def _decode_tiff(content: bytes, frame: Frame) -> Pixels:
    import tifffile

    with tifffile.TiffFile(io.BytesIO(content)) as tiff:
        if not tiff.pages:
            raise ValueError("it is truncated, or holds no picture")
        page = tiff.pages.first
        # Previews, overviews and masks are not pictures of their own.
        others = (p.aspage() for p in islice(tiff.pages, 1, None))
        several = any(not (other.is_reduced or other.is_mask) for other in others)
        if several or page.imagedepth > 1 or (page.is_reduced and page.subifds):
            raise _several_pictures(frame.source)
        area = page.imagewidth * page.imagelength
        check_pixels(frame.source, area * max(1, page.samplesperpixel / 4))
        _check_profile(frame.source, page.iccprofile)
        kind, bits = tifffile.PHOTOMETRIC(page.photometric).name, page.bitspersample
        is_jpeg = page.compression in (tifffile.COMPRESSION.JPEG, tifffile.COMPRESSION.OJPEG)
        is_plain = kind in ("MINISBLACK", "MINISWHITE", "RGB") and bits >= 8 and not is_jpeg
        if bits <= 8 and not is_plain and kind != "PALETTE":
            return _decode(content, frame)  # Pillow converts inks, LAB, YCbCr and packed bits.
        planes = page.asarray(squeeze=False, maxworkers=1)[:, 0]
        samples = np.moveaxis(planes, 0, -1).reshape(page.imagelength, page.imagewidth, -1)
        if kind == "PALETTE" and (palette := page.colormap) is not None:
            # The standard asks for 16-bit entries, but some writers store 8-bit ones.
            colours = palette.T >> (8 if palette.max() > 255 else 0)
            pixels = colours.astype(np.uint8).take(samples[..., 0], axis=0)
        else:
            pixels = _eight_bits(_tiff_levels(samples, kind, bits, frame))
        return _upright(pixels, page.tags.valueof("Orientation"))


def _tiff_levels(samples: NDArray[Any], kind: str, bits: int, frame: Frame) -> Floats:
    if kind == "RGB":
        return _levels(samples[..., :3], bits, frame)
    if kind == "SEPARATED" and samples.shape[2] >= 4:
        light = 255 - _levels(samples[..., :4], bits, frame)
        return light[..., :3] * (light[..., 3:] / 255)
    if kind in ("MINISBLACK", "MINISWHITE") and samples.shape[2] <= 2:
        grey = _levels(samples[..., :1], bits, frame)
        return grey if kind == "MINISBLACK" else 255 - grey
    raise InputError(
        f"{frame.source} holds {samples.shape[2]} channel(s) of {bits} bits marked as {kind}, "
        "which is not a grey or colour picture that is read. Save it as RGB, or `exclude` it."
    )


def _levels(samples: NDArray[Any], bits: int, frame: Frame) -> Floats:
    """Scale samples of any type to the range from 0 to 255."""
    if samples.dtype.kind == "f":
        if not ((samples >= 0) & (samples <= 1)).all():
            raise InputError(
                f"{frame.source} holds floating-point values outside 0 to 1, as a depth map or an "
                "HDR image does. Save it as a tone-mapped PNG, or leave it out with `exclude`."
            )
        return samples.astype(np.float32) * np.float32(255)
    depth = (frame.bit_depth or 16) if bits >= 16 else bits
    peak = 2**depth - 1
    if samples.min() < 0 or samples.max() > peak:
        raise InputError(
            f"{frame.source} holds values from {samples.min():.0f} to {samples.max():.0f}, which "
            f"is not {depth}-bit data. Check `bit_depth`; if it is a depth map, `exclude` it."
        )
    return samples.astype(np.float32) * np.float32(255 / peak)


def _eight_bits(levels: Floats) -> Pixels:
    return _coloured(np.rint(levels).astype(np.uint8))


def _coloured(pixels: Pixels) -> Pixels:
    return np.require(pixels if pixels.shape[2] == 3 else pixels.repeat(3, axis=2), None, "C")


def _upright(pixels: Pixels, orientation: Any) -> Pixels:
    swap, down, across = _ORIENTATIONS.get(orientation, (False, 1, 1))
    return np.ascontiguousarray((pixels.swapaxes(0, 1) if swap else pixels)[::down, ::across])


def _several_pictures(path: Source) -> InputError:
    return InputError(f"{path} holds several pictures. Save each as a file of its own.")
