"""A result as a typed document, from which every output is made, and as the JSON of `--json`."""

from __future__ import annotations

import json
import math
from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any, NotRequired, TypedDict

import numpy as np

from pytest_realism.core.arrays import Floats
from pytest_realism.core.files import write_atomically
from pytest_realism.core.finding import Finding
from pytest_realism.core.stats import Estimate, Summary
from pytest_realism.evidence import IN_EVERY_GATE
from pytest_realism.evidence.measurement import Measurement
from pytest_realism.evidence.regions.fixes import Fix
from pytest_realism.gate.baseline.findings import MAX_LISTED
from pytest_realism.gate.changes import label_counts
from pytest_realism.gate.previous import FORMAT, PIXEL_DIGITS
from pytest_realism.gate.provenance import Provenance, provenance_of
from pytest_realism.gate.result import Result
from pytest_realism.gate.rules import Rule
from pytest_realism.report import causes
from pytest_realism.report import rules as rule_words
from pytest_realism.report.fixes import fixes_of
from pytest_realism.report.questions import Question, not_checked, questions_of
from pytest_realism.report.since import Since, since_previous

GRADE_SUFFIX = ".score"  # A metric's own name means what the metric counts.


@dataclass(frozen=True)
class DatasetSummary:
    path: str
    condition: str | None
    originals: str | None
    frames: int
    sampled: int
    scenes: int
    scene_rule: str
    labels: dict[str, int] | None = None  # the count of each class


class FrameRow(TypedDict):
    """One frame's entry in the JSON. It is a plain dict, because there may be a million."""

    path: str
    scene: int
    scores: dict[str, float]
    flags: list[str]
    examined: bool
    digest: str  # of its pixels
    original: NotRequired[str]


@dataclass(frozen=True)
class Document:
    verdict: str
    dataset: DatasetSummary
    metrics: dict[str, Summary]
    real: dict[str, Summary]
    groups: dict[str, dict[str, Summary]]
    rules: list[Rule]
    questions: list[Question]
    not_checked: list[str]
    notes: list[str]
    details: dict[str, Any]  # by family, plain JSON that nothing here reads
    frames: list[FrameRow]
    provenance: Provenance
    previous: Since | None = None
    fixes: list[Fix] = field(default_factory=list)

    def to_json(self) -> dict[str, Any]:
        return (
            {"format": FORMAT}
            | asdict(replace(self, frames=[], details={}, rules=[], questions=[]))
            | {
                "rules": [rule_words.to_json(rule) for rule in self.rules],
                "questions": {question.key: question.to_json() for question in self.questions},
                "details": self.details,
                "frames": self.frames,
                "provenance": self.provenance.to_json(),
            }
        )


def to_document(result: Result, *, with_frames: bool = True) -> Document:
    measurement = result.measurement
    measurement.basics()
    dataset, found, spec = measurement.dataset, measurement.computed, measurement.dataset.spec
    rule = spec.scene_list.name if spec.scene_list else spec.scenes
    details = {name: evidence.details for name, evidence in found.items() if evidence.details}
    costly = (own for name, own in found.items() if own.metrics and name not in IN_EVERY_GATE)
    provenance = provenance_of(measurement, result.thresholds, result.base, result.digest)
    if result.baseline:
        changes = list(map(_change_to_json, result.baseline.findings[:MAX_LISTED]))
        details["baseline"] = result.baseline.details | {"findings": changes}
        provenance.others.update(result.baseline.provenance)
    return Document(
        result.verdict or "measured",
        DatasetSummary(
            spec.path.shown(result.base),
            spec.condition,
            spec.originals.shown(result.base) if spec.originals else None,
            len(dataset.frames),
            max(len(own.sample) for own in costly) if measurement.sampled else len(dataset.sample),
            len(np.unique(dataset.scenes)),
            f"by {rule}" if rule else "found from content",
            label_counts(measurement) if with_frames else None,
        ),
        summaries(measurement),
        _summarised({name: real for e in found.values() for name, real in e.real.items()}),
        {name: summaries(part) for name, part in measurement.groups.items()},
        result.rules,
        questions := questions_of(result),
        not_checked(result, questions),
        [*dataset.found.notes, *(note for e in found.values() for note in e.notes), *result.notes],
        details,
        _frames(measurement) if with_frames else [],
        provenance,
        since_previous(result),
        fixes_of(result),
    )


def summaries(measurement: Measurement) -> dict[str, Summary]:
    found = measurement.computed.values()
    return _summarised({name: value for e in found for name, value in e.metrics.items()})


def write_json(path: Path, content: dict[str, Any]) -> None:
    write_atomically(path, _json_pieces(content))


def _change_to_json(finding: Finding) -> dict[str, Any]:
    return {
        "cause": causes.change_name(finding),
        "message": causes.change(finding),
        "direction": finding.facts["direction"],
        "count": finding.facts["count"],
        "frames": finding.frames[:MAX_LISTED],
    }


def _json_pieces(content: dict[str, Any]) -> Iterator[str]:
    """Yield the JSON text with one line for each frame, so that it is easy to search."""
    frames = content.get("frames")
    text = json.dumps({**content, "frames": []} if frames else content, indent=1) + "\n"
    if frames:
        head, opening, text = text.partition('\n "frames": [')
        yield head + opening
        for number, frame in enumerate(frames):
            yield f"{',' if number else ''}\n  {json.dumps(frame)}"
        yield "\n "
    yield text


def _summarised(estimates: Mapping[str, Estimate]) -> dict[str, Summary]:
    return {name: estimate.summary() for name, estimate in estimates.items()}


def _frames(measurement: Measurement) -> list[FrameRow]:
    dataset, found = measurement.dataset, measurement.computed
    columns: dict[str, Floats] = {}
    for name, evidence in found.items():
        family = measurement.families[name]
        if family.name not in IN_EVERY_GATE:
            graded = (m.name for m in family.metrics if m.graded and m.name in evidence.grades)
            columns |= evidence.scores | {m + GRADE_SUFFIX: evidence.grades[m] for m in graded}
    columns = {name: np.round(column.astype(np.float64), 4) for name, column in columns.items()}
    examined = np.all([evidence.examined for evidence in found.values()], axis=0)
    rows = []
    for index, frame in enumerate(dataset.frames):
        scores = ((name, column.item(index)) for name, column in columns.items())
        row = FrameRow(
            path=frame.name,
            scene=dataset.scenes.item(index),
            scores={name: score for name, score in scores if math.isfinite(score)},
            flags=[flag.label for e in found.values() for flag in e.flags.get(index, ())],
            examined=examined.item(index),
            digest=dataset.survey.pixel_digests.item(index)[:PIXEL_DIGITS],
        )
        if dataset.pairing:
            row["original"] = dataset.pairing.originals[index].name
        rows.append(row)
    return rows
