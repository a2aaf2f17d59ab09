"""A dataset under measurement: its frames, scenes, originals and reference, found when needed."""

from __future__ import annotations

import copy
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pytest_realism.compute.features import Features
from pytest_realism.compute.features.extractor import Extractor, Job
from pytest_realism.compute.features.scanning import Footage, Scan, Scanner
from pytest_realism.core.arrays import Floats, Ints
from pytest_realism.core.belief import TAU
from pytest_realism.core.errors import InputError
from pytest_realism.core.files import digest_of
from pytest_realism.core.settings import Settings
from pytest_realism.data.clips import (
    MIN_FRAMES,
    Clip,
    ImageRun,
    PlacedClip,
    find_runs,
    find_videos,
    has_opencv,
    import_opencv,
)
from pytest_realism.data.find import Found, find_frames
from pytest_realism.data.frame import Frame
from pytest_realism.data.labels import Kind, Label, Labels, read_labels
from pytest_realism.data.labels.beside import labels_beside
from pytest_realism.data.labels.own import with_labels
from pytest_realism.data.pairing import Pairing, original_clip, pair_frames
from pytest_realism.data.reach import Reach
from pytest_realism.data.sampling import (
    LARGE_SCENE,
    Sample,
    distinct_keys,
    draw_beside,
    draw_round,
    draw_sample,
    evenly_spaced,
    out_of_step,
)
from pytest_realism.data.scenes import group_scenes, labels_from
from pytest_realism.data.sources import Source, source_at
from pytest_realism.data.spec import ALL, AUTO, DatasetSpec
from pytest_realism.data.survey import Survey
from pytest_realism.evidence.clip_survey import CLIP_SURVEY, ClipSurvey
from pytest_realism.evidence.reference import Reference

MAX_RIDERS = 64  # frames of one clip whose inputs to a model may wait in memory


@dataclass(frozen=True)
class Dataset:
    spec: DatasetSpec
    found: Found
    pairing: Pairing | None
    reference: Reference
    features: Features
    options: Mapping[str, Any]  # by family, where the threshold file has a table for it
    base: Path  # where that file's relative paths start
    priority: Ints | None = None  # for each frame; samples take the highest first
    round_size: int | None = None  # how far a sample of "auto" has grown
    whole: bool = False  # the encoders must see every frame, although no `sample` is stated
    every_frame: bool = False  # even a family with a sample of its own must examine them all
    # What a family keeps from one round to the next, under its name.
    memory: dict[str, Any] = field(default_factory=dict, init=False)
    part_of: Dataset | None = None  # for a group, the whole set
    # In a comparison, what sets it apart from the others: its "method", and maybe "condition".
    distinct: Mapping[str, str] = field(default_factory=dict)
    # If the labels came with the frames and the user named none, each frame's class by its name.
    own_classes: Mapping[str, str] | None = None

    @classmethod
    def open(
        cls,
        spec: DatasetSpec,
        reference: Reference,
        features: Features,
        options: Mapping[str, Any],
        base: Path,
        found: Found | None = None,
    ) -> Dataset:
        cache_dir = features.settings.cache_dir
        found = found or find_frames(spec, cache_dir)
        pairing = pair_frames(found, spec, spec.originals, cache_dir) if spec.originals else None
        if pairing:
            found.notes.extend(f"Originals: {note}" for note in pairing.notes)
        spec, own = with_labels(spec, found.frames, pairing.originals if pairing else found.frames)
        if whole := spec.sample == ALL:
            spec = replace(spec, sample=None)
        dataset = cls(spec, found, pairing, reference, features, options, base)
        return replace(dataset, whole=whole, own_classes=own)

    def respaced(self) -> Dataset | None:
        """Return the dataset with video frames sampled the other way, evenly or unevenly.

        Return None if both ways give the same frames.
        """
        count, videos = self.spec.clip_frames, [p.clip for p in find_videos(self.frames)]
        if all(evenly_spaced(len(clip), count) == out_of_step(len(clip), count) for clip in videos):
            return None
        found = find_frames(self.spec, self.settings.cache_dir, evenly=not self.found.evenly)
        return Dataset.open(
            self.spec, self.reference, self.features, self.options, self.base, found
        )

    def own_path(self, path: str | Source, key: str = "", *needed: str) -> Source:
        """Fill in {method} and {condition} in a path from the threshold file.

        In a comparison, it is an error if the path lacks a placeholder that `needed` names.
        """
        text, values = str(path), {"condition": self.spec.condition, **self.distinct}
        for word in ("method", "condition"):
            mark, value = f"{{{word}}}", values.get(word)
            if mark in text and not value:
                raise InputError(f"{path} holds {mark}, but this run has no {word}. Write it out.")
            if mark not in text and word in needed and word in self.distinct:
                raise InputError(
                    f"Each {word} needs `{key}` of its own. Write {mark} in the path, where its "
                    "name goes."
                )
            text = text.replace(mark, value or "")
        # Paths that were opened already, or are out of the file's reach, came from the caller.
        if isinstance(path, Source) and (text == str(path) or not self.reach.holds(path)):
            return path if text == str(path) else source_at(text)
        return self.reach.labels(source_at(text))

    @property
    def reach(self) -> Reach:
        """The check that every path from the threshold file must pass before it is read."""
        return Reach(self.base, self.settings)

    def rows(self, extractor: Extractor) -> Floats:
        """Return the extractor's row for each sampled frame, using the cache where it can."""
        return self.features.rows(self.frames_at(self.sample.frames), extractor)

    @cached_property
    def condition_reference(self) -> Reference:
        """The reference that has real frames of the claimed condition."""
        return self.reference.for_condition(self.spec.condition)

    @property
    def tau(self) -> float:
        """The score that counts neither for nor against realism, in every source of belief."""
        return float(self.options["belief"].tau) if "belief" in self.options else TAU

    @property
    def frames(self) -> list[Frame]:
        return self.found.frames

    @property
    def settings(self) -> Settings:
        return self.features.settings

    @cached_property
    def survey(self) -> Survey:
        return self.features.survey(self.frames)

    @cached_property
    def originals_survey(self) -> Survey | None:
        return self.features.survey(self.pairing.originals) if self.pairing else None

    @cached_property
    def labels(self) -> Labels | None:
        """The labels that `boxes` names, keyed by the names in `labelled`."""
        sizes = (self.originals_survey or self.survey).sizes.tolist()
        by_name = dict(zip(self.labelled, sizes, strict=True))
        return read_labels(self.spec.boxes, by_name, strict=False) if self.spec.boxes else None

    @cached_property
    def real(self) -> Dataset | None:
        """The team's real frames. Labels of this set's kind are looked for beside them."""
        spec = self.spec
        if self.part_of or not spec.real:
            return self.part_of and self.part_of.real
        named = {"path": spec.real, "boxes": spec.real_boxes, "masks": spec.real_masks}
        keys: dict[str, Any] = {key: self.own_path(own) for key, own in named.items() if own}
        keys |= {"bit_depth": spec.bit_depth, "pixels": spec.pixels}
        keys["include"] = [glob for glob in spec.include if glob == "*"]  # "All are camera frames."
        try:
            stated = DatasetSpec.from_keys(keys, self.base)
            real = Dataset.open(stated, self.reference, self.features, {}, self.base)
        except InputError as error:
            raise InputError(f"In `real`: {error}") from None
        if real.spec.boxes or real.spec.masks or real.spec.classes:
            return real
        found = self.labels_beside(stated.path, *(k for k in ("boxes", "masks") if vars(spec)[k]))
        # Classes that merely came with these frames don't oblige the real ones to have any.
        has_classes = self.own_classes is None or all(frame.folder for frame in real.frames)
        labels: dict[str, Any] = {**found, "classes": spec.classes if has_classes else None}
        return replace(real, spec=replace(real.spec, **labels))

    def labels_beside(self, frames: Source, *keys: str) -> dict[str, Source]:
        """Find labels beside these frames. Frames in the project may only use labels in it."""
        found = labels_beside(frames, keys) if keys else {}
        check = self.reach.labels if self.reach.holds(frames) else lambda path: path
        return {key: check(path) for key, path in found.items()}

    @cached_property
    def labelled(self) -> list[str]:
        """The name under which each frame's labels are stored. An edit uses its original's."""
        return [frame.name for frame in (self.pairing.originals if self.pairing else self.frames)]

    @cached_property
    def classes(self) -> Mapping[str, str]:
        """The class of each name in `labelled`: its own label if it has one, or else its folder."""
        if self.own_classes:
            return {name: self.own_classes[name] for name in self.labelled}
        folders = {
            f.name: f.folder for f in (self.pairing.originals if self.pairing else self.frames)
        }
        if loose := [name for name, folder in folders.items() if not folder]:
            raise InputError(
                f'{loose[0]} is in no sub-folder, so `classes = "folders"` gives it no class. Move '
                "it, or leave it out with `exclude`."
            )
        return folders

    def objects(self, frame: int) -> list[Label]:
        """Return the frame's labelled objects, without crowds and regions to ignore."""
        own = self.labels.objects.get(self.labelled[frame], []) if self.labels else []
        return [label for label in own if label.kind is Kind.OBJECT]

    @cached_property
    def stated_clips(self) -> list[PlacedClip]:
        """The clips that need no guessing: videos, and numbered images if `sequence` is true."""
        clips = find_videos(self.frames)
        for run in find_runs(self.frames) if self.spec.sequence else ():
            clips += run.clips(self.frames, self._breaks(run))
        if clips and not has_opencv():
            import_opencv()  # It raises the error that names the extra, before any model runs.
        return sorted(clips, key=lambda placed: placed.clip.name)

    @cached_property
    def possible_clips(self) -> list[ImageRun]:
        """The numbered images that could be clips, if the user did not set `sequence`."""
        runs = find_runs(self.frames) if self.spec.sequence is None else []
        return [run for run in runs if len(run.places) >= MIN_FRAMES]

    @cached_property
    def clips(self) -> list[PlacedClip]:
        """The stated clips, and the numbered images that are plainly consecutive."""
        clips = list(self.stated_clips)
        for run in self.possible_clips:
            if run.is_consecutive(pictures := self.survey.thumbnails):
                clips += run.clips(self.frames, self._breaks(run), run.cuts(pictures))
        return sorted(clips, key=lambda placed: placed.clip.name)

    @cached_property
    def scanned_clips(self) -> list[PlacedClip]:
        """The clips whose motion is read. Without OpenCV, numbered images count as stills."""
        return self.clips if has_opencv() else []

    def _breaks(self, run: ImageRun) -> list[int]:
        """Return the gaps that `realism select` left. They end a clip, and are not faults."""
        return run.numbered.gaps if (self.part_of or self).found.kept_from else []

    @cached_property
    def footage(self) -> list[Footage]:
        pairing = self.pairing
        return [
            Footage(p.clip, *(original_clip(p, pairing) if pairing else ()))
            for p in self.scanned_clips
        ]

    def scan(
        self, scanners: Sequence[Scanner], cheap: Sequence[Extractor], costly: Sequence[Extractor]
    ) -> None:
        """Decode each clip once, running the scanners and the extractors of its sampled frames."""
        scans = []
        for placed, footage in zip(self.scanned_clips, self.footage, strict=True):
            extractors = [*cheap, *costly] if len(placed.places) <= MAX_RIDERS else cheap
            jobs = (Job((self.frames[place],), extractors) for place in placed.places)
            riders = dict(zip(placed.numbers, jobs, strict=True))
            scans.append(Scan(footage, [CLIP_SURVEY, *scanners], riders))
        self.features.scan(scans)

    def tables(self, scanner: Scanner) -> Iterator[Floats]:
        """Yield a table for each clip, with the scanner's row for every frame of the clip."""
        return (self.features.table(footage, scanner) for footage in self.footage)

    @cached_property
    def clip_surveys(self) -> list[ClipSurvey]:
        return list(map(ClipSurvey.from_table, self.tables(CLIP_SURVEY)))

    @cached_property
    def clips_digest(self) -> str:
        """A digest of all the clips' frames in order, or "" if there are no clips."""
        clips = self.stated_clips  # Stored waivers hold digests that cover no inferred clip.
        return _clips_digest(clips, [placed.clip for placed in clips], self.survey)

    @cached_property
    def original_clips_digest(self) -> str:
        originals = [footage.original for footage in self.footage if footage.original]
        survey = self.originals_survey
        return _clips_digest(self.scanned_clips, originals, survey) if survey else ""

    @cached_property
    def digest(self) -> str:
        """A digest of the frames' and originals' pixels. Names and file formats don't change it."""
        return digest_of("".join(np.sort(self._identities).tolist()))

    @cached_property
    def scenes(self) -> Ints:
        """The scene number of each frame. They are found from the originals, if there are any."""
        survey = self.originals_survey or self.survey
        clips = self.stated_clips  # Inferred clips would change the samples of paid verdicts.
        return group_scenes(self.frames, survey, self.spec.scenes, clips, self.features.scenes)

    @cached_property
    def repeats(self) -> Ints:
        """For each frame, the index of the first frame that it duplicates, or else its own."""
        return self.features.repeats(self.survey)

    @cached_property
    def sample(self) -> Sample:
        """The frames that costly checks see."""
        return self.pick(len(self.frames))

    def pick(self, most: int, large_scene: float = LARGE_SCENE, in_rounds: bool = False) -> Sample:
        """Draw a sample of at most `most` frames.

        `large_scene=1` draws as version 0.1 did, so that its stored verdicts still match.
        """
        stated = self.spec.sample if isinstance(self.spec.sample, int) else most
        size = min(most, stated, len(self.frames))
        if self.round_size and (in_rounds or self.spec.sample == AUTO):
            return draw_round(self.scenes, self._order, self.round_size, size)
        if size == len(self.frames):
            return Sample.whole(self.scenes)
        keys = self._identities if large_scene == 1 else distinct_keys(self._identities)
        return draw_sample(self.scenes, keys, size, self.priority, large_scene)

    def in_round(self, size: int) -> Dataset:
        """Return a copy of this dataset whose sample of "auto" has grown to `size`."""
        _ = self.scenes, self._order
        later = copy.copy(self)
        vars(later).update(round_size=size)
        vars(later).pop("sample", None)
        return later

    def sampled(self, size: int, suspects: Ints | None) -> Dataset:
        """Return a copy of this dataset whose sample is `size` random frames and the suspects."""
        certain = np.zeros(0, int) if suspects is None else suspects
        sample, later = draw_beside(certain, self.scenes, self._order, size), copy.copy(self)
        vars(later).update(sample=sample)
        return later

    @cached_property
    def _order(self) -> Ints:
        return np.argsort(distinct_keys(self._identities), kind="stable")

    @property
    def _identities(self) -> NDArray[Any]:
        """A digest of each frame that starts with its original's, so that edits sort alike."""
        own, theirs = self.survey.pixel_digests, self.originals_survey
        return np.char.add(theirs.pixel_digests, own) if theirs else own

    def frames_at(self, chosen: Ints) -> list[Frame]:
        return [self.frames[index] for index in chosen.tolist()]

    def originals_at(self, chosen: Ints) -> list[Frame]:
        return [self.pairing.originals[index] for index in chosen.tolist()] if self.pairing else []

    @cached_property
    def group_pairings(self) -> dict[str, Pairing]:
        """The pairing of each group, including groups whose originals have no edits at all."""
        rule = self.spec.groups
        if rule is None or self.pairing is None:
            return {}
        return self.pairing.groups(rule, labels_from(rule, self.frames, "groups"))

    def groups(self) -> dict[str, Dataset]:
        """Split the frames by the `groups` rule, and return a dataset for each group."""
        rule = self.spec.groups
        if rule is None:
            return {}
        labels = np.array(labels_from(rule, self.frames, "groups"))
        groups = {}
        for name in np.unique(labels).tolist():
            chosen = np.flatnonzero(labels == name)
            pairing = self.group_pairings.get(name)
            found = Found(self.frames_at(chosen), [])
            groups[name] = replace(self, found=found, pairing=pairing, priority=None, part_of=self)
        return groups


def _clips_digest(placed: list[PlacedClip], clips: list[Clip], survey: Survey) -> str:
    parts = [
        clip.files[0].file_digest if clip.times else "".join(survey.pixel_digests[at.places])
        for at, clip in zip(placed, clips, strict=True)
    ]
    return digest_of("|".join(sorted(parts))) if parts else ""
