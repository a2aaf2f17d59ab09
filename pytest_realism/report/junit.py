"""A result as the properties of a JUnit test case."""

from __future__ import annotations

from pytest_realism.report.document import Document
from pytest_realism.report.terminal import one_line


def properties(document: Document, number: int) -> list[tuple[str, str]]:
    """`number` counts a test's results from 1, and keeps the names of the later ones apart."""
    facts = document["provenance"]
    values = {
        "verdict": document["verdict"],
        "dataset": document["dataset"]["path"],
        "digest": facts["frames_digest"],
        "version": facts["thresholds"] and facts["thresholds"]["version"],
    }
    for metric, estimate in document["metrics"].items():
        values[metric] = estimate["value"]
        values |= {f"{metric}.{end}": estimate[end] for end in ("low", "high")}
    prefix = "realism" if number == 1 else f"realism.{number}"
    return [
        (one_line(f"{prefix}.{name}"), one_line(str(value)))
        for name, value in values.items()
        if value is not None
    ]
