"""Frames in .npy, .npz and HDF5 files. Each is handed on as a .npy file of its own."""

from __future__ import annotations

import io
import math
import re
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from pytest_realism.core.errors import InputError, import_extra
from pytest_realism.data.sources.pack import MAX_BYTES, Entry, Pack

CHANNELS = (1, 3, 4)
MIN_SIDE = 16  # Smaller arrays are poses, actions and the like.
_SMALL_BLOCK = 256_000  # It takes about as long to read as an HDF5 file takes to open.
Shape = tuple[int, ...]


def is_frame(shape: Shape) -> bool:
    """Whether an array of this shape is one picture, with its channels first, last or absent."""
    if len(shape) == 3:
        shape = shape[:2] if shape[2] in CHANNELS else shape[1:] if shape[0] in CHANNELS else ()
    return len(shape) == 2 and min(shape) >= MIN_SIDE


@lru_cache
def npy_header(dtype: str, by_columns: bool, *shape: int) -> bytes:
    about = {"descr": dtype, "fortran_order": by_columns, "shape": shape}
    np.lib.format.write_array_header_1_0(file := io.BytesIO(), about)
    return file.getvalue()


def npy_parts(array: NDArray[Any]) -> tuple[bytes, Any]:
    """Return the header and the data of the array's .npy file, without a copy if possible."""
    if array.dtype.hasobject:
        raise InputError("An array of Python objects is not a frame. Give arrays of numbers.")
    return npy_header(array.dtype.str, False, *array.shape), np.ascontiguousarray(array).data


def npy_array(content: bytes) -> NDArray[Any]:
    """Return the array in a .npy file that `npy_header` began, as a view of its bytes."""
    start = 10 + int.from_bytes(content[8:10], "little")
    shape, by_columns, dtype = _parsed(content[:start])
    samples = np.frombuffer(content, dtype, math.prod(shape), start)  # It refuses objects.
    return samples.reshape(shape, order="F" if by_columns else "C")


@lru_cache
def _parsed(header: bytes) -> tuple[Shape, bool, np.dtype[Any]]:
    return array_header(io.BytesIO(header))


def array_header(file: IO[bytes]) -> tuple[Shape, bool, np.dtype[Any]]:
    """Read a .npy file up to its data. Return its shape, whether that is column-major, and type."""
    npy = np.lib.format
    is_first = npy.read_magic(file) == (1, 0)
    return (npy.read_array_header_1_0 if is_first else npy.read_array_header_2_0)(file)


class _Arrays(Pack):
    def listed(
        self,
        key: str,
        shape: Shape,
        dtype: np.dtype[Any],
        offset: int | None,
        step: int = 0,
        by_columns: bool = False,
    ) -> Iterator[tuple[str, Entry]]:
        """List the frames in one array, if it is a frame or a stack of frames.

        `offset` is where its samples start, if they lie in the file as they would in memory.
        Each entry's `run` is the array's key and the first of `step` rows. A `step` of 0 means all.
        """
        is_stack = not is_frame(shape)
        frame = shape[is_stack:]
        # A table of numbers has the shape of a grey picture, but not its type.
        if not is_frame(frame) or dtype.kind not in ("uif" if len(frame) == 3 else "u"):
            return
        if is_stack and by_columns:
            raise InputError(
                f"{self.file} is in Fortran order, so its frames can't be read one by one. "
                "Save np.ascontiguousarray(frames) instead."
            )
        size, column = math.prod(frame) * dtype.itemsize, re.sub(r"\d+", "*", key)
        layout = dtype.str, by_columns, *frame
        self.check_count(count := shape[0] if is_stack else 1)
        for number in range(count):
            name = f"{key}/{number:06}".lstrip("/") if is_stack else key
            row, start = number % step if step else number, offset and offset + number * size
            yield name, Entry(size, (key, number - row), row, column, start, layout)

    def read(self, entry: Entry) -> bytes:
        return npy_header(*entry.layout) + super().read(entry)

    def is_array(self, entry: Entry) -> bool:
        return True


class Npy(_Arrays):
    def scan(self) -> Iterator[tuple[str, Entry]]:
        return self._in_file("", self.stream(block=0), self.size)

    def _in_file(self, key: str, file: IO[bytes], size: int) -> Iterator[tuple[str, Entry]]:
        shape, by_columns, dtype = array_header(file)
        if dtype.hasobject and not key:
            raise InputError(
                f"{self.file} holds pickled objects, which are never loaded. Save its frames as "
                "one array of numbers, or leave it out with `exclude`."
            )
        if not dtype.hasobject and file.tell() + math.prod(shape) * dtype.itemsize > size:
            raise ValueError("it has less data than its shape needs")
        return self.listed(key, shape, dtype, None if key else file.tell(), 0, by_columns)


class Npz(Npy):
    def scan(self) -> Iterator[tuple[str, Entry]]:
        archive = zipfile.ZipFile(self.stream(block=0))
        for info in archive.filelist:
            if info.filename.endswith(".npy") and (key := info.filename[:-4]):
                with archive.open(info) as file:
                    yield from self._in_file(key, file, info.file_size)

    def play(self, run: tuple[str, int]) -> Iterator[bytes]:
        with zipfile.ZipFile(self.stream()).open(f"{run[0]}.npy") as file:
            shape, _, dtype = array_header(file)
            size = math.prod(shape if is_frame(shape) else shape[1:]) * dtype.itemsize
            yield from iter(lambda: file.read(size), b"")


class Hdf5(_Arrays):
    def scan(self) -> list[tuple[str, Entry]]:
        found: list[tuple[str, Entry]] = []

        def add(key: str, array: Any) -> None:
            if len(getattr(array, "shape", None) or ()) >= 2:
                self._check_own(file, key, array)
                found.extend(
                    self.listed(key, array.shape, array.dtype, self._offset(array), _step(array))
                )

        with self._opened() as file:
            file.visititems(add)
        return found

    def play(self, run: tuple[str, int]) -> Iterator[bytes]:
        with self._opened() as file:
            self._check_own(file, run[0], array := file[run[0]])
            rows = [array[()]] if is_frame(array.shape) else array[run[1] : run[1] + _step(array)]
        return (row.tobytes() for row in rows)

    @contextmanager
    def _opened(self) -> Iterator[Any]:
        # Given a path, HDF5 reads without calling Python, so other threads can work meanwhile.
        is_local, block = isinstance(self.file, Path), None if self.in_bulk else _SMALL_BLOCK
        source, options = (self.file, {"locking": False}) if is_local else (self.stream(block), {})
        with self.unchanged(), self._h5py.File(source, "r", **options) as file:
            yield file

    @property
    def _h5py(self) -> Any:
        return import_extra("h5py", "hdf5", f"Reading {self.file.name}")

    def _offset(self, array: Any) -> int | None:
        """Return where the array starts, if it is in one piece and needs no conversion."""
        start = array.id.get_offset()
        is_whole = start and array.id.get_storage_size() == array.nbytes
        is_plain = is_whole and array.id.get_type() == self._h5py.h5t.py_create(array.dtype)
        return start if is_plain else None

    def _check_own(self, file: Any, key: str, array: Any) -> None:
        """Refuse an array that is kept elsewhere. A file may not choose what else is read."""
        if array.is_virtual or array.external or array.id.fileno != file.id.fileno:
            raise InputError(f"{key} in {self.file} is kept in other files. Give those.")


def _step(array: Any) -> int:
    """Return how many rows to read at once. A compressed chunk often spans several frames."""
    row = max(1, math.prod(array.shape[1:]) * array.dtype.itemsize)
    chunk = array.chunks[0] if array.chunks else 1
    return int(max(1, min(chunk * max(1, _SMALL_BLOCK // (chunk * row)), MAX_BYTES // row)))
