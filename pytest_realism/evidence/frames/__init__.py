"""The `frames.*` metrics: counts, blank frames and repeats, which need no model."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import replace
from functools import partial

import numpy as np

from pytest_realism.compute.features import Features
from pytest_realism.core import stats
from pytest_realism.core.arrays import Flags
from pytest_realism.core.errors import counted, listed
from pytest_realism.core.finding import Advice
from pytest_realism.data.sampling import Sample
from pytest_realism.data.survey import Survey
from pytest_realism.evidence.dataset import Dataset
from pytest_realism.evidence.evidence import ClipProperty, Evidence, Flag
from pytest_realism.evidence.family import Family, NoOptions
from pytest_realism.evidence.fitting import FitOptions, Fitted, RatedSet, TrainingSet
from pytest_realism.evidence.frames.clips import find_clip_repeats
from pytest_realism.evidence.frames.inventory import PART, RATED_PART, Inventory
from pytest_realism.evidence.metric import Metric
from pytest_realism.evidence.reference import NO_CONDITION

COUNT = Metric(
    "frames.count",
    "higher",
    "number of frames",
    bounds=(1.0, math.inf),
    advice=Advice(
        "There are too few frames.",
        "Add frames, or check `path`, `include` and `exclude`.",
        "few_frames",
    ),
    question="intact",
)
SCENES = Metric(
    "frames.scenes",
    "higher",
    "number of independent scenes",
    bounds=COUNT.bounds,
    advice=Advice(
        "The frames show too few different scenes.",
        "Add other places or drives. More frames of the same ones don't count.",
        "few_places",
    ),
    question="intact",
)
DEFECTIVE = Metric.share(
    "frames.defective",
    "lower",
    "share of frames that are blank, near-black, blown out or hold NaN",
    guard=0.05,
    advice=Advice(
        "Some frames are blank, black or blown out, or hold NaN or infinite pixels.",
        "Check exposure and capture, then make those frames again or drop them.",
        "defective",
    ),
    question="intact",
)
DUPLICATED = Metric.share(
    "frames.duplicated",
    "lower",
    "share of frames that repeat another frame",
    guard=0.25,
    advice=Advice(
        "Some frames repeat others.",
        "Drop the copies, and check for a stalled capture or a reused seed.",
        "duplicated",
    ),
    question="intact",
)
LEAKED = Metric.share(
    "frames.leaked",
    "lower",
    "share of frames that are copies of reference images",
    advice=Advice(
        "Some frames are copies of the real images that they are compared with.",
        "Drop them, or fit the reference without them.",
        "leaked",
    ),
    question="intact",
)
REPEAT = Flag("duplicated", when="it repeats another frame of the set")
LEAK = Flag(
    "leaked", only_with=(LEAKED.name,), when="it is a copy of one of the reference's images"
)
BROKEN = ClipProperty("defective", "defective frames", 0.5, 0, "Check exposure and capture.")

# In grey levels. Even a real night has lamps, so its highlights stay above MIN_HIGHLIGHT.
MIN_HIGHLIGHT = 24.0
SHARE_OF_DIMMEST = 0.4
MIN_SPREAD = 2.0
MAX_WHITE = 0.7
MIN_SUBJECT_SPREAD = 8.0


class Frames(Family[NoOptions]):
    name = "frames"
    metrics = (COUNT, SCENES, DEFECTIVE, DUPLICATED, LEAKED)

    def measure(
        self, dataset: Dataset, options: NoOptions, inputs: Mapping[str, Evidence]
    ) -> Evidence:
        inventory = dataset.reference.model(PART, Inventory.from_part)
        lit = dataset.condition_reference.model(PART, Inventory.from_part)
        dimmest = lit.dimmest.get(dataset.spec.condition or NO_CONDITION, 0.0) if lit else 0.0

        def look(survey: Survey, repeats: Flags) -> dict[Flag, Flags]:
            leaked = inventory.holds(survey) if inventory else np.zeros(len(repeats), bool)
            return {**find_defects(survey, dimmest), REPEAT: repeats, LEAK: leaked}

        places = np.arange(len(dataset.frames))
        own = look(dataset.survey, dataset.repeats != places)
        # A clip counts with all its frames, of which the dataset may hold only some.
        in_clips, is_still = [], np.ones(len(places), bool)
        repeats = find_clip_repeats(dataset) if dataset.scanned_clips else []
        for placed, clip, again in zip(
            dataset.scanned_clips, dataset.clip_surveys, repeats, strict=True
        ):
            found, rows = look(clip.survey, again), clip.numbers.searchsorted(placed.numbers)
            own[REPEAT][placed.places] = again[rows]
            for flag, hits in found.items():
                hits[rows] = own[flag][placed.places]
            in_clips.append(found)
            is_still[placed.places] = False
        every = {f: np.concatenate([own[f][is_still], *(c[f] for c in in_clips)]) for f in own}
        sizes = zip(dataset.scanned_clips, dataset.clip_surveys, strict=True)
        clip_scenes = (np.full(len(clip), dataset.scenes[at.places[0]]) for at, clip in sizes)
        scenes = np.concatenate([dataset.scenes[is_still], *clip_scenes])

        evidence, count = Evidence(Sample.whole(dataset.scenes)), len(scenes)
        rated = dataset.reference.model(RATED_PART, Inventory.from_part)
        others = [its for its in (rated, inventory and inventory.synthetic) if its]
        evidence.fitted_on = np.any([own[LEAK], *(o.holds(dataset.survey) for o in others)], axis=0)
        evidence.metrics[COUNT.name] = stats.exact(count, count)
        evidence.metrics[SCENES.name] = stats.exact(len(np.unique(dataset.scenes)), count)
        defects = [flag for flag in own if flag.is_defect]
        counts = (
            f"{counted(int(every[f].sum()), 'frame')} {f.label}" for f in defects if every[f].any()
        )
        if told := ", ".join(counts):
            evidence.hints[DEFECTIVE.name] = f"{told}."
            evidence.warnings.append(f"{told}: check exposure and capture.")
        for metric, flags in (DEFECTIVE, defects), (DUPLICATED, [REPEAT]), (LEAKED, [LEAK]):
            evidence.metrics[metric.name] = stats.share(_any(every, flags), scenes)
            evidence.scores[metric.name] = evidence.sample.spread(_any(own, flags))
            if where := _in_clips(dataset, [_any(found, flags) for found in in_clips]):
                lead = evidence.hints.get(metric.name, f"It is the {metric.meaning}.")
                evidence.hints[metric.name] = f"{lead} In clips: {where}."
        for flag, hits in own.items():
            evidence.flag(flag, hits)
        evidence.inputs = dict.fromkeys(evidence.metrics, dataset.clips_digest)
        for placed, found in zip(dataset.scanned_clips, in_clips, strict=True):
            evidence.clips[placed.clip.name] = {BROKEN: float(_any(found, defects).sum())}
        if leaked := every[LEAK].sum():
            evidence.notes.append(
                f"{dataset.reference.name} was fitted on {leaked:,} of these frames, "
                "so their scores flatter them."
            )
        return evidence

    def fit(self, training: TrainingSet, features: Features, options: FitOptions) -> Fitted:
        real = training.subset(training.real)
        inventory = Inventory.fit(features.survey(real.frames), real.conditions)
        if others := training.subset(~training.real).frames:
            inventory = replace(inventory, synthetic=Inventory.fit(features.survey(others)))
        return Fitted(PART, inventory.to_part())

    def fit_ratings(self, rated: RatedSet, features: Features, options: FitOptions) -> Fitted:
        return Fitted(RATED_PART, Inventory.fit(features.survey(rated.frames)).to_part())


def _any(found: dict[Flag, Flags], flags: list[Flag]) -> Flags:
    return np.asarray(np.any([found[flag] for flag in flags], axis=0))


def _in_clips(dataset: Dataset, hits: list[Flags]) -> str:
    """Say how many flagged frames each clip has, and name the first of them."""
    told = [
        f"{own.sum():,} from {placed.clip.frame(survey.numbers[own][0]).name}"
        for placed, survey, own in zip(
            dataset.scanned_clips, dataset.clip_surveys, hits, strict=True
        )
        if own.any()
    ]
    return listed(told, 3) if told else ""


def find_defects(survey: Survey, dimmest_real: float) -> dict[Flag, Flags]:
    """Flag frames that hold NaN, and those that are near-black, blown out or blank.

    `dimmest_real` is the grey level of the highlights in dim real frames of the same condition.
    """
    least = max(MIN_HIGHLIGHT, SHARE_OF_DIMMEST * dimmest_real)
    dark = survey.highlight < least
    white = (survey.white > MAX_WHITE) & ~dark & ~_on_white(survey)
    blank, defect = (survey.spread < MIN_SPREAD) & ~dark & ~white, partial(Flag, is_defect=True)
    return {
        defect("with NaN", when="it holds NaN or infinite pixels"): np.isnan(survey.peak),
        defect("near-black", when=f"its highlights are under {least:.0f} of 255"): dark,
        defect("blown out", when=f"over {MAX_WHITE:.0%} of it is white"): white,
        defect("blank", when=f"it varies by under {MIN_SPREAD:g} grey levels"): blank,
    }


def _on_white(survey: Survey) -> Flags:
    """Return whether each frame shows a subject on a white backdrop, or print on a white page.

    A backdrop leaves the rim white. The more of the rim is marked, the more thinly the marks must
    be spread over the cells, as print is.
    """
    marked = survey.thumbnails < 250
    rim = np.hstack([marked[:, 0], marked[:, -1], marked[:, :, 0], marked[:, :, -1]]).mean(1)
    thin = marked.mean((1, 2)) > (1 - survey.white) * np.minimum(2, 0.7 + 5 * rim)
    return np.asarray(thin & (survey.spread >= MIN_SUBJECT_SPREAD))
