"""Folders and files at `s3://` and other fsspec addresses."""

from __future__ import annotations

import errno
import fnmatch
import hashlib
import io
import posixpath
import re
import stat
import threading
import uuid
from collections.abc import Collection, Iterator
from concurrent.futures import Executor, Future
from contextlib import suppress
from dataclasses import dataclass, field
from functools import lru_cache
from types import SimpleNamespace
from typing import IO, Any

from pytest_realism.core.errors import InputError, SetupError
from pytest_realism.core.files import ADDRESS
from pytest_realism.data.sources.source import CLUTTER, Ranges, Source
from pytest_realism.data.sources.store import Entry, Refused, Store

BLOCK = 4_000_000
MAX_BLOCKS_KEPT = 64
MAX_PREFETCH = 100_000_000
_SERVES_RANGES: dict[Store, bool] = {}


@dataclass(unsafe_hash=True, slots=True)
class Remote(Source):
    """A file or folder in a remote store. Reading fails if it changed after it was first seen."""

    store: Store
    key: str
    _entry: Entry | None = field(default=None, compare=False)
    _files: dict[str, Entry] | None = field(default=None, compare=False)
    _download: Future[bytes] | None = field(default=None, compare=False)
    _nonce: str = field(default="", compare=False)
    _lock: threading.Lock = field(default_factory=threading.Lock, compare=False)

    @classmethod
    def parse(cls, address: str) -> Remote:
        """Parse an address. Errors never repeat it, since it may hold a secret."""
        match = ADDRESS.match(address)
        assert match is not None
        protocol, rest = match[1].lower(), address[match.end() :]
        place, _, key = rest.partition("/")
        if ":" in protocol or re.search(r"::[\w+.-]+(://|::)", rest):
            raise InputError("Chained addresses (with ::) are not read. Give the store's own.")
        if "@" in place or "?" in rest or re.match(r"[^/:]*:(?!\d+(/|$)).*@", rest):
            raise InputError(
                f"An address at {protocol}:// holds a user, a password or a query, which reports "
                "would repeat. Give the plain address, and the credentials in the environment."
            )
        store = Store(protocol, place)
        if store.is_bucket and not re.fullmatch(r"[A-Za-z0-9$][\w.-]*", place):
            raise InputError(
                f"An address at {protocol}:// must start with a bucket's name, as in "
                f"{protocol}://bucket/frames. The endpoint comes from the environment."
            )
        return cls(store, key.rstrip("/"))

    def __reduce__(self) -> tuple[Any, ...]:
        return Remote, (self.store, self.key, self._entry)

    def __repr__(self) -> str:
        return self.store.address(self.key)

    def __lt__(self, other: Any) -> bool:
        return str(self) < str(other)

    def __truediv__(self, name: str) -> Remote:
        key = posixpath.join(self.key, name)
        if not {".", ".."}.isdisjoint(name.split("/")):
            key = posixpath.normpath(f"/{key}")[1:]
        return Remote(self.store, key.rstrip("/"))

    @property
    def parts(self) -> tuple[str, ...]:
        return self.store.address(""), *filter(None, self.key.split("/"))

    @property
    def parent(self) -> Remote:
        return Remote(self.store, self.key.rpartition("/")[0])

    @property
    def names_host(self) -> bool:
        return not self.store.is_bucket

    @property
    def version(self) -> str | None:
        entry = self._known()
        return entry.tag and f"{self}\n{entry.size}\n{entry.tag}"

    def exists(self) -> bool:
        self._entry = self._entry or self._look_up()
        if self._entry is None and self.store.is_bucket:
            with suppress(PermissionError):  # A key may be good for one folder only.
                if self.store.entry("") is None:
                    advice = "Check its name and the endpoint."
                    raise InputError(f"The bucket {self.parts[0]} does not exist. {advice}")
        return self._entry is not None

    def stat(self) -> SimpleNamespace:
        """Return the kind and size. In place of a time, give a tag that changes with the bytes."""
        entry = self._known()
        mode = stat.S_IFDIR if entry.is_folder else stat.S_IFREG
        self._nonce = self._nonce or entry.tag or uuid.uuid4().hex
        return SimpleNamespace(st_mode=mode, st_size=entry.size or 0, st_mtime_ns=self._nonce)

    def glob(self, pattern: str) -> Iterator[Remote]:
        """Yield the matching children. Like `Path`, yield none if listing is not allowed."""
        with suppress(FileNotFoundError, PermissionError):
            for name, entry in self.store.children(self.key).items():
                if fnmatch.fnmatchcase(name + "/" * entry.is_folder, pattern):
                    yield self._child(name, entry)

    def items(
        self, needed: Collection[str], *, once: bool = False, skip: Source | None = None
    ) -> Iterator[tuple[str, Remote]]:
        skipped = skip and skip.name_in(self)
        for name, entry in self._listing().items():
            parts = [part for part in name.split("/") if part]
            is_skipped = skipped and name.startswith(f"{skipped}/")
            if not is_skipped and not any(map(CLUTTER.fullmatch, parts)):
                yield "/".join(parts), self._child(name, entry)

    def prefetch(self, pool: Executor) -> int:
        """Start downloading the file for the next `read_bytes`, and return its size."""
        size = self._entry and self._entry.size
        if not size or size > MAX_PREFETCH:
            return 0
        self._download = self._download or pool.submit(self._read, 0, size)
        return size

    def read_bytes(self) -> bytes:
        download, self._download = self._download, None
        if download is None or download.cancelled():
            return self._read(0, self._known().size)
        return download.result()

    def open(self, mode: Any) -> IO[Any]:
        status = self.stat()
        if not self._has_ranges():
            return io.BytesIO(_whole(self, status.st_mtime_ns))

        def read(start: int, count: int) -> bytes:
            return self.read_range(start, min(count, BLOCK - start % BLOCK), BLOCK)

        return io.BufferedReader(Ranges(status.st_size, read))

    def read_range(self, start: int, count: int, block: int = 0) -> bytes:
        status = self.stat()
        size, version, end = status.st_size, status.st_mtime_ns, start + count
        if not self._has_ranges():
            return _whole(self, version)[start:end]
        if start >= (end := min(end, size)):
            return b""
        if not block:
            return self._read(start, end)
        with self._lock:  # Threads that read neighbours would each download the same block.
            return b"".join(
                _block(self, version, at, min(at + block, size))[max(0, start - at) : end - at]
                for at in range(start - start % block, end, block)
            )

    def _has_ranges(self) -> bool:
        size = self.stat().st_size
        if size > BLOCK and self.store.is_web and self.store not in _SERVES_RANGES:
            # Some web servers, such as Python's own, answer a range with the whole file.
            _SERVES_RANGES[self.store] = len(self.store.read(self.key, 0, 1)) == 1
        return bool(size) and _SERVES_RANGES.get(self.store, not self.store.is_web)

    def _child(self, name: str, entry: Entry) -> Remote:
        return Remote(self.store, f"{self.key}/{name}" if self.key else name, entry)

    def _known(self) -> Entry:
        if not self.exists() or self._entry is None:
            raise FileNotFoundError(errno.ENOENT, "it does not exist", str(self))
        return self._entry

    def _listing(self) -> dict[str, Entry]:
        if self._files is None:
            self._files = self.store.files(self.key)
        return self._files

    def _look_up(self) -> Entry | None:
        """Find whether this key is a file or a folder. A credential may allow only listing it."""
        if not self.store.is_bucket:
            return self.store.entry(self.key)
        entry = None
        if self.suffix[1:2].isalpha():
            with suppress(Refused):
                entry = self.store.entry(self.key)
        # Some tools mark a folder with an empty object of the same name.
        if not (entry and entry.size):
            with suppress(FileNotFoundError):
                if self._listing():
                    return Entry(is_folder=True)
        return entry or self.store.entry(self.key)

    def _read(self, start: int, end: int | None) -> bytes:
        """Download a range. A failure is a `SetupError`, so that it is not taken for damage."""
        entry = self._known()
        if entry.size == 0:
            return b""
        try:
            content = self.store.read(self.key, start, end) if end else self.store.read(self.key)
            # S3's tag is usually the content's MD5, which saves asking again.
            is_same = hashlib.md5(content, usedforsecurity=False).hexdigest() == entry.tag
            is_same = is_same or self.store.entry(self.key) == entry
        except FileNotFoundError:
            is_same = False
        except Refused as error:
            raise SetupError(str(error)) from None
        if not is_same:
            raise SetupError(
                f"{self} was replaced or removed during the run. Finish writing it, then run "
                "again. Finished work is cached."
            )
        if end and len(content) != end - start:
            raise SetupError(f"The store sent only part of {self}. Run again.")
        return content


# What was read stays in memory for a while, since a clip is opened again for each of its frames.
@lru_cache(MAX_BLOCKS_KEPT)
def _block(file: Remote, _version: str, start: int, end: int) -> bytes:
    return file._read(start, end)


@lru_cache(2)  # a clip and its original
def _whole(file: Remote, _version: str) -> bytes:
    return file.read_bytes()
