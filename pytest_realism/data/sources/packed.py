"""Open the files that hold many frames, by their suffixes."""

from __future__ import annotations

import math
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from pytest_realism.core.cache import feature_store
from pytest_realism.core.errors import InputError
from pytest_realism.core.files import check_size
from pytest_realism.data.sources.archives import Tar, Zip
from pytest_realism.data.sources.arrays import Npy, Npz
from pytest_realism.data.sources.hdf5 import Hdf5
from pytest_realism.data.sources.pack import Member, Pack
from pytest_realism.data.sources.source import Source, in_threads
from pytest_realism.data.sources.tables import Parquet

_KINDS: dict[str, type[Pack]] = {
    **dict.fromkeys(("tar", "tgz", "tar.gz", "tar.bz2", "tar.xz"), Tar),
    **dict.fromkeys(("h5", "hdf5"), Hdf5),
    **{"zip": Zip, "npy": Npy, "npz": Npz, "parquet": Parquet},
}
_SUFFIX = re.compile(rf"\.({'|'.join(map(re.escape, _KINDS))})$", re.IGNORECASE)
_RANGE = re.compile(r"\{(\d{1,9})\.\.(\d{1,9})\}")
_MAX_SHARDS = 100_000
_INDEX = "index/2"  # Raise it whenever a format's `scan` finds something else.


def is_packed(name: str) -> bool:
    """Whether a file of this name is an archive, an array or a table that can be opened."""
    return _SUFFIX.search(name) is not None


def unpacked(files: Sequence[Source], cache_dir: Path | None = None) -> list[Source]:
    """Open archives, arrays and tables as folders, without extracting anything to disk.

    Each file's index is cached under its path, and is used only if the file's bytes still match it.
    """
    for file in files:
        check_size(file, "file", math.inf)
    packs = [_KINDS[_SUFFIX.findall(file.name)[0].lower()](file) for file in files]
    keys = [f"{_INDEX}|{str(pack.file.absolute())!a}|{pack.size}" for pack in packs]
    store = feature_store(cache_dir) if cache_dir else None
    known = dict(zip(packs, store.get_many(keys), strict=True)) if store is not None else {}

    def new_index(pack: Pack) -> str:
        with pack.reading():
            if not (is_known := pack.recall(known.get(pack) or "")):
                pack.root()
            index = "" if is_known or store is None else pack.index()
        pack.in_bulk = not pack.file.version  # Without a tag, it must be read to be identified.
        return index

    indexes = zip(keys, in_threads(new_index, packs, files), strict=True)
    if (fresh := [(key, index) for key, index in indexes if index]) and store is not None:
        store.set_many(fresh)
    return [Member(pack, "") for pack in packs]


def entered(paths: Iterable[Source], cache_dir: Path | None = None) -> Iterator[Source]:
    """Yield the paths, opening the pack for any that leads into one, like `data.zip/images`."""
    folders: dict[Source, Source | None] = {}
    for path in paths:
        file, found = path, path
        for _ in _after_first_pack(path.parts):
            if (file := file.parent) not in folders:
                is_pack = is_packed(file.name) and file.is_file()
                folders[file] = unpacked([file], cache_dir)[0] if is_pack else None
            if folder := folders[file]:
                found = folder / "/".join(path.parts[len(file.parts) :])
        yield found


def _after_first_pack(parts: tuple[str, ...]) -> tuple[str, ...]:
    return next((parts[at + 1 :] for at, part in enumerate(parts) if is_packed(part)), ())


def shards(path: Source) -> list[Source]:
    """Return the files that WebDataset's `shard-{000..127}.tar` names, or none for a plain path."""
    if not is_packed(path.name) or not (span := _RANGE.search(path.name)):
        return []
    if not 0 < len(numbers := range(int(span[1]), int(span[2]) + 1)) <= _MAX_SHARDS:
        raise InputError(f"{path} must name from 1 to {_MAX_SHARDS:,} shards.")
    return [path.parent / path.name.replace(span[0], f"{n:0{len(span[1])}}") for n in numbers]
