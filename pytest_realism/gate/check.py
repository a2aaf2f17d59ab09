"""Running a gate."""

from __future__ import annotations

from pytest_realism.errors import listed
from pytest_realism.gate.judging import judge_limits
from pytest_realism.gate.provenance import changed_without_version
from pytest_realism.gate.result import Result
from pytest_realism.gate.thresholds import Thresholds


def run_gate(result: Result, thresholds: Thresholds) -> None:
    """Compute only what the file needs, and give the result its rules."""
    measurement = result.measurement
    subject = measurement.subject
    if "baseline" not in thresholds.content and "jury" not in thresholds.families:
        subject.reference.require_condition(subject.spec.condition)
    measurement.prefetch(thresholds.families)
    measurement.evidence("frames")
    result.rules, result.notes = judge_limits(measurement, thresholds)
    if changed := changed_without_version(thresholds):
        result.notes.append(
            f"Limits changed since the last commit under the same version: {listed(changed)}."
        )
    result.checked = True
