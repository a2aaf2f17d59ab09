"""`frames.*`: what can be said of every frame without a model."""

from __future__ import annotations

import numpy as np

from pytest_realism import stats
from pytest_realism.arrays import Flags
from pytest_realism.dataset.similarity import find_repeats
from pytest_realism.dataset.survey import Survey
from pytest_realism.errors import counted
from pytest_realism.evaluation.evidence import Evidence
from pytest_realism.evaluation.subject import Subject
from pytest_realism.features.extractor import SURVEY, Extractor
from pytest_realism.reference.inventory import Inventory

# In grey levels. Even a real night has lamps, so its highlights stay above DARKEST.
DARKEST = 24.0
SHARE_OF_DIMMEST = 0.4
FLATTEST = 2.0
MOST_WHITE = 0.7


def extractors(subject: Subject) -> list[Extractor]:
    return [SURVEY]


def measure(subject: Subject) -> Evidence:
    survey, scenes, count = subject.survey, subject.scenes, len(subject.frames)
    inventory = subject.reference.model("inventory", Inventory.from_part)
    dimmest = inventory.dimmest.get(subject.spec.condition or "", 0.0) if inventory else 0.0
    defects = find_defects(survey, dimmest)
    shares = {
        "defective": np.any(list(defects.values()), axis=0),
        "duplicated": find_repeats(survey) != np.arange(count),
        "leaked": inventory.holds(survey) if inventory else np.zeros(count, bool),
    }
    evidence = Evidence()
    evidence.metrics["frames.count"] = stats.exact(count, count)
    evidence.metrics["frames.scenes"] = stats.exact(len(np.unique(scenes)), count)
    for name, hits in shares.items():
        evidence.metrics[f"frames.{name}"] = stats.share(hits, scenes)
        evidence.scores[f"frames.{name}"] = hits.astype(np.float32)
    for label, hits in (defects | {key: shares[key] for key in ("duplicated", "leaked")}).items():
        evidence.flag(np.flatnonzero(hits), label)
    found = [
        f"{counted(int(hits.sum()), 'frame')} {label}"
        for label, hits in defects.items()
        if hits.any()
    ]
    if found:
        evidence.hints["frames.defective"] = f"{', '.join(found)}: check exposure and capture."
    if leaked := int(shares["leaked"].sum()):
        evidence.notes.append(
            f"{subject.reference.name} was fitted on {leaked:,} of these frames, "
            "so their scores flatter them."
        )
    return evidence


def find_defects(survey: Survey, dimmest_real: float) -> dict[str, Flags]:
    """Each frame has at most one defect. `dimmest_real` is that of the claimed condition."""
    dark = survey.highlight < max(DARKEST, SHARE_OF_DIMMEST * dimmest_real)
    white = (survey.white > MOST_WHITE) & ~dark
    return {
        "near-black": dark,
        "blown out": white,
        "blank": (survey.spread < FLATTEST) & ~dark & ~white,
    }
