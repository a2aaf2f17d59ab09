"""Compare each metric with an earlier report's, and put what changed in words."""

from __future__ import annotations

import math
from dataclasses import dataclass, field, replace
from typing import Any, Literal

import numpy as np

from pytest_realism.actions.comparison.ranking import paired_lead, unpaired_lead
from pytest_realism.core import stats
from pytest_realism.core.errors import counted, listed
from pytest_realism.core.stats import Estimate, Summary
from pytest_realism.evidence import IN_EVERY_GATE, all_metrics
from pytest_realism.evidence.metric import Metric
from pytest_realism.gate.baseline.improvement import JUDGES, REALISM
from pytest_realism.gate.previous import DataChange, EarlierResult
from pytest_realism.gate.provenance import ThresholdsRecord
from pytest_realism.gate.result import Result

MAX_CLASSES = 6
Direction = Literal["better", "worse"]
_ROUND_OFF = 2e-4  # A report holds each frame's scores to four decimals.
# By what changed: its kind and its words. The gravest kinds come first.
_CHANGES = {
    "gone": ("gate removed", "{gate} is not in this run."),
    "set aside": ("gate removed", "{gate} gave a verdict before, and is now {status}."),
    "no gate": ("gate removed", "No gate checks {path} against {thresholds}."),
    "one check": ("gate removed", "{gate} no longer checks {path} against {thresholds}."),
    "removed": ("limit loosened", "In {file} ({versions}), the limit on {name} was removed."),
    "loosened": ("limit loosened", "In {file} ({versions}), {name} went from {old} to {new}."),
    "inputs": ("limit not judged", "This run lacks the inputs for {names}."),
    "groups": ("limit not judged", "These groups are no longer judged: {names}."),
    "waiver": ("waiver added", "It relaxes {waiver}."),
    "reference": (
        "reference changed",
        "It was {then[0]} ({then[1]:.12}), and is {now[0]} ({now[1]:.12}). That alone can move "
        "the scores.",
    ),
    "models": ("reference changed", "Other weights measured it ({names}), so its scores differ."),
    "baseline": ("baseline changed", "{name} was recorded again."),
    "condition": ("settings changed", "The condition was {then}, and is {now}."),
    "sample": ("settings changed", "The sample went from {then:,} frames to {now:,}."),
    "keys": ("settings changed", "In {file}: {names}."),
    "new": ("not compared", "The earlier report has no result for it."),
}
KINDS = [kind for kind, _ in _CHANGES.values()]


@dataclass(frozen=True)
class Change:
    kind: str
    text: str

    @classmethod
    def of(cls, what: str, facts: dict[str, Any]) -> Change:
        facts = facts | {"names": listed(facts.get("names", ()), 10)}
        if "versions" in facts:
            then, now = facts["versions"]
            same = f"still version {now}" if now else "with no version"
            facts["versions"] = (
                same if then == now else f"version {then or 'none'}, now {now or 'none'}"
            )
        kind, text = _CHANGES[what]
        return cls(kind, text.format_map(facts))


@dataclass(frozen=True)
class Movement:
    before: Summary | None
    change: Summary | None = None  # now less before
    paired: bool = False
    direction: Direction | None = None  # if its interval leaves out zero


@dataclass(frozen=True)
class Since:
    source: str
    changes: list[Change]
    metrics: dict[str, Movement]
    place: int | None = None  # of the earlier result, in its file
    verdict: str | None = None
    dataset: str | None = None
    same_data: bool = False
    held_to: ThresholdsRecord | None = None  # the earlier limits, while this run's are refused
    data: DataChange | None = None
    trend: Literal["better", "worse", "mixed", "unclear", "unknown"] | None = None
    reasons: list[str] = field(default_factory=list)  # for the trend
    changed_data: list[str] = field(default_factory=list)  # `data` in words

    @property
    def answer(self) -> str:
        """A sentence on whether the data got better, or "" if nothing changed."""
        return _TRENDS[self.trend] if self.trend else ""


_TRENDS = {
    "better": "Better than before.",
    "worse": "Worse than before.",
    "mixed": "Better in some ways, and worse in others.",
    "unclear": "Neither clearly better nor clearly worse.",
    "unknown": "Better or worse can't be told, since the two were measured differently.",
}


def since_previous(result: Result) -> Since | None:
    history = result.history
    if history is None:
        return None
    changes = [Change.of(*change) for change in history.changes]
    if (earlier := history.earlier) is None or (data := history.data) is None:
        return Since(history.source, changes, {})
    same_data = earlier.frames_digest == (result.digest or result.measurement.digest())
    rescaled = any(what in ("models", "reference") for what, _ in history.changes)
    movements = {name: Movement(before) for name, before in earlier.metrics.items()}
    for name in result.metrics:
        movements[name] = _movement(result, earlier, name, same_data)
        if rescaled and name.partition(".")[0] not in IN_EVERY_GATE:
            movements[name] = replace(movements[name], direction=None)
    since = Since(
        history.source,
        changes,
        movements,
        earlier.place,
        earlier.verdict,
        earlier.subject.path,
        same_data,
        earlier.thresholds if history.is_unversioned else None,
        data,
        changed_data=_data_in_words(
            data, earlier, len(result.measurement.dataset.frames), same_data
        ),
    )
    return _with_trend(since, result, rescaled) if since.changed_data else since


def _movement(result: Result, earlier: EarlierResult, name: str, same_data: bool) -> Movement:
    before, now = earlier.metrics.get(name), result.metrics[name]
    metric = all_metrics().get(name.partition("[")[0])
    if not before or before.value is None or not metric or not math.isfinite(now.value):
        return Movement(before)
    was, change = before.value, round(now.value, 6) - before.value

    def direction(moved: Estimate) -> Direction | None:
        is_clear = (moved.low > 0 or moved.high < 0) and abs(moved.value) >= 0.0005
        return metric.direction(was, was + moved.value) if is_clear else None

    whole, paired = unpaired_lead(now, _estimate(before)), _paired(result, earlier, name, metric)
    if same_data and abs(change) < _ROUND_OFF:
        return Movement(before, stats.exact(0, now.n).summary(), paired is not None)
    # The frames that were added or removed can outweigh those that both runs have.
    if paired is not None:
        outweighed = direction(paired) == "better" != metric.direction(was, now.value)
        if not outweighed and direction(whole) in (None, direction(paired)):
            return Movement(before, paired.summary(), True, direction(paired))
    return Movement(before, whole.summary(), False, direction(whole))


def _paired(result: Result, earlier: EarlierResult, name: str, metric: Metric) -> Estimate | None:
    """Estimate the change on the frames that both runs scored, if those are most of either."""
    dataset = result.measurement.dataset
    if (scores := result.measurement.evidence(metric.family).scores.get(name)) is None:
        return None
    # A default sample has more than its share of frames that are suspected of damage.
    if (
        metric.family == "regions"
        and earlier.sampled < len(earlier.scores)
        and not dataset.spec.sample
    ):
        return None
    before = [earlier.scores.get(f.name, {}).get(name, math.nan) for f in dataset.frames]
    gaps = np.round(scores.astype(np.float64), 4) - np.array(before, np.float64)
    both = np.isfinite(gaps)
    fewer = min(np.isfinite(scores).sum(), sum(name in own for own in earlier.scores.values()))
    if 2 * both.sum() <= fewer:
        return None
    return paired_lead(metric, gaps[both], dataset.scenes[both], np.ones(both.sum()))


def _data_in_words(
    data: DataChange, earlier: EarlierResult, total: int, same_data: bool
) -> list[str]:
    kinds = {"removed": data.removed, "added": data.added, "changed": data.changed}
    lines = [
        f"{counted(len(names), 'frame')} {kind}: {listed(names, 3)}."
        for kind, names in kinds.items()
        if names
    ]
    if data.removed or data.added:
        lines.insert(0, f"The set had {counted(len(earlier.scores), 'frame')}, and has {total:,}.")
    if not (same_data or earlier.pixels):
        lines.append("The earlier report is too old to tell which frames' pixels changed.")
    counts = [(name, own["before"], own["after"]) for name, own in data.labels.items()]
    known = [(name, a, b) for name, a, b in counts if a is not None and b is not None and a != b]
    known.sort(key=lambda own: min(own[1:]) / max(own[1:]))
    if moved := [f"{name} from {before:,} to {after:,}" for name, before, after in known]:
        lines.append(f"Labels: {listed(moved, MAX_CLASSES)}.")
    return lines or ["The frames are the same, but another input changed."] * (not same_data)


def _with_trend(since: Since, result: Result, rescaled: bool) -> Since:
    """Add the overall trend, such as "better", and one reason for each question that moved."""
    told: dict[tuple[Direction, str], str] = {}
    for name in dict.fromkeys([*JUDGES, *(rule.metric for rule in result.rules if rule.limit)]):
        moved = since.metrics.get(name)
        if moved and moved.direction and moved.before:
            metric, now = all_metrics()[name.partition("[")[0]], result.metrics[name].value
            form = "{:.0%}" if metric.is_share else "{:z,.2f}" if now % 1 else "{:,.0f}"
            values = f"went from {form.format(moved.before.value)} to {form.format(now)}"
            line = f"{moved.direction.capitalize()}: the {metric.meaning} {values} ({name})."
            if name == REALISM:
                way = "more" if moved.direction == "better" else "less"
                scale = "Higher is more real: a typical simulator scores 0, and a camera 1."
                line = f"The frames look {way} real. Their realism {values}. {scale}"
            # More frames are listed among the changes, and do not make the data better.
            is_growth = name in ("frames.count", "frames.scenes") and moved.direction == "better"
            if not (metric.scope or is_growth):
                told.setdefault((moved.direction, metric.question), line)
    if since.verdict in ("pass", "waived") and result.verdict == "fail":
        told["worse", ""] = "The gate passed then, and fails now."
    ways = {direction for direction, _ in told}
    if ("worse", "intact") in told:  # A fault can raise a score, and that is no improvement.
        told, ways = {key: line for key, line in told.items() if key[0] == "worse"}, {"worse"}
    if len(ways) == 1 and not (rescaled and "better" in ways):
        return replace(since, trend=ways.pop(), reasons=list(told.values()))
    trend = "unknown" if rescaled else "mixed" if ways else "unclear"
    return replace(since, trend=trend, reasons=list(told.values()))  # type: ignore[arg-type]


def _estimate(summary: Summary) -> Estimate:
    """Rebuild an estimate from a report, which stores only its 95% interval."""
    assert summary.value is not None
    low = -math.inf if summary.low is None else summary.low
    high = math.inf if summary.high is None else summary.high
    return Estimate.of(summary.value, summary.n, lambda _: (low, high))
