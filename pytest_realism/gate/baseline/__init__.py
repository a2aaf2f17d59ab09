"""Baselines: recording a run, and failing when a later one differs from it."""

from __future__ import annotations

import os
from dataclasses import replace

import numpy as np

from pytest_realism.core.files import digest_of
from pytest_realism.core.finding import UNCHANGED, Finding
from pytest_realism.evidence import Dataset, all_metrics
from pytest_realism.evidence.measurement import Measurement
from pytest_realism.evidence.reference import BUILTIN
from pytest_realism.gate.baseline import file
from pytest_realism.gate.baseline.clips import unread_clips
from pytest_realism.gate.baseline.improvement import JUDGES
from pytest_realism.gate.baseline.judging import BaselineResult, judge_baseline
from pytest_realism.gate.baseline.options import BaselineConfig
from pytest_realism.gate.baseline.pictures import RecordedPictures
from pytest_realism.gate.baseline.properties import EXTRACTOR, MAGENTA
from pytest_realism.gate.baseline.recording import current_run, record
from pytest_realism.gate.rules import Rule


def with_judges(config: BaselineConfig, dataset: Dataset) -> BaselineConfig:
    """Return the config with the scores that `allow_towards_real` needs added to `watched`."""
    dataset.reach.options(config.path)  # It may be a link.
    wanted = set(JUDGES) if config.allow_towards_real else set()
    if not dataset.settings.update and (old := file.read_unless_damaged(config.path)):
        wanted = set(JUDGES) & set(old.columns)
    return replace(config, watched=sorted({*config.watched, *wanted}))


def measure_for_baseline(
    dataset: Dataset, config: BaselineConfig, families: list[str]
) -> Measurement:
    """Start a measurement whose sample prefers the frames that the baseline has scores for."""
    dataset = _as_recorded(dataset, config)
    if config.paired and config.watched and (old := file.read_unless_damaged(config.path)):
        names = np.array([frame.name for frame in dataset.frames], object)
        matching = file.match_frames(old.table.names, names, config.compare)
        scores_held = np.zeros(len(names), np.int64)
        scores_held[matching.new] = old.table.scored[matching.old].sum(1)
        dataset = replace(dataset, priority=scores_held)
    measurement, watched = Measurement(dataset), [name.partition(".")[0] for name in config.watched]
    measurement.prefetch([*families, *watched], on_all=[EXTRACTOR, MAGENTA])
    return measurement


def _as_recorded(dataset: Dataset, config: BaselineConfig) -> Dataset:
    """Use evenly spaced video frames if the baseline holds those, as version 0.1 recorded."""
    if not dataset.clips or dataset.settings.update or not config.paired:
        return dataset
    if (old := file.read_unless_damaged(config.path)) is None:
        return dataset

    def shared(candidate: Dataset) -> int:
        names = np.array([frame.name for frame in candidate.frames], object)
        return len(file.match_frames(old.table.names, names, "names").new)

    if shared(dataset) == len(old.table) or not (other := dataset.respaced()):
        return dataset
    if shared(other) == shared(dataset):  # The clips were renamed, and are paired by order.
        return other if other.found.evenly != bool(old.clips) else dataset
    return max(dataset, other, key=shared)


def _refitted_since(old: file.Baseline, new: file.Baseline, dataset: Dataset) -> bool:
    """Return whether weights that ship with the package have changed since the recording."""
    shipped = {*all_metrics()}  # A shipped head is recorded under its metric's name.
    if "reference" in new.made_with and dataset.condition_reference.name in BUILTIN:
        shipped.add("reference")
    recorded = shipped & {*old.made_with} & {*new.made_with}
    return any(old.made_with[key] != new.made_with[key] for key in recorded)


def apply_baseline(
    measurement: Measurement, config: BaselineConfig, limits: list[Rule]
) -> BaselineResult:
    """Record the frames as the baseline, or compare them with it."""
    dataset, path = measurement.dataset, config.path
    new, scale = current_run(measurement, config)
    result, runs, provenance, pictures = None, 0, {}, None
    unread = unread_clips(dataset, config)  # An update must not erase the recorded motion.
    if dataset.settings.update:
        result = BaselineResult([record(new, scale, config, dataset, [*limits, *unread])])
    elif not os.path.exists(path):  # noqa: PTH110 (Path's version raises on a name too long)
        missing = [Finding("no_baseline", facts={"path": str(path)})]
        result = BaselineResult(
            [Rule("baseline", "fail", missing, question=UNCHANGED, did_not_run=True)]
        )
    if result is None or result.rules[0].status == "recorded":
        text = file.read_baseline_text(path)
        old = file.parse_baseline(text, path)
        if _refitted_since(old, new, dataset):
            old, new, scale = old.without_scores(), new.without_scores(), scale.without_scores()
            dataset.found.notes.append(
                f"The scores in {path.name} come from other built-in models than this release's, "
                f"so only plain properties are compared. To watch scores, {file.RECORD_AGAIN}."
            )
        result, runs = result or judge_baseline(old, new, scale, config), old.runs
        if new.clips and not old.clips:
            dataset.found.notes.append(
                f"{path.name} holds nothing on motion, so only its sampled frames are guarded. "
                f"To guard whole clips, {file.RECORD_AGAIN}."
            )
        provenance["baseline"] = {"name": path.name, "digest": digest_of(text)}
        pictures = RecordedPictures.of(dataset, old, new, config, bool(result.findings))
        if dataset.settings.update:
            pictures.keep()
    details = {
        "file": path.name,
        "variant": config.variant,
        "comparison": None,
        "pixels_differ": None,
        "runs": runs,
        "false_alarm_rate": config.false_alarm_rate,
        **{key: [] for key in ("properties", "effects", "missing", "added")},
        **result.details,
    }
    result = replace(result, rules=[*result.rules, *unread])
    return replace(result, details=details, provenance=provenance, pictures=pictures)
