"""Find what the user supplied and no rule of the gate looked at."""

from __future__ import annotations

from dataclasses import dataclass

from pytest_realism.core.finding import QUESTIONS
from pytest_realism.evidence import USES_REFERENCE, Dataset, all_metrics
from pytest_realism.evidence.measurement import Measurement
from pytest_realism.gate.rules import Limit, Rule
from pytest_realism.gate.thresholds import PRESETS, Thresholds

# An input is checked by a limit on a metric whose name starts with one of these.
_READERS = {
    "originals": ("pairs.", "jury.", "detector.", "motion.unsteadiness", "embedding.gap_closed"),
    "boxes": ("labels.", "pairs.objects_", "training.", "detector."),
    "masks": ("labels.", "training."),
    "classes": ("labels.", "training."),
}


@dataclass(frozen=True)
class Unchecked:
    unlimited: list[str]  # questions on which the user's own threshold file has no limit
    keys: list[str]  # dataset keys that no limit reads
    tables: list[str]  # tables of the threshold file that no limit reads
    motion: bool  # there are clips, and no limit on their motion
    undefined: dict[str, str]  # optional limits that were left out, each with the reason
    skipped: list[str]  # what families say that they left out


def unread_keys(dataset: Dataset, rules: list[Rule]) -> list[str]:
    """List the dataset keys that were given and that none of these rules reads."""
    judged = [rule.metric for rule in rules if rule.limit]
    return [
        key
        for key, readers in _READERS.items()
        if getattr(dataset.spec, key) and not any(name.startswith(readers) for name in judged)
    ]


def find_unchecked(
    measurement: Measurement, thresholds: Thresholds, rules: list[Rule], left_out: dict[Limit, str]
) -> Unchecked:
    dataset, found = measurement.dataset, measurement.computed
    judged = [rule.metric for rule in rules if rule.limit]
    # Labels that were read and could not be judged are reported by their family.
    keys = [k for k in unread_keys(dataset, rules) if k == "originals" or "labels" not in found]
    used = measurement.with_needs({name.partition(".")[0] for name in judged})
    compared = "frames.leaked" in judged or any(f in USES_REFERENCE for f in used)
    if dataset.reference.own_digest and not (compared or thresholds.baseline):
        keys.append("reference")
    # A question that was not asked at all is reported as a whole, and not limit by limit.
    asked = {rule.question for rule in rules} | ({"condition"} if dataset.spec.condition else set())
    stated = {all_metrics()[limit.metric].question for limit in thresholds.limits}
    undefined = {
        limit.reported_as: why
        for limit, why in left_out.items()
        if found[limit.family].metrics and all_metrics()[limit.metric].question in asked
    }
    return Unchecked(
        [key for key in QUESTIONS if key not in stated and thresholds.name not in PRESETS],
        keys,
        [name for name in thresholds.options if name not in used],
        bool(dataset.scanned_clips) and "motion" not in used and not thresholds.baseline,
        undefined,
        [evidence.skipped for evidence in found.values() if evidence.skipped],
    )
