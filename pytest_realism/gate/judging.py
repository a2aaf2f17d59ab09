"""Hold a measurement to a file's limits, and record why each broken one failed."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import replace
from datetime import UTC, datetime
from typing import Any

import numpy as np

from pytest_realism.core import stats
from pytest_realism.core.arrays import Floats, Ints
from pytest_realism.core.errors import InputError, did_you_mean
from pytest_realism.core.finding import MAX_FRAMES, Finding
from pytest_realism.core.stats import UNIT, Estimate
from pytest_realism.data.sampling import round_robin
from pytest_realism.evidence import Dataset, Evidence, all_metrics
from pytest_realism.evidence.family import Diagnoses
from pytest_realism.evidence.measurement import Measurement
from pytest_realism.gate.drift import by_endings, find_drifts
from pytest_realism.gate.rules import Lapse, Limit, Rule, Waiver, status_order
from pytest_realism.gate.thresholds import Thresholds

FEW_SCENES = 10  # enough to learn how scenes vary
_BY_LABELS = ("detector.precision", "detector.recall", "detector.ap")  # and those that start so


def judge_limits(
    measurement: Measurement, thresholds: Thresholds
) -> tuple[list[Rule], dict[Limit, str]]:
    """Return a rule for each limit, on the whole set and in each group.

    Also returns the optional limits that these inputs don't define, each with the reason.
    """
    # Every family is measured first, since a waiver's digest covers all that the gate read.
    found = {family: measurement.evidence(family) for family in thresholds.families}
    rules, left_out = [], {}
    for limit in [*thresholds.limits, *_for_failing_parts(thresholds.limits, found)]:
        name, whole = limit.reported_as, found[limit.family]
        if name not in whole.metrics and name not in whole.findings:
            if not (limit.optional and _undefined(limit, whole)):
                raise InputError(f"{thresholds.name} limits {_why_undefined(limit, whole)}")
            left_out[limit] = _undefined(limit, whole)
            continue
        parts = [(None, measurement), *measurement.groups.items()]
        judged = [(group, part.evidence(limit.family), part.dataset) for group, part in parts]
        empty = whole.empty_groups.items()
        judged += [(group, its, measurement.dataset) for group, its in empty if name in its.metrics]
        for group, evidence, dataset in judged:
            is_absent = name not in evidence.metrics and name not in evidence.findings
            if limit.optional and is_absent and _undefined(limit, evidence):
                continue  # such as a group of stills beside one of clips
            rule = _judge_with_drift(limit, evidence, dataset, group)
            if rule.status == "fail":
                digests = measurement.digest(), measurement.digest(name)
                rule = _with_waivers(rule, limit, evidence, dataset, thresholds.waivers, digests)
            rules.append(rule)
    if not rules and thresholds.baseline is None:
        facts = {
            "metrics": [own.reported_as for own in left_out],
            "whys": sorted({*left_out.values()}),
        }
        return [Rule("limits", "inconclusive", [Finding("nothing_judged", facts=facts)])], {}
    return _with_diagnosis(_blaming_labels(rules), measurement), left_out


def _for_failing_parts(limits: list[Limit], found: dict[str, Evidence]) -> Iterator[Limit]:
    """Yield a limit for each part, such as a class, that fails although the whole set passes."""
    stated = {limit.reported_as for limit in limits}
    for limit in (own for own in limits if not own.part):
        metric, estimates = all_metrics()[limit.metric], found[limit.family].metrics
        whole = estimates.get(limit.metric) if metric.in_each_part else None
        for name, own in (
            estimates.items() if whole is not None and limit.judge(whole) == "pass" else ()
        ):
            part = name.removeprefix(f"{limit.metric}[")[:-1]
            is_new = name == metric.of(part) and name not in stated
            if is_new and replace(limit, confidence=0.95).judge(own) == "fail":
                yield replace(limit, part=part, per=str(metric.per), optional=True)


def worst_frames(limit: Limit, evidence: Evidence, dataset: Dataset) -> Ints:
    """Return the frames on the wrong side of a limit, worst first, with ties spread over scenes."""
    if limit.metric not in evidence.scores:
        return np.zeros(0, int)
    low, high, value = limit.min, limit.max, evidence.metrics[limit.reported_as].value
    too_low = high is None or (low is not None and value < (low + high) / 2)
    sign, side = (-1, low) if too_low else (1, high)
    assert side is not None
    scores = _scores(limit, evidence)
    grades = evidence.grades.get(limit.metric, scores)
    wrong = np.flatnonzero(sign * (scores - side) > 0)
    wrong = wrong[round_robin(dataset.scenes[wrong], dataset.survey.pixel_digests[wrong])]
    return np.asarray(wrong[np.lexsort((-sign * grades[wrong], -sign * scores[wrong]))])


def _judge(limit: Limit, evidence: Evidence, dataset: Dataset, group: str | None) -> Rule:
    name, metric = limit.reported_as, all_metrics()[limit.metric]
    rule = Rule(
        name, "inconclusive", [], group, limit, question=metric.question, meaning=metric.meaning
    )
    estimate = evidence.metrics.get(name)
    if estimate is None and name in evidence.findings:
        return replace(rule, findings=evidence.findings[name])
    doubt = evidence.doubts.get(name) or evidence.undefined.get(name)
    if estimate is None or doubt or not math.isfinite(estimate.value):
        return replace(
            rule, findings=[Finding("untrusted", hints=[doubt]) if doubt else Finding("no_value")]
        )

    status, findings = limit.judge(estimate), []
    if status == "inconclusive":
        findings = [Finding("few_scenes", facts=_scenes_needed(limit, estimate, evidence))]
    if status == "fail":
        findings = evidence.findings.get(name) or [_finding(limit, estimate, evidence, dataset)]
        if metric.scope:
            status, findings = "inconclusive", [replace(findings[0], cause="untrusted")]
    real = evidence.real.get(name)
    return replace(
        rule,
        status=status,
        findings=findings,
        estimate=estimate.summary(),
        real=real.summary() if real is not None else None,
        facts={"span": list(limit.span(estimate))} if limit.confidence else {},
    )


def _finding(limit: Limit, estimate: Estimate, evidence: Evidence, dataset: Dataset) -> Finding:
    metric = all_metrics()[limit.metric]
    too_low = limit.min is not None and estimate.value < limit.min
    advice = evidence.advice.get(metric.name, metric.advice)
    if metric.better == ("lower" if too_low else "higher"):
        advice = None  # It would be wrong for a limit on the metric's good side.
    hint = evidence.hints.get(limit.reported_as) or evidence.hints.get(limit.metric)
    worst = worst_frames(limit, evidence, dataset)[:MAX_FRAMES]
    return Finding(
        (advice and advice.cause) or metric.name,
        [frame.name for frame in dataset.frames_at(worst)],
        advice,
        hint.splitlines() if hint else [],
        {
            "subject": limit.part,
            "meaning": metric.meaning,
            "too": "low" if too_low else "high",
            "located": limit.metric in evidence.located,
        },
    )


def _blaming_labels(rules: list[Rule]) -> list[Rule]:
    """Where the labels are wrong, report that as the cause of the detector's failures too."""
    causes = {
        r.group: r.findings for r in rules if r.metric == "labels.wrong" and r.status == "fail"
    }
    return [
        replace(rule, findings=causes[rule.group][:1])
        if rule.status == "fail" and rule.group in causes and rule.metric.startswith(_BY_LABELS)
        else rule
        for rule in rules
    ]


def _with_diagnosis(rules: list[Rule], measurement: Measurement) -> list[Rule]:
    """To each "looks rendered" failure, add hints that say what makes the frames look so."""
    diagnoses: dict[str | None, list[str]] = {}
    for at, rule in enumerate(rules):
        if rule.status == "fail" and (first := rule.findings[0]).cause == "rendered":
            if rule.group not in diagnoses:
                part = measurement.groups.get(rule.group or "", measurement)
                able = (own for own in part.families.values() if isinstance(own, Diagnoses))
                told = (own.diagnose(part.dataset, part.computed) for own in able)
                diagnoses[rule.group] = list(filter(None, told))
            hints = list(dict.fromkeys([*diagnoses[rule.group], *first.hints]))
            rules[at] = replace(rule, findings=[replace(first, hints=hints), *rule.findings[1:]])
    return rules


def _judge_with_drift(
    limit: Limit, evidence: Evidence, dataset: Dataset, group: str | None
) -> Rule:
    """Judge the whole clips and their endings alone, and return the worse of the two outcomes."""
    rule = _judge(limit, evidence, dataset, group)
    if rule.estimate is None or not (drifts := find_drifts(limit, evidence, dataset)):
        return rule
    starts = tuple(drift.start for drift in drifts)
    endings = _judge(limit, by_endings(drifts, limit, evidence), dataset, group)
    if status_order(endings.status) < status_order(rule.status):
        drifting = Finding("drifting", [start.path for start in starts], facts={"located": True})
        facts = endings.facts | {"with_openings": rule.estimate.value}
        rule = replace(endings, findings=[drifting], facts=facts)
    return replace(rule, drifts=starts)


def _scenes_needed(limit: Limit, estimate: Estimate, evidence: Evidence) -> dict[str, Any]:
    """Count the scenes that the interval rests on, and those that would decide the limit."""
    assert limit.confidence is not None
    sample, metric, value = evidence.sample, all_metrics()[limit.metric], estimate.value
    scenes = len(np.unique(sample.scenes))
    effective = float(stats.effective_count(np.bincount(sample.scenes, sample.weights)))
    facts = {"scenes": scenes, "effective": effective, "sampled": len(sample) < sample.total}
    side = min((s for s in (limit.min, limit.max) if s is not None), key=lambda s: abs(s - value))
    reach = abs(limit.span(estimate)[side > value] - value)
    if math.isclose(side, value, abs_tol=1e-6):
        return facts | {"needed": None}
    if metric.is_share or not math.isfinite(reach) or scenes == 1:
        bounded = metric.bounds == UNIT
        needed = stats.scenes_to_part(value, side, limit.confidence) if bounded else FEW_SCENES
    else:
        needed = effective * (reach / (side - value)) ** 2
    return facts | {"needed": max(math.ceil(needed), math.floor(effective) + 1)}


def _scores(limit: Limit, evidence: Evidence) -> Floats:
    return evidence.part_scores.get(limit.reported_as, evidence.scores[limit.metric])


def _with_waivers(
    rule: Rule,
    limit: Limit,
    evidence: Evidence,
    dataset: Dataset,
    waivers: list[Waiver],
    digests: tuple[str, str],
) -> Rule:
    """Waive a failed rule if a waiver is in force and its relaxed limit is met."""
    lapses = []
    for waiver in (waiver for waiver in waivers if waiver.metric == rule.metric):
        why = waiver.why_lapsed(digests, datetime.now(UTC).date())
        if not why and _judge_with_drift(waiver.relax(limit), evidence, dataset, rule.group).passed:
            return replace(rule, status="waived", waiver=waiver)
        lapses.append(Lapse(waiver, why or "unmet"))
    return replace(rule, lapses=tuple(lapses))


def _undefined(limit: Limit, evidence: Evidence) -> str:
    return evidence.undefined.get(limit.reported_as) or evidence.undefined.get(limit.metric, "")


def _why_undefined(limit: Limit, evidence: Evidence) -> str:
    why = _undefined(limit, evidence)
    if why or not limit.part:
        return f"{limit.reported_as}, but {why or 'its family gave it no value'}."
    start = f"{limit.metric}["
    parts = [name[len(start) : -1] for name in evidence.metrics if name.startswith(start)]
    return (
        f"{limit.metric} for the {limit.per} '{limit.part}', which this run does not have. "
        f"{did_you_mean(limit.part, parts)}"
    )
