"""Treat a file that holds many items (a pack) as a folder, whose items are its members."""

from __future__ import annotations

import errno
import fnmatch
import hashlib
import io
import json
import posixpath
import stat
import threading
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property, lru_cache, partial
from pathlib import Path
from types import SimpleNamespace
from typing import IO, Any, NamedTuple

from pytest_realism.core.errors import InputError, RealismError, first_line
from pytest_realism.core.files import MB, digest_of, is_absolute, read_bytes
from pytest_realism.data.sources import remote
from pytest_realism.data.sources.source import (
    CLUTTER,
    SMALL,
    OwnLabels,
    Ranges,
    Source,
    changed,
    in_threads,
)

MAX_BYTES = 1000 * MB  # of one frame, or one item of a pack
MAX_ITEMS = 2_000_000
_PIECE = 16 * MB  # of a file, for one thread to hash
_READ = 2**18  # It stays in the processor's cache until it is hashed.
_RECENT_BYTES = 8 * MB
_RECENT_ITEMS = 32  # twice the most threads that decode


class Entry(NamedTuple):
    """Where an item is in its pack."""

    size: int
    run: Any  # the part of the pack that holds it, such as a row group
    row: int = 0  # its number in that part
    column: str | None = None  # as `Source.column`
    offset: int | None = None  # where it starts in the file, if it can be read from there
    layout: Any = None  # what else the format needs to read it, such as an array's shape


class Pack:
    """A file or object with many items. Subclasses define `scan`, and `play` or `read`."""

    # The attributes that `scan` sets beside the entries. They are cached as JSON with them.
    remembered: tuple[str, ...] = ("unread",)

    def __init__(self, file: Source) -> None:
        self.file, self.lock, self._digest = file, threading.Lock(), ""
        self.entries: dict[str, Entry] = {}
        self.unread: list[str] = []  # as `Source.unread`
        self.frames: dict[str, str] = {}  # the fingerprints of the items that were taken as frames
        self.in_bulk = True  # whether to download from a store in blocks, or only what is read

    def scan(self) -> Iterable[tuple[str, Entry]]:
        """List the items with their names."""
        raise NotImplementedError

    def play(self, run: Any) -> Iterator[bytes]:
        """Yield in order the bytes of the items in one `run`, such as a row group."""
        raise NotImplementedError

    def read(self, entry: Entry) -> bytes:
        if entry.offset is None:
            return _reel(self, entry.run).item(entry.row)
        return self.read_at(entry.offset, entry.size)

    def labels(self, name: str) -> OwnLabels | None:
        return self.file.labels()  # An array in a shard has the class of its sample.

    def is_array(self, entry: Entry) -> bool:
        return False

    def root(self) -> Member:
        """Scan the pack's items, and return the pack as a folder."""
        self._add(self.scan())
        return Member(self, "")

    def index(self) -> str:
        """Return what `scan` found as text for `recall`, or "" if it is not worth caching."""
        if not self.entries or not (outline := self.outline()):
            return ""
        about = [getattr(self, name) for name in self.remembered]
        text = json.dumps([outline, about, self.entries])
        return digest_of(text) + text

    def recall(self, index: str) -> bool:
        """Take the entries from a cached index. Return False if it is damaged or out of date."""
        if digest_of(index[64:]) != index[:64]:
            return False
        outline, about, entries = json.loads(index[64:])
        vars(self).update(zip(self.remembered, about, strict=True))
        self._add(
            (name, Entry._make([tuple(one) if type(one) is list else one for one in fields]))
            for name, fields in entries.items()
        )
        return bool(self.outline() == outline)

    def outline(self) -> str | None:
        """Return a digest of all the bytes that `scan` depends on."""
        return self.digest()

    def digest(self) -> str:
        """Return the digest of the whole file, or of its tag in a store."""
        with self.lock:
            if not self._digest and self.file.version:
                self._digest = self.file.fingerprint()
            elif not self._digest:
                pieces = [[(at, min(at + _PIECE, self.size))] for at in range(0, self.size, _PIECE)]
                digests = in_threads(self.digest_spans, pieces, [self.file])
                self._digest = digest_of("".join(digests))
        return self._digest

    def digest_spans(self, spans: Iterable[tuple[int, int]]) -> str:
        digest = hashlib.sha256()
        with self.unchanged(), self.file.open("rb") as file:
            for start, end in spans:
                file.seek(start)
                for at in range(start, end, _READ):
                    digest.update(file.read(min(_READ, end - at)))
        return digest.hexdigest()

    def _add(self, found: Iterable[tuple[str, Entry]]) -> None:
        self.entries = {}
        for stated, entry in found:
            name = stated.replace("\\", "/")
            if is_absolute(name) or ".." in name.split("/"):
                raise InputError(f"{self.file} holds {stated}, which climbs out of it. Repack it.")
            name = name and posixpath.normpath(name)
            if self.entries.setdefault(name, entry) is not entry:
                raise InputError(f"{self.file} holds {name} twice. Give each item its own name.")
            self.check_count(len(self.entries))

    def check_count(self, count: int) -> None:
        if count > MAX_ITEMS:
            raise InputError(f"{self.file} is over the limit of {MAX_ITEMS:,} items. Split it.")

    def version(self, name: str) -> str | None:
        """Return an item's `Source.version`. With None, it is cached by its own bytes.

        By default the whole file's digest stands for it, so a repeated check decompresses nothing.
        """
        return f"{self.digest()}\n{name}"

    def fingerprint(self, name: str, content: bytes | None) -> str:
        if content is not None:
            return digest_of(self.version(name) or content)
        if name not in self.frames:
            self.frames[name] = digest_of(self.version(name) or Member(self, name).read_bytes())
        return self.frames[name]

    @contextmanager
    def reading(self) -> Iterator[None]:
        """Turn whatever a format's library raises on a damaged file into an InputError."""
        try:
            yield
        except RealismError:
            raise
        except Exception as error:
            if self.size < 200:
                read_bytes(self.file, "file", 200)  # This names a Git LFS pointer as one.
            raise InputError(
                f"{self.file} can't be read: {first_line(error)} It may be cut short or damaged. "
                "Replace it, or leave it out with `exclude`."
            ) from None

    def stream(self, block: int | None = None) -> IO[bytes]:
        """Open the file without holding a handle, so that its owner may still replace it."""
        block = remote.BLOCK if block is None else block
        return io.BufferedReader(Ranges(self.size, partial(self.read_at, block=block)))

    def read_at(self, start: int, count: int, block: int | None = None) -> bytes:
        block = remote.BLOCK * self.in_bulk if block is None else block
        with self.unchanged():
            return self.file.read_range(start, count, block)

    @contextmanager
    def unchanged(self) -> Iterator[None]:
        """Raise InputError after the block if the file has changed since it was first read."""
        stamp = self._stamp
        yield
        if _stamp_of(self.file) != stamp:
            raise changed(self.file)

    @property
    def size(self) -> int:
        return self._stamp[0]

    @cached_property
    def _stamp(self) -> tuple[int, Any]:
        return _stamp_of(self.file)


def _stamp_of(file: Source) -> tuple[int, Any]:
    status = file.stat()
    return status.st_size, status.st_mtime_ns


class _Reel:
    """Gives random access to the items of a stream that can only be read forwards."""

    def __init__(self, play: Callable[[], Iterator[bytes]]) -> None:
        self._play, self._lock = play, threading.Lock()
        self._items: Iterator[bytes] | None = None
        # Threads ask slightly out of order, so the last items are kept.
        self._recent: dict[int, bytes] = {}
        self._next = self._size = 0

    def item(self, number: int) -> bytes:
        with self._lock:
            items, self._items = self._items, None  # After an error, start again.
            if items is None or number < self._next - len(self._recent):
                items, self._recent, self._next, self._size = self._play(), {}, 0, 0
            while number >= self._next:
                self._size += len(self._recent.setdefault(self._next, next(items)))
                self._next += 1
                while self._size > _RECENT_BYTES and len(self._recent) > _RECENT_ITEMS:
                    self._size -= len(self._recent.pop(self._next - len(self._recent)))
            self._items = items
            return self._recent[number]


@lru_cache(4)
def _reel(pack: Pack, run: Any) -> _Reel:
    return _Reel(lambda: pack.play(run))


@dataclass(frozen=True, slots=True)
class Member(Source):
    """An item or a folder inside a pack. Its path treats the pack as a folder."""

    pack: Pack
    key: str

    def __reduce__(self) -> tuple[Any, ...]:
        """Send a cluster's worker this item's bytes, and not the whole pack."""
        return _received, (self.pack.file, self.key, self.read_bytes(), self.version)

    def __repr__(self) -> str:
        return self._spelt(self.pack.file.as_posix())

    def __lt__(self, other: Any) -> bool:
        return str(self) < str(other)

    def __truediv__(self, name: str) -> Member:
        return Member(self.pack, posixpath.normpath(f"/{self.key}/{name}").lstrip("/"))

    @property
    def parts(self) -> tuple[str, ...]:
        return *self.pack.file.parts, *filter(None, self.key.split("/"))

    @property
    def parent(self) -> Any:
        return Member(self.pack, self.key.rpartition("/")[0]) if self.key else self.pack.file.parent

    @property
    def suffix(self) -> str:
        """The file extension. A row has none, so it gets ".png": frames are decoded by content."""
        return posixpath.splitext(self.key)[1] if self.column is None else ".png"

    @property
    def column(self) -> str | None:
        entry = self.pack.entries.get(self.key)
        return entry.column if entry else None

    @property
    def place(self) -> tuple[Any, ...]:
        entry = self._entry
        if entry.offset is not None and not isinstance(self.pack.file, remote.Remote):
            return ()
        return str(self.pack.file), entry.run, entry.row

    @property
    def unread(self) -> list[str]:
        return self.pack.unread

    @property
    def is_quick(self) -> bool:
        return isinstance(self.pack.file, Path) and 0 < self.stat().st_size < SMALL

    @property
    def is_array(self) -> bool:
        return self.pack.is_array(self._entry)

    @property
    def version(self) -> str | None:
        return self.pack.version(self.key)

    def exists(self) -> bool:
        return not self.key or self.key in self.pack.entries or any(self.items(()))

    def stat(self) -> SimpleNamespace:
        if self.key not in self.pack.entries and self.exists():
            return SimpleNamespace(st_mode=stat.S_IFDIR, st_size=0)
        return SimpleNamespace(
            st_mode=stat.S_IFREG, st_size=self._entry.size, st_mtime_ns=id(self.pack)
        )

    def glob(self, pattern: str) -> Iterator[Member]:
        names = {"".join(name.partition("/")[:2]) for name, _ in self.items(())}
        return (self / name for name in sorted(names) if fnmatch.fnmatchcase(name, pattern))

    def items(
        self, needed: Collection[str], *, once: bool = False, skip: Source | None = None
    ) -> Iterator[tuple[str, Member]]:
        start, inner = f"{self.key}/".lstrip("/"), skip and skip.name_in(self)
        for key in self.pack.entries:
            name = key[len(start) :]
            is_listed = key.startswith(start) and not (inner and name.startswith(f"{inner}/"))
            if is_listed and not any(map(CLUTTER.fullmatch, name.split("/"))):
                yield name, Member(self.pack, key)

    def read_bytes(self) -> bytes:
        entry = self._entry
        with self.pack.reading():
            return self.pack.read(entry)

    def open(self, mode: Any) -> IO[Any]:
        return io.BytesIO(_whole(self))

    def fingerprint(self, content: bytes | None = None) -> str:
        return self.pack.fingerprint(self.key, content)

    def labels(self) -> OwnLabels | None:
        return self.pack.labels(self.key)

    def shown(self, base: Path) -> str:
        return self._spelt(self.pack.file.shown(base))

    def route_from(self, folder: Path) -> str:
        return self._spelt(self.pack.file.route_from(folder))

    def _spelt(self, file: str) -> str:
        return f"{file}/{self.key}" if self.key else file

    @property
    def _entry(self) -> Entry:
        if self.key not in self.pack.entries:
            raise FileNotFoundError(errno.ENOENT, "it does not exist", str(self))
        return self.pack.entries[self.key]


@lru_cache(4)  # A clip, or a pack inside a pack, is opened again and again.
def _whole(member: Member) -> bytes:
    return read_bytes(member, "file", MAX_BYTES)


class _Received(Pack):
    def __init__(self, file: Source, content: bytes, version: str | None) -> None:
        super().__init__(file)
        self._content, self._version = content, version

    def read(self, entry: Entry) -> bytes:
        return self._content

    def version(self, name: str) -> str | None:
        return self._version


def _received(file: Source, key: str, content: bytes, version: str | None) -> Member:
    pack = _Received(file, content, version)
    pack.entries[key] = Entry(len(content), 0)
    return Member(pack, key)
