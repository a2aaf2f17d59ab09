"""The outcome of one rule, and the verdict of several."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, Literal

Status = Literal["pass", "fail", "inconclusive", "waived", "recorded"]
_WORST_FIRST: tuple[Status, ...] = ("fail", "inconclusive", "recorded", "waived")


@dataclass(frozen=True)
class Rule:
    metric: str
    status: Status
    message: str
    group: str | None = None
    details: dict[str, Any] = field(default_factory=dict)  # plain JSON, such as the limit

    @property
    def passed(self) -> bool:
        return self.status not in ("fail", "inconclusive")

    def to_json(self) -> dict[str, Any]:
        return {
            "metric": self.metric,
            "passed": self.passed,
            "status": self.status,
            "message": self.message,
            "group": self.group,
            **self.details,
        }


def verdict_of(rules: Iterable[Rule]) -> Status:
    statuses = {rule.status for rule in rules}
    if not statuses:
        return "inconclusive"
    return next((status for status in _WORST_FIRST if status in statuses), "pass")
