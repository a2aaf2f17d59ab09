"""A limit on one metric."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

from pytest_realism.errors import InputError
from pytest_realism.gate.rules import Status
from pytest_realism.gate.validation import check_sides
from pytest_realism.metrics import METRICS, for_encoder
from pytest_realism.stats import Estimate

_ROUND_OFF = 1e-9  # so that 4 of 5 meets `min = 0.8`


@dataclass(frozen=True)
class Limit:
    metric: str
    min: float | None = None
    max: float | None = None
    confidence: float | None = None
    encoder: str | None = None
    optional: bool = False

    @classmethod
    def from_table(cls, metric: str, table: dict[str, Any]) -> Limit:
        limit = cls(metric, **table)
        check_sides(metric, limit.min, limit.max)
        least, most = METRICS[metric].bounds
        at_an_end = limit.min == most or limit.max == least or limit.min == limit.max
        if limit.confidence and at_an_end and least != 1:
            raise InputError(
                f"`{metric}` can never pass: no interval fits inside {limit}. "
                "Remove `confidence`, or relax the limit."
            )
        return limit

    @property
    def reported_as(self) -> str:
        return for_encoder(self.metric, self.encoder)

    def span(self, estimate: Estimate) -> tuple[float, float]:
        """What must clear the limit: the value, or its whole interval."""
        if self.confidence is None:
            return estimate.value, estimate.value
        return estimate.interval(self.confidence)

    def judge(self, estimate: Estimate) -> Status:
        if not math.isfinite(estimate.value):
            return "inconclusive"
        low, high = self.span(estimate)
        least = -math.inf if self.min is None else self.min - _ROUND_OFF
        most = math.inf if self.max is None else self.max + _ROUND_OFF
        if least <= low and high <= most:
            return "pass"
        return "fail" if high < least or low > most else "inconclusive"

    def __str__(self) -> str:
        sides = {"min": self.min, "max": self.max}
        text = " and ".join(f"{key} {side:g}" for key, side in sides.items() if side is not None)
        return f"{text} at {self.confidence * 100:g}% confidence" if self.confidence else text
