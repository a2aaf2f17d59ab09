"""Frames in .npy and .npz files. Each is handed on as a .npy file of its own."""

from __future__ import annotations

import io
import itertools
import math
import re
import zipfile
from collections.abc import Iterator
from functools import lru_cache
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from pytest_realism.core.errors import InputError
from pytest_realism.data.sources.pack import Entry, Pack

CHANNELS = (1, 3, 4)
MIN_SIDE = 16  # Smaller arrays are poses, actions and the like.
Shape = tuple[int, ...]


def is_frame(shape: Shape) -> bool:
    """Whether an array of this shape is one picture, with its channels first, last or absent."""
    if len(shape) == 3:
        shape = shape[:2] if shape[2] in CHANNELS else shape[1:] if shape[0] in CHANNELS else ()
    return len(shape) == 2 and min(shape) >= MIN_SIDE


def frame_shape(shape: Shape) -> Shape:
    """Return the shape of one frame in an array that is a frame, a stack, or a stack of clips."""
    return shape if is_frame(shape) else shape[2:] if len(shape) == 5 else shape[1:]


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


class Arrays(Pack):
    """A file of arrays. An item is named `key/row`, or `key` if the array is one frame."""

    def listed(
        self,
        key: str,
        shape: Shape,
        dtype: np.dtype[Any],
        offset: int | None,
        step: int = 0,
        by_columns: bool = False,
    ) -> Iterator[tuple[str, Entry]]:
        """List the frames in one array, or else note it as unread.

        `offset` is where its samples start, if they lie in the file as they would in memory.
        Each entry's `run` is the array's key and the first of `step` rows. A `step` of 0 means all.
        """
        frame, column = frame_shape(shape), re.sub(r"\d+", "*", key)
        is_stack, counts = frame != shape, shape[: len(shape) - len(frame)]
        # A table of numbers has the shape of a grey picture, but not its type.
        if not is_frame(frame) or dtype.kind not in ("uif" if len(frame) == 3 else "u"):
            self.unread += [column] * (column not in self.unread)
            return
        if is_stack and by_columns:
            raise InputError(
                f"{self.file} is in Fortran order, so its frames can't be read one by one. "
                "Save np.ascontiguousarray(frames) instead."
            )
        size, layout = math.prod(frame) * dtype.itemsize, (dtype.str, by_columns, *frame)
        self.check_count(math.prod(counts))
        for number, place in enumerate(itertools.product(*map(range, counts))):
            name = "/".join([key, *(f"{at:06}" for at in place)]).lstrip("/")
            first = place[0] - place[0] % step if step and place else 0
            row, start = number - first * math.prod(counts[1:]), offset and offset + number * size
            yield name, Entry(size, (key, first), row, column, start, layout)

    def read(self, entry: Entry) -> bytes:
        return npy_header(*entry.layout) + super().read(entry)

    def is_array(self, entry: Entry) -> bool:
        return True


class Npy(Arrays):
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
            size = math.prod(frame_shape(shape)) * dtype.itemsize
            yield from iter(lambda: file.read(size), b"")
