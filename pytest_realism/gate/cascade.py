"""Run the encoders on only as many frames as a gate's limits need, unless `sample` is given.

Every frame gets the cheap checks, and is screened for damage by its pixels. The encoders see the
suspects and a random sample, which grows until each limit is sure to be judged as the whole set
would be. The screen only adds frames to look at, so it can pass nothing.
"""

from __future__ import annotations

import bisect
import math

import numpy as np

from pytest_realism.core.arrays import Floats
from pytest_realism.evidence import Dataset, Evidence, all_metrics
from pytest_realism.evidence.belief import NO_DOUBT, BeliefOptions
from pytest_realism.evidence.family import options_of
from pytest_realism.evidence.measurement import Measurement
from pytest_realism.gate.drift import can_drift
from pytest_realism.gate.rounds import RISK, limits_to_decide, scope_limits, surely_above
from pytest_realism.gate.rules import Limit, Status
from pytest_realism.gate.thresholds import Thresholds

FAMILIES = ("embedding", "regions", "belief")
SMALL_SET = 64  # frames. A sample of so few would save little.
MIN_SAMPLE = 24
_MOST = 0.6  # of the set. Beyond it, all the frames are examined.
# Most sets are far inside their limits, so most of the bet is on the boldest stakes.
_STAKES = {0.999: 0.5, 0.8: 0.25, 0.55: 0.12, 0.25: 0.07, 0.08: 0.04, 0.02: 0.02}


def examine_as_needed(measurement: Measurement, thresholds: Thresholds) -> list[str]:
    """Choose the encoders' samples, for the set and for each group. Return a note if any is."""
    dataset, limits = measurement.dataset, limits_to_decide(thresholds)
    if dataset.spec.sample or dataset.whole or dataset.stated_clips:
        return []
    if len(dataset.frames) <= SMALL_SET or not (sampled := _families(measurement, thresholds)):
        return []
    limits = [limit for limit in limits if limit.family in sampled]
    # These keep a set from being in doubt, so they must be met for a sample to stand.
    guards = scope_limits(sampled)
    if "belief" in sampled:
        guards += [Limit(name, *sides) for name, sides in NO_DOUBT.items()]
    others = [name for name in measurement.with_needs(thresholds.families) if name not in sampled]
    measurement.screen(sampled, others)
    parts = [measurement, *measurement.groups.values()]
    waived = {waiver.metric for waiver in thresholds.waivers}
    for part in parts:
        _examine(part, limits, guards, waived, RISK / (len(parts) * max(len(limits), 1)))
    if not any(part.sampled for part in parts):
        return []
    return ['The models saw only the frames that the limits needed. For all, set sample to "all".']


def _families(measurement: Measurement, thresholds: Thresholds) -> list[str]:
    """Return the families whose limits a sample can decide, and which no other needs in full."""
    wanted = measurement.with_needs(thresholds.families)
    whole = {name for name in wanted if name not in FAMILIES}
    for limit in thresholds.limits:
        is_bounded = np.isfinite(all_metrics()[limit.metric].bounds).all()
        if limit.confidence or limit.part or not is_bounded:
            whole.add(limit.family)
    if options_of(measurement.families["belief"], measurement.dataset) != BeliefOptions():
        whole.add("belief")
    whole.update(measurement.with_needs(whole & {*wanted}))
    return [name for name in wanted if name not in whole]


def _examine(
    part: Measurement, limits: list[Limit], guards: list[Limit], waived: set[str], risk: float
) -> None:
    """Grow the samples of a set or a group until no limit is open."""
    total, metrics = len(part.dataset.frames), all_metrics()
    wanted = {limit: _fewest_frames(limit, total) for limit in (*limits, *guards)}
    failed: set[str] = set()  # questions
    while wanted:
        sizes: dict[str, int] = {}
        for limit, size in wanted.items():
            for name in part.with_needs([limit.family]):
                sizes[name] = max(_size(size, name, part.dataset), sizes.get(name, 0))
        if "embedding" in sizes and "regions" in sizes | part.sizes:
            # DINOv2 runs on these frames anyway, so finding their damage costs little.
            sizes["regions"] = max(sizes["embedding"], sizes.get("regions", 0))
        part.resample(sizes)
        found = {limit: _status(limit, part, risk) for limit in wanted}
        for limit in (own for own in limits if found.get(own) == "fail"):
            if limit.metric not in waived and not metrics[limit.metric].scope:
                failed.add(metrics[limit.metric].question)
        wanted = {}
        for limit, status in found.items():
            evidence = part.evidence(limit.family)
            is_open = status is None or (status == "fail" and limit in guards)
            # More frames would not save a question that has failed, nor a failed set in doubt.
            is_moot = metrics[limit.metric].question in failed or (
                failed and (limit not in limits or limit.metric in evidence.doubts)
            )
            if is_open and not is_moot and evidence.sample.order is not None:
                grown = part.sizes[limit.family] * _growth(limit, part, risk)
                wanted[limit] = math.ceil(min(grown, total))


def _status(limit: Limit, part: Measurement, risk_of_failing: float) -> Status | None:
    evidence = part.evidence(limit.family)
    status = decide(limit, evidence, risk_of_failing)
    return None if status == "pass" and can_drift(limit, evidence, part.dataset) else status


def _growth(limit: Limit, part: Measurement, risk_of_failing: float) -> float:
    """Return by how much the sample must grow to decide the limit, if its scores stay alike."""
    evidence = part.evidence(limit.family)
    # A small sample foretells little, so it grows with care.
    factors = np.geomspace(1.15, 2 if len(evidence.sample) < 100 else 5, 6)
    if decide(limit, evidence, risk_of_failing):  # It is open for a reason that no bet settles.
        return math.inf
    enough = (factor for factor in factors if decide(limit, evidence, risk_of_failing, factor))
    return float(next(enough, factors[-1]))


def _size(wanted: int, family: str, dataset: Dataset) -> int:
    """Return the size of a family's next sample, which is the whole set if that is little more."""
    total = len(dataset.frames)
    # A sample can't show that no clip is damaged towards its end.
    needs_all = total <= SMALL_SET or (family == "regions" and bool(dataset.clips))
    return total if needs_all or wanted > _MOST * total else wanted


def _fewest_frames(limit: Limit, total: int) -> int:
    """Return how many perfect frames it takes to pass a limit on a set of `total`."""
    bar = max(level for _, level in _sides(limit, np.zeros(0)))

    def passes(size: int) -> bool:
        return surely_above(np.ones(size), bar, total, RISK, _STAKES)

    return bisect.bisect(range(total), False, lo=min(MIN_SAMPLE, total), key=passes)


def _sides(limit: Limit, scores: Floats) -> list[tuple[Floats, float]]:
    """For each side of a limit, return scores from 0 to 1 and the level that they must reach."""
    least, most = all_metrics()[limit.metric].bounds
    scaled, sides = (scores - least) / (most - least), []
    if limit.min is not None:
        sides.append((scaled, (limit.min - least) / (most - least)))
    if limit.max is not None:
        sides.append((1 - scaled, (most - limit.max) / (most - least)))
    return sides


def decide(
    limit: Limit, evidence: Evidence, risk_of_failing: float, repeats: float = 1
) -> Status | None:
    """Return the status that the whole set would give, or None while the sample can't tell.

    With `repeats`, foretell it for a sample of like scores that is so many times as large.
    """
    sample, name = evidence.sample, limit.metric
    if name not in evidence.metrics:  # It is optional, or else an error.
        return "inconclusive"
    if sample.order is None:
        return "inconclusive" if name in evidence.doubts else limit.judge(evidence.metrics[name])
    if name in evidence.doubts or name not in evidence.scores:  # Coverage is no mean of scores.
        return None
    order, suspects = sample.order, np.setdiff1d(sample.frames, sample.order)
    rest = sample.total - len(suspects)

    def exceeds(scores: Floats, level: float, risk: float) -> bool:
        # A frame with no score, such as a damaged one for belief, counts for neither side.
        scores = np.nan_to_num(scores, nan=level)
        needed = (level * sample.total - scores[suspects].sum()) / rest
        drawn = np.resize(scores[order], min(rest, round(repeats * len(order))))
        return surely_above(drawn, needed, rest, risk, _STAKES)

    sides = _sides(limit, evidence.scores[name])
    if any(exceeds(1 - scores, 1 - level + 1e-9, risk_of_failing) for scores, level in sides):
        return "fail"
    return "pass" if all(exceeds(scores, level, RISK) for scores, level in sides) else None
