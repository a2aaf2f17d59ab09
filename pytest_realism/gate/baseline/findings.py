"""What a comparison found."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from pytest_realism.arrays import Flags, Floats
from pytest_realism.errors import counted, listed

MOST_LISTED = 20
Direction = Literal["towards", "away"] | None
_DIRECTIONS = {"towards": ", towards real", "away": ", away from real", None: ""}


@dataclass(frozen=True)
class Finding:
    cause: str  # in a renderer's words, such as "mid-tones 9% darker"
    advice: str
    direction: Direction = None
    frames: Sequence[str] = ()  # worst first; none for a change in a distribution
    steady: bool = False  # a change in the look of the whole set, and not some broken frames
    partial: bool = False  # steady, but many frames did not follow

    def headline(self, total: int) -> str:
        count = len(self.frames)
        if count == total > 1:
            return f"{self.cause} in all {total:,} frames{_DIRECTIONS[self.direction]}"
        if not count or self.steady:
            where = f"in {count:,} of {counted(total, 'frame')}" if count else "over the set"
            return f"{self.cause} {where}{_DIRECTIONS[self.direction]}"
        way = f" ({_DIRECTIONS[self.direction][2:]})" if self.direction else ""
        return f"{self.cause} in {counted(count, 'frame')}: {listed(self.frames)}{way}"

    def to_json(self, total: int) -> dict[str, Any]:
        return {
            "cause": self.cause,
            "message": self.headline(total),
            "direction": self.direction,
            "count": len(self.frames),
            "frames": list(self.frames[:MOST_LISTED]),
        }


@dataclass(frozen=True)
class Shift:
    """One entry for each column."""

    before: Floats
    after: Floats
    visible: Floats  # the smallest change that counts; infinite where too little was measured

    @property
    def amount(self) -> Floats:
        return self.after - self.before

    @property
    def changed(self) -> Flags:
        return abs(self.amount) > self.visible


@dataclass(frozen=True)
class Comparison:
    frames: int
    shift: Shift
    findings: list[Finding] = field(default_factory=list)
    doubt: str | None = None  # why finding nothing would not be a pass
