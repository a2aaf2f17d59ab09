"""Zip and tar archives, including WebDataset's shards."""

from __future__ import annotations

import io
import struct
import tarfile
import zipfile
from collections.abc import Iterator
from itertools import chain
from typing import Any

from pytest_realism.core.errors import InputError
from pytest_realism.core.files import MB, digest_of
from pytest_realism.data.sources.pack import MAX_BYTES, Entry, Pack
from pytest_realism.data.sources.source import OwnLabels, Source

_ZIP_HEADER = struct.Struct("<26x2H")  # It ends with the lengths of two fields that follow it.


class Zip(Pack):
    def __init__(self, file: Source) -> None:
        super().__init__(file)
        self._versions: dict[str, str] = {}

    def scan(self) -> Iterator[tuple[str, Entry]]:
        archive = zipfile.ZipFile(self.stream(block=0))
        members = sorted(archive.filelist, key=lambda info: info.header_offset)
        ends = [*(info.header_offset for info in members[1:]), archive.start_dir]
        for number, (info, end) in enumerate(zip(members, ends, strict=False)):
            if not info.filename.endswith(("/", "\\")):
                length = min(end - info.header_offset, info.compress_size + MB)
                layout = length, info.compress_size, info.compress_type, info.CRC, info.flag_bits
                yield (
                    info.filename,
                    Entry(info.file_size, 0, number, None, info.header_offset, layout),
                )

    def read(self, entry: Entry) -> bytes:
        info = zipfile.ZipInfo(f"member {entry.row + 1}")
        _, info.compress_size, info.compress_type, info.CRC, flags = entry.layout
        if flags & 1:
            raise InputError(f"{self.file} needs a password. Repack it without one.")
        info.file_size = entry.size
        with zipfile.ZipExtFile(io.BytesIO(self._packed(entry)), "r", info) as member:
            return member.read(entry.size)  # With no size, zipfile would inflate a bomb first.

    def outline(self) -> str | None:
        return self.file.version  # On this machine, a zip's own index is as quick as the cache.

    def version(self, name: str) -> str | None:
        """Identify a member by its packed bytes, which is far quicker than inflating them."""
        if self.file.version:
            return super().version(name)
        if name not in self._versions:
            entry = self.entries[name]
            with self.reading():
                packed = digest_of(self._packed(entry))
            self._versions[name] = f"{packed} {entry.size} {entry.layout[2:]}"
        return self._versions[name]

    def _packed(self, entry: Entry) -> bytes:
        """Return a member's bytes as the file stores them, without the header before them."""
        stored = self.read_at(entry.offset or 0, max(0, entry.layout[0]))
        start = _ZIP_HEADER.size + sum(_ZIP_HEADER.unpack_from(stored))
        return stored[start : start + entry.layout[1]]


class Tar(Pack):
    """A tar archive. A plain one is read at any offset, and a compressed one only forwards."""

    remembered = "_classes", "_is_plain"

    def scan(self) -> Iterator[tuple[str, Entry]]:
        self._classes: dict[str, str] = {}
        with self.unchanged(), self.file.open("rb") as file, tarfile.open(fileobj=file) as archive:
            content: Any = archive.fileobj
            self._is_plain = content is file
            for number, info in enumerate(self._files(archive)):
                if info.name.endswith(".cls") and info.size < 200:  # WebDataset's class label
                    content.seek(info.offset_data)
                    label = content.read(info.size).decode(errors="replace").strip()
                    self._classes[_sample_of(info.name.removeprefix("./"))] = label
                else:
                    offset = info.offset_data if self._is_plain else None
                    yield info.name, Entry(info.size, 0, number, None, offset)
            # tarfile takes a cut or damaged header for the end, so check that only zeros follow.
            content.seek(archive.offset)
            if len(end := content.read(MB)) < tarfile.BLOCKSIZE or any(end):
                raise ValueError("it does not end as a whole tar archive does")

    def outline(self) -> str | None:
        if self.file.version or not self._is_plain:
            return super().outline()
        # Members are hashed one by one, so only the headers and labels between them are left.
        spans = ((one.offset or 0, (one.offset or 0) + one.size) for one in self.entries.values())
        edges = [0, *chain.from_iterable(spans), self.size]
        return self.digest_spans(zip(edges[::2], edges[1::2], strict=True))

    def version(self, name: str) -> str | None:
        return super().version(name) if self.file.version or not self._is_plain else None

    def play(self, run: int) -> Iterator[bytes]:
        with tarfile.open(fileobj=self.stream()) as archive:
            for info in self._files(archive):
                yield archive.extractfile(info).read()  # type: ignore[union-attr]

    def labels(self, name: str) -> OwnLabels | None:
        return OwnLabels(self._classes.get(_sample_of(name))) if self._classes else None

    def _files(self, archive: tarfile.TarFile) -> Iterator[tarfile.TarInfo]:
        for info in (info for info in archive if not info.isdir()):
            if not info.isreg() or info.issparse():
                raise InputError(
                    f"{info.name} in {self.file} is a link or a special file, which is not read. "
                    "Repack it, as with: tar --dereference --hard-dereference"
                )
            if (
                info.size > MAX_BYTES and not self._is_plain
            ):  # Even to skip it, it must be inflated.
                raise InputError(
                    f"{info.name} in {self.file} is over the limit of {MAX_BYTES // MB} MB."
                )
            yield info


def _sample_of(name: str) -> str:
    """Return WebDataset's key for a file: its path up to the first dot of its own name."""
    folder, _, file = name.rpartition("/")
    return f"{folder}/{file.partition('.')[0]}"
