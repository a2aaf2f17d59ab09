"""Define `Source`, the interface to a file or folder of inputs wherever it is kept."""

from __future__ import annotations

import io
import re
import stat
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager
from itertools import islice
from pathlib import Path, PurePosixPath
from typing import IO, Any, NamedTuple, Self, TypeVar

from pytest_realism.core.errors import InputError
from pytest_realism.core.files import digest_file, digest_of

T = TypeVar("T")
U = TypeVar("U")
SMALL = 50_000  # bytes
# What systems and tools leave in a folder. No listing includes it.
CLUTTER = re.compile(
    r"__macosx|@eadir|\$recycle\.bin|thumbs\.db|desktop\.ini|__pycache__|\._.*|\.trash(es|-\d+)?"
    r"|\.(git|hg|svn|dvc|venv|tox|cache|\w+_cache|ipynb_checkpoints|thumbnails|appledouble)",
    re.IGNORECASE,
)


class OwnLabels(NamedTuple):
    """The labels that a dataset keeps with one frame."""

    category: str | None = None
    boxes: list[tuple[str, list[float]]] | None = None  # each with its class, as COCO's `bbox`
    mask: Source | None = None


class Source(ABC):
    """A folder of inputs, or one item in it, wherever it is kept.

    Methods with `Path`'s names mean what they mean there. A new kind needs the abstract ones.
    """

    __slots__ = ()

    @property
    @abstractmethod
    def parts(self) -> tuple[str, ...]: ...

    @property
    @abstractmethod
    def parent(self) -> Self: ...

    @abstractmethod
    def __truediv__(self, name: str, /) -> Self: ...

    @abstractmethod
    def __lt__(self, other: Any, /) -> bool: ...

    @abstractmethod
    def exists(self) -> bool: ...

    @abstractmethod
    def stat(self) -> Any: ...

    @abstractmethod
    def glob(self, pattern: str) -> Iterable[Self]: ...

    @abstractmethod
    def open(self, mode: Any) -> IO[Any]: ...

    @abstractmethod
    def read_bytes(self) -> bytes: ...

    @abstractmethod
    def items(
        self, needed: Collection[str], *, once: bool = False, skip: Source | None = None
    ) -> Iterable[tuple[str, Self]]:
        """List every file below this folder with its relative name, or raise an `OSError`.

        A broken link is an error if its suffix is one of `needed`. With `once`, a folder that links
        also lead to is listed under one name only. The folder `skip` is left out.
        """

    def read_range(self, start: int, count: int, block: int = 0) -> bytes:
        """Read a part of the file. From a store, whole blocks are kept unless `block` is 0."""
        with self.open("rb") as file:
            file.seek(start)
            content: bytes = file.read(count)
        return content

    def labels(self) -> OwnLabels | None:
        """Return the labels that came with this frame, or None for a plain file."""
        return None

    @property
    def column(self) -> str | None:
        """For a row of an array or a table, a glob that matches its column. None for a file."""
        return None

    @property
    def is_array(self) -> bool:
        """Whether it is a bare array, which does not state the order of its channels."""
        return False

    @property
    def unread(self) -> list[str]:
        """For a row, the arrays or columns beside it that are neither pictures nor its labels."""
        return []

    @property
    def is_quick(self) -> bool:
        """Whether it is so small and near that reading it takes almost no time."""
        return False

    @property
    def place(self) -> tuple[Any, ...]:
        """A key that sorts items into the order in which they are quickest to read."""
        return ()

    @property
    def name(self) -> str:
        return self.parts[-1].rpartition("/")[2]

    @property
    def suffix(self) -> str:
        return PurePosixPath(*self.parts[1:]).suffix

    def as_posix(self) -> str:
        return str(self)

    def is_dir(self) -> bool:
        return self.exists() and stat.S_ISDIR(self.stat().st_mode)

    def is_file(self) -> bool:
        return self.exists() and not self.is_dir()

    def absolute(self) -> Self:
        return self

    resolve = absolute

    def links(self, *, deep: bool = True) -> Iterable[Self]:
        """List the links in or below this folder that a reader may follow."""
        return ()

    @property
    def names_host(self) -> bool:
        """Whether its address chooses the host that credentials are sent to."""
        return False

    @property
    def version(self) -> str | None:
        """Text that changes whenever the content does, if that is known without reading it."""
        return None

    def fingerprint(self, content: bytes | None = None) -> str:
        """Return the digest that this file's features are cached under."""
        if version := self.version:
            return digest_of(version)
        return digest_file(self) if content is None else digest_of(content)

    def for_ffmpeg(self) -> AbstractContextManager[Any]:
        """Return a context manager for the path or file object that PyAV should open."""
        return self.open("rb")

    def name_in(self, folder: Source) -> str | None:
        """Return the POSIX path from the folder down to this, or None if this is not inside it."""
        depth = len(folder.parts)
        inside = self.parts[:depth] == folder.parts and (depth or type(self) is type(folder))
        return "/".join(self.parts[depth:]) or "." if inside else None

    def shown(self, base: Path) -> str:
        """Return the path as reports show it: relative to `base` if inside, or else in full."""
        return str(self)

    def route_from(self, folder: Path) -> str:
        """Return the path by which a file saved in `folder` should refer to this one."""
        return str(self)


class Ranges(io.RawIOBase):
    """A seekable file whose bytes come from `read(start, count)`, which may return fewer."""

    def __init__(self, size: int, read: Callable[[int, int], bytes]) -> None:
        self._size, self._read, self._place = size, read, 0

    def readable(self) -> bool:
        return True

    seekable = readable

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._place = max(0, (0, self._place, self._size)[whence] + offset)
        return self._place

    def readinto(self, buffer: Any) -> int:
        piece = self._read(self._place, len(buffer)) if self._place < self._size else b""
        buffer[: len(piece)] = piece
        self._place += len(piece)
        return len(piece)


def in_threads(work: Callable[[T], U], items: Sequence[T], files: Iterable[Source]) -> list[U]:
    """Apply `work` to each item, in a few threads if the `files` that it reads are slow to read."""
    # Over small files on this machine, threads would only queue for Python's lock.
    if len(items) < 2 or all(file.is_quick for file in islice(files, 16)):
        return list(map(work, items))
    size = min(len(items) // 16 + 1, 256)
    batches = (items[start : start + size] for start in range(0, len(items), size))
    with ThreadPoolExecutor(4) as pool:
        return [one for done in pool.map(lambda some: [*map(work, some)], batches) for one in done]


def changed(path: Source) -> InputError:
    return InputError(f"{path} changed during the run. Finish writing it, then run again.")
