"""Running a gate, and what users get back: metrics by family, rules and a verdict."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, NoReturn

from pytest_realism.core.errors import Inconclusive, InputError, did_you_mean
from pytest_realism.core.stats import Estimate
from pytest_realism.evidence import ANY_CONDITION, Evidence, Family
from pytest_realism.evidence.measurement import Measurement
from pytest_realism.gate.baseline import apply_baseline, measure_for_baseline, with_judges
from pytest_realism.gate.baseline.judging import BaselineResult
from pytest_realism.gate.baseline.options import BaselineConfig
from pytest_realism.gate.calibrated import calibration_note, with_evidence
from pytest_realism.gate.cascade import examine_as_needed
from pytest_realism.gate.judging import judge_limits
from pytest_realism.gate.previous import History
from pytest_realism.gate.rounds import examine_in_rounds, has_rounds
from pytest_realism.gate.rules import Rule, Status, verdict_of
from pytest_realism.gate.thresholds import Thresholds, standing_limits
from pytest_realism.gate.unchecked import Unchecked, find_unchecked, unread_keys


class FamilyResult:
    """One family's metrics as attributes, such as `result.jury.acceptance.low`."""

    def __init__(self, family: Family[Any], evidence: Evidence, part: str | None = None) -> None:
        self._family, self._evidence, self._part = family, evidence, part

    @property
    def details(self) -> dict[str, Any]:
        return self._evidence.details

    def __getitem__(self, part: str) -> FamilyResult:
        """Return the same metrics for one part alone, such as an encoder or a class."""
        return FamilyResult(self._family, self._evidence, part)

    def __getattr__(self, short_name: str) -> Estimate:
        if short_name.startswith("_"):
            raise AttributeError(short_name)
        wanted, own = f"{self._family.name}.{short_name}", {m.name: m for m in self._family.metrics}
        if wanted not in own:
            raise AttributeError(f"There is no metric {wanted}. {did_you_mean(wanted, own)}")
        name = own[wanted].of(self._part)
        # A test's own assertion, like a limit, must not pass on evidence that can't be trusted.
        if doubt := self._evidence.doubts.get(name):
            raise Inconclusive(f"{name} can't be trusted: {doubt}.")
        if name not in self._evidence.metrics:
            why = self._evidence.undefined.get(name) or self._evidence.undefined.get(wanted)
            why = why or f"this run has no such {own[wanted].per or 'part'}"
            raise InputError(f"{name} is not defined here: {why}.")
        return self._evidence.metrics[name]

    def __bool__(self) -> NoReturn:
        raise TypeError(f"`{self._family.name}` is a family of metrics. Use one metric's .value.")

    def __repr__(self) -> str:
        values = (f"{name}={metric.value:.3f}" for name, metric in self._evidence.metrics.items())
        return f"<{', '.join(values)}>"


@dataclass(repr=False, eq=False)
class Result:
    """The outcome of `check` or `measure`. Each family of metrics is an attribute of it."""

    measurement: Measurement
    thresholds: Thresholds | None
    base: Path  # the project's folder
    rules: list[Rule] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    unchecked: Unchecked | None = None
    digest: str | None = None  # of all that the gate read, once it has been checked
    baseline: BaselineResult | None = None
    history: History | None = None  # against an earlier report, if one was named

    def __getattr__(self, name: str) -> FamilyResult:
        if name.startswith("_") or name == "measurement" or name not in self.measurement.families:
            raise AttributeError(f"A result has no attribute or family of metrics '{name}'.")
        # The gate's sample was enough for its own limits, but need not be for a test's assertion.
        measurement = self._whole if name in self.measurement.sampled else self.measurement
        return FamilyResult(measurement.families[name], measurement.evidence(name))

    @cached_property
    def _whole(self) -> Measurement:
        return Measurement(self.measurement.dataset)

    @property
    def verdict(self) -> Status | None:
        return verdict_of(self.rules) if self.digest else None

    @property
    def metrics(self) -> dict[str, Estimate]:
        """The metrics that have been computed so far, by name."""
        families = self.measurement.computed.values()
        return {name: metric for evidence in families for name, metric in evidence.metrics.items()}

    def __bool__(self) -> bool:
        """Return whether the gate passed. A result of `measure` has no verdict, so it raises."""
        if self.verdict is None:
            raise TypeError("`measure` gives no verdict. Use `check`, or a metric's .value.")
        return all(rule.passed for rule in self.rules)

    def __repr__(self) -> str:
        return f"<Result {self.measurement.dataset.spec.path.name}: {self.verdict or 'measured'}>"


def run_gate(
    measurement: Measurement, thresholds: Thresholds, base: Path, variant: str | None = None
) -> Result:
    """Measure what the threshold file needs, and judge it against its limits and baseline."""
    dataset, baseline, notes = measurement.dataset, None, []
    if thresholds.baseline:
        baseline = BaselineConfig.of(
            thresholds.baseline, thresholds.path, thresholds.limits, variant
        )
        baseline = with_judges(baseline, dataset)
        measurement = measure_for_baseline(dataset, baseline, thresholds.families)
    else:
        if variant is not None:
            raise InputError(f"`variant` names a baseline, so add [baseline] to {thresholds.name}.")
        free = (name in ANY_CONDITION for name in thresholds.families)
        if not (any(free) or dataset.reference.only_ratings):
            dataset.reference.require_condition(dataset.spec.condition)
        if has_rounds(measurement, thresholds):
            notes = examine_in_rounds(measurement, thresholds)
        else:
            notes = examine_as_needed(measurement, thresholds)
        measurement.prefetch(thresholds.families)
    measurement.basics()
    rules, left_out = judge_limits(measurement, thresholds)
    # Labels that the user named are always checked: by the built-in limit, if no other reads them.
    named = {"boxes", "masks", "classes"} if dataset.own_classes is None else set()
    if named & {*unread_keys(dataset, rules)} and "labels" not in thresholds.families:
        builtin = [limit for limit in standing_limits() if limit.family == "labels"]
        with_labels = replace(thresholds, limits=[*thresholds.limits, *builtin])
        rules, left_out = judge_limits(measurement, with_labels)
    if record := thresholds.calibration:
        rules = [with_evidence(rule, record) for rule in rules]
        notes.append(calibration_note(record, thresholds.limits, dataset))
    unchecked = find_unchecked(measurement, thresholds, rules, left_out)
    result = Result(measurement, thresholds, base, rules, notes, unchecked, measurement.digest())
    if baseline:
        result.baseline = apply_baseline(measurement, baseline, rules)
        # What changed in the picture usually explains any broken limit, so it comes first.
        result.rules = result.baseline.rules + rules
    elif dataset.settings.update:
        notes.append(f"Nothing was recorded: {thresholds.name} has no [baseline].")
    return result
