"""A run of gates: what became of each, and the verdict of them all."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, field
from datetime import UTC, datetime

import pytest_realism
from pytest_realism.errors import counted
from pytest_realism.report.document import FORMAT, Document
from pytest_realism.report.exhibit import Exhibit

# A gate with one of these gave no verdict that counts, so the report is incomplete.
GAPS = ("bad input", "error", "not run", "skipped", "deselected", "xfailed")
STATUSES = ("fail", "inconclusive", *GAPS, "recorded", "waived", "pass", "measured")  # worst first


def tally(statuses: list[str], noun: str) -> str:
    each = ", ".join(f"{count:,} {status}" for status, count in Counter(statuses).items())
    return f"{counted(len(statuses), noun)}: {each}" if each else f"No {noun}s"


@dataclass(frozen=True)
class Gate:
    name: str
    status: str
    reason: str = ""  # what its results don't say, such as why it was skipped
    exhibits: list[Exhibit] = field(default_factory=list)


@dataclass(frozen=True)
class Run:
    gates: list[Gate]
    gaps: list[str] = field(default_factory=list)  # other reasons why it is incomplete
    notes: list[str] = field(default_factory=list)
    time: str = field(default_factory=lambda: datetime.now(UTC).isoformat(timespec="seconds"))

    @property
    def worst_first(self) -> list[Gate]:
        return sorted(self.gates, key=lambda gate: (STATUSES.index(gate.status), gate.name))

    @property
    def counts(self) -> dict[str, int]:
        return dict(Counter(gate.status for gate in self.worst_first))

    @property
    def why_incomplete(self) -> list[str]:
        if not self.gates:
            return [*self.gaps, "No gate was found."]
        missing = sum(gate.status in GAPS for gate in self.gates)
        told = f"{missing:,} of {counted(len(self.gates), 'gate')} gave no verdict that counts."
        return [told, *self.gaps] if missing else self.gaps

    @property
    def verdict(self) -> str:
        worst = next(iter(self.counts), None)
        if worst is None or (self.why_incomplete and worst not in ("fail", "inconclusive")):
            return "incomplete"
        return worst

    @property
    def headline(self) -> str:
        also = self.why_incomplete and self.verdict != "incomplete"
        return self.verdict.upper() + (", incomplete" if also else "")

    @property
    def tally(self) -> str:
        return tally([gate.status for gate in self.worst_first], "gate")

    @property
    def provenance(self) -> Document:
        facts = (e.document["provenance"] for gate in self.worst_first for e in gate.exhibits)
        git = next((own["git"] for own in facts), None)
        return {"time": self.time, "version": pytest_realism.__version__, "git": git}

    def to_json(self) -> Document:
        return {
            "format": FORMAT,
            "verdict": self.verdict,
            "complete": not self.why_incomplete,
            "counts": self.counts,
            "notes": [*self.why_incomplete, *self.notes],
            "provenance": self.provenance,
            "gates": [
                {
                    "name": gate.name,
                    "status": gate.status,
                    "reason": gate.reason,
                    "results": [exhibit.document for exhibit in gate.exhibits],
                }
                for gate in self.worst_first
            ],
        }
