"""Run the encoders on only as many frames as a gate's limits need, unless `sample` is given.

Every frame gets the cheap checks, and is screened for damage by its pixels. The encoders see the
suspects and a random sample, which grows until each limit is sure to be judged as the whole set
would be. The screen only adds frames to look at, so it can pass nothing.
"""

from __future__ import annotations

import bisect
import math
from dataclasses import dataclass

import numpy as np

from pytest_realism.core.arrays import Floats
from pytest_realism.evidence import Evidence, all_metrics
from pytest_realism.evidence.belief import NO_DOUBT, Belief, BeliefOptions
from pytest_realism.evidence.family import options_of
from pytest_realism.evidence.measurement import Measurement
from pytest_realism.gate.drift import can_drift
from pytest_realism.gate.rounds import RISK, limits_to_decide, scope_limits, sides_of, surely_above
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
    dataset = measurement.dataset
    if dataset.spec.sample or dataset.whole or len(dataset.frames) <= SMALL_SET:
        return []
    sampled = _families(measurement, thresholds)
    limits = [limit for limit in limits_to_decide(thresholds) if limit.family in sampled]
    if not limits or dataset.stated_clips:
        return []
    others = [name for name in measurement.with_needs(thresholds.families) if name not in sampled]
    measurement.screen(sampled, others)
    guards = scope_limits(sampled)
    if "belief" in sampled:
        guards += [Limit(name, *sides) for name, sides in NO_DOUBT.items()]
    parts = [measurement, *measurement.groups.values()]
    waived = {waiver.metric for waiver in thresholds.waivers}
    for part in parts:
        _Cascade(part, limits, guards, waived, RISK / (len(parts) * len(limits))).run()
    if not any(part.sampled for part in parts):
        return []
    return ['The models saw only the frames that the limits needed. For all, set sample to "all".']


def _families(measurement: Measurement, thresholds: Thresholds) -> list[str]:
    """Return the families whose limits a sample can decide, and which no other needs in full."""
    wanted, dataset = measurement.with_needs(thresholds.families), measurement.dataset
    whole = {name for name in wanted if name not in FAMILIES}
    for limit in thresholds.limits:
        metric = all_metrics()[limit.metric]
        is_bounded_mean = np.isfinite(metric.bounds).all() and metric.question != "coverage"
        if limit.confidence or limit.part or not is_bounded_mean:
            whole.add(limit.family)
    whole.update(measurement.with_needs(whole), ["embedding"] * bool(dataset.spec.real))
    if "belief" in wanted:  # It and its sources are sampled together, or not at all.
        fused, options = measurement.with_needs(["belief"]), options_of(Belief(), dataset)
        if whole & {*fused} or options != BeliefOptions():
            whole.update(fused)
    return [name for name in wanted if name not in whole]


@dataclass(frozen=True)
class _Cascade:
    """Grows the samples of a set, or of one group, until every answer is known."""

    part: Measurement
    limits: list[Limit]
    guards: list[Limit]  # unless these hold, `embedding` or `belief` may be in doubt
    waived: set[str]
    risk_of_failing: float

    def run(self) -> None:
        total, every = len(self.part.dataset.frames), [*self.limits, *self.guards]
        sizes: dict[str, int] = {}
        for limit in every:
            sizes[limit.family] = max(_fewest_frames(limit, total), sizes.get(limit.family, 0))
        while (sizes := self._aligned(sizes)) != self.part.sizes:
            self.part.resample(sizes)
            limits, guards = self._open({limit: self._status(limit) for limit in every})
            for limit in (*limits, *guards):
                # The doubt that a guard stands for must show in the family that would have it.
                family = "embedding" if limit in guards else limit.family
                grown = self.part.sizes[family] * self._growth(limit)
                sizes[family] = max(sizes[family], math.ceil(min(grown, total)))

    def _aligned(self, wanted: dict[str, int]) -> dict[str, int]:
        """Return the sizes to use, given the frames that each family's limits want."""
        sizes, dataset = dict(wanted), self.part.dataset
        total = len(dataset.frames)
        if "belief" in sizes:
            sizes["belief"] = sizes["embedding"] = max(sizes["belief"], sizes["embedding"])
        if "regions" in sizes:
            # A sample can't show that no clip ends in damage. And wherever `embedding` runs
            # DINOv2, finding damage costs little more.
            sizes["regions"] = max(total * bool(dataset.clips), *sizes.values())
        most = _MOST * total if total > SMALL_SET else 0
        return {name: size if size <= most else total for name, size in sizes.items()}

    def _status(self, limit: Limit) -> Status | None:
        evidence = self.part.evidence(limit.family)
        status = decide(limit, evidence, self.risk_of_failing)
        may_drift = evidence.sample.order is not None and can_drift(
            limit, evidence, self.part.dataset
        )
        return None if status == "pass" and may_drift else status

    def _open(self, found: dict[Limit, Status | None]) -> tuple[list[Limit], list[Limit]]:
        """Return the limits, and the guards, for which more frames could change an answer."""
        metrics = {limit: all_metrics()[limit.metric] for limit in found}
        broken = (metrics[limit] for limit in self.limits if found[limit] == "fail")
        failed = {own.question for own in broken if own.name not in self.waived and not own.scope}
        asked = [limit for limit in self.limits if metrics[limit].question not in failed]
        # A doubt is taken from a sample only if the set has failed, whatever the doubt hides.
        is_in_doubt = bool(failed) and any(found[guard] == "fail" for guard in self.guards)
        limits = []
        for limit in (own for own in self.limits if found[own] is None):
            evidence = self.part.evidence(limit.family)
            if limit.metric in evidence.doubts:
                is_open = limit in asked and not is_in_doubt
            else:  # Beside a sure failure, a limit need only not be blamed by chance.
                is_open = limit in asked or limit.judge(evidence.metrics[limit.metric]) == "fail"
            limits += [limit] * is_open
        # A guard matters while some answer that is still asked for trusts what it protects.
        trusting = {
            limit.family
            for limit in asked
            if limit.metric in (evidence := self.part.evidence(limit.family)).metrics
            and not (is_in_doubt and limit.metric in evidence.doubts)
        }
        return limits, [
            guard
            for guard in self.guards
            if found[guard] != "pass"
            and ("belief" in trusting or (metrics[guard].scope and "embedding" in trusting))
        ]

    def _growth(self, limit: Limit) -> float:
        """Return by how much the sample must grow to decide the limit, if its scores stay alike."""
        evidence, risk = self.part.evidence(limit.family), self.risk_of_failing
        if decide(limit, evidence, risk):  # It is open for a reason that no bet settles.
            return math.inf
        # A small sample foretells little, so it grows with care.
        factors = np.geomspace(1.15, 2 if len(evidence.sample) < 100 else 5, 6)
        return float(next((f for f in factors if decide(limit, evidence, risk, f)), factors[-1]))


def _fewest_frames(limit: Limit, total: int) -> int:
    """Return how many perfect frames it takes to pass a limit on a set of `total`."""
    bar = max(level for _, level in sides_of(limit, np.zeros(0)))

    def passes(size: int) -> bool:
        return surely_above(np.ones(size), bar, total, RISK, _STAKES)

    return bisect.bisect(range(total), False, lo=min(MIN_SAMPLE, total), key=passes)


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
    if name in evidence.doubts:
        return None
    order, suspects = sample.order, np.setdiff1d(sample.frames, sample.order)
    rest = sample.total - len(suspects)

    def exceeds(scores: Floats, level: float, risk: float) -> bool:
        # A frame with no score, such as a damaged one for belief, counts for neither side.
        scores = np.nan_to_num(scores, nan=level)
        needed = (level * sample.total - scores[suspects].sum()) / rest
        drawn = np.resize(scores[order], min(rest, round(repeats * len(order))))
        return surely_above(drawn, needed, rest, risk, _STAKES)

    sides = sides_of(limit, evidence.scores[name])
    if any(exceeds(1 - scores, 1 - level + 1e-9, risk_of_failing) for scores, level in sides):
        return "fail"
    return "pass" if all(exceeds(scores, level, RISK) for scores, level in sides) else None
