"""Find the frames of clips that repeat others, without counting a parked camera's."""

from __future__ import annotations

from dataclasses import fields

import numpy as np

from pytest_realism.core.arrays import Flags
from pytest_realism.data.survey import SAME_FRAME_ANYWHERE, Survey, find_repeats
from pytest_realism.evidence.clip_survey import WIDE, ClipSurvey
from pytest_realism.evidence.dataset import Dataset

MAX_COMPARED = 512  # Beyond it only likely pairs are, so that memory stays flat.


def find_clip_repeats(dataset: Dataset) -> list[Flags]:
    """For each clip, mark the frames that are frozen, that loop, or that copy another file's."""
    surveys = dataset.clip_surveys
    repeats = [survey.held.copy() for survey in surveys]
    distinct = [np.flatnonzero(_is_distinct(survey)) for survey in surveys]
    if count := sum(map(len, distinct)):
        parts = [s.survey.subset(own) for s, own in zip(surveys, distinct, strict=True)]
        pool = Survey(
            *(np.concatenate([getattr(p, f.name) for p in parts]) for f in fields(Survey))
        )
        again = find_repeats(pool, MAX_COMPARED) != np.arange(count)
        ends = np.cumsum([len(own) for own in distinct])
        for hits, own, found in zip(repeats, distinct, np.split(again, ends[:-1]), strict=True):
            hits[own] |= found

    leaders, seen = dataset.repeats, set()
    for hits, placed, survey in zip(repeats, dataset.scanned_clips, surveys, strict=True):
        elsewhere = ~np.isin(leaders[placed.places], placed.places)
        if survey.digest in seen or (elsewhere.all() and survey.moving.any()):
            hits[:] = True
        elif survey.is_one_picture:
            hits[1:] = True
        seen.add(survey.digest)
    return repeats


def _is_distinct(survey: ClipSurvey) -> Flags:
    """Mark the frames whose view moves so much that they could not match another by chance."""
    thumbnails = survey.survey.thumbnails
    apart = np.maximum(thumbnails[1:], thumbnails[:-1]) - np.minimum(
        thumbnails[1:], thumbnails[:-1]
    )
    differs = np.append(False, apart.max((1, 2)) > 2 * SAME_FRAME_ANYWHERE)
    return np.asarray(differs & survey.moving & (survey.extent > WIDE))
