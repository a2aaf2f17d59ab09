"""The JSON Schema of a threshold file. `make docs` writes it to thresholds.schema.json."""

from __future__ import annotations

import math
from typing import Any

from pytest_realism.evaluation.fusion import SOURCES
from pytest_realism.gate.schema.baseline import BASELINE
from pytest_realism.gate.schema.jury import JURY
from pytest_realism.gate.schema.pieces import COUNT, FLAG, GLOBS, OPEN_SHARE, SHARE, TEXT, table
from pytest_realism.gate.schema.texture import TEXTURE
from pytest_realism.metrics import FAMILIES, METRICS, Metric

FORMAT = 1


def _limit(metric: Metric) -> dict[str, Any]:
    ends = zip(("minimum", "maximum"), metric.bounds, strict=True)
    bound = {"type": "number"} | {key: end for key, end in ends if math.isfinite(end)}
    keys = {"min": bound, "max": bound, "confidence": OPEN_SHARE, "optional": FLAG}
    if metric.family != "embedding":
        return {"description": metric.meaning, **table(keys)}
    # A list holds one limit for each encoder.
    one = table({**keys, "encoder": TEXT})
    either = {"type": ["object", "array"], "items": one, "minItems": 1}
    return {"description": metric.meaning, **one, **either}


def _limits() -> dict[str, Any]:
    limits = {name: _limit(metric) for name, metric in METRICS.items()}
    dotted = {
        family: table(
            {
                name.removeprefix(f"{family}."): {"$ref": f"#/properties/limits/properties/{name}"}
                for name in limits
                if METRICS[name].family == family
            }
        )
        for family in FAMILIES
    }
    return table({**limits, **dotted})


BELIEF = table(
    {
        "sources": {
            "type": "array",
            "items": {"enum": list(SOURCES)},
            "minItems": 1,
            "uniqueItems": True,
        },
        "tau": OPEN_SHARE,
        "reliability": table({"embedding": SHARE}),
    }
)
DATASET = table(
    {
        **dict.fromkeys(("path", "condition", "originals", "scenes", "groups", "boxes"), TEXT),
        **dict.fromkeys(("include", "exclude"), GLOBS),
        **dict.fromkeys(("sample", "bit_depth", "clip_frames"), COUNT),
    },
    required=("path",),
)
WAIVER = table(
    {
        **dict.fromkeys(("metric", "reason", "approver", "expires", "digest"), TEXT),
        **dict.fromkeys(("min", "max"), {"type": "number"}),  # noqa: RUF024
    },
    required=("metric", "reason", "approver", "expires", "digest"),
)
# The tables that say how to measure, which evaluation reads as `Options`.
MEASURING = {"belief": BELIEF, "jury": JURY, "texture": TEXTURE}

SCHEMA = {
    "$schema": "https://json-schema.org/draft/2020-12/schema",
    "title": "pytest-realism threshold file",
    **table(
        {
            "format": {"const": FORMAT},
            "version": TEXT,
            "reference": TEXT,
            "limits": _limits(),
            **MEASURING,
            "baseline": BASELINE,
            "dataset": DATASET,
            "waiver": {"type": "array", "items": WAIVER},
        },
        required=("format",),
    ),
}
