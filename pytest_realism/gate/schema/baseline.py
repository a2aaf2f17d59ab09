"""The `[baseline]` table."""

from pytest_realism.gate.schema.pieces import COUNT, FLAG, TEXT, table
from pytest_realism.metrics import METRICS

_SCORES = [name for name, metric in METRICS.items() if metric.family != "frames"]

BASELINE = table(
    {
        "compare": {"enum": ["names", "order", "distributions"]},
        "runs": {**COUNT, "maximum": 50},
        "variant": TEXT,
        "scores": {"type": "array", "items": {"enum": _SCORES}, "uniqueItems": True},
        "allow_towards_real": FLAG,
        "tolerance": {"type": "number", "minimum": 0.1, "maximum": 10},
        "false_alarm_rate": {"type": "number", "minimum": 1e-6, "maximum": 0.2},
    }
)
