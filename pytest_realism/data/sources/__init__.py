"""Read inputs from disks, stores, archives and memory, all through one `Source` interface."""

from __future__ import annotations

import os
from collections import Counter, deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, TypeVar

from pytest_realism.core.files import PathLike, digest_file, is_absolute, is_address, path_from
from pytest_realism.data.sources.local import Local
from pytest_realism.data.sources.memory import Memory
from pytest_realism.data.sources.pack import MAX_BYTES, Member
from pytest_realism.data.sources.packed import entered, is_packed, shards, unpacked
from pytest_realism.data.sources.remote import Remote
from pytest_realism.data.sources.source import OwnLabels, Source, changed, in_threads

__all__ = [
    "MAX_BYTES",
    "OwnLabels",
    "Source",
    "changed",
    "content_digests",
    "entered",
    "in_memory",
    "in_threads",
    "is_packed",
    "look_up",
    "read_ahead",
    "reading_order",
    "shards",
    "source_at",
    "unpacked",
]

T = TypeVar("T")
READERS = 16
MAX_FILES_AHEAD = 64
MAX_BYTES_AHEAD = 128_000_000


def source_at(typed: PathLike | Source, base: Path | Source = Path()) -> Source:
    """Return the source that a path or an address names. A relative path starts at `base`."""
    if isinstance(typed, Source):
        return typed
    text = os.fspath(typed)
    if is_address(posix := text.replace("\\", "/")):
        return Remote.parse(posix)
    if isinstance(base, Path):
        return Local(path_from(base, text))
    return source_at(text) if is_absolute(posix) else base / posix


def in_memory(frames: Any, name: str = "<memory>") -> Source:
    """Return a sequence, a mapping or a dataset of pictures as a folder."""
    return Memory(frames, name).root()


def reading_order(items: Iterable[T], files_of: Callable[[T], Iterable[Source]]) -> list[T]:
    """Sort the items so that a file that can only be read forwards is read once."""
    _expect(items := list(items), files_of)
    return sorted(items, key=lambda item: max((file.place for file in files_of(item)), default=()))


def _expect(items: list[T], files_of: Callable[[T], Iterable[Any]]) -> None:
    """Tell each pack whether most of its frames are about to be read, or only a sample."""
    files = (file for item in items for file in files_of(item))
    for pack, count in Counter(file.pack for file in files if isinstance(file, Member)).items():
        pack.in_bulk = 2 * count > len(pack.frames)


def look_up(files: Iterable[Source]) -> None:
    """Look up remote files in parallel, so that later calls to `stat` need no request."""
    remote = [file for file in files if isinstance(file, Remote)]
    with ThreadPoolExecutor(READERS) as pool:
        for start in range(0, len(remote), 256):
            list(pool.map(Remote.exists, remote[start : start + 256]))


def content_digests(files: Iterable[Source]) -> dict[Source, str]:
    """Download and digest the files that are otherwise identified only by a store's tag."""
    tagged = {file: None for file in files if file.version}
    with ThreadPoolExecutor(READERS) as pool:
        return dict(zip(tagged, pool.map(digest_file, tagged), strict=True))


def read_ahead(
    items: Iterable[T], files_of: Callable[[T], Iterable[Any]] = lambda file: [file]
) -> Generator[T, None, None]:
    """Yield the same items, while the remote files of the next ones are downloaded into memory."""
    _expect(items := list(items), files_of)
    window, held = deque[tuple[T, int]](), 0
    pool = ThreadPoolExecutor(READERS, thread_name_prefix="realism-download")
    try:
        for item in items:
            size = sum(f.prefetch(pool) for f in files_of(item) if isinstance(f, Remote))
            window.append((item, size))
            held += size
            while window and (not held or held > MAX_BYTES_AHEAD or len(window) > MAX_FILES_AHEAD):
                first, size = window.popleft()
                held -= size
                yield first
        yield from (item for item, _ in window)
    except BaseException:
        pool.shutdown(wait=False, cancel_futures=True)
        raise
    pool.shutdown(wait=False)  # The last items were handed out, but may not have been read yet.
