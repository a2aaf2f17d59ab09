"""The `[jury]` table."""

from pytest_realism.gate.schema.pieces import COUNT, SHARE, TEXT, table

_JUDGE = table(
    {
        **dict.fromkeys(("model", "name", "company", "version", "base_url"), TEXT),
        **dict.fromkeys(("api_key_env", "effort", "detail"), TEXT),
        "reliability": SHARE,
        "concurrency": {**COUNT, "maximum": 256},
        "timeout": {"type": "number", "exclusiveMinimum": 0, "maximum": 3600},
        "max_side": {"type": "integer", "minimum": 64, "maximum": 8000},
        "max_tokens": COUNT,
        "thinking_budget": {"type": "integer", "minimum": -1},
        "temperature": {"type": "number", "minimum": 0, "maximum": 2},
    },
    required=("model",),
)
JURY = table(
    {
        "judges": {
            "type": "array",
            "items": {**_JUDGE, "type": ["string", "object"]},
            "minItems": 1,
            "maxItems": 20,
        },
        **dict.fromkeys(("real", "negatives", "verdicts", "made_by"), TEXT),
        "guidance": {"type": "object", "additionalProperties": {**TEXT, "maxLength": 2000}},
        "sample": COUNT,
        "reliability": SHARE,
        "min_coverage": SHARE,
        "reasons": {"enum": ["answers", "jury"]},
    }
)
