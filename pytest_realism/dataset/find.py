"""Which files make up a dataset."""

from __future__ import annotations

import fnmatch
import re
import unicodedata
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import islice
from pathlib import Path, PurePosixPath

from pytest_realism.dataset import lists, video
from pytest_realism.dataset.decode import MOST_BYTES
from pytest_realism.dataset.frame import Frame
from pytest_realism.dataset.spec import DatasetSpec
from pytest_realism.errors import InputError, counted, listed
from pytest_realism.files import check_size, digest_file

IMAGES = {".png", ".jpg", ".jpeg", ".jpe", ".jfif", ".webp", ".tif", ".tiff", ".bmp"}
CLIPS = {".mp4", ".mkv", ".mov", ".m4v", ".webm"}
_UNREAD = {
    *(".exr", ".hdr", ".pfm", ".dng", ".cr2", ".nef", ".arw", ".heic", ".heif", ".avif", ".jxl"),
    *(".jp2", ".gif", ".ppm", ".pgm", ".tga", ".dds", ".avi", ".wmv", ".mpg", ".mpeg"),
}
_CLUTTER = {"__macosx", "@eadir", "$recycle.bin", "thumbs.db", "desktop.ini", "__pycache__"}
_MAP_FOLDERS = r"seg|masks?|labels?|instances?|normals|flow"
_MAP_WORDS = r"depths?|disparity|semantics?|semseg|segmentation|labelids|instanceids|optical_?flow"
# A folder or a word in a name that marks a simulator's other outputs, as in `0001_depth.png`.
_MAP = re.compile(
    rf"(?:^|/)({_MAP_FOLDERS})/|[_.-]({_MAP_FOLDERS})\.\w+$"
    rf"|(?<![a-z])({_MAP_WORDS})(?![a-z]|[_ -]of)"
)


@dataclass(frozen=True)
class Found:
    frames: list[Frame]
    notes: list[str]  # what was left out, so that nothing is skipped silently


def find_frames(spec: DatasetSpec) -> Found:
    files, notes = find_files(spec)
    frames = []
    for (name, path), digest in zip(files.items(), digests(list(files.values())), strict=True):
        if path.suffix.lower() not in CLIPS:
            frames.append(Frame(name, path, digest, spec.bit_depth))
            continue
        times = video.clip_times(path)
        chosen = video.evenly(times, spec.clip_frames)
        frames += [Frame(f"{name}#t={time:.3f}", path, digest, time=time) for time in chosen]
        notes.append(f"{name}: {len(chosen)} of {counted(len(times), 'frame')}, evenly spaced.")
    return Found(frames, notes)


def find_files(spec: DatasetSpec) -> tuple[dict[str, Path], list[str]]:
    """The image and video files by name, in name order, and notes on what was left out."""
    everything = _candidates(spec)
    pictures = {
        name: path
        for name, path in sorted(everything.items())
        if path.suffix.lower() in IMAGES | CLIPS | _UNREAD
    }
    chosen = {
        name: path
        for name, path in pictures.items()
        if (not spec.include or matches(name, spec.include)) and not matches(name, spec.exclude)
    }
    if not chosen:
        why = (
            f"`include` and `exclude` leave none of its {len(pictures)}, such as {min(pictures)}"
            if pictures
            else "it needs PNG, JPEG, WebP, TIFF, BMP, MP4 or MKV files. Check the path"
        )
        raise InputError(f"No images in {spec.path}: {why}.")
    if not spec.include:
        _refuse_maps(spec.path, chosen)
    if unread := [name for name, path in chosen.items() if path.suffix.lower() in _UNREAD]:
        raise InputError(
            f"{spec.path} holds files in a format that is not read: {listed(unread)}. Convert "
            "them to PNG (tone-mapped, if they are HDR such as EXR), or `exclude` them."
        )
    notes = []
    if len(chosen) < len(pictures):
        notes.append(
            f"`include` and `exclude` left out {counted(len(pictures) - len(chosen), 'file')}."
        )
    if others := sorted(everything.keys() - pictures.keys()):
        notes.append(f"Not images, so left out: {listed(others, 3)}.")
    return chosen, notes


def matches(name: str, globs: tuple[str, ...]) -> bool:
    """A glob may name a whole path, a file in any folder, or a folder at any depth."""
    for typed in globs:
        glob = tidy_name(typed).lower().replace("**/", "").strip("/")
        forms = (glob, f"*/{glob}", f"{glob}/*", f"*/{glob}/*")
        if any(fnmatch.fnmatchcase(name.lower(), form) for form in forms):
            return True
        if "/**/" in typed and matches(name, (typed.replace("/**/", "/*"),)):
            return True
    return False


def tidy_name(name: str) -> str:
    """One spelling on every system: macOS decomposes accents, and Windows uses backslashes."""
    readable = name.encode(errors="backslashreplace").decode().replace("\\udc", "%")
    return unicodedata.normalize("NFC", readable.replace("\\", "/")).removeprefix("./")


def digests(paths: list[Path]) -> Iterator[str]:
    remaining = iter(paths)
    with ThreadPoolExecutor(4) as pool:
        while block := list(islice(remaining, 256)):
            yield from pool.map(_digest, block)


def _digest(path: Path) -> str:
    if path.suffix.lower() not in CLIPS:
        check_size(path, "image", MOST_BYTES)
    return digest_file(path)


def _candidates(spec: DatasetSpec) -> dict[str, Path]:
    root = spec.path
    try:
        if root.is_dir():
            # Originals kept inside the folder of edits are not edits.
            beside = {spec.originals.resolve()} if spec.originals else set()
            found = _walk(root, "", {root.resolve(), *beside})
        elif not root.exists():
            raise InputError(f"{root} does not exist. Check the path of the frames.")
        elif root.suffix.lower() in (".txt", ".csv", ".tsv"):
            found = lists.listed_files(root)
        else:
            found = iter([(root.name, root)])
        files: dict[str, Path] = {}
        for name, path in found:
            if files.setdefault(tidy_name(name), path) != path:
                raise InputError(f"Two files in {root} are both spelt {name}. Rename one.")
    except OSError as error:
        raise InputError(f"Can't read {error.filename or root}: {error.strerror}.") from None
    return files


def _walk(root: Path, prefix: str, seen: set[Path]) -> Iterator[tuple[str, Path]]:
    """Each folder once. Links come last, so that a `latest` link doesn't rename its target."""
    folders, links = [(prefix, root)], list[tuple[str, Path]]()
    while folders or links:
        prefix, folder = folders.pop() if folders else links.pop(0)
        if prefix:
            if folder.resolve() in seen:
                continue
            seen.add(folder.resolve())
        for entry in sorted(folder.iterdir()):
            if entry.name.startswith(".") or entry.name.lower() in _CLUTTER:
                continue
            if entry.is_dir():
                if not entry.is_symlink():
                    folders.append((f"{prefix}{entry.name}/", entry))
                elif entry.resolve() not in root.resolve().parents:
                    links.append((f"{prefix}{entry.name}/", entry))
            elif entry.is_file():
                yield prefix + entry.name, entry
            elif entry.is_symlink() and entry.suffix.lower() in {"", *IMAGES, *CLIPS}:
                raise InputError(f"{entry} is a link to nothing. Mend it or remove it.")


def _refuse_maps(root: Path, files: dict[str, Path]) -> None:
    own_name = f"{root.name}/" if re.fullmatch(_MAP_WORDS, root.name.lower()) else ""
    maps = {name: hit for name in files if (hit := _MAP.search((own_name + name).lower()))}
    if not maps:
        return
    kinds = Counter(hit.group(hit.lastindex or 0) for hit in maps.values())
    rest = [name for name in files if name not in maps]
    folder = str(PurePosixPath(rest[0]).parent) if rest else "."
    advice = f'include="{folder}/*"' if folder != "." else f'exclude="*{min(kinds)}*"'
    raise InputError(
        f"{root} holds what look like depth or label maps ("
        f"{listed(f'{kind}: {count}' for kind, count in kinds.items())}; such as {min(maps)}) and "
        f"{counted(len(rest), 'other image')}. They are never pooled with camera frames: choose "
        f'with {advice}, or with include="*" if all are camera frames.'
    )
