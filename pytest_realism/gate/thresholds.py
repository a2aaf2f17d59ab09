"""Reading a threshold file. One file is one gate."""

from __future__ import annotations

import math
import os
import re
import tomllib
from dataclasses import dataclass, replace
from datetime import date
from pathlib import Path
from typing import Any

from pytest_realism.core.errors import InputError, did_you_mean
from pytest_realism.core.files import MB, builtin_or_path, read_text
from pytest_realism.core.typed import from_json
from pytest_realism.data.spec import ROAD_CONDITIONS
from pytest_realism.evidence import Dataset, all_metrics, families
from pytest_realism.gate.baseline.options import BaselineOptions
from pytest_realism.gate.calibrated import CalibrationRecord, with_standing
from pytest_realism.gate.rules import DIGEST_DIGITS, Limit, Waiver
from pytest_realism.gate.schema import validated

MAX_BYTES = 1 * MB
DEFAULT_THRESHOLDS = "builtin:photoreal"
PRESETS = {f"builtin:{p.stem}": p for p in (Path(__file__).parent / "presets").glob("*.toml")}
# This limit is not in the presets, where it would also apply to every fitted reference.
_COVERAGE = Limit("embedding.coverage", min=0.5, optional=True)
_READ_REAL = ("embedding.coverage", "training.", "detector.recall_gap")


@dataclass(frozen=True)
class Thresholds:
    name: str  # a preset's, or the file's
    path: Path
    text: str
    version: str | None
    reference: str | None
    dataset: dict[str, Any] | None  # the dataset keys, as typed
    options: dict[str, Any]  # by family, an instance of its `options`
    baseline: BaselineOptions | None
    limits: list[Limit]
    waivers: list[Waiver]
    calibration: CalibrationRecord | None = None

    @property
    def families(self) -> list[str]:
        """The names of the families that have a limit, cheapest first."""
        return [name for name in families() if any(limit.family == name for limit in self.limits)]

    def for_dataset(self, dataset: Dataset) -> Thresholds:
        """Add the limits that `real` asks for, and drop those that can't apply.

        A calibrated gate's limits on a condition that no reference knows would load the encoders
        for nothing.
        """
        reference, limits = dataset.reference, self.limits
        known = () if reference.only_ratings else (*reference.conditions, *ROAD_CONDITIONS)
        if self.calibration and dataset.spec.condition not in known:
            limits = [own for own in limits if not (own.optional and own.family == "embedding")]
        if dataset.spec.real and self.name in PRESETS:
            limits = [*limits, _COVERAGE]
        elif dataset.spec.real and not any(own.metric.startswith(_READ_REAL) for own in limits):
            limits = [*limits, _COVERAGE, *(a for a in standing_limits() if a.family == "training")]
        return replace(self, limits=limits)


def load_thresholds(source: str | os.PathLike[str], base: Path = Path()) -> Thresholds:
    if not isinstance(source, str | os.PathLike):
        raise InputError(f"`thresholds` must be a path or a preset's name, not {source!r}.")
    name = os.fspath(source)
    path = builtin_or_path(base, name, PRESETS, "preset")
    if not os.path.exists(path):  # noqa: PTH110 (Path's version raises on a name too long)
        raise InputError(
            f"The threshold file {path} does not exist. Check the path, write one with "
            f"`realism init`, or leave it out to use {DEFAULT_THRESHOLDS}."
        )
    text = read_text(path, "threshold file", MAX_BYTES)
    return parse_thresholds(text, path, name if name in PRESETS else path.name)


def standing_limits() -> list[Limit]:
    """Return the default gate's limits on motion, pairs and the condition."""
    tables = tomllib.loads(PRESETS[DEFAULT_THRESHOLDS].read_text("utf-8"))["limits"]
    return [
        Limit.from_table(f"{family}.{metric}", table)
        for family, metrics in tables.items()
        for metric, table in metrics.items()
        if table.get("optional") and family in families()
    ]


def parse_thresholds(text: str, path: Path, name: str) -> Thresholds:
    try:
        content = validated(_toml(text), is_preset=path in PRESETS.values())
        limits = [
            _limit(metric, table)
            for metric, tables in content.get("limits", {}).items()
            for table in (tables if isinstance(tables, list) else [tables])
        ]
        if not limits and "baseline" not in content:
            raise InputError(
                "it has no rule, so it would pass anything. Add [limits] or [baseline]."
            )
        if record := from_json(CalibrationRecord, content.get("calibration")):
            limits, record = with_standing(limits, record, standing_limits())
        waivers = [_waiver(table, limits) for table in content.get("waiver", [])]
        options = {
            key: from_json(family.options, content[key], path.parent)
            for key, family in families().items()
            if key in content
        }
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    version, reference, dataset = map(content.get, ("version", "reference", "dataset"))
    baseline = from_json(BaselineOptions, content.get("baseline"))
    return Thresholds(
        name, path, text, version, reference, dataset, options, baseline, limits, waivers, record
    )


def _toml(text: str) -> dict[str, Any]:
    # tomllib takes quadratic time on one endless dotted key.
    if any(line.count(".") > 1000 for line in text.split("\n")):
        raise InputError("it has a line with over 1,000 dots. Is it the right file?")
    try:
        return tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        advice = " Write paths with / or in 'single quotes'." if "\\" in text else ""
        advice += " Use straight quotes." if set("\u201c\u201d\u2018") & set(text) else ""
        raise InputError(f"it is not valid TOML: {str(error)[:200]}.{advice}") from None


def _limit(metric: str, table: dict[str, Any]) -> Limit:
    limit = Limit.from_table(metric, table)
    _check_sides(limit)
    least, most = all_metrics()[metric].bounds
    at_an_end = limit.min == most or limit.max == least or limit.min == limit.max
    if limit.confidence and at_an_end and least != 1:
        raise InputError(
            f"`{metric}` can never pass: no interval fits inside {limit}. "
            "Remove `confidence`, or relax the limit."
        )
    return limit


def _waiver(table: dict[str, Any], limits: list[Limit]) -> Waiver:
    metric = table["metric"]
    limited = {limit.reported_as: limit for limit in limits}
    if metric not in limited:
        raise InputError(
            f"a waiver names `{metric}`, which has no limit. {did_you_mean(metric, limited)}"
        )
    try:
        expires = date.fromisoformat(table["expires"][:10])
    except ValueError:
        raise InputError(f"the waiver of `{metric}` needs `expires` as YYYY-MM-DD.") from None
    digest = table["digest"].strip().lower()
    if not re.fullmatch(f"[0-9a-f]{{{DIGEST_DIGITS},64}}", digest):
        raise InputError(
            f"the waiver of `{metric}` needs a `digest` of at least {DIGEST_DIGITS} hex "
            "digits. Copy it from the failure's `data digest`."
        )
    waiver, limit = Waiver(**{**table, "expires": expires, "digest": digest}), limited[metric]
    lower = waiver.min is not None and limit.min is not None and waiver.min < limit.min
    higher = waiver.max is not None and limit.max is not None and waiver.max > limit.max
    if not (lower or higher):
        raise InputError(f"the waiver of `{metric}` needs a `min` or `max` that relaxes {limit}.")
    _check_sides(waiver.relax(limit))
    return waiver


def _check_sides(limit: Limit) -> None:
    """Raise an error for a limit that could never pass, or never fail."""
    name, low, high = limit.metric, limit.min, limit.max
    least, most = all_metrics()[name].bounds
    if low is None and high is None:
        raise InputError(f"`{name}` has neither `min` nor `max`. Add one.")
    if (-math.inf if low is None else low) > (math.inf if high is None else high):
        raise InputError(f"`{name}` can never pass: min {low} is above max {high}. Swap them.")
    # A count of 1 can fail: no frames at all never passes.
    if (low is None or (low <= least and least != 1)) and (high is None or high >= most):
        raise InputError(
            f"`{name}` can never fail: its values run from {least:g} to {most:g}. "
            "Tighten the limit, or remove it."
        )
