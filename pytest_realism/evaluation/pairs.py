"""`pairs.*`: whether each edit keeps the scene of its original, so that its labels still hold."""

from __future__ import annotations

from pytest_realism.evaluation.evidence import Evidence
from pytest_realism.evaluation.subject import Subject
from pytest_realism.features.extractor import Extractor
from pytest_realism.metrics import METRICS

_NO_ORIGINALS = "it compares edits with their originals. Give `originals`"


def extractors(subject: Subject) -> list[Extractor]:
    return []


def measure(subject: Subject) -> Evidence:
    names = [name for name, metric in METRICS.items() if metric.family == "pairs"]
    return Evidence(undefined=dict.fromkeys(names, _NO_ORIGINALS))
