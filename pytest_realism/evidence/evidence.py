"""What a family hands back: its metrics, and its scores, flags and marks on each frame."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from pytest_realism.core.arrays import Flags, Floats, Ints
from pytest_realism.core.finding import Advice, Finding
from pytest_realism.core.stats import Estimate
from pytest_realism.data.frame import Frame
from pytest_realism.data.labels import Box
from pytest_realism.data.sampling import Sample
from pytest_realism.evidence.metric import Metric
from pytest_realism.evidence.opinion import Opinion


@dataclass(frozen=True)
class Flag:
    """A label, such as "blank", that the reports show on a frame."""

    label: str
    counts: bool = True  # against the frame, so that the CSV rejects it
    only_with: tuple[str, ...] = ()  # it counts only in a gate that limits one of these metrics
    is_defect: bool = False  # the frame is broken, so a baseline fails on it and won't record it
    when: str = ""  # completes "A frame gets this flag when ..."
    cut_off: tuple[str, float] | None = None  # a reported score, and its value at the cut
    # For a flag that real frames get too: `realism select` heeds it only if the set breaks a limit
    # on one of these metrics.
    hints_at: tuple[str, ...] = ()

    def counts_in(self, limited: Sequence[str]) -> bool:
        """Whether this flag rejects a frame in a gate that limits the metrics in `limited`."""
        asked = not self.only_with or not limited or any(m in self.only_with for m in limited)
        return self.counts and asked


@dataclass(frozen=True)
class Quote:
    """A quotation that the report shows beside a frame, such as a judge's explanation."""

    heading: str
    speaker: str
    text: str


@dataclass(frozen=True)
class HeatMap:
    """A small grid of values that the report stretches over a frame to show where it is wrong."""

    label: str
    cells: list[list[float]]  # row by row, from 0 (nothing amiss) to 1


@dataclass(frozen=True)
class Annotation:
    """What the report shows on and beside one frame."""

    boxes: list[list[float]] = field(default_factory=list)  # left, top, right, bottom, from 0 to 1
    quotes: list[Quote] = field(default_factory=list)
    maps: list[HeatMap] = field(default_factory=list)  # a card draws the first
    labels: list[list[float]] = field(
        default_factory=list
    )  # boxes that are drawn, but not stressed


@dataclass(frozen=True)
class ClipProperty:
    """A number for each clip that baselines record. Lower is better."""

    name: str
    label: str
    smallest: float  # a change matters if it exceeds this,
    relative: float  # and this share of the recorded value
    advice: str


@dataclass(frozen=True)
class ModelRecord:
    role: str
    name: str
    revision: str


@dataclass
class Evidence:
    """What a family found. Metrics are keyed by full name, and frames by their index."""

    sample: Sample  # the frames that it looked at
    unscored: Ints | None = None  # those of them that gave nothing, such as by being too small
    metrics: dict[str, Estimate] = field(default_factory=dict)
    # A metric's value for each frame, NaN where not scored. For a share, that is 0 or 1.
    scores: dict[str, Floats] = field(default_factory=dict)
    # For a share, the graded score behind each 0 or 1. It orders the worst frames.
    grades: dict[str, Floats] = field(default_factory=dict)
    # For a metric with no score for each frame, its value on each resample of the real scenes.
    resamples: dict[str, Floats] = field(default_factory=dict)
    # Scores for one part, by the name that `Metric.of` gives. They only order the worst frames.
    part_scores: dict[str, Floats] = field(default_factory=dict)
    flags: dict[int, list[Flag]] = field(default_factory=dict)
    hidden: dict[int, set[Box]] = field(default_factory=dict)  # labels whose objects can't be seen
    fitted_on: Flags | None = None  # for each frame, whether the reference learnt from it
    annotate: Callable[[int], Annotation] | None = None
    # What held-out real frames get: each metric's value, and some of the frames' graded scores.
    real: dict[str, Estimate] = field(default_factory=dict)
    real_scores: dict[str, Floats] = field(default_factory=dict)

    # Metrics that these inputs don't define, with the cause and next step. A limit is an error.
    undefined: dict[str, str] = field(default_factory=dict)
    # Metrics that can't be trusted in this run, with the cause. A limit is inconclusive.
    doubts: dict[str, str] = field(default_factory=dict)
    undecided: bool = False  # its doubts stop a verdict, but its values can still be ranked
    hints: dict[str, str] = field(default_factory=dict)  # what a failure of each metric means here
    advice: dict[str, Advice] = field(default_factory=dict)  # in place of a metric's own
    # The causes found, for a metric that can fail in several ways. They replace its advice.
    # For a metric with no value, they say why, and make even an optional limit inconclusive.
    findings: dict[str, list[Finding]] = field(default_factory=dict)
    located: set[str] = field(default_factory=set)  # metrics whose hints name the frames at fault
    skipped: str = ""  # what it left unchecked although the user may expect it, and what to give
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)  # for a comparison, which has no limits
    # Evidence for the groups that have no frames, such as those in which none was edited.
    empty_groups: dict[str, Evidence] = field(default_factory=dict)

    clips: dict[str, dict[ClipProperty, float]] = field(default_factory=dict)  # by a clip's name
    pictures: list[Frame] = field(default_factory=list)  # its template gets these, by name

    opinion: Opinion = field(default_factory=Opinion)  # for a source of `belief.*`

    # For a metric that reads more than the frames and their originals, a digest of the rest.
    inputs: dict[str, str] = field(default_factory=dict)
    models: list[ModelRecord] = field(default_factory=list)
    provenance: dict[str, Any] = field(default_factory=dict)  # joins the result's
    details: dict[str, Any] = field(default_factory=dict)  # plain JSON, only ever shown

    def add(self, metric: Metric, values: ArrayLike, grades: ArrayLike | None = None) -> None:
        """Give a metric its value and interval, from one value for each sampled frame."""
        sample = self.sample
        estimate = sample.share(values) if metric.is_share else sample.mean(values, metric.bounds)
        self.metrics[metric.name], self.scores[metric.name] = estimate, sample.spread(values)
        if grades is not None:
            self.grades[metric.name] = sample.spread(grades)

    def flag(self, flag: Flag, hits: Flags) -> None:
        """Put the flag on each sampled frame for which `hits` is true."""
        for frame in self.sample.frames[hits].tolist():
            self.flags.setdefault(frame, []).append(flag)

    @property
    def examined(self) -> Flags:
        """For each frame of the set, whether this family scored it."""
        seen = np.zeros(self.sample.total, bool)
        seen[self.sample.frames] = True
        if self.unscored is not None:
            seen[self.unscored] = False
        return seen
