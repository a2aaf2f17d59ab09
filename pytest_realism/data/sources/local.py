"""Folders and files on this machine's disks."""

from __future__ import annotations

import os
from collections.abc import Callable, Collection, Iterator
from contextlib import nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from pytest_realism.core.errors import InputError
from pytest_realism.data.sources.source import CLUTTER, SMALL, Source

if TYPE_CHECKING:
    _Path = Path
else:
    _Path = type(Path())  # Before Python 3.12, `Path` itself can't be subclassed.


class Local(_Path, Source):
    __slots__ = ()

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle the absolute path, since a cluster's worker has another working folder."""
        return Local, (str(self.absolute()),)

    def resolve(self, strict: bool = False) -> Self:
        """Follow links. Unlike `Path`, raise nothing on a loop or an impossible name."""
        return type(self)(os.path.realpath(str(self).replace("\0", "?")))

    def items(
        self, needed: Collection[str], *, once: bool = False, skip: Source | None = None
    ) -> Iterator[tuple[str, Self]]:
        seen: set[Source] = {skip.resolve()} if skip else set()
        # Each folder comes with those above it. Links come last, so `latest` renames no folder.
        folders, links = [("", self, set(self.resolve().parents))], list[Any]()
        while folders or links:
            prefix, folder, above = folders.pop() if folders else links.pop(0)
            real = folder.resolve()
            if prefix and (real in seen or real in above):
                continue
            seen |= {real} if once else set()
            # Unlike a path, an entry knows its kind without asking the disk again.
            for entry in sorted(os.scandir(folder), key=lambda entry: entry.name):
                if CLUTTER.fullmatch(entry.name):
                    continue
                path, is_link = folder / entry.name, entry.is_symlink()
                kind = path if is_link else entry  # An entry raises on a loop of links.
                if entry.name.startswith("."):  # Nobody asked for these, so none is an error.
                    hidden = filter(os.path.isfile, [path, *path._walk(os.path.isfile)])
                    yield from ((f"{prefix}{file.name_in(folder)}", file) for file in hidden)
                elif kind.is_dir():
                    below = f"{prefix}{entry.name}/", path, {*above, real}
                    (links if is_link else folders).append(below)
                elif kind.is_file():
                    yield prefix + entry.name, path
                elif is_link and path.suffix.lower() in {"", *needed}:
                    raise InputError(f"{path} is a link to nothing. Mend it or remove it.")

    def links(self, *, deep: bool = True) -> Iterator[Self]:
        tops, seen = [self.resolve()], set(self.resolve().parents)
        while tops:
            if (top := tops.pop()) in seen:
                continue
            seen.add(top)
            for link in top._walk(os.path.islink, deep=deep):
                # No file without a suffix is read, such as an environment's `python3.11`.
                if link.suffix[1:2].isalpha() or os.path.isdir(link):  # noqa: PTH112
                    yield link
                    tops += [link.resolve()] if deep else []

    @property
    def is_quick(self) -> bool:
        return self.is_file() and self.stat().st_size < SMALL

    def for_ffmpeg(self) -> nullcontext[str]:
        return nullcontext(str(self))

    def shown(self, base: Path) -> str:
        full, root = (Local(os.path.abspath(path)) for path in (self, base))  # noqa: PTH100
        return full.name_in(root) or full.as_posix()

    def route_from(self, folder: Path) -> str:
        """Return a relative path, or an absolute one if only the disk's root is shared."""
        real, home = self.resolve(), folder.resolve()
        if real.parts[:2] != home.parts[:2]:
            return real.as_posix()
        # Links keep their names if they can, but `..` leaves a link's target and not the link.
        plain, direct = os.path.relpath(self, folder), os.path.relpath(real, home)
        return Path(plain if (home / plain).resolve() == real else direct).as_posix()

    def _walk(self, is_wanted: Callable[[str], bool], *, deep: bool = True) -> Iterator[Self]:
        for folder, folders, files in os.walk(self):
            for name in (*folders, *files):
                if is_wanted(path := f"{folder}/{name}") and not CLUTTER.fullmatch(name):
                    yield type(self)(path)
            folders[:] = [name for name in folders if deep and not CLUTTER.fullmatch(name)]
