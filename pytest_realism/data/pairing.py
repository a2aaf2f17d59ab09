"""Match each edited frame with its original."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path, PurePosixPath

import numpy as np

from pytest_realism.core.arrays import Floats
from pytest_realism.core.errors import InputError, counted, listed
from pytest_realism.data.clips import Clip, PlacedClip
from pytest_realism.data.decode import video
from pytest_realism.data.decode.arrays import on_one_scale
from pytest_realism.data.find import CLIPS, Found, find_files, first_frames
from pytest_realism.data.frame import Frame
from pytest_realism.data.scenes import labels_of
from pytest_realism.data.sources import Source
from pytest_realism.data.spec import DatasetSpec

_CLOCK_SLACK = 0.002  # Times are rounded to milliseconds.
_MAX_REACH = 0.5  # seconds of the original, on either side, that one edited frame can stand for


@dataclass(frozen=True)
class Pairing:
    originals: list[Frame]  # one for each frame, in the frames' order
    spans: list[float]  # for each frame, the share of the original that its file covers
    unedited: list[str]  # originals that no frame was made from
    notes: tuple[str, ...] = ()  # what was left out of the originals
    files: dict[str, Source] = field(default_factory=dict)  # every original, by name

    @property
    def covered(self) -> dict[str, float]:
        """The share of each original file that has an edit. It is 0 or 1 except for clips."""
        shares = dict.fromkeys(self.unedited, 0.0)
        for original, span in zip(self.originals, self.spans, strict=True):
            shares[original.file_name] = max(span, shares.get(original.file_name, 0.0))
        return shares

    @property
    def coverage(self) -> float:
        shares = self.covered
        return sum(shares.values()) / len(shares)

    def subset(self, chosen: Iterable[int]) -> Pairing:
        places = list(chosen)
        originals, spans = [self.originals[i] for i in places], [self.spans[i] for i in places]
        return replace(self, originals=originals, spans=spans)

    def groups(self, rule: str, labels: list[str]) -> dict[str, Pairing]:
        """Split the pairing by the frames' group labels. A group may have originals but no edit.

        The rule also sorts the originals into pools. Groups that edit the same originals, such as
        light and dense fog, are each expected to cover the whole pool. Groups that divide a pool
        are expected to cover their own part, and whatever none of them edited.
        """
        names = list(self.covered)
        pool_of = dict(zip(names, labels_of(rule, names, "groups"), strict=True))
        members = defaultdict(list)
        for index, label in enumerate(labels):
            members[label].append(index)
        edited = {g: {self.originals[i].file_name for i in its} for g, its in members.items()}
        editors = Counter(name for its in edited.values() for name in its)
        shared = {pool_of[name] for name, count in editors.items() if count > 1}
        owed = defaultdict(set)
        for name, pool in pool_of.items():
            if pool in shared or name not in editors:
                owed[pool].add(name)
        groups = {}
        for group, own in edited.items():
            due = {name for pool in {pool_of[name] for name in own} for name in owed[pool]}
            groups[group] = replace(self.subset(members[group]), unedited=sorted(due - own))
        for pool in owed.keys() - {pool_of[name] for name in editors} - {""}:
            groups.setdefault(pool, Pairing([], [], sorted(owed[pool])))
        return dict(sorted(groups.items()))


def pair_frames(
    found: Found, spec: DatasetSpec, folder: Source, cache_dir: Path | None = None
) -> Pairing:
    frames = found.frames
    files, notes = _original_files(spec, folder, cache_dir)
    edits = {frame.file_name: frame for frame in frames}
    chosen = pair_names(list(edits), list(files))
    used = sorted(set(chosen.values()))
    read = list(first_frames({n: files[n] for n in used}, spec))
    first = {f.name: f for f in on_one_scale(read, cache_dir)}
    moments, spans = {}, dict.fromkeys(edits, 1.0)
    for edit, name in chosen.items():
        if (edits[edit].time is not None) != _is_clip(name):
            raise InputError(f"{edit} and {name}: a clip pairs only with a clip.")
        if _is_clip(name):
            own, theirs = (
                video.clip_times(p, cache_dir) for p in (edits[edit].source, files[name])
            )
            moments[edit], spans[edit] = _align(edit, own, theirs)
    originals = []
    for frame in frames:
        time, file = frame.time, first[chosen[frame.file_name]]
        originals.append(file if time is None else file.at(moments[frame.file_name][time]))
    unedited = sorted(files.keys() - set(used))
    if unedited and found.kept_from:
        # An edit that `realism select` dropped did exist, so its original is not unedited.
        everything: dict[str, Source] = {}
        with suppress(InputError):  # The folder may hold more than frames, and then all are owed.
            everything = find_files(replace(spec, path=found.kept_from), cache_dir)[0]
        if dropped := set(unedited) & set(_match(list(everything), list(files))[0].values()):
            unedited = sorted(set(unedited) - dropped)
            notes.append(f"The list leaves out the edits of {counted(len(dropped), 'original')}.")
    covered = [spans[frame.file_name] for frame in frames]
    return Pairing(originals, covered, unedited, tuple(notes), files)


def original_clip(placed: PlacedClip, pairing: Pairing) -> tuple[Clip, list[int]]:
    """Return the clip that this one was edited from, and its frame number for each edited frame."""
    clip, originals = placed.clip, tuple(pairing.originals[place] for place in placed.places)
    if clip.times is None:
        return Clip(clip.name, originals), placed.numbers
    theirs = video.clip_times(originals[0].source)
    original = Clip(originals[0].file_name, originals[:1], theirs)
    moments = _align(clip.name, list(clip.times), theirs)[0]
    return original, [original.number_at(moments[time]) for time in clip.times]


def pair_names(edits: list[str], originals: list[str]) -> dict[str, str]:
    """Return each edit's original. Raise InputError if an edit has none, or could have several."""
    chosen, problems = _match(edits, originals)
    if problems:
        raise InputError(problems[0])
    return chosen


def _match(edits: list[str], originals: list[str]) -> tuple[dict[str, str], list[str]]:
    """Pair edits with originals by path or stem, ignoring suffixes. Also list any problems."""
    by_path, by_stem = defaultdict(list), defaultdict(list)
    for name in originals:
        by_path[_bare(name)].append(name)
        by_stem[_bare(name).name].append(name)
    # On a rig, the same stem under another camera is a different picture.
    is_rig = len(by_stem) < len(by_path)
    cameras = {bare.parent.parts for bare in by_path} if is_rig else set()
    chosen, by_stem_alone, orphans, problems = {}, [], [], []
    for edit in edits:
        path = _bare(edit)
        folders = (path.parent.parts[start:] for start in range(len(path.parent.parts)))
        camera = next((folder for folder in folders if folder in cameras), ())
        for bare in _without_suffixes(PurePosixPath(*camera, path.name) if camera else path):
            if found := by_path.get(bare) or (None if camera else by_stem.get(bare.name)):
                break
        else:
            orphans.append(edit)
            continue
        if len(found) > 1:
            problems.append(
                f"{edit} could be an edit of {listed(found)}. Give the edits the same "
                "sub-folders as the originals, or leave one out with `exclude`."
            )
            continue
        chosen[edit] = found[0]
        if bare not in by_path:
            by_stem_alone.append(edit)
    paired_by_path = {chosen[edit] for edit in chosen.keys() - set(by_stem_alone)}
    orphans += [edit for edit in by_stem_alone if chosen[edit] in paired_by_path]
    if orphans:
        problems.append(
            f"No original was found for {listed(sorted(orphans))}. An edit needs its original's "
            f"name (such as {originals[0]}), with any extension or a suffix. Or `exclude` it."
        )
    return chosen, problems


def _original_files(
    spec: DatasetSpec, folder: Source, cache_dir: Path | None
) -> tuple[dict[str, Source], list[str]]:
    theirs = replace(spec, path=folder, originals=spec.path)
    try:
        return find_files(theirs, cache_dir)
    except InputError:
        # `include` may name the edits' own suffix, which no original has.
        if not spec.include:
            raise
        return find_files(replace(theirs, include=()), cache_dir)


def _bare(name: str) -> PurePosixPath:
    return PurePosixPath(name.casefold()).with_suffix("")


def _without_suffixes(bare: PurePosixPath) -> Iterator[PurePosixPath]:
    """Yield the name with ever fewer suffixes that start with a letter: `a_1_fog`, then `a_1`."""
    yield bare
    for cut in reversed(list(re.finditer(r"(?<=[^.])[_. -]+(?=[^\W\d_])", bare.name))):
        yield bare.with_name(bare.name[: cut.start()])


def _is_clip(name: str) -> bool:
    return PurePosixPath(name).suffix.lower() in CLIPS


def _align(edit: str, own: list[float], theirs: list[float]) -> tuple[dict[float, float], float]:
    """Map an edited clip's times to its original's. Also return the share of it that was edited."""
    if len(own) == len(theirs):  # Editors work frame by frame, and often save at their own rate.
        return dict(zip(own, theirs, strict=True)), 1.0
    their_step = _step(theirs) or _step(own)
    own_step = _step(own) or their_step
    if own[-1] > theirs[-1] + max(min(own_step, _MAX_REACH), their_step) + _CLOCK_SLACK:
        raise InputError(
            f"{edit} runs past the end of its original ({own[-1]:.2f} s against {theirs[-1]:.2f} "
            "s), so they can't be paired. Save it at the same speed, and no longer."
        )
    # An edit at a lower frame rate skips frames evenly. Only a wider gap counts as unedited.
    is_slower = own_step > their_step + _CLOCK_SLACK
    reach = min(1.5 * own_step, _MAX_REACH + _CLOCK_SLACK) if is_slower else 0.75 * their_step
    edited = np.abs(_nearest(own, theirs) - theirs) <= reach
    return dict(zip(own, _nearest(theirs, own).tolist(), strict=True)), float(edited.mean())


def _step(times: list[float]) -> float:
    return float(np.median(np.diff(times))) if len(times) > 1 else 0.0


def _nearest(times: list[float], wanted: list[float]) -> Floats:
    """Return the nearest of the sorted `times` to each wanted time. The earlier wins a tie."""
    known, after = np.array(times), np.searchsorted(times, wanted)
    earlier, later = known[np.maximum(after - 1, 0)], known[np.minimum(after, len(times) - 1)]
    return np.where(np.abs(earlier - wanted) <= np.abs(later - wanted), earlier, later)
