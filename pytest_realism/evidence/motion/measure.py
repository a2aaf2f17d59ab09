"""Compute the `motion.*` metrics. Each clip counts once, whatever its length."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np

from pytest_realism.core import stats
from pytest_realism.core.arrays import Floats
from pytest_realism.core.errors import counted, listed
from pytest_realism.core.files import digest_of
from pytest_realism.core.finding import MAX_FRAMES, Advice, Finding
from pytest_realism.data.clips import MIN_FRAMES, PlacedClip
from pytest_realism.data.frame import Frame
from pytest_realism.data.sampling import Sample
from pytest_realism.evidence.clip_survey import ClipSurvey
from pytest_realism.evidence.dataset import Dataset
from pytest_realism.evidence.evidence import ClipProperty, Evidence, Flag
from pytest_realism.evidence.motion.findings import Box, Fault, find_faults
from pytest_realism.evidence.motion.metrics import (
    FLICKERING,
    JUMPING,
    METRICS,
    STUTTERING,
    UNSTEADINESS,
)
from pytest_realism.evidence.motion.table import MOTION, STEADINESS, Signals, as_signals

_UNCLEAR = "the frames are numbered, but may not be consecutive"
NO_CLIP = (
    f"it needs a clip of at least {MIN_FRAMES} frames. Give videos, or set `sequence` "
    "(--sequence) for numbered frames"
)
_WAYS_OUT = (
    "Install pytest-realism with its [video] extra, such as: pip install '.[video]'. Or set "
    "`sequence = false` (--no-sequence) to judge the frames as stills"
)
NO_OPENCV = Advice(
    "The frames are a clip, and its motion can't be checked without OpenCV.", f"{_WAYS_OUT}."
)
SHARES = {"flickering": FLICKERING, "stuttering": STUTTERING, "jumping": JUMPING}
NOISE_FLOOR = 0.5  # grey levels, so that a noiseless original does not make any edit unsteady
MAX_TOLD = 3
MAX_LISTED = 200  # findings of one clip
MAX_TIMELINES, MAX_PICTURED = 40, 6
TRACE_POINTS = 160
_COUNTED = {
    "flickering": "flickering frames",
    "stuttering": "stuttering frames",
    "jumping": "jumps",
}
_PROPERTIES = {
    kind: ClipProperty(
        kind, _COUNTED[kind], 0.5, 0.25, metric.advice.next_step if metric.advice else ""
    )
    for kind, metric in SHARES.items()
}
SHIMMER = ClipProperty(
    "shimmer", "shimmer in grey levels", 0.15, 0.15, _PROPERTIES["flickering"].advice
)
PULSE = ClipProperty("pulse", "pulsing light in grey levels", 0.4, 0.5, "Check auto-exposure.")
SHAKE = ClipProperty(
    "shake", "shake in thousandths of the width", 0.3, 0.3, "Check the camera's jitter."
)


@dataclass(frozen=True)
class JudgedClip:
    placed: PlacedClip
    survey: ClipSurvey
    signals: Signals

    @cached_property
    def findings(self) -> list[Fault]:
        times = self.placed.clip.times
        shown = None if times is None else np.take(times, self.survey.numbers)
        return find_faults(self.signals, self.survey, shown)

    def places_at_fault(self, kind: str) -> list[int]:
        """Return the frames to flag: all of a stated clip, or an inferred clip's faulty ones."""
        found, places = self.of_kind(kind), self.placed.places
        if self.placed.is_inferred:
            return [place for own in found for place in places[own.first : own.last + 1]]
        return places if found else []

    def of_kind(self, kind: str) -> list[Fault]:
        return [finding for finding in self.findings if finding.kind == kind]

    def frame(self, row: int) -> Frame:
        return self.placed.clip.frame(int(self.survey.numbers[row]))

    def describe(self, finding: Fault) -> str:
        first, last = self.frame(finding.first), self.frame(finding.last)
        until = last.name.rpartition("/")[2] if last.time is None else f"{last.time:.3f} s"
        span = f"{first.name} to {until}" if finding.last > finding.first else first.name
        return f"{span}, {region_name(finding.box)}: {finding.cause}"


def measure_motion(dataset: Dataset) -> Evidence:
    evidence = Evidence(Sample.whole(dataset.scenes), skipped=_skipped(dataset))
    if all(len(placed.clip) < MIN_FRAMES for placed in dataset.clips):
        why = f"{_UNCLEAR}. If they are, set `sequence` (--sequence)"
        evidence.undefined = {own.name: why if evidence.skipped else NO_CLIP for own in METRICS}
        return evidence
    if not dataset.pairing:
        evidence.undefined[UNSTEADINESS.name] = (
            "it compares edits with their originals. Give `originals`"
        )
    if not dataset.scanned_clips:
        for name in [own.name for own in METRICS if own.name not in evidence.undefined]:
            evidence.undefined[name] = f"it needs OpenCV. {_WAYS_OUT}"
            evidence.findings[name] = [Finding("no_opencv", advice=NO_OPENCV)]
        evidence.skipped = "motion (install the [video] extra)"
        return evidence
    tables = zip(dataset.clips, dataset.clip_surveys, dataset.tables(MOTION), strict=True)
    every = [JudgedClip(placed, survey, as_signals(table)) for placed, survey, table in tables]
    judged = np.array([len(clip.survey) >= MIN_FRAMES for clip in every])
    clips = [clip for clip, is_judged in zip(every, judged, strict=True) if is_judged]
    scenes = dataset.scenes[[clip.placed.places[0] for clip in clips]]

    def by_frame(values: Any) -> Floats:
        scores = np.full(len(dataset.frames), np.nan)
        for clip, value in zip(clips, values, strict=True):
            scores[clip.placed.places] = value
        return scores

    for kind, metric in SHARES.items():
        hits = [bool(clip.of_kind(kind)) for clip in clips]
        evidence.metrics[metric.name] = stats.share(hits, scenes)
        evidence.scores[metric.name] = by_frame(hits)
        flag = Flag(f"in a {kind} clip", only_with=(metric.name,), when=f"its clip is {kind}")
        at_fault = [place for clip in clips for place in clip.places_at_fault(kind)]
        evidence.flag(flag, np.isin(evidence.sample.frames, at_fault))
        faulty = [(clip, finding) for clip in clips for finding in clip.of_kind(kind)]
        if faulty:
            hint = _hint(faulty, sum(hits), len(clips))
            names = [clip.frame(fault.first).name for clip, fault in faulty[:MAX_FRAMES]]
            found = Finding(kind, names, metric.advice, [hint], {"located": True})
            evidence.findings[metric.name] = [found]
            evidence.warnings.append(f"{metric.name}: {hint}")
    evidence.inputs = dict.fromkeys(evidence.metrics, dataset.clips_digest)

    ratios: list[float | None] = [None] * len(clips)
    if dataset.pairing:
        values = np.array([_unsteadiness(table) for table in dataset.tables(STEADINESS)])[judged]
        evidence.metrics[UNSTEADINESS.name] = stats.mean(values, scenes, bounds=UNSTEADINESS.bounds)
        evidence.scores[UNSTEADINESS.name], ratios = by_frame(values), values.round(3).tolist()
        worst = [f"{clips[n].placed.clip.name} ({values[n]:.2f})" for n in np.argsort(-values)]
        evidence.hints[UNSTEADINESS.name] = f"The least steady clips: {listed(worst, 3)}."
        evidence.located.add(UNSTEADINESS.name)
        evidence.inputs[UNSTEADINESS.name] = digest_of(
            dataset.clips_digest + dataset.original_clips_digest
        )

    evidence.clips = {clip.placed.clip.name: _properties(clip) for clip in clips}
    order = sorted(range(len(clips)), key=lambda n: not clips[n].findings)
    evidence.details["clips"] = [
        _timeline(clips[n], ratios[n], rank < MAX_TIMELINES) for rank, n in enumerate(order)
    ]
    evidence.pictures = _pictures([clips[n] for n in order[:MAX_TIMELINES]])
    if inferred := [clip.placed.clip.name for clip in clips if clip.placed.is_inferred]:
        evidence.notes.append(
            f"These frames are consecutive, so they are judged as clips: {listed(inferred, 3)}. "
            "To judge them as stills, set `sequence = false` (--no-sequence)."
        )
    if short := [clip.placed.clip.name for clip in every if len(clip.survey) < MIN_FRAMES]:
        evidence.notes.append(f"Too short to be judged as clips: {listed(short, 3)}.")
    if still := [clip.placed.clip.name for clip in clips if not clip.survey.moving.any()]:
        evidence.notes.append(f"Nothing moves in {listed(still, 3)}, so no stutter would show.")
    return evidence


def _skipped(dataset: Dataset) -> str:
    """Say which numbered frames may be a clip, but were not judged as one."""
    in_clips = {place for placed in dataset.clips for place in placed.places}
    unclear = [
        run.numbered.pattern
        for run in dataset.possible_clips
        if in_clips.isdisjoint(run.places) and not run.is_unrelated(dataset.survey.thumbnails)
    ]
    if unclear:
        where = f" in {listed(unclear, 2)}" if in_clips else ""
        return f"motion{where} (give --sequence if the frames are one clip)"
    if cuts := [placed.clip.files[0].name for placed in dataset.clips if placed.follows_cut]:
        return f"the cut to another scene at {listed(cuts, 2)} (give --sequence if it is one clip)"
    return ""


def region_name(box: Box) -> str:
    left, top, right, bottom = box
    row = "" if bottom - top > 0.66 else ("top", "middle", "bottom")[int(1.5 * (top + bottom))]
    side = "" if right - left > 0.66 else ("left", "centre", "right")[int(1.5 * (left + right))]
    return "-".join(filter(None, (row, side))) or "whole frame"


def _hint(faulty: list[tuple[JudgedClip, Fault]], hit: int, total: int) -> str:
    """Describe the first few faults, taking one from each clip if several clips have faults."""
    firsts = {id(clip): (clip, finding) for clip, finding in reversed(faulty)}
    chosen = [*reversed(firsts.values())] if hit > 1 else faulty
    told = [clip.describe(finding) for clip, finding in chosen[:MAX_TOLD]]
    more = f"; and {len(faulty) - len(told):,} more" if len(faulty) > len(told) else ""
    return f"In {hit:,} of {counted(total, 'clip')}: {'; '.join(told)}{more}."


def _unsteadiness(table: Floats) -> float:
    edit, original = np.nanmean(table, 0) + NOISE_FLOOR if len(table) > 1 else (1, 1)
    return float(edit / original)


def _properties(clip: JudgedClip) -> dict[ClipProperty, float]:
    steps = clip.signals[1:]
    counts = {
        watched: float(sum(found.last - found.first + 1 for found in clip.of_kind(kind)))
        for kind, watched in _PROPERTIES.items()
    }
    shake = np.hypot(*np.diff(steps["shift"], axis=0).T)
    return counts | {
        SHIMMER: float(steps["shimmer"].mean()),
        PULSE: float(abs(np.diff(steps["tone"], axis=0)).max(1).mean() / 2),
        SHAKE: float(np.median(shake) * 1000),
    }


def _timeline(clip: JudgedClip, unsteadiness: float | None, drawn: bool) -> dict[str, Any]:
    count = len(clip.survey)
    starts = np.unique(np.arange(TRACE_POINTS) * count // TRACE_POINTS)
    trace = np.maximum.reduceat(clip.signals["unexplained"], starts).astype(float).round(1)
    return {
        "name": clip.placed.clip.name,
        "frames": count,
        "seconds": clip.frame(count - 1).time,
        "unsteadiness": unsteadiness,
        "finding_count": len(clip.findings),
        "findings": list(map(partial(_finding_json, clip), clip.findings[:MAX_LISTED])),
        "unexplained": trace.tolist() if drawn else [],
    }


def _finding_json(clip: JudgedClip, finding: Fault) -> dict[str, Any]:
    first, last = clip.frame(finding.first), clip.frame(finding.last)
    return {
        "metric": SHARES[finding.kind].name,
        "cause": finding.cause,
        "path": first.name,
        "frame": int(clip.survey.numbers[finding.first]),
        "last_frame": int(clip.survey.numbers[finding.last]),
        "time": first.time,
        "last_time": last.time,
        "region": region_name(finding.box),
        "box": list(finding.box),
        "around": [frame.name for frame in _around(clip, finding)],
    }


def _around(clip: JudgedClip, finding: Fault) -> list[Frame]:
    rows = range(max(finding.first - 1, 0), min(finding.first + 2, len(clip.survey)))
    return [clip.frame(row) for row in rows]


def _pictures(clips: list[JudgedClip]) -> list[Frame]:
    """Choose the frames for the report, taking faults from each clip and of each kind in turn."""
    turns = [
        (turn, rank, place, finding)
        for place, clip in enumerate(clips)
        for rank, found in enumerate(filter(None, map(clip.of_kind, SHARES)))
        for turn, finding in enumerate(found[:MAX_PICTURED])
    ]
    chosen = sorted(turns, key=lambda entry: entry[:3])[:MAX_PICTURED]
    return [frame for _, _, place, finding in chosen for frame in _around(clips[place], finding)]
