"""Implement `sample = "auto"`: examine frames in growing rounds until the verdict is known."""

from __future__ import annotations

import math
from collections.abc import Collection, Mapping
from itertools import count

import numpy as np

from pytest_realism.core.arrays import Floats
from pytest_realism.data.spec import AUTO
from pytest_realism.evidence import Evidence, all_metrics
from pytest_realism.evidence.family import options_of
from pytest_realism.evidence.jury import Jury
from pytest_realism.evidence.measurement import Measurement
from pytest_realism.gate.drift import can_drift
from pytest_realism.gate.rules import Limit, Status
from pytest_realism.gate.thresholds import Thresholds

RISK = 0.01  # of a verdict that the whole set would not give
FIRST_ROUND = 24
GROWTH = 1.4
MIN_FOR_INTERVAL = 100  # frames, before a metric that is no plain mean is decided
# Shares of what a bet could afford to lose, each with the share of the money that bets so.
_STAKES = dict.fromkeys((0.03, 0.1, 0.25, 0.5, 0.75, 0.95), 1 / 6)


def round_size(number: int) -> int:
    return round(FIRST_ROUND * GROWTH ** (number - 1))


def has_rounds(measurement: Measurement, thresholds: Thresholds) -> bool:
    dataset, has_jury = measurement.dataset, "jury" in measurement.with_needs(thresholds.families)
    return dataset.spec.sample == AUTO or (has_jury and options_of(Jury(), dataset).sample == AUTO)


def limits_to_decide(thresholds: Thresholds) -> list[Limit]:
    """Return the file's limits, and the looser ones of its waivers."""
    limits, waivers = thresholds.limits, thresholds.waivers
    return limits + [w.relax(own) for w in waivers for own in limits if own.reported_as == w.metric]


def scope_limits(families: Collection[str]) -> list[Limit]:
    """Return limits on whether the frames can be judged at all, which is part of any verdict."""
    scopes = (m for m in all_metrics().values() if m.scope and m.family in families)
    return [Limit(metric.name, None, metric.scope) for metric in scopes]


def examine_in_rounds(measurement: Measurement, thresholds: Thresholds) -> list[str]:
    """Grow the sample until every limit is decided. Return a note if that saved frames."""
    limits = limits_to_decide(thresholds)
    limits += scope_limits(measurement.with_needs(thresholds.families))
    waived = {waiver.metric for waiver in thresholds.waivers}
    parts = [measurement, *measurement.groups.values()]
    undecided = [(part, limit) for part in parts for limit in limits]
    # A wrong pass needs the one limit that should fail to be cleared, but any can fail wrongly.
    risk_of_failing, failed = RISK / max(len(undecided), 1), False
    out_of_scope: list[Measurement] = []
    growing: set[str] = set()  # the families that did not see every frame at once
    for number in count(1):
        for part in parts:
            if families := {limit.family for own, limit in undecided if own is part}:
                part.grow(round_size(number), families)
        found = [_decide_in(part, limit, number, risk_of_failing) for part, limit in undecided]
        growing |= {n for n, own in measurement.computed.items() if own.sample.order is not None}
        outcomes = list(zip(undecided, found, strict=True))
        for part, limit in (entry for entry, status in outcomes if status == "fail"):
            if all_metrics()[limit.metric].scope:
                out_of_scope.append(part)
            else:
                failed |= limit.reported_as not in waived
        # More frames would not lift a doubt that comes from being out of scope.
        undecided = [
            (part, limit)
            for (part, limit), status in outcomes
            if status is None
            and not (
                part in out_of_scope and limit.reported_as in part.evidence(limit.family).doubts
            )
        ]
        if failed or not undecided:
            break
    took, total = _count_examined(parts, growing), len(measurement.dataset.frames)
    if took in (0, total):
        return []
    why = "a limit had surely failed" if failed and undecided else "every limit was decided"
    return [f"Stopped after {took:,} of {total:,} frames, when {why}."]


def _count_examined(parts: list[Measurement], families: set[str]) -> int:
    names: set[str] = set()
    for part in parts:
        for family in families & part.computed.keys():
            sample = part.computed[family].sample
            names.update(frame.name for frame in part.dataset.frames_at(sample.frames))
    return len(names)


def _decide_in(part: Measurement, limit: Limit, look: int, risk_of_failing: float) -> Status | None:
    """Decide one limit from the sample so far, or return None if it needs more frames.

    A limit on drift or on objects can fail early but not pass early, because a sample can miss a
    clip's ending or one crowded frame.
    """
    evidence = part.evidence(limit.family)
    status = decide(limit, evidence, look, risk_of_failing)
    if evidence.sample.order is None or status == "fail":
        return status
    if all_metrics()[limit.metric].counts_objects and limit.metric in evidence.metrics:
        return None
    return None if status == "pass" and can_drift(limit, evidence, part.dataset) else status


def decide(limit: Limit, evidence: Evidence, look: int, risk_of_failing: float) -> Status | None:
    """Return the status that the whole set would give, or None while the sample can't tell.

    `look` is the number of the round, from 1.
    """
    name, sample = limit.reported_as, evidence.sample
    estimate = evidence.metrics.get(name)
    if estimate is None:  # It is optional, or else an error.
        return "inconclusive"
    if sample.order is None or estimate.low == estimate.high:  # More frames would change nothing.
        return "inconclusive" if name in evidence.doubts else limit.judge(estimate)
    if name in evidence.doubts or not math.isfinite(estimate.value):
        return None
    values = evidence.scores[name][sample.order] if name in evidence.scores else np.full(1, np.nan)
    bounds = all_metrics()[limit.metric].bounds
    is_bounded_mean = np.isfinite(bounds).all() and math.isclose(values.mean(), estimate.value)
    if is_bounded_mean and not limit.confidence:
        return _by_betting(limit, values, sample.ceiling, risk_of_failing)
    # Each look may spend a share of the risk, and the shares add up to one.
    risk = min(risk_of_failing, 1 - (limit.confidence or 0)) / (look * (look + 1))
    status = Limit(name, limit.min, limit.max, confidence=1 - risk).judge(estimate)
    return None if status == "inconclusive" or len(sample) < MIN_FOR_INTERVAL else status


def _by_betting(limit: Limit, values: Floats, total: int, risk_of_failing: float) -> Status | None:
    sides = sides_of(limit, values)
    if any(surely_above(1 - own, 1 - bar + 1e-9, total, risk_of_failing) for own, bar in sides):
        return "fail"
    return "pass" if all(surely_above(own, bar, total, RISK) for own, bar in sides) else None


def sides_of(limit: Limit, scores: Floats) -> list[tuple[Floats, float]]:
    """For each side of a limit, return scores from 0 to 1 and the level that they must reach."""
    least, most = all_metrics()[limit.metric].bounds
    scaled, sides = (scores - least) / (most - least), []
    if limit.min is not None:
        sides.append((scaled, (limit.min - least) / (most - least)))
    if limit.max is not None:
        sides.append((1 - scaled, 1 - (limit.max - least) / (most - least)))
    return sides


def surely_above(
    values: Floats, level: float, total: int, risk: float, stakes: Mapping[float, float] = _STAKES
) -> bool:
    """Test, from the first values drawn, whether the mean of all `total` exceeds `level`.

    The values lie between 0 and 1. This is the betting test of Waudby-Smith and Ramdas (2020): it
    is wrong with a probability of at most `risk`, however often it is repeated as the sample grows.
    """
    if values.sum() > total * level:
        return True
    before = np.cumsum(values) - values
    fair = np.maximum((total * level - before) / (total - np.arange(len(values))), 1e-12)
    wealth = np.log1p(np.outer([*stakes], values / fair - 1)).sum(1)
    return bool(np.logaddexp.reduce(wealth + np.log([*stakes.values()])) >= -math.log(risk))
