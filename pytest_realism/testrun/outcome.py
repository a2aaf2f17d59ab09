"""What became of a gate, read from pytest's reports on its test."""

from __future__ import annotations

import json

import pytest

from pytest_realism.report.exhibit import Exhibit, Pictures
from pytest_realism.report.run import STATUSES, Gate

LONGEST_REASON = 2000


def pack(exhibit: Exhibit) -> str:
    """One string crosses from a worker far more quickly than a row for each frame."""
    return json.dumps([exhibit.document, vars(exhibit.pictures)])


def gate_from(name: str, reports: list[pytest.TestReport]) -> Gate:
    packed = (text for report in reports for text in getattr(report, "realism_exhibits", ()))
    exhibits = [Exhibit(doc, Pictures(**pictures)) for doc, pictures in map(json.loads, packed)]
    verdicts = [exhibit.document["verdict"] for exhibit in exhibits]
    return Gate(name, *_outcome(reports, verdicts), exhibits)


def reason_of(report: pytest.TestReport | pytest.CollectReport) -> str:
    told = report.longrepr
    if isinstance(told, tuple):
        return told[2][:LONGEST_REASON]
    if crash := getattr(told, "reprcrash", None):
        return str(crash.message)[:LONGEST_REASON]
    if isinstance(report, pytest.CollectReport):  # a traceback, which ends with the cause
        return str(told).rpartition("\n")[2].removeprefix("E ").strip()[:LONGEST_REASON]
    return str(told)[:LONGEST_REASON]


def _outcome(reports: list[pytest.TestReport], verdicts: list[str]) -> tuple[str, str]:
    if failed := next((report for report in reports if report.failed), None):
        status = getattr(failed, "realism_status", "error")
        explained = status in verdicts and getattr(failed, "realism_explained", False)
        return min([status, *verdicts], key=STATUSES.index), "" if explained else reason_of(failed)
    if skipped := next((report for report in reports if report.skipped), None):
        if hasattr(skipped, "wasxfail"):
            return "xfailed", f"Expected to fail: {skipped.wasxfail or 'no reason given'}"
        return "skipped", reason_of(skipped)
    if not any(report.when == "call" for report in reports):
        return "not run", "The run stopped before this gate gave a verdict."
    if not verdicts:
        return "not run", "The test passed without checking or measuring any frames."
    worst = min(verdicts, key=STATUSES.index)
    caught = worst in ("fail", "inconclusive")
    return worst, "The test caught this outcome, and passed." if caught else ""
