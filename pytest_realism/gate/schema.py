"""Build the JSON Schema of threshold files, and explain why a file does not fit it."""

from __future__ import annotations

import math
from datetime import date, time
from typing import TYPE_CHECKING, Any

from pytest_realism.core.errors import InputError, did_you_mean
from pytest_realism.core.typed import Count, OpenShare, SampleSize, schema_of, table
from pytest_realism.evidence import Metric, all_metrics, families
from pytest_realism.evidence.family import NoOptions
from pytest_realism.gate.baseline.options import BaselineOptions
from pytest_realism.gate.calibrated import CalibrationRecord
from pytest_realism.gate.rules import Waiver

if TYPE_CHECKING:
    from jsonschema import ValidationError

FORMAT = 1
_DEEPEST = 8
_KINDS = {
    "object": "a table",
    "array": "a list",
    "string": "text in quotes",
    "number": "a number, without quotes",
    "integer": "a whole number, without quotes",
    "boolean": "true or false",
}


def threshold_schema() -> dict[str, Any]:
    """Return the schema, with a table for every family that is registered or installed."""
    text = schema_of(str)
    dataset = {
        **dict.fromkeys(("path", "condition", "originals", "scenes", "groups", "boxes"), text),
        **dict.fromkeys(("masks", "real", "real_boxes", "real_masks", "pixels"), text),
        "classes": {"enum": ["folders"]},
        **dict.fromkeys(("include", "exclude"), {"type": ["string", "array"], "items": text}),  # noqa: RUF024
        "sample": schema_of(SampleSize) | {"pattern": "^(auto|all)$"},
        **dict.fromkeys(("bit_depth", "clip_frames"), schema_of(Count)),
        "sequence": schema_of(bool),
    }
    limits = {name: _limit_schema(metric) for name, metric in all_metrics().items()}
    # TOML reads `jury.acceptance` as a table in a table, which editors must accept too.
    for name, family in families().items():
        links = {
            m.name: {"$ref": f"#/properties/limits/properties/{m.name}"} for m in family.metrics
        }
        limits[name] = table({key.partition(".")[2]: link for key, link in links.items()})
    tables = {
        "format": {"const": FORMAT},
        "version": text,
        "reference": text,
        "limits": table(limits),
        **{n: schema_of(f.options) for n, f in families().items() if f.options is not NoOptions},
        "baseline": schema_of(BaselineOptions),
        "dataset": table(dataset, required=["path"]),
        "waiver": schema_of(list[Waiver]),
        "calibration": schema_of(CalibrationRecord),
    }
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": "pytest-realism threshold file",
        **table(tables, required=["format"]),
    }


def _limit_schema(metric: Metric) -> dict[str, Any]:
    ends = zip(("minimum", "maximum"), metric.bounds, strict=True)
    side = {"type": "number"} | {key: end for key, end in ends if math.isfinite(end)}
    keys = {
        "min": side,
        "max": side,
        "confidence": schema_of(OpenShare),
        "optional": schema_of(bool),
    }
    if metric.per is None:
        return {"description": metric.meaning, **table(keys)}
    # A list holds one limit for each part.
    one = table({**keys, metric.per: schema_of(str)})
    either = {"type": ["object", "array"], "items": one, "minItems": 1}
    return {"description": metric.meaning, **one, **either}


def validated(parsed: dict[str, Any], *, is_preset: bool = False) -> dict[str, Any]:
    """Check a parsed file, and return it as plain JSON with each limit under its full name."""
    stated = parsed.get("format")
    if isinstance(stated, int) and stated > FORMAT:
        raise InputError(
            f"it has format {stated}, and this version reads format {FORMAT}. "
            "Upgrade pytest-realism."
        )
    content: dict[str, Any] = _plain(parsed, [])
    if isinstance(content.get("limits"), dict):
        content["limits"] = _by_full_name(content["limits"])
    if is_preset:  # Tests hold those to the schema, so the default gate need not import it.
        return content
    from jsonschema import Draft202012Validator

    errors = Draft202012Validator(threshold_schema()).iter_errors(content)
    # A misspelt key also leaves a required one missing, and the misspelling is the cause.
    if error := min(errors, key=lambda error: error.validator == "required", default=None):
        raise InputError(_explained(error))
    return content


def _plain(value: Any, path: list[str]) -> Any:
    if len(path) > _DEEPEST:
        raise InputError(f"`{'.'.join(path)}` is nested too deeply.")
    if isinstance(value, dict):
        return {key: _plain(item, [*path, key]) for key, item in value.items()}
    if isinstance(value, list):
        return [_plain(item, [*path, str(index)]) for index, item in enumerate(value)]
    if isinstance(value, int | float) and not abs(value) < 1e15:
        raise InputError(f"`{'.'.join(path)}` must be an ordinary number.")
    return value.isoformat() if isinstance(value, date | time) else value


def _by_full_name(limits: dict[str, Any]) -> dict[str, Any]:
    """Flatten the nested tables that TOML makes of dotted keys such as `jury.acceptance`."""
    flat: dict[str, Any] = {}
    for key, value in limits.items():
        nested = isinstance(value, dict) and "." not in key and not {"min", "max"} & value.keys()
        entries = {f"{key}.{inner}": v for inner, v in value.items()} if nested else {key: value}
        for name, limit in entries.items():
            if name not in all_metrics():
                raise InputError(f"there is no metric `{name}`. {_nearest_metric(name)}")
            if name in flat:
                raise InputError(f"`{name}` is limited twice. Keep one.")
            if not isinstance(limit, dict | list):
                side = "min" if all_metrics()[name].better == "higher" else "max"
                raise InputError(f"`{name}` needs a side: write {name} = {{ {side} = {limit} }}.")
            flat[name] = limit
    return flat


def _nearest_metric(name: str) -> str:
    family = name.partition(".")[0].lower()
    return did_you_mean(
        name, [m for m in all_metrics() if family not in families() or m.startswith(family)]
    )


def _explained(error: ValidationError) -> str:
    where = "".join(f"[{p}]" if isinstance(p, int) else f".{p}" for p in error.absolute_path)
    where = where.removeprefix(".").removeprefix("limits.")
    inside = f" in `{where}`" if where else ""
    rule: Any = error.validator_value
    found: Any = error.instance
    schema: Any = error.schema
    match error.validator:
        case "additionalProperties":
            key = next(key for key in found if key not in schema["properties"])
            if key in families() or key in all_metrics():
                return f"unknown key `{key}`{inside}. Limits belong under [limits]."
            if where and key in threshold_schema()["properties"]:
                return f"unknown key `{key}`{inside}. Move it above the first [table]."
            return f"unknown key `{key}`{inside}. {did_you_mean(key, schema['properties'])}"
        case "required":
            key = next(key for key in rule if key not in found)
            example = f" Start the file with: format = {FORMAT}" if key == "format" else " Add it."
            return f"`{key}` is missing{inside}.{example}"
        case "maximum" | "exclusiveMaximum" if rule == 1 and 1 < found <= 100:
            return (
                f"`{where}` is {found}, but shares run from 0 to 1. Did you mean {found / 100:g}?"
            )
        case "type":
            kinds = " or ".join(
                _KINDS[kind] for kind in ([rule] if isinstance(rule, str) else rule)
            )
            return f"`{where}` must be {kinds}, not {repr(found)[:80]}."
        case "pattern":
            return f'`{where}` must be a whole number or "auto", not {repr(found)[:80]}.'
        case "const":
            return f"`{where}` can't be {repr(found)[:80]}. Write: {where} = {rule}"
        case "enum":
            return f"`{where}` can't be {repr(found)[:80]}. {did_you_mean(str(found), rule)}"
    return f"`{where}`: {error.message[:200]}."
