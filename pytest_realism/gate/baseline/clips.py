"""Record properties of whole clips, such as flicker, and compare them with the baseline's."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from pytest_realism.core.arrays import Floats
from pytest_realism.core.files import digest_of
from pytest_realism.core.finding import UNCHANGED, Finding
from pytest_realism.core.stats import student_t
from pytest_realism.evidence.dataset import Dataset
from pytest_realism.evidence.evidence import ClipProperty
from pytest_realism.evidence.measurement import Measurement
from pytest_realism.evidence.motion.measure import NO_OPENCV
from pytest_realism.gate.baseline.file import (
    Baseline,
    ClipTable,
    Scale,
    match_clips,
    read_unless_damaged,
)
from pytest_realism.gate.baseline.options import BaselineConfig
from pytest_realism.gate.rules import Rule

METRIC = "baseline.clips"
WHOLE_RUN = 4.0  # standard deviations of the recorded runs that a change must exceed


def measure_clips(measurement: Measurement) -> tuple[ClipTable, list[ClipProperty]]:
    table: ClipTable = {}
    watched: dict[ClipProperty, None] = {}
    for evidence in measurement.basics():
        for clip, values in evidence.clips.items():
            table.setdefault(clip, {}).update({p.name: [round(v, 3)] for p, v in values.items()})
            watched |= dict.fromkeys(values)
    return table, list(watched)


def run_digest(dataset: Dataset) -> str:
    """Return a digest of the run's pixels, including video frames outside the sample."""
    clips = zip(dataset.scanned_clips, dataset.clip_surveys, strict=True)
    unsampled = sorted(survey.digest for at, survey in clips if len(survey) > len(at.places))
    if not unsampled or dataset.found.evenly:
        return dataset.digest[:16]
    return digest_of("".join([dataset.digest, *unsampled]))[:16]


def unread_clips(dataset: Dataset, config: BaselineConfig) -> list[Rule]:
    """Return an inconclusive rule if the baseline holds motion that this run could not read."""
    is_unread = dataset.clips and not dataset.scanned_clips
    if not (is_unread and (old := read_unless_damaged(config.path)) and old.clips):
        return []
    findings = [Finding("no_opencv", advice=NO_OPENCV)]
    return [Rule(METRIC, "inconclusive", findings, question=UNCHANGED)]


def judge_clips(old: Baseline, new: Baseline, scale: Scale, config: BaselineConfig) -> list[Rule]:
    if not (old.clips and new.clips):
        return []
    findings, is_worse, compare = [], False, _paired if config.paired else _unpaired
    for watched in scale.clip_properties:
        if moves := list(compare(old.clips, new.clips, watched, config)):
            worse = any(now > was for _, was, now in moves)
            facts = {"subject": watched.label, "moves": moves}
            findings.append(Finding("clips", hints=[watched.advice] * worse, facts=facts))
            is_worse |= worse
    passes = not findings or (config.allow_towards_real and not is_worse)
    judged = {"clips": len(new.clips), "allow_towards_real": config.allow_towards_real}
    return [Rule(METRIC, "pass" if passes else "fail", findings, question=UNCHANGED, facts=judged)]


Changes = Iterator[tuple[str, float, float]]


def _paired(
    old: ClipTable, new: ClipTable, watched: ClipProperty, config: BaselineConfig
) -> Changes:
    for theirs, ours in match_clips(old, new, config.compare):
        if (runs := old[theirs].get(watched.name)) and (now := new[ours].get(watched.name)):
            was, noise = float(np.mean(runs)), WHOLE_RUN * float(np.std(runs, ddof=len(runs) > 1))
            if abs(now[0] - was) > max(_smallest(was, watched, config), noise):
                yield ours, was, now[0]


def _unpaired(
    old: ClipTable, new: ClipTable, watched: ClipProperty, config: BaselineConfig
) -> Changes:
    """Yield a change in the clips' mean, if it exceeds the spread between clips."""
    before, after = (_column(table, watched) for table in (old, new))
    if freedom := max(len(before) + len(after) - 2, 0) * bool(len(before) and len(after)):
        was, now = float(before.mean()), float(after.mean())
        # A fault in some of the new clips widens their spread, and must not hide behind it.
        spread = float((before if len(before) > 1 else after).std(ddof=1))
        error = spread * np.sqrt(1 / len(before) + 1 / len(after))
        noise = -student_t(freedom, config.false_alarm_rate / 16) * error
        if abs(now - was) > max(_smallest(was, watched, config), noise):
            yield "the clips' mean", was, now


def _column(table: ClipTable, watched: ClipProperty) -> Floats:
    return np.array([np.mean(own[watched.name]) for own in table.values() if watched.name in own])


def _smallest(was: float, watched: ClipProperty, config: BaselineConfig) -> float:
    return config.tolerance * max(watched.smallest, watched.relative * was)
