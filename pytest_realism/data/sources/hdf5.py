"""Frames in HDF5 files, as BlenderProc and robomimic write them.

This uses h5py's low-level interface, which is three times as quick on a file for each frame.
"""

from __future__ import annotations

import itertools
import math
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pytest_realism.core.errors import InputError, import_extra
from pytest_realism.data.sources.arrays import Arrays, Shape, frame_shape, is_frame
from pytest_realism.data.sources.pack import MAX_BYTES, Entry

_BLOCK = 256_000  # Reading less than this would cost more in opening the file than it saves.


class Hdf5(Arrays):
    def scan(self) -> list[tuple[str, Entry]]:
        h5py, keys, found = self._h5py, list[bytes](), list[tuple[str, Entry]]()
        with self._opened() as file:
            h5py.h5o.visit(file, keys.append)
            for key in keys:
                array = h5py.h5o.open(file, key)
                if isinstance(array, h5py.h5d.DatasetID) and (shape := array.shape):
                    chunk = self._chunk(name := key.decode(), array)
                    offset = None if chunk else array.get_offset()
                    if offset and not (array.get_storage_size() and self._is_native(array)):
                        offset = None
                    step = _step(shape, array.dtype, chunk)
                    found += self.listed(name, shape, array.dtype, offset, step)
        return found

    def play(self, run: tuple[str, int]) -> Iterator[bytes]:
        key, first = run
        with self._opened() as file:
            array = self._h5py.h5d.open(file, key.encode())
            shape, chunk = array.shape, self._chunk(key, array)
            count = shape[0] if is_frame(shape) else _step(shape, array.dtype, chunk)
            if count * math.prod(shape[1:]) * array.dtype.itemsize > MAX_BYTES:
                raise InputError(f"A clip of {key} in {self.file} is over the limit of 1000 MB.")
            rows = np.empty((min(count, shape[0] - first), *shape[1:]), array.dtype)
            deflated = self._deflated(array, chunk, first, rows) if chunk else None
            if deflated is None:
                self._h5py.Dataset(array).read_direct(rows, np.s_[first : first + len(rows)])
        # h5py serves one thread at a time, so the chunks are inflated without it.
        for corner, content in (deflated or {}).items():
            plain = zlib.decompressobj()
            samples = plain.decompress(content, math.prod(chunk) * rows.itemsize + 1)
            if not plain.eof:
                raise ValueError(f"a chunk of {key} is corrupt")
            part = rows[tuple(slice(at, at + side) for at, side in zip(corner, chunk, strict=True))]
            whole = np.frombuffer(samples, rows.dtype).reshape(chunk)
            part[...] = whole[tuple(map(slice, part.shape))]
        return (row.tobytes() for row in rows.reshape(-1, *frame_shape(shape)))

    def _deflated(
        self, array: Any, chunk: Shape, first: int, rows: NDArray[Any]
    ) -> dict[Shape, bytes] | None:
        """Return the chunks that hold these rows, by their corners, if all are plainly gzipped."""
        about = array.get_create_plist()
        filters = [about.get_filter(number)[0] for number in range(about.get_nfilters())]
        is_plain = filters == [self._h5py.h5z.FILTER_DEFLATE] and self._is_native(array)
        if not is_plain or first % chunk[0] or math.prod(chunk) * rows.itemsize > MAX_BYTES:
            return None
        corners = itertools.product(*map(range, itertools.repeat(0), rows.shape, chunk))
        try:
            read = {at: array.read_direct_chunk((first + at[0], *at[1:])) for at in corners}
        except (RuntimeError, OSError):  # A chunk that was never written has only a fill value.
            return None
        is_skipped = any(skipped for skipped, _ in read.values())
        return None if is_skipped else {at: content for at, (_, content) in read.items()}

    def _chunk(self, key: str, array: Any) -> Shape:
        """Return the shape of the array's chunks, or () if it is in one piece."""
        about, layouts = array.get_create_plist(), self._h5py.h5d
        layout = about.get_layout()
        # A file may not choose what else is read.
        if layout == layouts.VIRTUAL or about.get_external_count():
            raise InputError(f"{key} in {self.file} is kept in other files. Give those.")
        return about.get_chunk() if layout == layouts.CHUNKED else ()

    def _is_native(self, array: Any) -> bool:
        """Whether the file stores the array's numbers as numpy does."""
        return bool(array.get_type() == self._h5py.h5t.py_create(array.dtype))

    @contextmanager
    def _opened(self) -> Iterator[Any]:
        h5py = self._h5py
        access = h5py.h5p.create(h5py.h5p.FILE_ACCESS)
        access.set_fclose_degree(h5py.h5f.CLOSE_STRONG)  # Its arrays are closed with it.
        # Given a path, HDF5 would clash with the caller's own handle on the file.
        is_local, block = isinstance(self.file, Path), None if self.in_bulk else _BLOCK
        with self.unchanged(), self.file.open("rb") if is_local else self.stream(block) as stream:
            access.set_fileobj_driver(h5py.h5fd.fileobj_driver, stream)
            file = h5py.h5f.open(b"%d" % id(stream), h5py.h5f.ACC_RDONLY, access)
            try:
                yield file
            finally:
                file.close()

    @property
    def _h5py(self) -> Any:
        return import_extra("h5py", "hdf5", f"Reading {self.file.name}")


def _step(shape: Shape, dtype: np.dtype[Any], chunk: Shape) -> int:
    """Return how many rows to read at once. A compressed chunk often spans several frames."""
    row, rows = max(1, math.prod(shape[1:]) * dtype.itemsize), chunk[0] if chunk else 1
    return max(1, min(rows * max(1, _BLOCK // (rows * row)), MAX_BYTES // row))
