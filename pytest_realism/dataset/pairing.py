"""Matching each edit with its original."""

from __future__ import annotations

import bisect
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath

from pytest_realism.dataset import video
from pytest_realism.dataset.find import CLIPS, digests, find_files
from pytest_realism.dataset.frame import Frame
from pytest_realism.dataset.spec import DatasetSpec
from pytest_realism.errors import InputError, listed


@dataclass(frozen=True)
class Pairing:
    originals: list[Frame]  # one for each frame, in the frames' order
    unedited: list[str]  # originals that no frame was made from


def pair_frames(frames: list[Frame], spec: DatasetSpec, folder: Path) -> Pairing:
    files = _original_files(spec, folder)
    chosen = pair_names(list(dict.fromkeys(frame.file_name for frame in frames)), list(files))
    used = sorted(set(chosen.values()))
    digest = dict(zip(used, digests([files[name] for name in used]), strict=True))
    clips = {name: video.clip_times(files[name]) for name in used if _is_clip(name)}
    originals = []
    for frame in frames:
        name = chosen[frame.file_name]
        if (frame.time is not None) != (name in clips):
            raise InputError(f"{frame.file_name} and {name}: a clip pairs only with a clip.")
        if frame.time is None:
            originals.append(Frame(name, files[name], digest[name], spec.bit_depth))
        else:
            time = _nearest(clips[name], frame, frame.time)
            originals.append(Frame(f"{name}#t={time:.3f}", files[name], digest[name], time=time))
    return Pairing(originals, sorted(files.keys() - set(used)))


def pair_names(edits: list[str], originals: list[str]) -> dict[str, str]:
    """By relative path without extension, else by a unique stem; an edit may add a suffix."""
    by_path, by_stem = defaultdict(list), defaultdict(list)
    for name in originals:
        by_path[_bare(name)].append(name)
        by_stem[_bare(name).name].append(name)
    chosen, by_stem_alone, orphans = {}, [], []
    for edit in edits:
        for bare in _without_suffixes(_bare(edit)):
            if found := by_path.get(bare) or by_stem.get(bare.name):
                break
        else:
            orphans.append(edit)
            continue
        if len(found) > 1:
            raise InputError(
                f"{edit} could be an edit of {listed(found)}. Give the edits the same "
                "sub-folders as the originals, or leave one out with `exclude`."
            )
        chosen[edit] = found[0]
        if bare not in by_path:
            by_stem_alone.append(edit)
    # On a rig, the same stem under another camera is a different picture.
    paired_by_path = {chosen[edit] for edit in chosen.keys() - set(by_stem_alone)}
    orphans += [edit for edit in by_stem_alone if chosen[edit] in paired_by_path]
    if orphans:
        raise InputError(
            f"No original was found for {listed(sorted(orphans))}. An edit needs its original's "
            f"name (such as {originals[0]}), with any extension or a suffix. Or `exclude` it."
        )
    return chosen


def _original_files(spec: DatasetSpec, folder: Path) -> dict[str, Path]:
    theirs = replace(spec, path=folder, originals=spec.path)
    try:
        return find_files(theirs)[0]
    except InputError:
        # `include` may name the edits' own suffix, which no original has.
        if not spec.include:
            raise
        return find_files(replace(theirs, include=()))[0]


def _bare(name: str) -> PurePosixPath:
    return PurePosixPath(name.casefold()).with_suffix("")


def _without_suffixes(bare: PurePosixPath) -> Iterator[PurePosixPath]:
    """`a_1_foggy_0.02`, then `a_1`. A suffix starts with a letter, so `a_1` never becomes `a`."""
    yield bare
    for cut in reversed(list(re.finditer(r"(?<=[^.])[_. -]+(?=[^\W\d_])", bare.name))):
        yield bare.with_name(bare.name[: cut.start()])


def _is_clip(name: str) -> bool:
    return PurePosixPath(name).suffix.lower() in CLIPS


def _nearest(times: list[float], frame: Frame, time: float) -> float:
    step = times[-1] / max(1, len(times) - 1)
    if time > times[-1] + step:
        raise InputError(
            f"{frame.file_name} runs past the end of its original ({times[-1]:.2f} s), so they "
            "can't be paired by time. Save both at the same speed."
        )
    after = bisect.bisect_left(times, time)
    return min(times[max(0, after - 1) : after + 1], key=lambda other: abs(other - time))
