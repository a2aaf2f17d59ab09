"""Finding the files that make up a dataset."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from pytest_realism.core.errors import InputError, counted, listed
from pytest_realism.core.files import check_size
from pytest_realism.data import lists
from pytest_realism.data.clips import describe_sequences
from pytest_realism.data.decode import video
from pytest_realism.data.decode.arrays import on_one_scale
from pytest_realism.data.frame import Frame
from pytest_realism.data.globs import matches, tidy_name
from pytest_realism.data.map_names import Content, name_hint
from pytest_realism.data.map_pixels import Look, look_at
from pytest_realism.data.maps import camera_frames
from pytest_realism.data.sampling import evenly_spaced, out_of_step
from pytest_realism.data.sources import (
    MAX_BYTES,
    Source,
    entered,
    in_threads,
    is_packed,
    shards,
    unpacked,
)
from pytest_realism.data.spec import DatasetSpec
from pytest_realism.data.unread import named_as_other_data, only_previews, refuse_unread_majority

IMAGES = {".png", ".jpg", ".jpeg", ".jpe", ".jfif", ".webp", ".tif", ".tiff", ".bmp"}
CLIPS = {".mp4", ".mkv", ".mov", ".m4v", ".webm"}
HDR = {".exr", ".hdr"}
LISTS = {".txt", ".csv", ".tsv"}
_UNREAD = {
    *(".pfm", ".dng", ".cr2", ".nef", ".arw", ".heic", ".heif", ".avif", ".jxl"),
    *(".jp2", ".gif", ".ppm", ".pgm", ".tga", ".dds", ".avi", ".wmv", ".mpg", ".mpeg"),
}
_PICTURES = IMAGES | HDR | CLIPS | _UNREAD
_HIDDEN = re.compile(r"(?:^|/)\.[^./]")
# Columns that hold no camera frames of their own. robomimic's `next_obs` repeats its `obs`.
_OTHER_COLUMN = re.compile(r"(^|/)(next_obs|diffuse|annotation)(/|$)")


@dataclass(frozen=True)
class Found:
    frames: list[Frame]
    notes: list[str]  # what was left out, so that nothing is skipped silently
    evenly: bool = False  # whether the frames of videos are evenly spaced
    kept_from: Source | None = None  # the folder that `realism select` chose these frames from


def find_frames(spec: DatasetSpec, cache_dir: Path | None = None, *, evenly: bool = False) -> Found:
    everything, listing = _candidates(spec, cache_dir)
    files, notes = _camera_files(everything, spec, cache_dir)
    frames, notes = [], listing.notes + notes
    for first in on_one_scale(list(first_frames(files, spec)), cache_dir):
        name, path = first.name, first.source
        if listing.moments and path in listing.moments:
            frames += _listed_moments(first, listing.moments[path], spec.path)
            continue
        if first.time is None:
            frames.append(first)
            continue
        times, is_interlaced = video.clip_index(path, cache_dir)
        if is_interlaced:
            notes.append(f"{name} is interlaced, so each frame is read from its top field alone.")
        numbers = (evenly_spaced if evenly else out_of_step)(len(times), spec.clip_frames)
        chosen = dict.fromkeys(times[n] for n in numbers)  # A frame is named by its millisecond.
        frames += [first.at(time) for time in chosen]
        how = ", evenly spaced as in what was stored for it" if evenly else ""
        notes.append(
            f"{name}: costly checks see {len(chosen)} of {counted(len(times), 'frame')}{how}."
        )
    if spec.sequence:
        notes += describe_sequences([frame.name for frame in frames if frame.time is None])
    return Found(frames, notes, evenly, listing.kept_from)


def _listed_moments(clip: Frame, times: set[float], listing: Source) -> list[Frame]:
    known = video.clip_times(clip.source) if clip.time is not None else []
    if unknown := times - set(known):
        raise InputError(
            f"{listing} lists {clip.name}#t={min(unknown):.3f}, and that file has no frame at that "
            "time. Mend or drop the line."
        )
    return [replace(clip.at(time), alone=True) for time in sorted(times)]


def find_files(
    spec: DatasetSpec, cache_dir: Path | None = None
) -> tuple[dict[str, Source], list[str]]:
    """Return the camera's images and clips in name order, and notes on what was left out."""
    return _camera_files(_candidates(spec, cache_dir)[0], spec, cache_dir)


def _camera_files(
    everything: dict[str, Source], spec: DatasetSpec, cache_dir: Path | None
) -> tuple[dict[str, Source], list[str]]:
    everything = _unpack(everything, spec, cache_dir)
    everything = _unpack(everything, spec, cache_dir)  # An archive may hold arrays.
    hidden = _hidden(everything, spec)
    visible = {name: path for name, path in everything.items() if name not in hidden}
    pictures = {name: path for name, path in visible.items() if path.suffix.lower() in _PICTURES}
    others = {name: path for name, path in visible.items() if name not in pictures}
    chosen = _selected(pictures, spec)
    unseen = [n for n, path in hidden.items() if path.suffix.lower() in _PICTURES]
    unseen = [name for name in unseen if not matches(name, spec.exclude)]
    if not chosen:
        raise InputError(f"No images in {spec.path}: {_why_none(pictures, others, unseen)}.")

    selected, (chosen, column_notes) = len(chosen), _one_column(chosen, spec)
    if only_previews(chosen):
        refuse_unread_majority(chosen, _selected(others, replace(spec, include=())), spec)
    names, notes = camera_frames(
        list(chosen), spec, lambda some: _looks({n: chosen[n] for n in some}, spec, cache_dir)
    )
    frames = {name: chosen[name] for name in names}
    if unread := [name for name, path in frames.items() if path.suffix.lower() in _UNREAD]:
        raise InputError(
            f"{spec.path} holds files in a format that is not read: {listed(unread)}. Convert "
            "them to PNG (tone-mapped, if they are HDR), or `exclude` them."
        )
    refuse_unread_majority(frames, _selected(others, spec), spec)
    notes += column_notes
    if beside := sorted({column for file in frames.values() for column in file.unread}):
        notes.append(f"Not read as frames or as labels: {listed(beside)}.")
    if selected < len(pictures):
        notes.append(
            f"`include` and `exclude` left out {counted(len(pictures) - selected, 'file')}."
        )
    if unseen:
        notes.append(f"Hidden, so left out: {counted(len(unseen), 'image')} ({listed(unseen, 3)}).")
    if others:
        notes.append(f"Not images, so left out: {listed(others, 3)}.")
    return frames, notes


def _unpack(
    files: dict[str, Source], spec: DatasetSpec, cache_dir: Path | None
) -> dict[str, Source]:
    """Replace archives, arrays and tables by what they hold, if no camera frame lies beside them.

    Beside camera frames they are taken for copies or other data, unless they seem to hold more.
    """
    packed = [name for name, file in files.items() if is_packed(name) and file.column is None]
    hidden = _hidden(files, spec) if packed else files
    for name in _selected({n: file for n, file in files.items() if n not in hidden}, spec):
        if files[name].suffix.lower() in _PICTURES and not _is_plainly_no_frame(name):
            return files
    packed = [n for n in packed if n not in hidden and not matches(n, spec.exclude)]
    if not (packed := [name for name in packed if matches(name, spec.include)] or packed):
        return files
    files = dict(files)
    packed = [name for name in packed if not named_as_other_data(name)] or packed
    for name, folder in zip(packed, unpacked([files[n] for n in packed], cache_dir), strict=True):
        inside = {f"{name}/{own}".rstrip("/"): one for own, one in folder.items(())}
        if inside:
            del files[name]
            files |= {tidy_name(own): one for own, one in inside.items()}
    return dict(sorted(files.items()))


def _is_plainly_no_frame(name: str) -> bool:
    hint = name_hint(name)
    return hint is not None and (hint.firm or hint.content is Content.PREVIEW)


def _one_column(files: dict[str, Source], spec: DatasetSpec) -> tuple[dict[str, Source], list[str]]:
    """Drop a table's columns that hold maps. Several camera columns need `include` to choose."""
    columns = {name: file.column for name, file in files.items()}
    distinct = sorted({column for column in columns.values() if column})
    aside = [c for c in distinct if _OTHER_COLUMN.search(c) or _is_plainly_no_frame(f"{c}/0.png")]
    aside = aside if len(aside) < len(distinct) else []
    cameras = [column for column in distinct if column not in aside]
    if len(cameras) > 1 and not spec.include:
        raise InputError(
            f"{spec.path} has several columns of images: {listed(cameras)}. Choose with "
            f'`include`, as in include="{cameras[0]}", or take them all with include="*".'
        )
    notes = [f"Columns that are not camera frames, so left out: {listed(aside)}."] * bool(aside)
    notes += [f"`include` pools the columns {listed(cameras)}."] * (len(cameras) > 1)
    return {name: files[name] for name, column in columns.items() if column not in aside}, notes


def _selected(files: dict[str, Source], spec: DatasetSpec) -> dict[str, Source]:
    return {name: path for name, path in files.items() if is_selected(name, spec)}


def is_selected(name: str, spec: DatasetSpec) -> bool:
    return (not spec.include or matches(name, spec.include)) and not matches(name, spec.exclude)


def _hidden(files: dict[str, Source], spec: DatasetSpec) -> dict[str, Source]:
    """Return the dot-files and the files in dot-folders, unless a list or `include` names them."""
    if spec.path.suffix.lower() in LISTS | _PICTURES and not spec.path.is_dir():
        return {}
    named = tuple(glob for glob in spec.include if _HIDDEN.search(tidy_name(glob)))
    return {n: path for n, path in files.items() if _HIDDEN.search(n) and not matches(n, named)}


def _why_none(pictures: dict[str, Source], others: dict[str, Source], hidden: list[str]) -> str:
    if pictures:
        return f"`include` and `exclude` leave none of its {len(pictures)}, such as {min(pictures)}"
    if hidden:
        return f"all are hidden, such as {hidden[0]}. Name their folder in the path or in `include`"
    needed = "it needs PNG, JPEG, WebP, TIFF, BMP, EXR, HDR, MP4 or MKV files, or image arrays"
    if others:
        return f"{needed}, and holds {listed(others, 3)}. Check the path, or save frames as PNG"
    return f"{needed}. Check the path"


def _looks(files: dict[str, Source], spec: DatasetSpec, cache_dir: Path | None) -> list[Look]:
    # A pass such as `depth.exr` is left out by its name, so that it needs no OpenEXR.
    readable = {
        name: path
        for name, path in files.items()
        if path.suffix.lower() not in (_UNREAD | HDR if name_hint(name) else _UNREAD)
    }
    found = look_at(list(first_frames(readable, spec)), cache_dir)
    looks = dict(zip(readable, found, strict=True))
    return [looks.get(name, Look(Content.UNREADABLE, 0)) for name in files]


def first_frames(files: Mapping[str, Source], spec: DatasetSpec | None = None) -> Iterator[Frame]:
    """Yield a frame for each file. A video gives its first frame, named after the file."""

    bit_depth, pixels = (spec.bit_depth, spec.pixels) if spec else (None, "")

    def first(name: str, file: Source) -> Frame:
        if file.suffix.lower() in CLIPS:
            return Frame(name, file, file.fingerprint(), time=0.0)
        check_size(file, "image", MAX_BYTES)
        stated = "" if file.column is None else pixels
        return Frame(name, file, file.fingerprint(), bit_depth, pixels=stated)

    return iter(in_threads(lambda named: first(*named), list(files.items()), files.values()))


def _candidates(
    spec: DatasetSpec, cache_dir: Path | None
) -> tuple[dict[str, Source], lists.Listing]:
    """Return every file that the dataset's path names, and the `Listing` if it is a list."""
    root, listing = spec.path, lists.Listing()
    try:
        root = next(entered([root], cache_dir))
        if is_packed(root.name) and root.is_file():
            [root] = unpacked([root], cache_dir)
        found: Iterable[tuple[str, Source]]
        if several := shards(root):
            found = [(shard.name, shard) for shard in several]
        elif root.is_dir():
            # Originals that are kept inside the folder of edits are not edits.
            found = root.items(IMAGES | HDR | CLIPS, once=True, skip=spec.originals)
        elif not root.exists():
            raise InputError(f"{root} does not exist. Check the path of the frames.")
        elif root.suffix.lower() in LISTS:
            listing = lists.read_list(root)
            found = listing.files
        else:
            found = [(root.name, root)]
        files: dict[str, Source] = {}
        for name, path in found:
            if files.setdefault(tidy_name(name), path) != path:
                raise InputError(f"Two files in {root} are both spelt {name}. Rename one.")
    except OSError as error:
        raise InputError(f"Can't read {error.filename or root}: {error.strerror}.") from None
    return dict(sorted(files.items())), listing
