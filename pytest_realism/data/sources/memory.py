"""Frames in memory: arrays, tensors and PIL images, in a sequence, a mapping or a dataset."""

from __future__ import annotations

import hashlib
import io
import os
import posixpath
import tempfile
import weakref
from collections.abc import Iterator, Mapping
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from pytest_realism.core.errors import InputError
from pytest_realism.core.files import MB, read_bytes
from pytest_realism.data.sources.arrays import CHANNELS, is_frame, npy_parts
from pytest_realism.data.sources.local import Local
from pytest_realism.data.sources.pack import MAX_BYTES, Entry
from pytest_realism.data.sources.source import Source
from pytest_realism.data.sources.tables import LABEL_COLUMNS, MASK, Table

_SPOOL_BYTES = 16 * MB  # Past this, what a dataset gave is kept in a private temporary file.
_PICTURES = Image.Image, bytes, Source


class _Nowhere(Local):
    """The made-up path that frames in memory are shown under."""

    def shown(self, base: Path) -> str:
        return self.as_posix()

    def __reduce__(self) -> tuple[Any, ...]:
        return _Nowhere, (str(self),)


class Memory(Table):
    """A table of frames in memory. A list's are not copied, and a dataset's are read once.

    A dataset may augment at random, so a second reading could give other pixels and labels.
    Only a Hugging Face dataset with no transform is read again.
    """

    reading = staticmethod(nullcontext)  # type: ignore[assignment]

    def __init__(self, frames: Any, name: str = "<memory>") -> None:
        super().__init__(_Nowhere(name))
        shape: tuple[int, ...] = getattr(frames, "shape", ())
        is_one = len(shape) == 3 and (shape[0] in CHANNELS or shape[2] in CHANNELS)
        is_one |= isinstance(frames, Image.Image) or (len(shape) == 2 and _is_array(frames))
        self._frames = [frames] if is_one else frames
        if not (hasattr(self._frames, "__len__") and hasattr(self._frames, "__getitem__")):
            raise InputError(
                f"Frames must be a path, a sequence or a dataset, not {type(frames).__name__}. "
                "Put a generator's frames in a list, and give a DataLoader's `dataset`."
            )

    def scan(self) -> Iterator[tuple[str, Entry]]:
        frames, paths, seen = self._frames, list[str | None](), set[str]()
        self.columns, self._rows = [], list[dict[str, Any]]()
        self._arrays: set[tuple[int, str]] = set()
        self.check_count(len(frames))
        is_held = isinstance(frames, list | tuple | Mapping) or _is_array(frames)
        self._spool = tempfile.SpooledTemporaryFile(_SPOOL_BYTES)  # noqa: SIM115
        weakref.finalize(self, self._spool.close)
        classes = {"names": getattr(frames, "classes", ())}  # torchvision's ImageFolder has them.
        about = getattr(getattr(frames, "features", None), "to_dict", None)
        self.features = about() if about else {"label": classes}
        self._table = table = _stored_table(frames)
        for row in map(_columns, _items(frames, table)):
            self.columns = self.columns or [key for key in row if _is_picture(row[key])]
            if not self.columns or not all(_is_picture(row.get(key)) for key in self.columns):
                found = ", ".join(f"{key} {_described(row[key])}".strip() for key in row)
                raise InputError(
                    f"Item {len(paths)} in memory is not a frame, but: {found[:200]}. Give arrays "
                    "or tensors of at least 16x16 pixels, or PIL images."
                )
            self._arrays.update((len(paths), key) for key in self.columns if _is_array(row[key]))
            seen.update(row)
            first = row[self.columns[0]]
            paths.append(first.get("path") if isinstance(first, Mapping) else None)
            own = {key: row[key] if is_held else self._keep(key, row[key]) for key in self.columns}
            self._rows.append({key: row[key] for key in LABEL_COLUMNS.intersection(row)} | own)
        self.unread = sorted(map(str, seen.difference(self.columns, LABEL_COLUMNS)))
        names = self.name_rows(paths)
        if isinstance(frames, Mapping):
            names = [posixpath.normpath(str(key).replace("\\", "/")).lstrip("/") for key in frames]
            self.numbers = {name: number for number, name in enumerate(names)}
        for number, name in enumerate(names):
            for column in self.columns:
                yield f"{column}/{name}" if column else name, Entry(0, column, number, column, 0)

    def read(self, entry: Entry) -> bytes:
        value = self._rows[entry.row][entry.run]
        if value is None:
            value = self._table[entry.row][entry.run][0].as_py()
        if _is_array(value) or isinstance(value, Mapping):
            return _encoded(entry.run, value)
        with self.lock:  # Neither a file nor a PIL image may be read by two threads at once.
            if not isinstance(value, range):
                return _encoded(entry.run, value)
            self._spool.seek(value.start)
            return self._spool.read(len(value))

    def version(self, name: str) -> str | None:
        return None

    def fingerprint(self, name: str, content: bytes | None) -> str:
        entry = self.entries[name]
        value = self._rows[entry.row][entry.run]
        if content or not _is_array(value):
            return super().fingerprint(name, content)
        digest = hashlib.sha256()
        for part in _parts(entry.run, value):
            digest.update(part)
        return digest.hexdigest()

    def is_array(self, entry: Entry) -> bool:
        return (entry.row, entry.run) in self._arrays

    def labelled(self, number: int) -> Mapping[str, Any]:
        return {key: own for key, own in self._rows[number].items() if key not in self.columns}

    def _keep(self, column: str, picture: Any) -> range | None:
        """Add the picture to the spool and return where it is, unless it can be read again."""
        if self._table is not None:
            return None
        start = self._spool.tell()
        self._spool.writelines(_parts(column, picture))
        return range(start, self._spool.tell())


def _stored_table(frames: Any) -> Any:
    """Return a Hugging Face dataset of images as undecoded files, unless it has a transform."""
    if not hasattr(frames, "with_format") or frames.format["type"] == "custom":
        return None
    kinds = {type(feature).__name__ for feature in frames.features.values()}
    return frames.with_format("arrow") if "Image" in kinds else None


def _items(frames: Any, table: Any) -> Iterator[Any]:
    if isinstance(frames, Mapping):
        return iter(frames.values())
    if table is not None:
        return (row for batch in table.iter(64) for row in batch.to_pylist())
    if hasattr(frames, "with_format") and frames.format["type"] != "custom":
        frames = frames.with_format("numpy")
    return (frames[number] for number in range(len(frames)))


def _columns(item: Any) -> Mapping[str, Any]:
    """Give names to the parts of an item, such as torch's pair of an image and its target."""
    if isinstance(item, tuple | list) and item:
        image, target = (*item, None)[:2]
        if isinstance(target, Mapping):  # Its `masks` are one for each object, and no label map.
            return {**{key: target[key] for key in target if key != "masks"}, "image": image}
        key = "objects" if isinstance(target, list) else "label"
        if _is_picture(target):  # Only one channel of whole numbers is a label map.
            values = np.squeeze(_as_array(target))
            key = "target" if values.ndim == 3 else "depth" if (values % 1).any() else "mask"
        return {"image": image, key: target}
    return item if isinstance(item, Mapping) and not _is_picture(item) else {"": item}


def _is_array(value: Any) -> bool:
    return hasattr(value, "shape") and hasattr(value, "dtype")


def _is_picture(value: Any) -> bool:
    if isinstance(value, Mapping):  # Hugging Face's undecoded image
        return value.keys() == {"bytes", "path"}
    return is_frame(tuple(value.shape)) if _is_array(value) else isinstance(value, _PICTURES)


def _described(value: Any) -> str:
    if isinstance(value, str | os.PathLike):
        return "a path (name its folder, or a .txt list of paths)"
    return type(value).__name__ + (f" of shape {tuple(value.shape)}" if _is_array(value) else "")


def _as_array(value: Any) -> Any:
    if hasattr(value, "detach"):  # A tensor may be on a GPU, or of a type that numpy lacks.
        value = (value.float() if value.is_floating_point() else value).detach().cpu().numpy()
    return np.asarray(value)


def _parts(column: str, picture: Any) -> tuple[Any, ...]:
    """Return `_encoded` in pieces, which spares a copy of an array."""
    if _is_array(picture) and not MASK.fullmatch(column):
        return npy_parts(_as_array(picture))
    return (_encoded(column, picture),)


def _encoded(column: str, picture: Any) -> bytes:
    """Return the picture as the bytes of a file, with no loss."""
    if isinstance(picture, Mapping):
        picture = picture["bytes"] or Local(picture["path"])
    if isinstance(picture, bytes | Source):
        return picture if isinstance(picture, bytes) else read_bytes(picture, "image", MAX_BYTES)
    file = io.BytesIO()
    if MASK.fullmatch(column):
        values = np.squeeze(_as_array(picture))
        values = np.moveaxis(values, 0, -1) if len(values) in CHANNELS else values
        image = Image.fromarray(values.astype(np.uint16 if values.ndim == 2 else np.uint8))
        image.save(file, "PNG", compress_level=1)
    elif _is_array(picture):
        return b"".join(npy_parts(_as_array(picture)))
    else:
        picture.save(file, "BMP" if picture.mode in ("RGB", "L") else "TIFF")
    return file.getvalue()
